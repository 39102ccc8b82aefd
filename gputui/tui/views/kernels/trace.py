"""The kernels in view, and what is worked out once for a whole trace."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from gputui.analysis.kernel_range import KernelRange
from gputui.analysis.kernel_totals import NameTotal, totals
from gputui.errors import GputuiError
from gputui.model.kernel_log import KernelLog
from gputui.model.kernel_track import Track
from gputui.model.kernels import Work
from gputui.reports.counter_tables import counter_table
from gputui.reports.kernel_tables import columns_for, in_order
from gputui.reports.tables import Table
from gputui.tui.views.kernels.state import KernelState, Name
from gputui.tui.widgets.frame import Frame

_INKS = ("sm", "gpu", "tensor", "power", "dram", "framebuffer", "clock", "encoder", "cpu", "ram")
_OTHER_INKS = {Work.KERNEL: "muted", Work.COPY: "bus", Work.BARRIER: "border"}
_MOST_COUNTER_ROWS = 2000
Stream = tuple[int | None, int | None]
"""A process, and a stream of it."""


class TraceIndex:
    """Colours, streams, and one name's launches."""

    def __init__(self, log: KernelLog) -> None:
        self.log, self.size = log, _size(log)
        largest = (total.name for total in totals(log) if total.work is Work.KERNEL)
        self._inks = dict(zip(largest, _INKS, strict=False))
        self._own: tuple[Name, dict[str, Track]] | None = None
        self.streams: dict[str, dict[Stream, list[int]]] = {}
        """For each device, the operations of each stream."""
        for place, (_, gpu, work, stream, pid, *_) in enumerate(log.operations):
            if work is Work.KERNEL:
                self.streams.setdefault(gpu, {}).setdefault((pid, stream), []).append(place)

    def is_of(self, log: KernelLog) -> bool:
        return self.log is log and self.size == _size(log)

    @cached_property
    def counters(self) -> Table:
        return counter_table(self.log.counters, _MOST_COUNTER_ROWS)

    def ink(self, name: str, work: Work) -> str:
        """By its rank in the whole trace, so that zooming changes no colour."""
        return (work is Work.KERNEL and self._inks.get(name)) or _OTHER_INKS[work]

    def tracks_of(self, chosen: Name) -> dict[str, Track]:
        """By device."""
        if self._own is None or self._own[0] != chosen:
            is_own = np.array([(it.name, it.work) == chosen for it in self.log.operations], bool)
            tracks = {
                key: Track(track.rows.taken(np.flatnonzero(is_own[track.rows.which])))
                for (key, work), track in self.log.tracks.items()
                if work is chosen[1]
            }
            self._own = chosen, {key: track for key, track in tracks.items() if len(track)}
        return self._own[1]


class Trace:
    """What one frame shows of the kernels: those of the selection, or else the view."""

    def __init__(self, frame: Frame, options: KernelState, index: Callable[[], TraceIndex]) -> None:
        self.frame, self.canvas, self.options, self._index = frame, frame.canvas, options, index
        self.mode = options.mode(frame.timeline)

    @cached_property
    def index(self) -> TraceIndex:
        return self._index()

    @cached_property
    def kernels(self) -> KernelRange:
        timeline, hidden = self.frame.timeline, self.frame.state.hidden_gpus
        span = self.frame.state.viewport.selection or self.frame.visible
        keys = {key for key, _ in timeline.kernels.tracks} - hidden if hidden else None
        spans = [span if timeline.kernels.extent else timeline.span]
        return self.frame.remember(
            ("kernels", span, *sorted(hidden)),
            lambda: KernelRange(timeline, spans, keys, timeline.kernels),
        )

    @property
    def listed(self) -> list[NameTotal]:
        """Kernels, then copies, then barriers, each in the chosen order."""
        kernels, order = self.kernels, self.options.order
        works = Work.KERNEL, Work.COPY, Work.BARRIER
        return self.frame.remember(
            ("listed", kernels, order),
            lambda: [it for work in works for it in in_order(kernels, kernels.totals(work), order)],
        )

    @property
    def sortable(self) -> list[str]:
        """The columns that have anything in them."""
        kernels = self.kernels
        return self.frame.remember(("columns", kernels), lambda: columns_for(kernels, self.listed))

    def tracks(self) -> list[Track]:
        """The chosen name's, or else all kernels; on the selected GPU if it has any."""
        gpu, log = self.frame.gpu, self.frame.timeline.kernels
        tracks = {key: track for (key, work), track in log.tracks.items() if work is Work.KERNEL}
        if self.options.chosen:
            tracks = self.index.tracks_of(self.options.chosen)
        if not tracks:
            raise GputuiError("This file does not say when its kernels ran")
        return [tracks[gpu.key]] if gpu and gpu.key in tracks else list(tracks.values())


def _size(log: KernelLog) -> int:
    return log.launches + len(log.counters)
