"""Says what limits a GPU, over a range or right now."""

from collections.abc import Sequence
from dataclasses import replace

from gputui.analysis.phases import Phase, find_phases, judge_together
from gputui.analysis.recent import recent_signals
from gputui.analysis.rules import FED_FROM, judge
from gputui.analysis.verdicts import Diagnosis, Verdict
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline

__all__ = ["Diagnosis", "Verdict", "current_diagnosis", "diagnose", "sum_up", "verdict_shares"]

MOSTLY_IDLE_FROM = 0.9
OFTEN_IDLE_FROM = 0.5
"""From here, the idle time matters more than what limits the work."""
LONGEST_PAUSE_S = 120.0
"""Idleness between two stretches of work is part of the job, up to this length."""


def diagnose(timeline: Timeline, gpu: Gpu, span: Span) -> Diagnosis | None:
    """None where nothing was measured."""
    return sum_up(find_phases(timeline, gpu, span), gpu)


def current_diagnosis(timeline: Timeline, gpu: Gpu, row: int) -> Diagnosis | None:
    """The verdict at that sample, from it and earlier ones."""
    signals = recent_signals(timeline, gpu, row) if 0 <= row < len(timeline) else None
    return signals and judge(signals, gpu)


def verdict_shares(phases: Sequence[Phase]) -> dict[Verdict, float]:
    """Of the measured time, largest first."""
    seconds: dict[Verdict, float] = {}
    for phase in phases:
        verdict = phase.diagnosis.verdict
        seconds[verdict] = seconds.get(verdict, 0) + max(phase.span.duration, 0.001)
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
    alike = [phase for phase in phases if phase.diagnosis.verdict is verdict]
    diagnosis = judge_together(alike, gpu)
    if diagnosis is None or diagnosis.verdict is not verdict:
        diagnosis = max(alike, key=lambda phase: phase.span.duration).diagnosis
    if shares[verdict] >= 0.95:
        return diagnosis
    evidence = f"{diagnosis.evidence} (in {shares[verdict]:.0%} of the range)"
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
    work = [phase for phase in phases if phase.diagnosis.verdict is not Verdict.IDLE]
    pauses = [
        phase
        for phase in phases
        if phase.diagnosis.verdict is Verdict.IDLE
        and work[0].span.start < phase.span.start < work[-1].span.start
        and phase.span.duration <= LONGEST_PAUSE_S
    ]
    paused, worked = (sum(phase.span.duration for phase in part) for part in (pauses, work))
    if len(pauses) < 2 or 100 * worked >= FED_FROM * (worked + paused):
        return None
    diagnosis = judge_together([*work, *pauses], gpu)
    return diagnosis if diagnosis and diagnosis.verdict is Verdict.HOST_BOUND else None
