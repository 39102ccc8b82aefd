"""The words for the readings behind a verdict. A reading that is missing gets none."""

from math import isnan

from gputui.analysis.signals import Signals
from gputui.units import format_share, format_value


def pct(share: float) -> str:
    return format_value(round(share, 1), "%")


def listed(*shares: tuple[str, float]) -> str:
    return ", ".join([f"{name} {pct(share)}" for name, share in shares if not isnan(share)])


def listed_with_power(s: Signals, *shares: tuple[str, float]) -> str:
    limit = s.power_limit_w if s.power_limit_w > 0 else None
    power = "" if isnan(s.power_w) else f"power {format_share(s.power_w, limit, 'W')}"
    return ", ".join(filter(None, (listed(*shares), power)))
