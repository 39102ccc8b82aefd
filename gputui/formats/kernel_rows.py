"""The launches of a range, of all devices, in order of start and a portion at a time."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gputui.analysis.kernel_range import KernelRange
from gputui.analysis.kernel_windows import Choice, to_ns
from gputui.errors import GputuiError
from gputui.model.kernel_log import MAX_LAUNCHES
from gputui.model.kernel_track import Rows, Track
from gputui.model.kernels import LATEST_NS, Work
from gputui.model.timeline import Timeline

_PORTION_ROWS = 1 << 15


def portions(kernels: KernelRange) -> Iterator[Rows]:
    """With what each process held when the range began, dated to that moment."""
    if kernels.log.left_out:
        raise GputuiError(
            f"that range has more than the limit of {MAX_LAUNCHES:,} kernels and copies; "
            "export it in parts, with --from and --to"
        )
    chosen: list[Rows] = []
    for _, work, track in kernels.tracks():
        choices = kernels.windows.rows(track)
        chosen += (track.rows.taken(choice) for choice in choices)
        if work is Work.MEMORY:
            chosen.append(_held_before(kernels, track, choices[-1]))
    marks = {int(start) for rows in chosen for start in rows.starts[::_PORTION_ROWS]}
    for cut in pairwise([*sorted(marks), LATEST_NS]):
        parts = [rows.taken(slice(*rows.starts.searchsorted(cut))) for rows in chosen]
        yield Track.of(parts).rows


def exact_ns(timeline: Timeline, moment: float) -> int:
    """Seconds since 1970 are good to 0.24 µs, which could put the first kernel before itself."""
    extent = timeline.kernels.extent
    return extent[0] if extent and moment == extent[0] / 1e9 else to_ns(moment)


def _held_before(kernels: KernelRange, memory: Track, inside: Choice) -> Rows:
    moment = kernels.windows.starts[0]
    stop = inside.start if isinstance(inside, slice) else memory.starting(0, moment).stop
    operations = kernels.log.operations
    last = {operations[it].pid: row for row, it in enumerate(memory.rows.which[:stop].tolist())}
    rows = memory.rows.taken(np.array(list(last.values()), np.intp))
    moments = np.full(len(last), min(moment, *memory.rows.starts[stop : stop + 1], LATEST_NS))
    return rows._replace(starts=moments, ends=moments)
