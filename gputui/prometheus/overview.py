"""Every GPU that Prometheus knows, as it is now."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gputui.analysis.rules import judge
from gputui.analysis.signals import Signals
from gputui.model.metrics import GPU_METRICS
from gputui.model.system import Gpu
from gputui.prometheus import promql
from gputui.prometheus.client import Client, Reading, in_parallel
from gputui.prometheus.dialects import DIALECTS, MEM_FREE, MEM_RESERVED, Dialect, ceiling

REMEMBERED_S = 3600
"""A GPU that fell silent, or had an XID, stays failing for this long."""
FRESH_S = 150
"""Prometheus repeats a value for five minutes, unless a scrape showed that it had ended."""
_SHOWN = {
    *("gpu_util_pct", "sm_active_pct", "tensor_active_pct", "dram_bw_pct", "mem_used_mib"),
    *("mem_total_mib", "power_w", "power_limit_w", "temp_c", "sm_clock_mhz", "throttle"),
    *(MEM_FREE, MEM_RESERVED),
}
_Place = tuple[str, str]
"""A host, and a GPU's key."""


@dataclass(frozen=True)
class FleetGpu:
    host: str
    gpu: Gpu
    values: Mapping[str, float] = field(default_factory=dict)
    """By metric id. Empty if the GPU is no longer reported."""
    verdict: str | None = None
    trouble: str | None = None
    """A few words, if it is failing."""


def read_overview(client: Client) -> list[FleetGpu]:
    queries = [promql.roster(dialect, REMEMBERED_S) for dialect in DIALECTS]
    *rosters, down = in_parallel(client.instant, [*queries, "up == 0"])
    targets_down = set(map(_target, down))
    reported: list[list[FleetGpu]] = []
    silent: list[FleetGpu] = []
    for dialect, roster in zip(DIALECTS, rosters, strict=True):
        present = _Present(client, dialect) if roster else None
        found: dict[_Place, FleetGpu] = {}
        for entry in roster:
            if present and (gpu := dialect.gpu_of(entry.labels)):
                host = dialect.host_of(entry.labels)
                if one := present.describe(host, gpu):
                    found[host, gpu.key] = one
                else:
                    trouble = "exporter down" if _target(entry) in targets_down else "stale"
                    silent.append(FleetGpu(host, gpu, trouble=trouble))
        reported.append(list(found.values()))
    return sorted(_once_each(reported, silent), key=lambda one: (one.host, one.gpu.order))


def _target(series: Reading) -> tuple[str | None, str | None]:
    return series.labels.get("job"), series.labels.get("instance")


def _once_each(reported: list[list[FleetGpu]], silent: list[FleetGpu]) -> list[FleetGpu]:
    """A card may have two exporters, or an old name from before a restart or a change of MIG."""
    kept: dict[_Place, FleetGpu] = {}
    taken: set[object] = set()
    for group in (*reported, sorted(silent, key=lambda one: one.trouble or "")):
        new = [one for one in group if taken.isdisjoint(_names(one))]
        for one in new:
            kept.setdefault((one.host, one.gpu.key), one)
            taken.update(_names(one))
    return list(kept.values())


def _names(one: FleetGpu) -> list[object]:
    return [(one.host, one.gpu.index), *filter(None, [one.gpu.uuid])]


class _Present:
    """The latest scrape of one kind of exporter."""

    def __init__(self, client: Client, dialect: Dialect) -> None:
        self._dialect = dialect
        wanted = _SHOWN if dialect.verdict else _SHOWN | set(Signals._fields)
        self._fields = [one for one in dialect.fields if one.id in wanted]
        queries = self._queries()
        answers = in_parallel(client.instant, queries.values())
        self._answers = {
            name: {(dialect.host_of(one.labels), dialect.key_of(one.labels)): one for one in answer}
            for name, answer in zip(queries, answers, strict=True)
        }

    def describe(self, host: str, gpu: Gpu) -> FleetGpu | None:
        """None if it is no longer reported."""
        place = host, gpu.key
        if place not in self._answers["fresh"]:
            return None
        values = self._values(place)
        if self._dialect.verdict:
            verdict = self._label(place, "verdict")
        else:
            signals = Signals(**{name: values[name] for name in values.keys() & Signals._fields})
            diagnosis = judge(signals, gpu)
            verdict = diagnosis.verdict.value if diagnosis else None
        return FleetGpu(host, gpu, values, verdict, self._trouble(place, values))

    def _queries(self) -> dict[str, str]:
        dialect = self._dialect

        def per_gpu(expression: str, *labels: str) -> str:
            return promql.by("max", (*dialect.identity, *labels), expression)

        queries = {}
        if dialect.verdict:
            queries["verdict"] = per_gpu(f"{dialect.verdict} == 1", "verdict")
        if dialect.state:
            queries["state"] = per_gpu(f'{dialect.state}{{state!~"ok|asleep"}} == 1', "state")
        scraped = " or ".join(f"timestamp({name})" for name in dialect.rosters)
        queries["fresh"] = f"{per_gpu(scraped)} > time() - {FRESH_S}"
        queries["xid"] = per_gpu(f"{dialect.xid} > 0 < {ceiling('xid')}")
        if dialect.xid_lingers:
            queries["old xid"] = per_gpu(f"{dialect.xid} offset {REMEMBERED_S}s > 0")
        return queries | {one.name: per_gpu(one.name) for one in self._fields}

    def _values(self, place: _Place) -> dict[str, float]:
        values: dict[str, float] = {}
        for metric, name, factor in self._fields:
            found = self._answers[name].get(place)
            if found and 0 <= (value := found.value * factor) < ceiling(metric):
                known = GPU_METRICS.get(metric)
                values.setdefault(metric, round(value, known.decimals if known else 0))
        free, reserved = values.pop(MEM_FREE, None), values.pop(MEM_RESERVED, 0)
        if free is not None and "mem_used_mib" in values:
            values.setdefault("mem_total_mib", values["mem_used_mib"] + free + reserved)
        return values

    def _label(self, place: _Place, name: str) -> str | None:
        found = self._answers.get(name, {}).get(place)
        return found.labels.get(name) if found else None

    def _trouble(self, place: _Place, values: Mapping[str, float]) -> str | None:
        if state := self._label(place, "state"):
            return state
        xid, old = (self._answers.get(name, {}).get(place) for name in ("xid", "old xid"))
        if xid and not (old and old.value == xid.value):
            return f"XID {xid.value:.0f}"
        return None if values or self._dialect.state else "no readings"
