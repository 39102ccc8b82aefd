"""The time between kernels, in which the GPU had none to run."""

from typing import NamedTuple

import numpy as np

from gputui.analysis.kernel_windows import Windows
from gputui.model.kernel_log import KernelLog
from gputui.model.kernel_track import Track


class Gap(NamedTuple):
    start_ns: int
    duration_ns: int
    after: str
    before: str


class Gaps(NamedTuple):
    number: int
    total_ns: int
    median_ns: int
    longest: Gap


def find_gaps(log: KernelLog, track: Track, windows: Windows) -> Gaps | None:
    """Those that lie within one window."""
    if not len(windows.starts):
        return None
    starts, reach = track.rows.starts, track.reach
    # A gap lies before a row. These are the rows whose gaps would lie within each window.
    firsts = reach.searchsorted(windows.starts) + 1
    stops = np.maximum(firsts, starts.searchsorted(windows.ends, "right"))
    if (first := int(firsts[0])) >= (stop := min(int(stops[-1]), len(track))):
        return None
    lengths = starts[first:stop] - reach[first - 1 : stop - 1]
    is_gap = lengths > 0
    if len(firsts) > 1:
        edges = np.minimum(np.column_stack([firsts, stops]).ravel(), stop)
        runs = np.diff(np.maximum.accumulate(edges))
        is_gap &= np.repeat(np.arange(len(runs)) % 2 == 0, runs)
    if not is_gap.any():
        return None
    lengths *= is_gap
    row = first + int(lengths.argmax())
    start, lengths = int(reach[row - 1]), lengths[is_gap]
    after, before = track.rows.which[[int(reach.searchsorted(start)), row]]
    longest = Gap(
        start, int(lengths.max()), log.operations[after].name, log.operations[before].name
    )
    lengths.partition(middle := (len(lengths) - 1) // 2)
    return Gaps(len(lengths), int(lengths.sum()), int(lengths[middle]), longest)
