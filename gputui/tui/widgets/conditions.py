"""How each GPU is doing, in the words that the header, its row and its pane share."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from gputui.analysis.condition import work_of, worst_error
from gputui.analysis.diagnosis import Diagnosis, Verdict, is_in_doubt, underfill_note
from gputui.analysis.findings.hardware import throttled_at
from gputui.analysis.jobs import JobState
from gputui.analysis.occupancy import FAULT, FREE, HELD, UNKNOWN, Occupancy, occupancy
from gputui.model.annotations import CORRECTED, ECC, UNHEALTHY, UNREAD, Event
from gputui.model.faults import Action, Blame
from gputui.model.system import STATE_TEXT, Gpu, State
from gputui.model.timeline import Span, state_in
from gputui.text import count
from gputui.tui.drawing.canvas import Run
from gputui.tui.widgets import gpu_rows
from gputui.tui.widgets.frame import Frame
from gputui.tui.widgets.lanes import verdict_run

_RECENT_S, _DAY_S = 60.0, 86400
_UNREAD = {State.DENIED: "no permission", State.ASLEEP: "asleep"}
_THROTTLED = {"power cap": "power-capped", "thermal": "throttled: hot"}


class Fault(NamedTuple):
    text: str
    """What happened and when, and what to do."""
    is_serious: bool = True
    event: Event | None = None
    """A key dismisses one that is an event. The others stand for as long as they last."""

    @property
    def run(self) -> Run:
        return self.text, "danger.bold" if self.is_serious else "warning.bold"


class Condition(NamedTuple):
    kind: str
    """An occupancy's state."""
    state: Run
    note: Run | None = None
    """What is amiss, in a word or two."""
    detail: str = ""
    """The evidence for both."""
    fault: Fault | None = None
    diagnosis: Diagnosis | None = None
    jobs: Sequence[JobState] = ()


def condition(frame: Frame, gpu: Gpu) -> Condition:
    found: Condition | None = frame.conditions.get(gpu.key)
    if found is None:
        if frame.state.viewport.following:
            found = _condition(frame, gpu)
        else:
            key = "condition", gpu.key, frame.row, frame.is_summary, frame.state.dismissed
            phases = frame.is_long and len(frame.phases.of(frame.timeline, gpu))
            found = frame.remember(
                (*key, len(frame.timeline.events), phases, frame.shows_elapsed),
                partial(_condition, frame, gpu),
            )
        frame.conditions[gpu.key] = found
    return found


def _condition(frame: Frame, gpu: Gpu) -> Condition:
    if frame.is_summary:
        diagnosis, share = frame.diagnosis_in_view(gpu)
        state = verdict_run(diagnosis) if diagnosis else ("judging…" * frame.is_long, "muted")
        detail = diagnosis.evidence if diagnosis else ""
        if diagnosis and share < 0.5 and is_in_doubt(diagnosis, frame.figures(gpu)):
            state, detail = ("mixed", "text.bold"), f"most of all {state[0]}: {detail}"
        hollow = underfill_note(frame.figures(gpu)) if state[0] == Verdict.UNDERFILLED else None
        fault = _fault(frame, gpu, frame.visible.end)
        note = _fault_note(fault) or (gpu_rows.HOLLOW if hollow else None)
        kind = FAULT if fault and fault.is_serious else UNKNOWN
        return Condition(kind, state, note, hollow or detail, fault, diagnosis)
    if frame.row is None:
        return Condition(UNKNOWN, ("no sample here", "muted"))
    now = float(frame.timeline.times[frame.row])
    use, values = (
        occupancy(frame.timeline, gpu, frame.row, frame.readings),
        frame.readings.get(gpu.key, {}),
    )
    fault = _fault(frame, gpu, now)
    found = _state(frame, gpu, use, values, now)
    kind = FAULT if fault and fault.is_serious else use.state
    note = _fault_note(fault) or found.note
    return Condition(kind, found.state, note, found.detail, fault, found.diagnosis, use.jobs)


def _state(
    frame: Frame, gpu: Gpu, use: Occupancy, values: Mapping[str, float], now: float
) -> Condition:
    answer = state_in(frame.readings, gpu.key)
    silence = STATE_TEXT[answer] if answer is not State.OK else ""
    silence = silence or (_why_unread(frame, gpu, now) if len(values) <= 1 else "")
    if use.state == FAULT:
        return Condition(FAULT, ("fault", "danger.bold"))
    if use.state == FREE:
        return Condition(FREE, gpu_rows.FREE, detail=silence)
    if use.state == HELD:
        return Condition(HELD, held_run(use, now), detail=silence)
    title, detail, diagnosis = work_of(use, None if silence else frame.diagnosis(gpu), values)
    if not diagnosis:
        return Condition(use.state, (_UNREAD.get(answer, title), "muted"), detail=silence or detail)
    state, note = verdict_run(diagnosis), None
    if diagnosis.verdict is Verdict.UNDERFILLED and (hollow := underfill_note(values)):
        note, detail = gpu_rows.HOLLOW, hollow
    elif reasons := throttled_at(frame.timeline, gpu, frame.row or 0):
        note = throttle_run(reasons)
        is_named = len(reasons) == 1 and reasons[0] in _THROTTLED
        detail = detail if is_named else f"{', '.join(reasons)}; {detail}"
    return Condition(use.state, state, note, detail, diagnosis=diagnosis)


def throttle_run(reasons: Sequence[str]) -> Run:
    return _THROTTLED.get(reasons[0], "throttled"), "warning.bold"


def count_runs(faulty: int, free: int | None, held: int, silent: int = 0) -> list[Run]:
    """For the header. `free` is None where it cannot be told."""
    runs = [(count(faulty, "fault"), "danger.bold")] * bool(faulty)
    runs += [(f"{silent:,} unreachable", "danger.bold")] * bool(silent)
    if free is not None:
        runs.append((f"{free:,} free", "good.bold" if free else "text"))
    return runs + [(f"{held:,} held idle", "warning.bold")] * bool(held)


def held_run(use: Occupancy, now: float) -> Run:
    age = _age(now - (use.since or now), at_least=use.since_is_lower_bound)
    return f"held idle {age}".rstrip(), "warning.bold"


def _age(seconds: float, *, at_least: bool) -> str:
    """In one unit. The seconds since watching began say nothing."""
    if seconds < 60 and at_least:
        return ""
    sizes = ("d", _DAY_S), ("h", 3600), ("m", 60)
    unit, size = next((it for it in sizes if seconds >= it[1]), ("s", 1))
    return f"{seconds // size:.0f}{unit}{'+' * at_least}"


def _why_unread(frame: Frame, gpu: Gpu, now: float) -> str:
    events = reversed(frame.timeline.events_within(Span(now - _RECENT_S, now)))
    found = (it.text for it in events if it.gpu == gpu.key and it.kind == UNREAD)
    return next(found, "").partition(":")[0]


def _fault(frame: Frame, gpu: Gpu, now: float) -> Fault | None:
    """The worst. An error says more than the silence that follows it."""
    answer = state_in(frame.readings, gpu.key)
    if answer is State.OK and not frame.errors:
        return None

    def is_shown(it: Event) -> bool:
        is_past = (it.kind, it.code) == (ECC, CORRECTED) and now - it.time > _RECENT_S
        return it.time > frame.state.dismissed and not is_past

    error = worst_error(frame.timeline, frame.errors, gpu.key, now, is_shown)
    if error and error.is_serious:
        return error_fault(error, frame.brief_time(error.time))
    if answer in (State.LOST, State.STALLED):
        events = (it for it in reversed(frame.timeline.events) if it.gpu == gpu.key)
        since = next((it.time for it in events if it.kind == str(answer) and it.time <= now), now)
        word, _, what = STATE_TEXT[answer].partition(": ")
        remedy = Action.RESTART_MACHINE.sentence if answer is State.LOST else "If it lasts, restart"
        return Fault(f"{word} at {frame.brief_time(since)}: {what}. {remedy}")
    return error_fault(error, frame.brief_time(error.time)) if error else None


def error_fault(error: Event, when: str) -> Fault:
    if error.kind == UNHEALTHY:  # When it happened is not known, and it names its remedy.
        return Fault(error.text, True, error)
    name, colon, meaning = error.text.partition(": ")
    _, blame, action = error.judgement
    remedy = "Check the job" if blame is Blame.PROGRAM else action.sentence
    remedy = f". {remedy}" * (blame is Blame.PROGRAM or action is not Action.NOTHING)
    return Fault(f"{name} at {when}{colon}{meaning}{remedy}", error.is_serious, error)


def _fault_note(fault: Fault | None) -> Run | None:
    """A serious one gets the whole row."""
    if not fault or fault.is_serious or not (event := fault.event):
        return None
    if event.kind == ECC:
        return "ECC corrected", "warning.bold"
    if event.judgement.blame is Blame.PROGRAM:
        return "program fault", "warning.bold"
    return event.name, "warning.bold"
