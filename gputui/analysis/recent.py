"""The recent past that a live verdict rests on: steady through noise, quick after a change."""

import numpy as np

from gputui.analysis.signals import Signals, is_measured, read_signals, shape_of
from gputui.model.blocks import Values
from gputui.model.system import Gpu
from gputui.model.timeline import Timeline

HISTORY_STEPS = 32
"""A step is a second, or one sample where those are further apart."""
ALIKE_WITHIN = 12.0
"""In percentage points."""
REVIEW_STEPS = 8
"""A steady load is judged afresh this often, so one on a threshold cannot flip at each tick."""


def recent_signals(timeline: Timeline, gpu: Gpu, row: int) -> Signals | None:
    times = timeline.times
    interval = float(timeline.weights[row])
    if row:
        # One late sample must not change the size of the steps.
        interval = min(interval, float(timeline.weights[row - 1]))
    size = max(1, round(1 / max(interval, 0.05)))
    reach = 1.25 * HISTORY_STEPS * size * interval
    first = max(row + 1 - HISTORY_STEPS * size, int(times.searchsorted(times[row] - reach)))
    lanes = read_signals(timeline, gpu, slice(first, row + 1))
    measured = is_measured(lanes)
    if not measured[-1]:
        return None
    if size > 1:
        lanes = _in_steps(lanes, first, size)
    elif not measured.all():
        lanes = lanes[:, measured]
    settled = 3 if interval < 2 else 2
    chosen = _telling_steps(shape_of(lanes, gpu), settled, (row + 1) // size)
    return Signals(*_mean(lanes[:, chosen]).tolist())


def _in_steps(lanes: Values, first: int, size: int) -> Values:
    """Whole steps only, counted from the first row ever, so that each stays as it was."""
    skipped = -first % size
    count = (lanes.shape[1] - skipped) // size
    if count < 1:
        return _mean(lanes)[:, None]
    return _mean(lanes[:, skipped : skipped + count * size].reshape(len(lanes), count, size))


def _mean(lanes: Values) -> Values:
    counts = (lanes == lanes).sum(axis=-1, dtype=np.float32)
    counts[counts == 0] = np.nan
    means: Values = np.fmax(lanes, 0).sum(axis=-1) / counts
    return means


def _telling_steps(shape: Values, settled: int, step: int) -> slice | list[int]:
    """The steps that are like the latest settled load or, if it keeps swinging, all of them."""
    count = shape.shape[1]
    calm = (np.abs(shape[:, 1:] - shape[:, :-1]).max(axis=0) <= ALIKE_WITHIN).tobytes()
    found = calm.rfind(b"\1" * (settled - 1))
    anchor = found + settled - 1
    if found < 0:
        return slice(None)
    like = (np.abs(shape - shape[:, anchor, None]).max(axis=0) <= ALIKE_WITHIN).tobytes()
    *earlier, latest = map(len, like.replace(b"\0", b" ").split())
    if len(earlier) >= 2 and latest <= 2 * max(earlier[1:]) + settled:
        return slice(like.find(b"\1\0") + 1, None)
    if anchor < count - 2 * settled - 1:
        return slice(anchor + 1, None)
    steps = [place for place, is_like in enumerate(like) if is_like]
    reviewed = [
        place
        for place in steps
        if REVIEW_STEPS - step % REVIEW_STEPS <= place + HISTORY_STEPS - count
        and place < count - step % REVIEW_STEPS
    ]
    return reviewed if len(reviewed) >= settled else steps
