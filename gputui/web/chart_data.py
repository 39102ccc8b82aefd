"""A run's readings, cut down to what a page can carry. charts.js draws them."""

import math
import time
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gputui.analysis.endings import Ending, without_exits_elsewhere
from gputui.analysis.logged import line_between, logged_lines
from gputui.analysis.series import Columns, device_of, has_column, series_values
from gputui.analysis.statistics import peak
from gputui.model.annotations import Event
from gputui.model.blocks import Times, Values
from gputui.model.catalogue import BUILT_IN, Metric, Series
from gputui.model.faults import Severity
from gputui.model.system import Gpu
from gputui.model.timeline import Span
from gputui.reports.run import Run
from gputui.reports.run.faults import events_of
from gputui.reports.run.period import GpuPeriod
from gputui.text import plain
from gputui.web.page import TONES

_MOST_VALUES = 660_000
"""At no more than seven bytes each. With the chart library, a page then stays under 10 MB."""
_MOST_IN_LINE = 15_000
_MOST_LABELS, _MOST_EVENTS, _MOST_LOGGED = 2000, 200, 8
_SPELLED_OUT = {
    "gpu": "Utilisation",
    "memory_controller": "Memory controller",
    "encoder": "Encoder",
    "decoder": "Decoder",
}
_ZONE_STEP_S = 1800
Data = dict[str, Any]


class Chart(NamedTuple):
    title: str
    series: Sequence[str]
    unit: str
    per: float = 1
    """The series' own units in one `unit`."""
    tall: bool = False


LOAD = Chart("Load", ("gpu", "sm", "tensor", "dram", "encoder", "decoder"), "%", tall=True)
MEMORY = Chart("GPU memory", ("framebuffer",), "GiB", 1024)
POWER = Chart("Power", ("power",), "W")
HOST_CPU = Chart("Host CPU", ("cpu",), "%")


class PageData:
    """Of one run or two. A view shows a GPU of each, and names the hosts whose lines it needs."""

    def __init__(
        self,
        runs: Sequence[Run],
        charts: Sequence[Chart],
        summaries: Mapping[Hashable, int] | None = None,
        most_values: int = _MOST_VALUES,
    ) -> None:
        """`summaries` has the number of what a click on a phase or label shows, by its subject."""
        self._runs, self._charts, self._summaries = runs, charts, summaries or {}
        self._parts = [part for run in runs for part in run.parts]
        self._hosts = [_Host(it, charts, most_values // len(self._parts)) for it in self._parts]

    def view(self, *chosen: GpuPeriod | None) -> Data:
        """A GPU of each run, or None for its first host alone."""
        places = [self._place(run, one) for run, one in zip(self._runs, chosen, strict=True)]
        sides = [
            (self._hosts[n], one.gpu if one else None)
            for n, one in zip(places, chosen, strict=True)
        ]
        charts = [_chart(chart, sides) for chart in self._charts]
        loads = sum(it.series[0] in ("gpu", "sm") for it in self._charts)
        charts[loads:loads] = _logged_charts([host for host, _ in sides])
        return {
            "hosts": places,
            "lanes": [
                self._lanes(self._parts[n], one) for n, one in zip(places, chosen, strict=True)
            ],
            "charts": [chart for chart in charts if chart["lines"]],
        }

    def document(self) -> Data:
        """Call it last, once every view has been asked for."""
        return {
            "runs": list(map(self._about, self._runs)),
            "hosts": [it.document() for it in self._hosts],
        }

    def _place(self, run: Run, one: GpuPeriod | None) -> int:
        return self._parts.index(next(it for it in run.parts if not one or one.period is it.whole))

    def _about(self, run: Run) -> Data:
        origin = run.timeline.origin
        labels = sorted(run.labels, key=lambda label: -(label[1].duration or np.inf))
        kept = sorted(labels[:_MOST_LABELS], key=lambda label: (label[1].start, -label[1].end))
        return {
            "range": list(map(run.elapsed, run.whole.span)),
            "origin": origin,
            "zones": _zones(run.whole.span, origin) if run.timeline.system.dated else [],
            "labels": [
                [*self._item(run, span, name, name), "muted" if span.duration else "label"]
                for name, span in kept
            ],
        }

    def _lanes(self, host: Run, one: GpuPeriod | None) -> Data:
        """Another GPU's fault may well be why this one stopped, so it is there too."""
        gpus = host.timeline.system.gpus
        others = {it.key: f"GPU {it.tag}: " for it in gpus if not one or it.index != one.gpu.index}
        events = [
            it
            for it in events_of(host.timeline, host.whole.spans, gpus)
            if it.gpu not in others or it.severity >= Severity.WARNING
        ]
        if one:
            events = without_exits_elsewhere(host.timeline, one.gpu.key, events)
        worst = sorted(events, key=lambda event: (-event.severity, -event.time))[:_MOST_EVENTS]
        verdicts = ((it.span, it.verdict.value) for it in (one.phases if one else ()))
        return {
            "phases": [self._item(host, span, name, one) for span, name in verdicts],
            "events": [
                [
                    *self._item(
                        host, Span(it.time, it.time), others.get(it.gpu or "", "") + it.text, None
                    ),
                    _tone(it),
                ]
                for it in sorted(worst, key=lambda event: event.time)
            ],
        }

    def _item(self, run: Run, span: Span, text: str, subject: Hashable) -> list[object]:
        """Of a lane. Its colour follows, unless that is its text, as a verdict's is.

        Without a summary of its own it gets its subject's, as that of all labels so named.
        """
        known = self._summaries
        summary = known.get((subject, span), known.get(subject)) if span.duration else None
        return [*map(run.elapsed, span), plain(text), summary]


def _tone(event: Event) -> str:
    has_failed = event.exit and Ending(event.time, event.exit, None).has_failed
    return "danger" if has_failed else TONES[event.severity]


def _chart(chart: Chart, sides: Sequence[tuple["_Host", Gpu | None]]) -> Data:
    """Of two runs, each line is named after its run."""
    lines, ceilings = [], set()
    for place, (host, gpu) in enumerate(sides):
        for series in host.series_of(chart, gpu):
            name, role = _SPELLED_OUT.get(series.id, series.name), series.id
            if len(sides) > 1:
                name, role = "AB"[place], "ab"[place]
            lines.append(
                {"name": name, "role": role, "run": place, "key": host.line(chart, series, gpu)}
            )
            ceilings.add(host.ceiling(chart, series, gpu))
    ceiling = ceilings.pop() if len(ceilings) == 1 else None
    return {
        "title": chart.title,
        "unit": chart.unit,
        "tall": chart.tall,
        "ceiling": ceiling,
        "lines": lines,
    }


def _logged_charts(hosts: Sequence["_Host"]) -> list[Data]:
    charts: dict[str, Data] = {}
    for place, host in enumerate(hosts):
        for metric in host.logged:
            name, role = ("AB"[place], "ab"[place]) if hosts[1:] else (plain(metric.name), "accent")
            blank = {"title": plain(metric.name), "unit": "", "tall": False, "ceiling": None}
            line = {"name": name, "role": role, "run": place, "key": host.logged_line(metric)}
            charts.setdefault(metric.id, blank | {"lines": []})["lines"].append(line)
    return list(charts.values())


class _Host:
    """Every sample if they fit, else the mean, least and most of equal steps of time."""

    def __init__(self, run: Run, charts: Sequence[Chart], most_values: int) -> None:
        self._timeline = run.timeline
        self._lines: dict[str, Data] = {}
        span = run.whole.span
        self._rows = self._timeline.rows(span)
        drawn = {
            (series.id, device_of(series, gpu))
            for gpu in (*run.gpus, None)
            for chart in charts
            for series in self.series_of(chart, gpu)
        }
        self.logged = logged_lines(self._timeline, span)[:_MOST_LOGGED]
        room = min(_MOST_IN_LINE, most_values // max(1, len(drawn) + len(self.logged)))
        times, weights = self._timeline.times[self._rows], self._timeline.weights[self._rows]
        # A point of nothing amid each gap breaks the lines there.
        self._gaps = np.flatnonzero(np.diff(times) > weights[1:] + 0.002) + 1
        self._columns = None
        if len(times) + len(self._gaps) > room:
            count = max(2, room // 3)
            self._columns = Columns(self._timeline, span, count)
            times = span.start + (np.arange(count) + 0.5) * span.duration / count
            self._steps = times - span.duration / count / 2, times + span.duration / count / 2
        else:
            self._steps = times - weights, times
            times = np.insert(times, self._gaps, (times[self._gaps - 1] + times[self._gaps]) / 2)
        self._x = np.round(times - self._timeline.origin, 2).tolist()

    def series_of(self, chart: Chart, gpu: Gpu | None) -> Iterator[Series]:
        """Those with something to show. The first is drawn even if it never left zero."""
        for series in map(BUILT_IN.series.__getitem__, chart.series):
            if (gpu or series.on_host) and has_column(self._timeline, series, gpu):
                top = peak(series_values(self._timeline, series, gpu, self._rows))
                if top is not None and (top > 0 or series.id == chart.series[0]):
                    yield series

    def line(self, chart: Chart, series: Series, gpu: Gpu | None) -> str:
        """The key under which the page finds its points. Host lines are sent once."""
        key = f"{series.id} {'host' if series.on_host or gpu is None else gpu.tag}"
        if key not in self._lines:
            rows = self._columns.rows if self._columns else self._rows
            values = series_values(self._timeline, series, gpu, rows) / np.float32(chart.per)
            lanes: list[Values | Times]
            if self._columns:
                lanes = [lane[0] for lane in self._columns.reduce(values[None])]
            else:
                lanes = [np.insert(values, self._gaps, np.nan)]
            top = peak(values) or 0
            scale = 1 if top >= 200 else 10 if chart.per == 1 and top >= 1 else 100
            named = zip(("y", "low", "high"), lanes, strict=False)
            self._lines[key] = {"scale": scale, **{n: _integers(v, scale) for n, v in named}}
        return key

    def logged_line(self, metric: Metric) -> str:
        if (key := f"logged {metric.id}") not in self._lines:
            values = line_between(self._timeline, metric, *self._steps)
            values = values if self._columns else np.insert(values, self._gaps, np.nan)
            # No one scale suits a loss that once ran away.
            exact = [float(f"{it:.7g}") if math.isfinite(it) else None for it in values.tolist()]
            self._lines[key] = {"y": exact}
        return key

    def document(self) -> Data:
        return {"x": self._x, "lines": self._lines}

    def ceiling(self, chart: Chart, series: Series, gpu: Gpu | None) -> float | None:
        """The limit that the series runs against, if one is known."""
        name = series.full_scale
        if gpu is None or not isinstance(name, str) or chart.unit.endswith("/s"):
            return None
        limit = gpu.limits.get(name) or peak(self._timeline.values(gpu.key, name)[self._rows])
        return round(limit / chart.per, 1) if limit else None


def _zones(span: Span, origin: float) -> list[tuple[float, int]]:
    """From which elapsed time on local time is how many seconds ahead of UTC."""
    found: list[tuple[float, int]] = []
    for moment in range(
        int(span.start // _ZONE_STEP_S * _ZONE_STEP_S), int(span.end) + 1, _ZONE_STEP_S
    ):
        if (offset := time.localtime(moment).tm_gmtoff) != (found[-1][1] if found else None):
            found.append((moment - origin, offset))
    return found


def _integers(values: Values | Times, scale: float) -> list[int | None]:
    missing = ~np.isfinite(values)
    found: list[int | None] = np.rint(np.where(missing, 0, values) * scale).astype(int).tolist()
    for place in np.flatnonzero(missing).tolist():
        found[place] = None
    return found
