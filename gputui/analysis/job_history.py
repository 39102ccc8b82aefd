"""One job's CPU, RAM, load and GPU memory over a range, for its graphs."""

from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gputui.analysis.jobs import (
    PEAKS_UP_TO_ROWS,
    joint_ram_mib,
    mean_load,
    members_at,
    sum_of_known,
)
from gputui.model.jobs import REPEAT_EVERY_S
from gputui.model.timeline import Span, Timeline


class JobHistory(NamedTuple):
    """A value for each column, NaN where the job did not run or it is not known."""

    cpu_pct: NDArray[np.float64]
    ram_mib: NDArray[np.float64]
    gpu_util_pct: NDArray[np.float64]
    mem_used_mib: NDArray[np.float64]


_Figures = tuple[float | None, ...]
_last_read: WeakKeyDictionary[Timeline, tuple[object, dict[float, _Figures]]] = WeakKeyDictionary()
"""Whose figures they are, and those of each moment."""


def job_history(
    timeline: Timeline, job_id: str, span: Span, columns: int, pids: Iterable[int] = ()
) -> JobHistory:
    """Of a job, or of some of its processes together: a reading in each column.

    That of GPU memory is the column's peak.
    """
    pids = frozenset(pids)
    subject, earlier = _last_read.get(timeline, (None, {}))
    known = earlier if subject == (job_id, pids) else {}
    read: dict[float, _Figures] = {}
    # Moments lie on a fixed grid, so that a graph which scrolls needs only its newest column.
    step = round(span.duration / max(1, columns), 3) or 0.001
    last, values = timeline.span.end, np.full((4, columns), np.nan)
    rows = timeline.rows(span)
    for column in range(columns):
        edge = span.start + span.duration * (column + 1) / columns
        moment = min(last, edge if column == columns - 1 else edge // step * step)
        if edge - step > last or timeline.row_covering(moment) is None:
            continue
        if step > 2 * REPEAT_EVERY_S and column < columns - 1:
            moment = timeline.jobs.chain_start(moment)
        start = moment - step * (rows.stop - rows.start <= PEAKS_UP_TO_ROWS)
        read[moment] = known.get(moment) or _figures(timeline, Span(start, moment), job_id, pids)
        values[:, column] = np.array(read[moment], float)
    _last_read[timeline] = (job_id, pids), read
    return JobHistory(*values)


def _figures(timeline: Timeline, span: Span, job_id: str, pids: frozenset[int]) -> _Figures:
    members = members_at(timeline, span.end, job_id)
    members = [it for it in members if not pids or it.process.pid in pids]
    usages = [usage for member in members for usage in member.usages]
    chosen = {member.process.pid for member in members}
    held = (
        sum_of_known(it.mem_used_mib for it in shot.usages if it.process.pid in chosen)
        for shot in (timeline.processes.between(*span) if chosen else ())
    )
    return (
        sum_of_known(it.cpu_pct for it in members),
        members[0].ram_mib if len(members) == 1 else joint_ram_mib(members),
        mean_load([it.gpu for it in usages], [it.gpu_util_pct for it in usages]),
        max((mib for mib in held if mib is not None), default=None),
    )
