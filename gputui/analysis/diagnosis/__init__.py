"""Says what limits a GPU, over a range or right now."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gputui.analysis.diagnosis.readings import (
    LOAD,
    SM,
    UNITS,
    MeanReadings,
    is_measured,
    is_point_sampled,
    read_channels,
    shape_of,
)
from gputui.analysis.diagnosis.rules import (
    DESKTOP_BELOW,
    FED_FROM,
    FILLED_FROM,
    LARGE_KERNELS_FROM,
    Diagnosis,
    Verdict,
    judge,
)
from gputui.analysis.phases import Phase, find_phases, judge_together
from gputui.model.blocks import Values
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline
from gputui.units import format_value

__all__ = ["Diagnosis", "Verdict", "current_diagnosis", "diagnose", "sum_up", "verdict_shares"]

HISTORY_STEPS = 32
"""A step is a second, or one sample where those are further apart."""
ALIKE_WITHIN = 12.0
"""In percentage points."""
REVIEW_STEPS = 8
"""A steady load is judged afresh this often, so one on a threshold cannot flip at each tick."""
# Steps are written newest first, a byte each: 1 is like the latest settled load, and 0 is not.
_SWINGING = re.compile(rb"\x00*(\x01+)((?:\x00{1,9}\x01+){2,})")
_STEADY = re.compile(rb"\x00*(?:\x00?\x01)+")
UNHEARD_OF_BEYOND = 18.0
"""A step this far outside all that a verdict rests on refutes it at once."""
FLAT_OUT_FROM = 90
"""A step this busy is no half of a rhythm, until that has shown itself."""
MOSTLY_IDLE_FROM = 0.9
OFTEN_IDLE_FROM = 0.5
"""From here, the idle time matters more than what limits the work."""
LONGEST_PAUSE_S = 120.0
"""Idleness between two periods of work is part of the job, up to this length."""
BRIEFEST_S = 0.001
"""What the phase of an instant counts for."""


def diagnose(timeline: Timeline, gpu: Gpu, span: Span) -> Diagnosis | None:
    """None where nothing was measured."""
    return sum_up(find_phases(timeline, gpu, span), gpu)


def current_diagnosis(timeline: Timeline, gpu: Gpu, row: int) -> Diagnosis | None:
    """The verdict at that sample, from it and earlier ones."""
    readings = _recent_readings(timeline, gpu, row) if 0 <= row < len(timeline) else None
    return readings and judge(readings, gpu)


def verdict_shares(phases: Sequence[Phase]) -> dict[Verdict, float]:
    """Of the measured time, largest first."""
    seconds: dict[Verdict, float] = {}
    for phase in phases:
        (start, end), verdict = phase.span, phase.verdict
        length = end - start if end - start > BRIEFEST_S else BRIEFEST_S
        seconds[verdict] = seconds.get(verdict, 0) + length
    return as_shares(seconds)


def as_shares(seconds: Mapping[Verdict, float]) -> dict[Verdict, float]:
    """Largest first."""
    total = sum(seconds.values())
    return {verdict: s / total for verdict, s in sorted(seconds.items(), key=lambda i: -i[1])}


def sum_up(phases: Sequence[Phase], gpu: Gpu) -> Diagnosis | None:
    """The verdict that held longest. A mean over unlike phases would describe none of them."""
    if len(phases) < 2:
        return phases[0].diagnosis if phases else None
    shares = verdict_shares(phases)
    if shares.get(Verdict.IDLE, 0) >= MOSTLY_IDLE_FROM:
        verdict = Verdict.IDLE
    elif paused := _held_up_by_pauses(phases, gpu):
        return paused
    else:
        verdict = next(verdict for verdict in shares if verdict is not Verdict.IDLE)
    alike = [phase for phase in phases if phase.verdict is verdict]
    diagnosis = judge_together(alike, gpu)
    if diagnosis is None or diagnosis.verdict is not verdict:
        diagnosis = max(alike, key=lambda phase: phase.span.duration).diagnosis
    if shares[verdict] >= 0.95:
        return diagnosis
    evidence = f"{diagnosis.evidence} (in {shares[verdict]:.0%} of the range)"
    return replace(diagnosis, evidence=evidence, advice=_advice(diagnosis, shares))


def longest_held(shares: dict[Verdict, float]) -> Verdict | None:
    """Idleness counts only if there was little else."""
    is_idle = shares.get(Verdict.IDLE, 0) >= MOSTLY_IDLE_FROM
    return next((it for it in shares if is_idle or it is not Verdict.IDLE), None)


def sum_up_by_longest(diagnosis: Diagnosis, shares: dict[Verdict, float]) -> Diagnosis:
    """A quick `sum_up`, from the longest phase of the verdict that held longest."""
    share = shares[diagnosis.verdict]
    evidence = f"in {share:.0%} of the range; in its longest phase, {diagnosis.evidence}"
    return replace(diagnosis, evidence=evidence, advice=_advice(diagnosis, shares))


def _advice(diagnosis: Diagnosis, shares: dict[Verdict, float]) -> str:
    """A verdict's own, unless most of the time went elsewhere."""
    idle = shares.get(Verdict.IDLE, 0)
    if diagnosis.verdict is Verdict.IDLE:
        return diagnosis.advice
    if idle >= OFTEN_IDLE_FROM:
        return f"It is idle for {idle:.0%} of the range; see what it waits for then."
    if shares[diagnosis.verdict] < (1 - idle) / 2:
        return "The load is mixed; choose one phase or label for advice that fits it."
    return diagnosis.advice


def _held_up_by_pauses(phases: Sequence[Phase], gpu: Gpu) -> Diagnosis | None:
    """A job that stops again and again is waiting for the host, whatever it does in between."""
    work = [phase for phase in phases if phase.verdict is not Verdict.IDLE]
    pauses = [
        phase
        for phase in phases
        if phase.verdict is Verdict.IDLE
        and work[0].span.start < phase.span.start < work[-1].span.start
        and phase.span.duration <= LONGEST_PAUSE_S
    ]
    paused, worked = (sum(phase.span.duration for phase in part) for part in (pauses, work))
    if len(pauses) < 2 or 100 * worked >= FED_FROM * (worked + paused):
        return None
    diagnosis = judge_together([*work, *pauses], gpu)
    return diagnosis if diagnosis and diagnosis.verdict is Verdict.HOST_BOUND else None


def is_in_doubt(diagnosis: Diagnosis, values: Mapping[str, float]) -> bool:
    """Whether one sample speaks against a verdict that was reached earlier, or with hindsight."""
    active = values.get("sm_active_pct")
    load, verdict = max(values.get("gpu_util_pct", 0), active or 0), diagnosis.verdict
    if verdict is Verdict.IDLE or load < DESKTOP_BELOW:
        return (verdict is Verdict.IDLE) != (load < DESKTOP_BELOW)
    if verdict.is_waiting:
        return load >= FLAT_OUT_FROM
    if verdict in (Verdict.BUSY, Verdict.TRANSFER_BOUND):
        return False
    is_filled = active is None or 100 * active / load >= FILLED_FROM
    return load < FED_FROM or is_filled == (verdict is Verdict.UNDERFILLED)


def underfill_note(values: Mapping[str, float]) -> str | None:
    load, active = values.get("gpu_util_pct", 0), values.get("sm_active_pct")
    if active is None or load < 50 or active > load / 5:
        return None
    return f"{format_value(load, '%')} busy, but only {format_value(active, '%')} of SMs active"


def _recent_readings(timeline: Timeline, gpu: Gpu, row: int) -> MeanReadings | None:
    times = timeline.times
    interval = _interval_at(timeline, row)
    size = max(1, round(1 / interval))
    oldest = int(times.searchsorted(times[row] - 1.25 * HISTORY_STEPS * size * interval))
    # Steps are counted from the first row, so that each stays as it was.
    step = (row + 1) // size
    first = max(oldest + -oldest % size, (step - HISTORY_STEPS) * size)
    count = step - first // size
    rows = slice(first if count > 0 else oldest, row + 1)
    channels = read_channels(timeline, gpu, rows)
    measured = is_measured(channels)
    if rows.start == 0 and measured[1:].any():
        swings = np.ptp(channels[LOAD]) > ALIKE_WITHIN and channels[LOAD, -1] < FLAT_OUT_FROM
        if row == 1 and not is_point_sampled(gpu) and swings:
            # One sample says little of a swinging load. The first adds to it, but has no GPM.
            channels[UNITS] = np.nan
            return MeanReadings(*_mean(channels).tolist())
        channels[:, 0], measured[0] = np.nan, False  # It tells of the time before.
    if not any(measured[-size:].tobytes()):
        return None
    if count < 1:
        return MeanReadings(*_mean(channels).tolist())
    if size > 1:
        channels = _mean(channels[:, : count * size].reshape(len(channels), count, size))
        measured = is_measured(channels)
    if 0 in measured.tobytes() and 1 in measured.tobytes():
        channels = channels[:, measured]
    shape, settled = shape_of(channels, gpu), 3 if interval < 2 else 2
    chosen = _unless_refuted(_representative_steps(shape, settled, step), shape, settled)
    return MeanReadings(*_mean(channels[:, chosen]).tolist())


def _interval_at(timeline: Timeline, row: int) -> float:
    """The usual one if it fits, so that a late sample does not change the size of the steps."""
    seconds, usual = float(timeline.weights[row]), timeline.interval
    return max(0.05, usual if 0.4 * usual <= seconds <= 2.5 * usual else seconds)


def _mean(channels: Values) -> Values:
    count = channels.shape[-1]
    means: Values = np.einsum("...i->...", channels) / count
    missing = np.isnan(channels)
    if np.count_nonzero(missing) < count * np.count_nonzero(np.isnan(means)):
        present = count - missing.sum(axis=-1, dtype=np.float32)
        means = np.fmax(channels, 0).sum(axis=-1) / np.where(present, present, np.float32(np.nan))
    return means


def _representative_steps(shape: Values, settled: int, step: int) -> slice:
    """Since the load last changed or, if it keeps swinging, since it began to."""
    count = shape.shape[1]
    moves = _distances(shape[:, 1:] - shape[:, :-1])
    calm = (moves <= ALIKE_WITHIN).tobytes().rfind(b"\1" * (settled - 1))
    if calm < 0:
        return _until_review(0, count, count, step, HISTORY_STEPS // 2)
    anchor = calm + settled - 1
    distances = _distances(shape - shape[:, anchor, None])[::-1]
    like = (distances <= ALIKE_WITHIN).tobytes()
    swings = _SWINGING.match(like)
    if swings and len(swings[1]) <= 2 * max(map(len, swings[2].split(b"\0")[:-1])) + settled:
        first = count - len(like[: swings.end()].rstrip(b"\1"))
        return _until_review(first, count, count, step, HISTORY_STEPS // 2)
    # A new load need not be calm. The two steps after the anchor may hold some of both.
    since = count - 1 - anchor
    if since > settled + 1 and (since > 8 or distances[:settled].min() > 3 * ALIKE_WITHIN):
        return slice(anchor + 3, count)
    steady = _STEADY.match(like, since)
    return _until_review(
        count - steady.end() if steady else anchor, anchor + 1, count, step, settled
    )


def _unless_refuted(chosen: slice, shape: Values, settled: int) -> slice:
    """The steps since a change, if the chosen ones hold nothing like them.

    A rhythm's steps hold both its highs and its lows, so neither refutes it.
    """
    loads, count = shape[[LOAD, SM, -1]], shape.shape[1]
    alike = (_distances(loads - loads[:, -1:]) <= ALIKE_WITHIN).tobytes()
    since = len(alike.rstrip(b"\1"))
    known = loads[:, chosen.start : min(chosen.stop, since)]
    is_flat_out = loads[0, -1] >= FLAT_OUT_FROM
    if known.shape[1] < (1 if is_flat_out else settled):
        return chosen
    latest = loads[:, -settled:]
    beyond = np.maximum(known.min(axis=1)[:, None] - latest, latest - known.max(axis=1)[:, None])
    is_new = (beyond.max(axis=0) > UNHEARD_OF_BEYOND).tobytes()
    was_idle = known[0].max() < DESKTOP_BELOW
    if 1 in is_new and was_idle and not is_flat_out:
        return slice(count - len(is_new.lstrip(b"\0")), count)  # It may be a rhythm's first beat.
    # One step alone may be a stall, or hold some of two loads, unless it is full.
    sms = loads[1, -1]
    is_full = is_flat_out and (sms >= LARGE_KERNELS_FROM or not loads[1].any())
    is_sure = count - since > 1 or is_full or was_idle or known.shape[1] < settled
    return slice(since, count) if is_new[-1] and is_sure else chosen


def _distances(differences: Values) -> Values:
    largest: Values = np.maximum.reduce(np.abs(differences))
    return largest


def _until_review(first: int, stop: int, count: int, step: int, fewest: int) -> slice:
    """Cut to what the last review saw, if that is enough."""
    review = count - step % REVIEW_STEPS
    seen = slice(max(first, review - HISTORY_STEPS + REVIEW_STEPS), min(stop, review))
    return seen if seen.stop - seen.start >= fewest else slice(first, stop)
