"""Every GPU that Prometheus knows, as it is now."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from gputui.analysis.rules import judge
from gputui.analysis.signals import Signals
from gputui.model.metrics import GPU_METRICS
from gputui.model.system import Gpu
from gputui.prometheus import promql
from gputui.prometheus.client import Client, Reading, in_parallel
from gputui.prometheus.dialects import DIALECTS, MEM_FREE, MEM_RESERVED, Dialect, Field, ceiling

REMEMBERED_S = 3600
"""A GPU that fell silent, or had an XID, stays failing for this long."""
FRESH_S = 150
"""Prometheus repeats a value for five minutes, unless a scrape showed that it had ended."""
_SHOWN = {
    *("gpu_util_pct", "sm_active_pct", "sm_clock_mhz", "throttle"),
    *("mem_used_mib", "mem_total_mib", MEM_FREE, MEM_RESERVED),
    *("power_w", "power_limit_w", "temp_c"),
}
_SHOWN_UNLESS_BRIEF = "tensor_active_pct", "dram_bw_pct"
_DIGITS = re.compile("[0-9]+")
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


def read_overview(client: Client, *, brief: bool = False) -> list[FleetGpu]:
    """A brief one is quicker: it lacks the verdicts that must be worked out from more series."""
    queries = [promql.roster(dialect, REMEMBERED_S) for dialect in DIALECTS]
    *rosters, down = in_parallel(client.instant, [*queries, "up == 0"])
    targets_down = set(map(_target, down))
    reported: list[list[FleetGpu]] = []
    silent: list[FleetGpu] = []
    for dialect, roster in zip(DIALECTS, rosters, strict=True):
        if not roster:
            continue
        present = _Present(client, dialect, brief)
        found: dict[_Place, FleetGpu] = {}
        for entry in roster:
            if gpu := dialect.gpu_of(entry.labels):
                host = dialect.host_of(entry.labels)
                if one := present.describe(host, gpu):
                    found[host, gpu.key] = one
                else:
                    trouble = "exporter down" if _target(entry) in targets_down else "stale"
                    silent.append(FleetGpu(host, gpu, trouble=trouble))
        reported.append(list(found.values()))
    return sorted(_once_each(reported, silent), key=lambda one: (_natural(one.host), one.gpu.order))


def _natural(name: str) -> tuple[str, str]:
    """So that node2 comes before node10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(12), name), name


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

    def __init__(self, client: Client, dialect: Dialect, brief: bool) -> None:
        self._client, self._dialect = client, dialect
        self._judges = not (brief or dialect.verdict)
        self._values: defaultdict[_Place, dict[str, float]] = defaultdict(dict)
        more = Signals._fields if self._judges else _SHOWN_UNLESS_BRIEF
        wanted = _SHOWN if brief else _SHOWN.union(more)
        fields = [one for one in dialect.fields if one.id in wanted]
        scraped = " or ".join(f"timestamp({name})" for name in dialect.rosters)
        xid = dialect.xid
        queries = [
            f"({scraped}) > time() - {FRESH_S}",
            f"{xid} > 0 < {ceiling('xid')}",
            f"{xid} offset {REMEMBERED_S}s > 0" if dialect.xid_lingers else None,
            *(one.name for one in fields),
        ]
        self._fresh, self._xids, self._old_xids, *columns = in_parallel(self._numbers, queries)
        for one, column in zip(fields, columns, strict=True):
            self._take(one, column)
        self._verdicts = self._current("verdict", dialect.verdict)
        failing = dialect.state and f'{dialect.state}{{state!~"ok|asleep"}}'
        self._states = self._current("state", failing)

    def describe(self, host: str, gpu: Gpu) -> FleetGpu | None:
        """None if it is no longer reported."""
        if (place := (host, gpu.key)) not in self._fresh:
            return None
        values = self._values[place]
        free, reserved = values.pop(MEM_FREE, None), values.pop(MEM_RESERVED, 0)
        if free is not None and "mem_used_mib" in values:
            values.setdefault("mem_total_mib", values["mem_used_mib"] + free + reserved)
        verdict = _verdict(gpu, values) if self._judges else self._verdicts.get(place)
        return FleetGpu(host, gpu, values, verdict, self._trouble(place))

    def _ask(self, query: str | None, *labels: str) -> Iterator[tuple[_Place, Reading]]:
        """A GPU that pods share has a series for each, all alike."""
        dialect = self._dialect
        if query:
            for one in self._client.instant(promql.by("max", (*dialect.identity, *labels), query)):
                yield (dialect.host_of(one.labels), dialect.key_of(one.labels)), one

    def _numbers(self, query: str | None) -> dict[_Place, float]:
        return {place: one.value for place, one in self._ask(query)}

    def _current(self, label: str, selector: str | None) -> dict[_Place, str | None]:
        """Of the series that differ in that label, the one that is 1."""
        found = self._ask(selector and f"{selector} == 1", label)
        return {place: one.labels.get(label) for place, one in found}

    def _take(self, source: Field, column: Mapping[_Place, float]) -> None:
        known, top = GPU_METRICS.get(source.id), ceiling(source.id)
        decimals = known.decimals if known else 0
        for place, given in column.items():
            if 0 <= (value := given * source.factor) < top:
                self._values[place].setdefault(source.id, round(value, decimals))

    def _trouble(self, place: _Place) -> str | None:
        if state := self._states.get(place):
            return state
        if (xid := self._xids.get(place)) and xid != self._old_xids.get(place):
            return f"XID {xid:.0f}"
        return None if self._values[place] or self._dialect.state else "no readings"


def _verdict(gpu: Gpu, values: Mapping[str, float]) -> str | None:
    diagnosis = judge(Signals(*(values.get(name, math.nan) for name in Signals._fields)), gpu)
    return diagnosis.verdict.value if diagnosis else None
