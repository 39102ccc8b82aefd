"""Every GPU that Prometheus knows, as it is now."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from gputui.analysis.diagnosis.readings import MeanReadings
from gputui.analysis.diagnosis.rules import judge
from gputui.model.annotations import XID, Event
from gputui.model.catalogue import BUILT_IN
from gputui.model.plausibility import Checker
from gputui.model.system import Gpu
from gputui.prometheus import tracks
from gputui.prometheus.client import Client, Reading, in_parallel
from gputui.prometheus.dialects import (
    DIALECTS,
    MEM_FREE,
    MEM_RESERVED,
    Dialect,
    Field,
    Labels,
    ceiling,
    factor_of,
    is_given,
)
from gputui.prometheus.pods import HOLDER_LABELS, SPLIT, device_value
from gputui.text import natural_key

REMEMBERED_S = 3600
"""A GPU that fell silent, or had a harmless XID, is in trouble for this long."""
FRESH_S = 150
"""Prometheus repeats a value for five minutes, unless a scrape showed that it had ended."""
JUDGED_S = 120
"""One scrape may fall in a pause, so a verdict is of the means of this long."""
_AVERAGED_UNITS = "%", "W", "MiB/s"
_TOP_CLOCK = "sm_clock_max_mhz"
_SHOWN = {
    *("gpu_util_pct", "sm_active_pct", "sm_clock_mhz", "throttle", _TOP_CLOCK),
    *("mem_used_mib", "mem_total_mib", MEM_FREE, MEM_RESERVED),
    *("power_w", "power_limit_w", "temp_c"),
}
_SHOWN_UNLESS_BRIEF = "tensor_active_pct", "dram_bw_pct"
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
    """A few words, if something went wrong."""
    xid: int | None = None
    """The code of the XID that `trouble` names."""
    warnings: tuple[str, ...] = ()
    """Why readings were left out."""

    @property
    def is_failing(self) -> bool:
        """It is in trouble, and not just through a program's own mistake."""
        return self.trouble is not None and (self.xid is None or _is_serious(self.xid))


def read_overview(client: Client, *, brief: bool = False) -> list[FleetGpu]:
    """A brief one is quicker: it lacks the verdicts that must be worked out from more series."""
    queries = [tracks.roster(dialect, REMEMBERED_S) for dialect in DIALECTS]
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
    gpus = _once_each(reported, silent)
    return sorted(gpus, key=lambda one: (natural_key(one.host), one.host, one.gpu.order))


def _is_serious(xid: int) -> bool:
    return Event(0, XID, "", code=xid).is_serious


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
        self._means: defaultdict[_Place, dict[str, float]] = defaultdict(dict)
        more = MeanReadings._fields if self._judges else _SHOWN_UNLESS_BRIEF
        wanted = _SHOWN if brief else _SHOWN.union(more)
        fields = [one for one in (*dialect.fields, *dialect.limits) if one.id in wanted]
        scraped = " or ".join(f"timestamp({name})" for name in dialect.rosters)
        self._fresh = {place for place, _ in self._ask(f"({scraped}) > time() - {FRESH_S}")}
        columns = dict(zip(fields, in_parallel(self._column, fields), strict=True))
        _take(self._values, columns)
        averaged = [one for one in fields if self._judges and columns[one] and _is_averaged(one.id)]
        _take(self._means, dict(zip(averaged, in_parallel(self._mean, averaged), strict=True)))
        self._xids = self._codes("{}")
        lingering = self._xids and dialect.xid_lingers
        self._old_xids = self._codes(f"{{}} offset {REMEMBERED_S}s") if lingering else {}
        harmless = [place for place, it in self._xids.items() if not any(map(_is_serious, it))]
        # The exporter keeps only the last code, and a failing GPU ends its programs with more.
        earlier = self._codes("{}", within=REMEMBERED_S) if harmless else {}
        for place in harmless:
            self._xids[place] |= set(filter(_is_serious, earlier.get(place, ())))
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
        if top := values.pop(_TOP_CLOCK, None):
            gpu = replace(gpu, limits={_TOP_CLOCK: round(top)})
        kept, warnings = _checked(gpu, values)
        verdict = self._verdicts.get(place)
        if self._judges:
            means = {id_: mean for id_, mean in self._means[place].items() if id_ in kept}
            verdict = _verdict(gpu, kept | _checked(gpu, kept | means)[0])
        return FleetGpu(host, gpu, kept, verdict, *self._trouble(place), warnings)

    def _ask(self, query: str | None, *labels: str) -> Iterator[tuple[_Place, Reading]]:
        dialect = self._dialect
        if query:
            for one in self._client.instant(tracks.by("max", (*dialect.identity, *labels), query)):
                yield (dialect.host_of(one.labels), dialect.key_of(one.labels)), one

    def _column(self, source: Field) -> dict[_Place, float]:
        """In our unit."""
        found: defaultdict[_Place, list[tuple[Labels, float]]] = defaultdict(list)
        holders = HOLDER_LABELS if source.id in SPLIT else ()
        query = tracks.latest(self._dialect, source.name)
        for place, (labels, value) in self._ask(query, *holders):
            factor = factor_of(source, () if "pod_uid" in labels else [value])
            found[place].append((labels, value * factor))
        return {place: device_value(source.id, own) for place, own in found.items()}

    def _mean(self, source: Field) -> dict[_Place, float]:
        highest = tracks.by("max", self._dialect.identity, source.name)
        found = self._ask(f"avg_over_time(({highest})[{JUDGED_S}s:15s])")
        return {place: one.value * factor_of(source, [one.value]) for place, one in found}

    def _codes(self, selector: str, within: int = 0) -> dict[_Place, set[int]]:
        """Each GPU's XIDs. The series' name takes the place of `{}`."""
        dialect, codes = self._dialect, defaultdict(set)
        known = " or ".join(f"{selector.format(it)} > 0 < {ceiling(XID)}" for it in dialect.xids)
        query = tracks.by("count_values", dialect.identity, f'"xid", {known}')
        if within:
            query = f"max_over_time(({query})[{within}s:15s])"
        for place, one in self._ask(query, "xid"):
            if (code := one.labels.get("xid", "")).isdecimal():
                codes[place].add(int(code))
        return codes

    def _current(self, label: str, selector: str | None) -> dict[_Place, str | None]:
        """Of the series that differ in that label, the one that is 1."""
        found = self._ask(selector and f"{selector} == 1", label)
        return {place: one.labels.get(label) for place, one in found}

    def _trouble(self, place: _Place) -> tuple[str | None, int | None]:
        if state := self._states.get(place):
            return state, None
        codes, old = self._xids.get(place, set()), self._old_xids.get(place, set())
        # Resetting a GPU takes a restart of the exporter, so a serious code that stays still holds.
        if serious := sorted(filter(_is_serious, codes), key=lambda code: (code in old, code)):
            age = ", over an hour ago" if serious[0] in old else ""
            return f"XID {serious[0]}{age}", serious[0]
        if not (self._values[place] or self._dialect.state):
            return "no readings", None
        code = max(codes - old, default=None)
        return (f"XID {code}" if code else None), code


def _take(
    values: Mapping[_Place, dict[str, float]], columns: Mapping[Field, Mapping[_Place, float]]
) -> None:
    """Of several fields for one metric, the first that has a value counts."""
    for source, column in columns.items():
        known = BUILT_IN.gpu.get(source.id)
        for place, value in column.items():
            if is_given(source.id, value):
                values[place].setdefault(source.id, round(value, known.decimals if known else 0))


def _is_averaged(metric: str) -> bool:
    return metric in MeanReadings._fields and BUILT_IN.gpu[metric].unit in _AVERAGED_UNITS


def _checked(gpu: Gpu, values: dict[str, float]) -> tuple[dict[str, float], tuple[str, ...]]:
    (checker := Checker()).describe([gpu])
    kept, events = checker.checked({gpu.key: values}, 0, 0)
    return dict(kept[gpu.key]), tuple(event.text for event in events)


def _verdict(gpu: Gpu, values: Mapping[str, float]) -> str | None:
    means = MeanReadings(*(values.get(name, math.nan) for name in MeanReadings._fields))
    diagnosis = judge(means, gpu)
    return diagnosis.verdict.value if diagnosis else None
