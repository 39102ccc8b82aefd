"""What the screen works out once for a whole trace: colours, streams, and one name's launches."""

from functools import cached_property

import numpy as np

from gputui.analysis.kernel_totals import totals
from gputui.model.kernel_log import KernelLog
from gputui.model.kernel_track import Track
from gputui.model.kernels import Work
from gputui.reports.counter_tables import counter_table
from gputui.reports.tables import Table
from gputui.tui.kernel_list import KernelList, Name

_INKS = ("sm", "gpu", "tensor", "power", "dram", "framebuffer", "clock", "encoder", "cpu", "ram")
_OTHER_INKS = {Work.KERNEL: "muted", Work.COPY: "bus", Work.BARRIER: "border"}
_MOST_COUNTER_ROWS = 2000
Stream = tuple[int | None, int | None]
"""A process, and a stream of it."""


class Marks:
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


def marks_of(state: KernelList, log: KernelLog) -> Marks:
    if not (state.marks and state.marks.log is log and state.marks.size == _size(log)):
        state.marks = Marks(log)
    return state.marks


def _size(log: KernelLog) -> int:
    return log.launches + len(log.counters)
