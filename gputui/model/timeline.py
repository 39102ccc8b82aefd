"""Everything known about one machine over time. Live, recorded and imported data all end here."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.errors import GputuiError
from gputui.model.allocations import AllocationLog, Allocations
from gputui.model.annotations import Event, Label, LabelRemoval, lasting_errors
from gputui.model.blocks import (
    HALF_TICK,
    Block,
    Column,
    DenseBlock,
    SparseSeries,
    Times,
    Values,
    exact_values,
    part,
)
from gputui.model.catalogue import BUILT_IN, Catalogue, Metric
from gputui.model.counts import Counts, Rates
from gputui.model.health import COUNTERS
from gputui.model.health_log import HealthLog
from gputui.model.jobs import REPEAT_EVERY_S, Activity, JobLog, JobPage, JobSnapshot
from gputui.model.kernels.log import KernelItem, KernelLog
from gputui.model.logged import rate_of
from gputui.model.processes import Page, ProcessLog, Snapshot
from gputui.model.sample_log import GAP_INTERVALS, SampleLog
from gputui.model.samples import STATE, Group, Layout, Points, Readings
from gputui.model.stacks import StackLog, StackPage, StackRecord
from gputui.model.system import HOST, State, System

MAX_METRICS = 4096
_STATES: dict[float, State] = {state.value: state for state in State}
_Page = Page | JobPage | StackPage | Allocations
_Stored = System | Block | Points | _Page | Label | LabelRemoval | Event | KernelItem


class Span(NamedTuple):
    start: float
    end: float

    @property
    def duration(self) -> float:
        return self.end - self.start


@dataclass(eq=False)
class Shared:
    """What belongs to a recording, and so to all of its hosts."""

    labels: dict[str, Label] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    catalogue: Catalogue = field(default_factory=lambda: BUILT_IN)
    origin: float | None = None
    """The time of the first sample or kernel ever, which elapsed time counts from."""

    def begin_by(self, moment: float) -> None:
        self.origin = moment if self.origin is None else min(self.origin, moment)

    def learn(self, metrics: Iterable[Metric]) -> None:
        self.catalogue = self.catalogue.extended(metrics)
        if len(self.catalogue) > MAX_METRICS:
            raise GputuiError(f"it is past the limit of {MAX_METRICS:,} metrics")

    def copy(self) -> "Shared":
        return replace(self, labels=dict(self.labels), warnings=list(self.warnings))


class Timeline:
    """Its samples and all else that has a time, and what is asked of them together."""

    def __init__(self, system: System | None = None, shared: Shared | None = None) -> None:
        self.system, self.shared = system or System(), shared or Shared()
        self.events: list[Event] = []
        self.processes = ProcessLog()
        self.allocations = AllocationLog()
        self.jobs = JobLog()
        self.stacks = StackLog()
        self.health = HealthLog()
        self.kernels = KernelLog()
        self.sparse: dict[tuple[str, str], SparseSeries] = {}
        """By device and metric."""
        self.cut_short = False
        """Whether its file stops without an end, as when the recorder was killed."""
        self.rewrites = 0
        """How often samples that it already had were changed."""
        self._samples = SampleLog()
        self._span: Span | None = None
        self._metrics_by_device: dict[str, frozenset[str]] = {}

    def __len__(self) -> int:
        return self._samples.length

    @property
    def labels(self) -> dict[str, Label]:
        return self.shared.labels

    @property
    def warnings(self) -> list[str]:
        return self.shared.warnings

    @warnings.setter
    def warnings(self, warnings: list[str]) -> None:
        self.shared.warnings = warnings

    @property
    def catalogue(self) -> Catalogue:
        return self.shared.catalogue

    @property
    def origin(self) -> float:
        return self.shared.origin or 0.0

    @property
    def times(self) -> Times:
        return self._samples.times

    @property
    def weights(self) -> Times:
        """The seconds that each sample stands for, up to its own time. After a gap, one interval.

        The first sample's lie before the span, so totals and means cut them to their range.
        """
        return self._samples.weights

    @property
    def span(self) -> Span:
        """Of the samples or, where there are none, of the kernels."""
        return self._span or self._kernel_span

    @property
    def has_times(self) -> bool:
        return bool(len(self) or self.kernels.extent)

    @property
    def label_decimals(self) -> int:
        """The places of a second that are worth keeping of a label's ends."""
        return 6 if self.kernels.extent else 3

    @property
    def extent(self) -> Span:
        """Of the samples and kernels together."""
        if not self.kernels.extent:
            return self.span
        starts, ends = zip(self.span, self._kernel_span, strict=True)
        return Span(min(starts), max(ends))

    @property
    def _kernel_span(self) -> Span:
        start, end = self.kernels.extent or (0, 0)
        return Span(start / 1e9, end / 1e9)

    @property
    def interval(self) -> float:
        return self._samples.blocks[-1].interval if self._samples.blocks else 1.0

    @property
    def layout(self) -> Layout | None:
        """Of the newest samples."""
        return self._samples.blocks[-1].layout if self._samples.blocks else None

    @property
    def blocks(self) -> Sequence[Block]:
        return self._samples.blocks

    def add(self, item: _Stored) -> None:  # noqa: C901 (a case for each kind)
        match item:
            case System():
                self.system = self.system.updated_by(item)
            case Page():
                self.processes.append(item)
            case Allocations():
                self.allocations.append(item)
            case JobPage():
                self.jobs.append(item)
            case StackPage():
                self.stacks.append(item)
            case Label():
                self.labels[item.id] = item
            case LabelRemoval():
                self.labels.pop(item.id, None)
            case Event():
                self.events.insert(bisect_right(self.events, item.time, key=lambda e: e.time), item)
            case Points() if item.metric.id in COUNTERS and item.device != HOST:
                self.health.add(item)
            case Points():
                self._add_points(item)
            case _ if isinstance(item, KernelItem):
                self.kernels.add(item)
                if self.kernels.extent:
                    self.shared.begin_by(self._kernel_span.start)
            case _ if hasattr(item, "columns"):
                self._append(item)
            case _:
                raise TypeError(f"a timeline has no place for a {type(item).__name__}")

    def records_within(
        self, span: Span, reach: Span
    ) -> Iterator[Event | Snapshot | JobSnapshot | Allocations | Points | StackRecord]:
        """All of this host's, but for samples and kernels. `reach` may go past the last sample."""
        yield from self.events_within(reach)
        yield from self.processes.between(*span)
        yield from self.allocations.between(*span, self.interval)
        if self.jobs.at(span.start):
            yield JobSnapshot(span.start, self.activities_at(span.start))
        yield from self.jobs.between(*span)
        yield from self.points_within(reach)
        yield from self.stacks.between(*reach)
        yield from self.health.between(*reach)

    def activities_at(self, moment: float) -> tuple[Activity, ...]:
        """Of the jobs that were recorded then. A recording without them may follow one with."""
        snapshot = self.jobs.at(moment + HALF_TICK)
        oldest = moment - GAP_INTERVALS * max(REPEAT_EVERY_S, self.interval)
        return snapshot.activities if snapshot and snapshot.time >= oldest else ()

    def points_within(self, span: Span) -> Iterator[Points]:
        """A counter's begin with the value that it has at the start."""
        for (device, id_), series in self.sparse.items():
            if isinstance(series, Rates):
                continue
            metric = self.catalogue[id_]
            first, stop = series.times.searchsorted((span.start - HALF_TICK, span.end + HALF_TICK))
            rows = slice(max(0, first - metric.is_counter), stop)
            yield Points(metric, device, series.times[rows].tolist(), series.values[rows].tolist())

    def has(self, device: str, metric: str) -> bool:
        """Whether there is a column, though it may hold nothing but gaps."""
        return device in self._samples.lanes.get(metric, ()) or (device, metric) in self.sparse

    def metrics_of(self, device: str) -> frozenset[str]:
        """Those that it `has`."""
        if device not in self._metrics_by_device:
            found = (metric for metric in (STATE, *self.catalogue) if self.has(device, metric))
            self._metrics_by_device[device] = frozenset(found)
        return self._metrics_by_device[device]

    def metric_ids(self, device: str) -> Collection[str]:
        """Of the catalogue, all that a device of its kind can have: the keys of its documents."""
        usual = self.catalogue.host if device == HOST else self.catalogue.gpu
        if self.catalogue is BUILT_IN:
            return usual
        return [id_ for id_ in self.catalogue if id_ in usual or self.has(device, id_)]

    def values(self, device: str, metric: str, rows: slice = slice(None)) -> Values:
        """A value for each of `times[rows]`, NaN where it is missing. Not to be written to."""
        if (lane := self._samples.lanes.get(metric, {}).get(device)) is not None:
            values: Values = self._samples.decoded(metric, rows)[lane, rows]
            return values
        if (device, metric) in self.sparse:
            return self._sparse_at(device, metric, rows)
        return np.broadcast_to(np.float32(np.nan), len(self))[rows]

    def table(self, columns: tuple[Column, ...], rows: slice) -> Values:
        """A copy of those rows of `values`, for several built-in metrics: a row for each.

        While samples come singly, the newest cost no more for many columns than for one.
        """
        first, stop, _ = rows.indices(self._samples.length)
        if (found := self._samples.newest(columns, first, stop)) is not None:
            return found
        found = np.empty((len(columns), max(0, stop - first)), np.float32)
        for lane, (device, metric) in zip(found, columns, strict=True):
            lane[:] = self.values(device, metric, rows) if self.has(device, metric) else np.nan
        return found

    @property
    def decoded_metrics(self) -> list[str]:
        """Those whose values have been asked for."""
        return self._samples.decoded_metrics

    def exact_values(self, device: str, metric: str) -> NDArray[np.float64]:
        """As they were stored: 96.3 rather than float32's 96.30000305."""
        values = self.values(device, metric)
        wide = values.astype(np.float64)
        return wide if values.dtype == np.float64 else wide.round(self.decimals(metric))

    def decimals(self, metric: str) -> int:
        """The most places that the metric was stored to."""
        layouts = {id(block.layout): block.layout for block in self._samples.blocks}.values()
        groups = (group for layout in layouts for group in layout.groups)
        return max((group.decimals for group in groups if group.metric == metric), default=0)

    def readings(self, row: int) -> Readings:
        if not self.sparse:
            return self._samples.readings(row)
        found = {device: dict(values) for device, values in self._samples.readings(row).items()}
        for device, metric in self.sparse:
            if (value := float(self._sparse_at(device, metric, slice(row, row + 1))[0])) == value:
                found.setdefault(device, {})[metric] = value
        return found

    def rows(self, span: Span) -> slice:
        """The samples taken within the span, both ends included."""
        start, end = span
        return slice(*self.times.searchsorted((start - HALF_TICK, end + HALF_TICK)).tolist())

    def row_covering(self, moment: float) -> int | None:
        """The sample that stands for that moment, or None in a gap."""
        row = int(self.times.searchsorted(moment - HALF_TICK))
        if row < len(self) and self.times[row] - self.weights[row] <= moment:
            return row
        return None

    def blocks_within(self, span: Span) -> Iterator[DenseBlock]:
        rows = self.rows(span)
        if rows.stop > rows.start:
            yield from (part(block, share) for block, share in self._samples.pieces(rows))

    def tables_within(self, span: Span) -> Iterator[DenseBlock]:
        """Blocks of exact values, with a column for each sparse series too."""
        row = self.rows(span).start
        groups = tuple(Group(metric, 0, (device,)) for device, metric in self.sparse)
        for block in self.blocks_within(span):
            rows = slice(row, row := row + len(block.times))
            more = (self._sparse_at(device, metric, rows) for device, metric in self.sparse)
            layout = Layout(block.layout.groups + groups) if groups else block.layout
            yield replace(block, layout=layout, values=np.vstack([exact_values(block), *more]))

    def label_span(self, label: Label) -> Span:
        end = max(label.start, self.span.end) if label.end is None else label.end
        return Span(label.start, end)

    def labels_within(self, span: Span) -> list[Label]:
        """Labels that touch the span, earliest first, and the outer before the inner."""
        start, end = span.start - HALF_TICK, span.end + HALF_TICK
        found = [
            label
            for label in self.labels.values()
            if label.start <= end and (label.end is None or label.end >= start)
        ]
        return sorted(found, key=lambda label: (label.start, -(label.end or float("inf"))))

    def events_within(self, span: Span) -> list[Event]:
        first = bisect_right(self.events, span.start - HALF_TICK, key=lambda e: e.time)
        stop = bisect_right(self.events, span.end + HALF_TICK, key=lambda e: e.time)
        return self.events[first:stop]

    def trim(self, before: float) -> None:
        """Forget the blocks that ended before that moment, and what belonged to them."""
        if not self._samples.trim(before):
            return
        self._read_span()
        start = self.span.start
        self.allocations.trim(start)
        self.processes.trim(start)
        self.jobs.trim(start)
        self.stacks.trim(start)
        self.health.trim(start)
        lasting = lasting_errors(self.events, start)
        self.events = [it for it in self.events if it.time >= start or it in lasting]
        for series in self.sparse.values():
            series.trim(start)
        for label in list(self.labels.values()):  # Another host may reach back to `before`.
            if label.end is not None and label.end < min(start, before):
                del self.labels[label.id]

    def rewrite(self, change: Callable[[Block], Block]) -> None:
        """Replace each block with one of the same times and layout."""
        self._samples.rewrite(change)
        self.rewrites += 1

    def frozen(self, shared: Shared | None = None) -> "Timeline":
        """A copy that later samples and trims leave alone. It shares the blocks."""
        copy = Timeline(self.system, shared or self.shared.copy())
        copy.allocations = self.allocations.copy()
        copy.events, copy.processes = list(self.events), self.processes.copy()
        copy.jobs, copy.stacks = self.jobs.copy(), self.stacks.copy()
        copy.kernels, copy.cut_short = self.kernels.copy(), self.cut_short
        copy.health = self.health.copy()
        for (device, id_), series in self.sparse.items():
            if not isinstance(series, Rates):
                copy._add_series(device, self.catalogue[id_], series.copy())
        copy._samples, copy._span = self._samples.copy(), self._span
        return copy

    def excerpt(self, rows: slice) -> "Timeline":
        """The blocks that hold those rows. Reading a metric from it decodes no others."""
        piece = Timeline(self.system)
        for block, _ in self._samples.pieces(rows):
            piece.add(block)
        return piece

    def _add_points(self, points: Points) -> None:
        metric = points.metric
        if metric.id in BUILT_IN or metric.id == STATE:
            warning = f"a sparse series has the built-in name {metric.id}, and is left out"
            self.warnings.extend({warning} - {*self.warnings})
        elif len(points.times):
            key = points.device, metric.id
            if key not in self.sparse or isinstance(self.sparse[key], Rates):
                self._add_series(key[0], metric, Counts() if metric.is_count else SparseSeries())
            self.sparse[key].extend(points.times, points.values)

    def _add_series(self, device: str, metric: Metric, series: SparseSeries) -> None:
        """A count brings its rate, unless the job logs one of that name itself."""
        self.shared.learn([metric])
        self.sparse[device, metric.id] = series
        if isinstance(series, Counts):
            self.shared.learn([rate := rate_of(metric)])
            self.sparse.setdefault((device, rate.id), Rates(series))
        self._metrics_by_device.pop(device, None)

    def _sparse_at(self, device: str, metric: str, rows: slice) -> NDArray[np.float64]:
        intervals = None if self.catalogue[metric].is_counter else self.weights[rows]
        return self.sparse[device, metric].at(self.times[rows], intervals)

    def _append(self, block: Block) -> None:
        layout = self.layout
        if block.layout is not layout and (layout is None or block.times[-1] > self.span.end):
            self.shared.learn(block.layout.own_metrics)
            self._metrics_by_device = {}
        if self._samples.append(block):
            self._read_span()
            if layout is None:
                self.shared.begin_by(self.span.start)

    def _read_span(self) -> None:
        times = self._samples.times
        self._span = Span(times.item(0), times.item(-1))


def state_in(readings: Readings, gpu: str) -> State:
    """A state that this version does not know counts as lost."""
    return _STATES.get(readings.get(gpu, {}).get(STATE, 0), State.LOST)
