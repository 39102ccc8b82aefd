"""Looks at a growing recording again and again, and says what is news."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby

from gputui.alerts import messages, troubles
from gputui.alerts.incidents import Incidents, Trouble
from gputui.alerts.messages import Alert
from gputui.alerts.settings import EVERYONE, ME, AlertSettings
from gputui.analysis.endings import Ending, endings_within
from gputui.analysis.jobs import JobState, jobs_at, jobs_within
from gputui.analysis.occupancy import allocatable
from gputui.model.jobs import Job
from gputui.model.recording import Recording
from gputui.model.samples import Readings
from gputui.model.system import CONTAINER
from gputui.model.timeline import Span, Timeline
from gputui.native.processes import own_user_name
from gputui.units import format_duration

TakeStacks = Callable[[int, float, int], object]
"""Takes a PID, the seconds, and the host's number."""
_EXIT_KNOWN_S = 3.0
"""After a job is found gone, its exit status and its GPU's fault may take this long to come."""
_ENDS_REACH_S = 300.0
_IN_USE_MIB = 256


class Watcher:
    def __init__(
        self,
        settings: AlertSettings,
        *,
        own_only: bool = False,
        take_stacks: TakeStacks | None = None,
        warn: Callable[[str], None] = lambda _: None,
        calm_s: float = 0.0,
    ) -> None:
        """With `own_only`, of jobs only the command that is recorded counts.

        While a host has neither trouble nor a new event, it is searched only every `calm_s` for
        what must last long to be told: wear, a hang, an idle holder.
        """
        self._make = partial(_Host, settings, own_only, take_stacks, warn, calm_s)
        self._mute = settings.mute
        self._hosts: dict[str, _Host] = {}

    def check(self, recording: Recording, now: float, *, is_last: bool = False) -> list[Alert]:
        """At the last look, nothing waits to be confirmed."""
        found: list[Alert] = []
        for number, (name, timeline) in enumerate(recording.hosts.items()):
            host = self._hosts.get(name) or self._hosts.setdefault(name, self._make(number, name))
            found += host.check(name or timeline.system.host_name or "", timeline, now, is_last)
        return [it for it in found if (it.clears or it.kind) not in self._mute]


class _Host:
    def __init__(
        self,
        settings: AlertSettings,
        own_only: bool,
        take_stacks: TakeStacks | None,
        warn: Callable[[str], None],
        calm_s: float,
        number: int,
        name: str,
    ) -> None:
        self._settings, self._own_only = settings, own_only
        me = name.rpartition("@")[0] or own_user_name()
        self._users = {me if it == ME else it for it in settings.users}
        self._incidents = Incidents()
        self._calm_s, self._calm_until, self._events = calm_s, -math.inf, 0
        self._hangs = troubles.Hangs(
            (lambda pid, seconds: take_stacks(pid, seconds, number)) if take_stacks else None
        )
        self._rules = None
        if settings.notify_if:
            from gputui.alerts.rules import Rules

            self._rules = Rules(settings.notify_if, warn)
        self._running: set[str] = set()
        self._began: float | None = None
        self._last_exit = -math.inf
        self._ends_due = math.inf
        self._ends_told: dict[object, float] = {}

    def check(self, name: str, timeline: Timeline, now: float, is_last: bool) -> Iterator[Alert]:
        self._began = self._began or now
        if lost := troubles.outage(name, timeline):  # Of all else, nothing new is known.
            found = [*(it for it in self._incidents.troubles() if it.key != lost.key), lost]
        elif len(timeline):
            readings = timeline.readings(len(timeline) - 1)
            jobs = list(filter(self._is_wanted, jobs_at(timeline, timeline.span.end) or ()))
            if self._own_only and not any(it.gpus for it in jobs):
                jobs += _unplaced_command(timeline, readings)
            look = troubles.Look(name, timeline, readings, jobs, self._settings, self._incidents)
            yield from self._ends(look, now, is_last)
            found = list(self._troubles(look, is_last))
        else:
            found = []
        yield from _joined(list(self._incidents.update(found, now, at_once=is_last)))

    def _is_wanted(self, state: JobState) -> bool:
        """A job whose user is not known, as in a container, may well be this user's."""
        if self._own_only:
            return state.job.own
        is_chosen = state.job.user is None or self._users & {EVERYONE, state.job.user}
        return bool(is_chosen) and not state.only_draws

    def _troubles(self, look: troubles.Look, is_last: bool) -> Iterator[Trouble]:
        is_thorough = is_last or not self._is_calm(look)
        if is_thorough:
            yield from troubles.faults(look)
        if self._rules:
            yield from self._rules.troubles(look, at_once=is_last)
        if is_last:
            self._incidents.forget_job(None)
            yield from (
                it for it in self._incidents.troubles() if it.alert.kind == messages.HELD_IDLE
            )
            return
        if is_thorough:
            yield from self._hangs.troubles(look)
        yield from troubles.filling_memory(look)
        if is_thorough:
            yield from troubles.idle_holders(look, of_anyone=not self._own_only)

    def _is_calm(self, look: troubles.Look) -> bool:
        events, self._events = self._events, len(look.timeline.events)
        if look.now < self._calm_until and events == self._events and not look.incidents.troubles():
            return True
        self._calm_until = look.now + min(self._calm_s, look.settings.hung_after / 4)
        return False

    def _ends(self, look: troubles.Look, now: float, is_last: bool) -> Iterator[Alert]:
        timeline, running = look.timeline, {it.job.id for it in look.jobs}
        exits = (it.time for it in reversed(timeline.events) if it.exit)
        if (latest := next(exits, -math.inf)) > self._last_exit or self._running - running:
            self._ends_due = min(self._ends_due, now + _EXIT_KNOWN_S)
        self._running, self._last_exit = running, latest
        if now < self._ends_due and not (is_last and self._ends_due < math.inf):
            return
        self._ends_due = math.inf
        span = Span(max(timeline.span.start, look.now - _ENDS_REACH_S), look.now)
        self._ends_told = {
            k: at for k, at in self._ends_told.items() if at > now - 2 * _ENDS_REACH_S
        }
        for ending in endings_within(timeline, span, jobs_within(timeline, span)):
            job = ending.job and ending.job.job
            # A script may go on after one of its steps has crashed.
            step = ending.exit.pid if ending.exit and ending.has_failed else None
            key = (job.id, job.started, step) if job and not self._own_only else "the command"
            if key in self._ends_told or not self._is_news(ending):
                continue
            if not (is_last or now - ending.time >= _EXIT_KNOWN_S):
                self._ends_due = min(self._ends_due, ending.time + _EXIT_KNOWN_S)
                continue
            self._ends_told[key] = now
            self._incidents.forget_job(job.id if job and not self._own_only else None)
            yield _ended(look, ending, span)

    def _is_news(self, ending: Ending) -> bool:
        if self._own_only:
            return bool(ending.exit and ending.exit.own)
        is_new = ending.time >= (self._began or 0)
        return is_new and ending.job is not None and self._is_wanted(ending.job)


def _unplaced_command(timeline: Timeline, readings: Readings) -> list[JobState]:
    """In a container, the driver's PIDs mean nothing, and what is on the GPUs is the command's."""
    if CONTAINER not in timeline.system.details or timeline.system.remote:
        return []
    members = [it for job in jobs_at(timeline, timeline.span.end) or () for it in job.members]
    placed = {usage.gpu for it in members if not it.process.warning for usage in it.usages}
    keys = (gpu.key for gpu in allocatable(timeline.system.gpus) if gpu.key not in placed)
    gpus = tuple(it for it in keys if readings.get(it, {}).get("mem_used_mib", 0) >= _IN_USE_MIB)
    unplaced = [it for it in members if it.process.warning]
    return [JobState(Job("", name="the command", own=True), gpus, members=unplaced)] * bool(gpus)


def _ended(look: troubles.Look, ending: Ending, span: Span) -> Alert:
    from gputui.reports.run import Run  # The screen must not wait for these.
    from gputui.reports.run.endings import told_ending

    job = ending.job.job if ending.job else None
    details = told_ending(Run("", look.timeline, [span]), ending).lines
    if started := (ending.exit and ending.exit.started) or (job and job.started):
        details = [*details, f"It ran for {format_duration(max(1, round(ending.time - started)))}."]
    gpus = [it for it in look.timeline.system.gpus if ending.job and it.key in ending.job.gpus]
    # Ctrl+c is the user's own doing, but SIGTERM may be a scheduler's time limit.
    exit_ = ending.exit
    is_cut_off = ending.outcome == "stopped" and exit_ and exit_.ending_signal != "SIGINT"
    is_doubtful = ending.outcome == "ended" and ending.may_have_failed
    is_bad = ending.has_failed or is_cut_off or is_doubtful
    kind = messages.JOB_FAILED if is_bad else messages.JOB_ENDED
    what = f"{ending.name} {ending.text}" + ", and may have crashed" * is_doubtful
    alert = look.alert(kind, what, details, gpus, job)
    return alert._replace(time=ending.time, incident=exit_.pid if exit_ else job and job.id)


def _joined(alerts: Sequence[Alert]) -> Iterator[Alert]:
    """A driver that stalls takes all of its GPUs with it, which is one incident."""
    for (kind, clears), group in groupby(alerts, key=lambda it: (it.kind, it.clears)):
        first, *others = group
        if others and messages.GPU_FAULT in (kind, clears):
            yield first._replace(
                what=f"{first.what} (and {len(others)} more)",
                details=[*first.details, *(it.what for it in others)],
                gpus=[tag for it in (first, *others) for tag in it.gpus],
                incident=sorted(ascii(it.incident) for it in (first, *others)),
            )
        else:
            yield from (first, *others)
