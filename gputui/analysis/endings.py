"""How jobs ended, and what went before."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from heapq import nlargest
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gputui.analysis.causes.hangs import lasting_hang
from gputui.analysis.diagnosis.rules import IDLE_BELOW
from gputui.analysis.jobs import JobState, jobs_at, jobs_within
from gputui.analysis.ranges import open_ended
from gputui.model.annotations import Event
from gputui.model.exits import CGROUP, GPU_MEMORY, KERNEL, RAM, Exit
from gputui.model.processes import is_same_start
from gputui.model.system import HOST
from gputui.model.timeline import Span, Timeline
from gputui.units import format_mib, format_share

Outcome = Literal["finished", "failed", "out-of-memory", "out-of-ram", "killed", "stopped", "ended"]
"""`stopped` is by ctrl+c, SIGTERM or SIGHUP. Of one that merely `ended`, no status was seen."""

FULL_FROM = 0.95
BEFORE_S = 30.0
"""What came longer than this before the end is not said to have led up to it."""
_CLIMB_SHARE, _FEWEST_RISES = 0.01, 4
_USUAL_FROM_S = 600.0
_LISTED_FOR_S = 10.0
"""The driver lists a process for a while after its end."""
_LINGERS_S = 150.0
"""A job whose processes live on counts as running for a while after it has left its GPUs."""
_MOST_PLACED_EXITS = 40
"""Finding a job's GPUs may open a page of processes."""
_TELLING = {
    "ended": ("hang", "gpu-fault", "memory-full", "ram-full", "oom-killer"),
    "stopped": ("hang", "gpu-fault"),
}
"""The signs that cast doubt on an end that is no known failure."""
REASONS = {"out-of-memory": "out of GPU memory", "out-of-ram": "out of RAM"}
_RAN_OUT = {CGROUP: "its cgroup had reached its limit", KERNEL: "the machine had run out of RAM"}


class Sign(NamedTuple):
    """Something that went before an end. It need not be the cause."""

    kind: Literal["memory-full", "ram-full", "oom-killer", "gpu-fault", "hang"]
    time: float
    text: str
    details: Sequence[str] = ()
    """They may quote the job's code."""
    is_usual: bool = False
    """It had long been so, as where a framework takes all the memory, and so says little."""


class Ending(NamedTuple):
    time: float
    exit: Exit | None
    """None where the job was only found gone."""
    job: JobState | None
    """None for a command that was never seen on a GPU."""
    signs: Sequence[Sign] = ()

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.exit)

    @property
    def has_failed(self) -> bool:
        """Known to have, and not because it was asked to stop."""
        return self.outcome not in ("finished", "stopped", "ended")

    @property
    def may_have_failed(self) -> bool:
        """It has, or what went before suggests so."""
        return self.has_failed or self.has_sign(*_TELLING.get(self.outcome, ()))

    @property
    def is_own(self) -> bool:
        """Of the command that the recording wraps or follows."""
        return bool(self.exit.own if self.exit else self.job and self.job.job.own)

    @property
    def name(self) -> str:
        """A script that outlives the crash of its program ends under its own."""
        own = self.exit and self.exit.name
        if name := (self.exit and self.exit.job and own) or (self.job and self.job.job.name) or own:
            return name
        return f"Job {self.job.job.id}" if self.job and not self.is_own else "The command"

    @property
    def how(self) -> str:
        return self.exit.how if self.exit else "ended"

    @property
    def reason(self) -> str | None:
        raised = self.exit.exception if self.exit else None
        return REASONS.get(self.outcome, raised.type if raised else None)

    @property
    def text(self) -> str:
        """Such as `failed with status 1: out of GPU memory`."""
        return ": ".join(filter(None, (self.how, self.reason)))

    def has_sign(self, *kinds: str) -> bool:
        return any(sign.kind in kinds and not sign.is_usual for sign in self.signs)


def outcome_of(exit_: Exit | None) -> Outcome:
    if exit_ is None or not exit_.is_known:
        return "ended"
    if exit_.status == 0:
        return "finished"
    out_of = exit_.exception and exit_.exception.out_of
    if out_of == GPU_MEMORY:
        return "out-of-memory"
    if out_of == RAM or (exit_.oom_killer and exit_.ending_signal == "SIGKILL"):
        return "out-of-ram"
    if exit_.was_stopped:
        return "stopped"
    return "failed" if exit_.signal is None else "killed"


def ending_of(timeline: Timeline, job: JobState, *, signs: bool = True) -> Ending | None:
    """Of a job from `jobs_within`. None if it still ran. Without `signs`, no sample is read."""
    last_seen = timeline.span.end if job.ended is None else job.ended
    earliest = last_seen - _LINGERS_S - timeline.interval
    near = (it for it in _candidates(timeline, job) if it.time >= earliest)
    exits = [it for it in near if it.exit and _is_of(it.exit, job, last_seen)]
    if exits and _is_final(timeline, job, exits[-1].time, last_seen):
        ending = Ending(*_most_telling(exits), job)
    elif job.ended is not None:
        ending = Ending(job.ended, None, job)
    elif job.job.own and _has_just_left(timeline, job):
        ending = Ending(last_seen, None, job)
    else:
        return None
    return with_signs(timeline, ending) if signs else ending


def endings_within(
    timeline: Timeline, span: Span, jobs: Sequence[JobState], *, signs: bool = True
) -> list[Ending]:
    """Of those jobs, and of wrapped commands that none of them stands for. Earliest first."""
    reach = open_ended(timeline, span)
    endings = (ending_of(timeline, job, signs=False) for job in jobs)
    found = [it for it in endings if it and it.time <= reach.end]
    told = {id(it.exit) for it in found}
    for event in timeline.events_within(reach):
        if event.exit and event.exit.own and id(event.exit) not in told:
            found.append(Ending(event.time, event.exit, None))
    found.sort(key=lambda it: it.time)
    return [with_signs(timeline, it) for it in found] if signs else found


def without_exits_elsewhere(timeline: Timeline, gpu: str, events: Iterable[Event]) -> list[Event]:
    """For that GPU's lane. The exit of a job that was seen on none is the whole machine's.

    Of a crowd of exits, the crashes and the latest are kept, and the rest left to a shorter range.
    """
    found = list(events)
    if not timeline.system.gpus[1:]:
        return found
    exits = [(it.exit.has_crashed, it.time, it.exit) for it in found if it.exit]
    placed = nlargest(_MOST_PLACED_EXITS, exits, key=lambda it: it[:2])
    kept = {it for _, time, it in placed if gpu in (_gpus_of_exit(timeline, it, time) or [gpu])}
    return [it for it in found if not it.exit or it.exit in kept]


_places: WeakKeyDictionary[Exit, Sequence[str]] = WeakKeyDictionary()


def _gpus_of_exit(timeline: Timeline, exit_: Exit, time: float) -> Sequence[str]:
    """Empty if they are not known."""

    def among(jobs: Iterable[JobState]) -> Sequence[str]:
        return [*{key for it in jobs if _is_of(exit_, it, time) for key in it.gpus}]

    if exit_ not in _places:
        lately = Span(time - _LINGERS_S - timeline.interval, time)
        last = among(jobs_at(timeline, time - timeline.interval) or ())
        _places[exit_] = last or among(jobs_within(timeline, lately, steps=8))
    return _places[exit_]


_indexes: WeakKeyDictionary[Timeline, tuple[object, dict[object, list[Event]]]]
_indexes = WeakKeyDictionary()
_OWN = object()


def _candidates(timeline: Timeline, job: JobState) -> list[Event]:
    """A month may have tens of thousands of jobs, and as many exits. In order of time."""
    version = len(timeline.events), timeline.events[:1]
    if timeline not in _indexes or _indexes[timeline][0] != version:
        index: dict[object, list[Event]] = defaultdict(list)
        _indexes[timeline] = version, index
        for event in timeline.events:
            if exit_ := event.exit:
                for key in {exit_.pid, exit_.job or exit_.pid, _OWN if exit_.own else exit_.pid}:
                    index[key].append(event)
    pids = job.job.pid, *job.pids
    keys = job.job.id, *pids, _OWN if job.job.own else None
    found = {id(it): it for key in keys for it in _indexes[timeline][1].get(key, ())}
    return sorted(found.values(), key=lambda it: it.time)


def _is_of(exit_: Exit, job: JobState, last_seen: float) -> bool:
    """An id or a PID may come again, with a later start."""
    if (exit_.started or 0) > last_seen:
        return False
    if exit_.pid == job.job.pid and exit_.started and job.job.started:
        return is_same_start(exit_.started, job.job.started)
    if exit_.job:
        return exit_.job == job.job.id
    return exit_.pid in job.pids or (exit_.own and job.job.own)


def _is_final(timeline: Timeline, job: JobState, moment: float, last_seen: float) -> bool:
    """Not the end of a step, or of a launcher, after which the job went on."""
    later = moment + _LISTED_FOR_S + 2 * timeline.interval
    if later >= last_seen:
        return True
    moments = np.linspace(later, last_seen, 8, endpoint=False).tolist()
    states = (state for at in moments for state in jobs_at(timeline, at) or ())
    return not any(it.job.id == job.job.id and it.gpus for it in states)


def _has_just_left(timeline: Timeline, job: JobState) -> bool:
    """A recording ends with its command, when the process list may be a second old."""
    pids, end = job.pids, timeline.span.end
    usages = [it for it in timeline.processes.at(end) or () if it.process.pid in pids]
    used = sum(float(timeline.values(key, "mem_used_mib")[-1]) for key in job.gpus)
    return used < sum(it.mem_used_mib or 0 for it in usages) / 10


def _most_telling(exits: Sequence[Event]) -> tuple[float, Exit | None]:
    """A wrapper knows more than the end of the batch script around it does."""
    close = [it for it in reversed(exits) if exits[-1].time - it.time <= BEFORE_S]
    told = (it for it in close if it.exit and (it.exit.own or it.exit.exception))
    event = next(told, close[0])
    return event.time, event.exit


def ran_elsewhere(timeline: Timeline, ending: Ending) -> bool:
    """A command that is wrapped while other hosts are recorded is kept with the first of them."""
    return ending.is_own and timeline.system.remote


def with_signs(timeline: Timeline, ending: Ending) -> Ending:
    if ending.outcome == "finished" or ran_elsewhere(timeline, ending):
        return ending
    born = ending.job.first_seen if ending.job else ending.exit.started if ending.exit else None
    reach = ending.time - max(BEFORE_S, 2 * timeline.interval)
    before = Span(min(max(reach, born or 0), ending.time - timeline.interval), ending.time)
    signs = [*_on_gpus(timeline, ending, before), *_on_host(timeline, ending, before)]
    if hang := ending.job and lasting_hang(timeline, ending.job, ending.time):
        signs.append(Sign("hang", hang.since, hang.text, [*map(str, hang.stands)]))
    return ending._replace(signs=sorted(signs, key=lambda it: it.time))


def _on_gpus(timeline: Timeline, ending: Ending, before: Span) -> Iterator[Sign]:
    """A command that was never seen on a GPU may have failed to get room on one."""
    unplaced = not ending.job and ending.outcome == "out-of-memory"
    gpus = [it for it in timeline.system.gpus if unplaced or it.key in _gpus_of(ending)]
    tags = {gpu.key: gpu.tag for gpu in gpus}
    if full := {key: it for key in tags if (it := _full(timeline, key, before))}:
        moment, share = min(full.values())
        text = f"the memory of GPU {','.join(map(tags.__getitem__, full))} was full: {share}"
        others = _held_by_others(timeline, ending, set(full), moment)
        text += f"; other jobs held {format_mib(others)} there" if others >= 1024 else ""
        earlier = Span(moment - _USUAL_FROM_S - timeline.interval, moment - _USUAL_FROM_S)
        is_usual = all(_full(timeline, key, earlier) for key in full)
        yield Sign("memory-full", moment, text + ", as it was 10m earlier" * is_usual, (), is_usual)
    # The driver may report a program's fault just after that has ended it.
    faults = (
        it for it in timeline.events_within(Span(before.start, before.end + 1)) if it.is_fault
    )
    for event in {(it.gpu, it.kind, it.code): it for it in reversed([*faults])}.values():
        if event.gpu in tags:
            yield Sign("gpu-fault", event.time, f"on GPU {tags[event.gpu]}, {event.text}")


def last_climb_s(timeline: Timeline, ending: Ending) -> float:
    """How long memory rose at each sample up to its peak, under kernels and so by no load. Or 0.

    It is for a rise that is too brief to be found as a leak.
    """
    rows, longest = timeline.rows(Span(ending.time - BEFORE_S, ending.time)), 0.0
    for key in _gpus_of(ending):
        used, work = (timeline.values(key, it)[rows] for it in ("mem_used_mib", "sm_active_pct"))
        top = first = int(np.nan_to_num(used).argmax()) if len(used) else 0
        while first and used[first] - used[first - 1] >= _CLIMB_SHARE * used[top]:
            first -= 1
        if top - first >= _FEWEST_RISES and np.median(work[first + 1 : top + 1]) >= IDLE_BELOW:
            longest = max(longest, float(np.ptp(timeline.times[rows][first : top + 1])))
    return longest


def _gpus_of(ending: Ending) -> Sequence[str]:
    return ending.job.gpus if ending.job else ()


def _full(timeline: Timeline, device: str, before: Span) -> tuple[float, str] | None:
    """When its memory was fullest, and how full."""
    rows, kind = timeline.rows(before), "ram" if device == HOST else "mem"
    used, size = (timeline.values(device, f"{kind}_{it}_mib")[rows] for it in ("used", "total"))
    if not len(full := np.flatnonzero((used >= FULL_FROM * size) & (size > 0))):
        return None
    row = full[::-1][used[full[::-1]].argmax()]
    return float(timeline.times[rows][row]), format_share(float(used[row]), float(size[row]), "MiB")


def _held_by_others(timeline: Timeline, ending: Ending, keys: set[str], moment: float) -> int:
    if not ending.job and any(it.process.warning for it in timeline.processes.at(moment) or ()):
        return 0  # In a container, its own process may be among those that cannot be placed.
    others = (it for it in jobs_at(timeline, moment) or () if not _is_same(it, ending))
    usages = (usage for job in others for member in job.members for usage in member.usages)
    return sum(it.mem_used_mib or 0 for it in usages if it.gpu in keys)


def _is_same(job: JobState, ending: Ending) -> bool:
    """Without recorded jobs, each process of a wrapped command passes for one."""
    return (ending.is_own and job.job.own) or bool(ending.job and job.job.id == ending.job.job.id)


def _on_host(timeline: Timeline, ending: Ending, before: Span) -> Iterator[Sign]:
    job, killer = ending.job, ending.exit and ending.exit.oom_killer
    limit = job and job.job.ram_allowed_mib
    if killer:
        whom = "a process in its cgroup"
        if ending.outcome == "out-of-ram":
            whom = "one of its processes" if ending.exit and ending.exit.exception else "it"
        why = f": {_RAN_OUT[killer]}" if killer in _RAN_OUT else ""
        why += f" of {format_mib(limit)}" if limit and killer == CGROUP else ""
        yield Sign("oom-killer", ending.time, f"Linux's OOM killer killed {whom}{why}")
    elif full := _full(timeline, HOST, before):
        yield Sign("ram-full", full[0], f"the machine's RAM was full: {full[1]}")
    elif job and limit:
        moment = ending.time - 2 * timeline.interval - 1  # Before it began to give memory back.
        for state in jobs_at(timeline, moment) or ():
            if state.job.id == job.job.id and (state.ram_mib or 0) >= FULL_FROM * limit:
                share = format_share(state.ram_mib, limit, "MiB")
                yield Sign("ram-full", moment, f"it had all the RAM that it was allowed: {share}")
