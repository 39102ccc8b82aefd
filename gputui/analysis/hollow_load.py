"""Spots a GPU that reads as busy while nearly all of it stands still."""

from collections.abc import Mapping

from gputui.units import format_value


def hollow_load(values: Mapping[str, float]) -> str | None:
    load, active = values.get("gpu_util_pct", 0), values.get("sm_active_pct")
    if active is None or load < 50 or active > load / 5:
        return None
    return f"{format_value(load, '%')} busy, but only {format_value(active, '%')} of SMs active"
