"""Everything known about one machine over time. Live, recorded and imported data all end here."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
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
    GrowingArray,
    SparseSeries,
    Tail,
    Times,
    Values,
    all_columns,
    exact_values,
    joined,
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
from gputui.model.samples import STATE, Group, Layout, Points, Readings
from gputui.model.stacks import StackLog, StackPage, StackRecord
from gputui.model.system import HOST, State, System

GAP_INTERVALS = 2.5
"""Samples further apart than this many intervals have a gap between them."""
SMALL_BLOCK_ROWS = 8
_JOIN_BLOCKS = 128
_TAIL_ROWS = 320
"""A little more than a monitor shows."""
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
    """Columns are decoded by metric and block, on first use, so a long file opens quickly."""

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
        self._blocks: list[Block] = []
        self._first_rows: list[int] = []
        self._small_blocks = 0
        self._clock = GrowingArray(2, np.float64)
        self._read_clock()
        self._devices: dict[str, dict[str, int]] = {}
        self._metrics: dict[str, GrowingArray] = {}
        self._undecoded: dict[str, list[tuple[range, Block, slice]]] = {}
        """The rows of each of those that nobody has asked for yet, and where they are, in order."""
        self._metrics_by_device: dict[str, frozenset[str]] = {}
        self._open_block: tuple[Block, Values] | None = None
        self._last_read: tuple[Block, int, Readings] | None = None
        self._tail: Tail | None = None
        self._alike_rows = 0
        """How many of the newest have one layout."""

    def __len__(self) -> int:
        return self._clock.length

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
        return self._times

    @property
    def weights(self) -> Times:
        """The seconds that each sample stands for, up to its own time. After a gap, one interval.

        The first sample's lie before the span, so totals and means cut them to their range.
        """
        return self._weights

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
        return self._blocks[-1].interval if self._blocks else 1.0

    @property
    def layout(self) -> Layout | None:
        """Of the newest samples."""
        return self._blocks[-1].layout if self._blocks else None

    @property
    def blocks(self) -> Sequence[Block]:
        return self._blocks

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
        return device in self._devices.get(metric, ()) or (device, metric) in self.sparse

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
        if (lane := self._devices.get(metric, {}).get(device)) is not None:
            values: Values = self._loaded(metric, rows).filled[lane, rows]
            return values
        if (device, metric) in self.sparse:
            return self._sparse_at(device, metric, rows)
        return np.broadcast_to(np.float32(np.nan), len(self))[rows]

    def table(self, columns: tuple[Column, ...], rows: slice) -> Values:
        """A copy of those rows of `values`, for several built-in metrics: a row for each.

        While samples come singly, the newest cost no more for many columns than for one.
        """
        first, stop, _ = rows.indices(count := self._clock.length)
        if tail := self._tail_of(count - first):
            return tail.table(columns, first - count, stop - count)
        found = np.empty((len(columns), max(0, stop - first)), np.float32)
        for lane, (device, metric) in zip(found, columns, strict=True):
            lane[:] = self.values(device, metric, rows) if self.has(device, metric) else np.nan
        return found

    @property
    def decoded_metrics(self) -> list[str]:
        """Those whose values have been asked for."""
        return list(self._metrics)

    def exact_values(self, device: str, metric: str) -> NDArray[np.float64]:
        """As they were stored: 96.3 rather than float32's 96.30000305."""
        values = self.values(device, metric)
        wide = values.astype(np.float64)
        return wide if values.dtype == np.float64 else wide.round(self.decimals(metric))

    def decimals(self, metric: str) -> int:
        """The most places that the metric was stored to."""
        layouts = {id(block.layout): block.layout for block in self._blocks}.values()
        groups = (group for layout in layouts for group in layout.groups)
        return max((group.decimals for group in groups if group.metric == metric), default=0)

    def readings(self, row: int) -> Readings:
        place = bisect_right(self._first_rows, row) - 1
        block, column = self._blocks[place], row - self._first_rows[place]
        if (last := self._last_read) and last[0] is block and last[1] == column and not self.sparse:
            return last[2]
        if self._open_block is None or self._open_block[0] is not block:
            self._open_block = block, all_columns(block)
        found = block.layout.readings(self._open_block[1][:, column].tolist())
        for device, metric in self.sparse:
            if (value := float(self._sparse_at(device, metric, slice(row, row + 1))[0])) == value:
                found.setdefault(device, {})[metric] = value
        self._last_read = block, column, found
        return found

    def rows(self, span: Span) -> slice:
        """The samples taken within the span, both ends included."""
        start, end = span
        return slice(*self._times.searchsorted((start - HALF_TICK, end + HALF_TICK)).tolist())

    def row_covering(self, moment: float) -> int | None:
        """The sample that stands for that moment, or None in a gap."""
        row = int(self.times.searchsorted(moment - HALF_TICK))
        if row < len(self) and self.times[row] - self.weights[row] <= moment:
            return row
        return None

    def blocks_within(self, span: Span) -> Iterator[DenseBlock]:
        rows = self.rows(span)
        if rows.stop > rows.start:
            yield from (part(block, share) for block, share in self._pieces(rows))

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
        stale = 0
        while stale < len(self._blocks) - 1 and self._blocks[stale].times[-1] < before:
            stale += 1
        if not stale:
            return
        rows = self._first_rows[stale]
        del self._blocks[:stale]
        self._first_rows = [row - rows for row in self._first_rows[stale:]]
        self._small_blocks = min(self._small_blocks, len(self._blocks))
        self._clock.drop(rows)
        self._read_clock()
        for metric, array in list(self._metrics.items()):
            array.drop(rows)
            if self._undecoded[metric]:  # Its rows no longer have those numbers.
                del self._metrics[metric]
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
        self._blocks = list(map(change, self._blocks))
        self._metrics, self._open_block, self._tail = {}, None, None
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
        copy._blocks, copy._first_rows = list(self._blocks), list(self._first_rows)
        copy._devices = {metric: dict(lanes) for metric, lanes in self._devices.items()}
        copy._clock.extend(len(self))[:] = self._clock.filled
        copy._read_clock()
        return copy

    def excerpt(self, rows: slice) -> "Timeline":
        """The blocks that hold those rows. Reading a metric from it decodes no others."""
        piece = Timeline(self.system)
        for block, _ in self._pieces(rows):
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
        previous = self._blocks[-1] if self._blocks else None
        last_time = previous.times[-1] if previous else -np.inf
        if block.times[0] <= last_time:
            block = part(block, slice(int(block.times.searchsorted(last_time, "right")), None))
            if not len(block.times):
                return
        if len(block.times) < SMALL_BLOCK_ROWS:  # It would be inflated again for each metric.
            block = part(block, slice(None))
        if previous is None:
            self.shared.begin_by(float(block.times[0]))
        if previous is None or block.layout is not previous.layout:
            self._register(block)
            self._tail, self._alike_rows = None, 0
        if previous is None or (block.layout, block.interval) != (
            previous.layout,
            previous.interval,
        ):
            self._join_small_blocks()
        self._first_rows.append(len(self))
        self._blocks.append(block)
        self._alike_rows += (count := len(block.times))
        if self._tail and self._tail.cells.length + count <= 2 * _TAIL_ROWS:
            self._tail.extend(all_columns(block))
        else:
            self._tail = None
        clock, longest = self._clock.extend(count), GAP_INTERVALS * block.interval
        clock[0] = block.times
        gap = block.times[0] - last_time
        clock[1, 0] = block.interval if gap > longest else gap
        if count > 1:
            gaps = block.times[1:] - block.times[:-1]
            clock[1, 1:] = np.where(gaps > longest, block.interval, gaps)
        self._read_clock()
        self._small_blocks = self._small_blocks + 1 if count < SMALL_BLOCK_ROWS else 0
        if self._small_blocks == _JOIN_BLOCKS:
            self._join_small_blocks()

    def _read_clock(self) -> None:
        """After each change to it: a frame asks for these hundreds of times."""
        self._times: Times = self._clock.filled[0]
        self._weights: Times = self._clock.filled[1]
        self._span = Span(self._times.item(0), self._times.item(-1)) if len(self) else None

    def _register(self, block: Block) -> None:
        self.shared.learn(block.layout.own_metrics)
        for metric, (_, devices) in block.layout.places.items():
            lanes = self._devices.setdefault(metric, {})
            for device in devices:
                if device not in lanes:
                    lanes[device] = len(lanes)
                    self._metrics.pop(metric, None)
                    self._metrics_by_device.pop(device, None)

    def _join_small_blocks(self) -> None:
        """Live data arrives a row at a time, which is slow to read back."""
        if (count := self._small_blocks) > 1:
            self._blocks[-count:] = [joined(self._blocks[-count:])]
            del self._first_rows[len(self._blocks) :]
        self._small_blocks = 0

    def _pieces(self, rows: slice) -> list[tuple[Block, slice]]:
        """The blocks that hold those rows, each with its share of them."""
        first = max(0, bisect_right(self._first_rows, rows.start) - 1)
        stop = bisect_right(self._first_rows, rows.stop - 1)
        return [
            (block, slice(max(0, rows.start - row), min(len(block.times), rows.stop - row)))
            for block, row in zip(
                self._blocks[first:stop], self._first_rows[first:stop], strict=True
            )
        ]

    def _tail_of(self, count: int) -> Tail | None:
        """With at least so many rows, if they are few and alike, and samples come singly."""
        if self._tail and count <= self._tail.cells.length:
            return self._tail
        if not (self._small_blocks and 0 < count <= min(self._alike_rows, _TAIL_ROWS)):
            return None
        tail = Tail(self._blocks[-1].layout)
        for block, rows in self._pieces(slice(len(self) - count, len(self))):
            tail.extend(all_columns(block)[:, rows])
        self._tail = tail
        return tail

    def _loaded(self, metric: str, rows: slice) -> GrowingArray:
        """With at least those rows decoded."""
        lanes, count = self._devices[metric], self._clock.length
        if (array := self._metrics.get(metric)) is None:
            array = self._metrics[metric] = GrowingArray(
                len(lanes), np.float32 if metric in BUILT_IN or metric == STATE else np.float64
            )
            self._undecoded[metric] = []
        undecoded = self._undecoded[metric]
        if (row := array.length) < count:
            cells, tail = array.extend(count - row), self._tail
            if tail and count - row <= tail.cells.length and cells.dtype == np.float32:
                cells[:] = tail.table(tuple(zip(lanes, repeat(metric))), row - count, 0)
            else:
                for block, share in self._pieces(slice(row, count)):
                    own = range(row, row := row + share.stop - share.start)
                    undecoded.append((own, block, share))
        if not undecoded:
            return array
        start, stop, _ = rows.indices(count)
        wanted = slice(
            bisect_right(undecoded, start, key=lambda it: it[0].stop),
            bisect_left(undecoded, stop, key=lambda it: it[0].start),
        )
        for own, block, share in undecoded[wanted]:
            if place := block.layout.places.get(metric):
                first, devices = place
                columns = block.columns(first, first + len(devices))[:, share]
                array.filled[[lanes[it] for it in devices], own.start : own.stop] = columns
        del undecoded[wanted]
        return array


def state_in(readings: Readings, gpu: str) -> State:
    """A state that this version does not know counts as lost."""
    return _STATES.get(readings.get(gpu, {}).get(STATE, 0), State.LOST)
