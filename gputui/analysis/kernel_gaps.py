"""The time between kernels, in which the GPU had none to run."""

from typing import NamedTuple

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
    rows = track.starting(windows.starts[0], windows.ends[-1] + 1)
    first = max(1, rows.start)
    opens, closes = (
        track.reach[first - 1 : max(first, rows.stop) - 1],
        track.rows.starts[first : rows.stop],
    )
    is_gap = (closes > opens) & (opens >= windows.starts[0])
    if len(windows.starts) > 1:
        is_gap &= closes <= windows.ends[windows.starts.searchsorted(opens, "right") - 1]
    if not is_gap.any():
        return None
    lengths = closes - opens
    lengths *= is_gap
    row = first + int(lengths.argmax())
    start = int(track.reach[row - 1])
    after, before = track.rows.which[[int(track.reach.searchsorted(start)), row]]
    longest = Gap(
        start, int(lengths[row - first]), log.operations[after].name, log.operations[before].name
    )
    number, total = int(is_gap.sum()), int(lengths.sum())
    lengths.partition(middle := len(lengths) - number + (number - 1) // 2)
    return Gaps(number, total, int(lengths[middle]), longest)
