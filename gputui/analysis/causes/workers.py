"""Follows a wait for data into the workers or threads that should have brought it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from gputui.analysis.causes import thresholds as at
from gputui.analysis.causes.account import feeding_thread
from gputui.analysis.causes.frameworks import Doing, doing, is_at_work
from gputui.analysis.causes.lines import callee, hottest
from gputui.analysis.causes.machine import Cores, more_cores
from gputui.analysis.causes.results import Cause, Kind, Location
from gputui.analysis.causes.subject import Subject, Watched
from gputui.model.jobs import LOADER_WORKER
from gputui.model.stacks import Thread
from gputui.text import count

_EACH = {1: "always", 2: "both"}


def slow_workers(
    subject: Subject, process: Watched, share: float, waits_at: Location | None = None
) -> Cause | None:
    """None unless it has workers, and they are busy or short of cores."""
    if not (workers := _workers(subject, process)):
        return None
    number = _how_many(workers)
    noun = LOADER_WORKER if workers[0].role == LOADER_WORKER else "worker"
    threads = [it.main for worker in workers for it in worker.samples if it.main]
    working = list(filter(is_at_work, threads))
    got = [cores for cores in map(subject.cores_of, workers) if cores >= 0]
    cores = Cores.of(subject, workers)
    stacks = [(it.frames, 1.0) for it in working]
    location, on_line = hottest(stacks)
    evidence = []
    if got:
        evidence.append(
            f"{'The' if number == 1 else 'Each'} worker uses {fmean(got):.0%} of a core."
        )
    if location:
        evidence.append(f"{on_line:.0%} of that work is on this line.")
    if (inside := callee(stacks)) and not location:
        evidence.append(f"{inside[1]:.0%} of that work is in {inside[0]}.")
    allowed = cores.allowed or 0
    if cores.is_full and number + 1 > allowed and (not got or fmean(got) < at.BUSY_WORKER_FROM):
        wanted = min(number + 2, cores.installed or 0)
        return Cause(
            Kind.TOO_FEW_CORES,
            f"{_the(number, noun)} may use only {cores.limit}",
            more_cores(wanted),
            share,
            wanted / allowed,
            location=location or waits_at,
            evidence=tuple(evidence),
        )
    is_sampled = len(threads) >= at.FEWEST_SAMPLES / 2
    awake = [cores for cores in map(subject.awake, workers) if cores >= 0]
    if (len(working) / len(threads) if is_sampled else fmean(awake or [0])) < at.BUSY_WORKER_FROM:
        return None
    cause = _too_slow(number, noun, working, cores, location is not None)
    return replace(cause, share=share, location=location or waits_at, evidence=tuple(evidence))


def slow_threads(subject: Subject, process: Watched, share: float) -> Cause | None:
    """The threads that work while the feeding thread waits for one."""
    feeder, working, waits = feeding_thread(process.samples), list[Thread](), 0
    for sample in process.samples:
        own = next((it for it in sample.threads if it.id == feeder), sample.main)
        if own and doing(own) is Doing.QUEUEING:
            waits += 1
            working += [it for it in sample.threads if it is not own and is_at_work(it)]
    seen = Counter(it.id for it in working)
    # One that only sleeps, such as a progress bar's, is at work in no sense.
    awake = {it.id for it in working if it.on_cpu or it.in_disk_wait} or set(seen)
    busy = {id_ for id_ in awake if seen[id_] >= at.MOSTLY * waits}
    if not (working := [it for it in working if it.id in busy]):
        return None
    location, on_line = hottest([(it.frames, 1.0) for it in working])
    name = f"thread {working[0].name!r}" if len(busy) == 1 and working[0].name else None
    who = f"the {name} is" if name else f"{_the(len(busy), 'thread')} {_are(len(busy))}"
    advice = "Make that line cheaper, or do that work in several processes."
    if _mostly_blocked(working):
        advice = "Read ahead with more threads, or keep the data on a faster disk."
    evidence = (f"{on_line:.0%} of that work is on this line.",) * bool(location)
    text = f"it waits for data while {who} busy"
    return Cause(Kind.SLOW_WORKERS, text, advice, share, None, location, evidence)


def _too_slow(
    number: int, noun: str, working: Sequence[Thread], cores: Cores, has_line: bool
) -> Cause:
    who = _the(number, noun)
    more = "raise num_workers" if noun == LOADER_WORKER else "start more of them"
    if _mostly_blocked(working):
        text = f"{who} {'waits' if number == 1 else 'wait'} on a disk, the network or a timer"
        advice = f"Keep the data on a local disk or in RAM, or {more}: waiting takes no cores."
        return Cause(Kind.SLOW_WORKERS, text, advice, 0)
    text = f"{who} {_are(number)} {_EACH.get(number, 'all')} busy"
    cheaper = "that line cheaper" if has_line else "loading cheaper"
    idle = cores.idle
    spare = f": {idle} of your {cores.allowed or 0:g} cores are idle" * bool(idle)
    if idle is not None and idle < max(2, number / 4):
        why = "no core is idle"
        if cores.taken > cores.used / 2:
            why = f"other programs keep {cores.others} busy"
        advice = f"Make {cheaper}, or do it on the GPU. More workers will not help: {why}."
    elif number <= at.FEW_WORKERS and (idle or 0) >= 2 * number:
        wanted = number + (idle or 0) * 3 // 4
        change = "Set num_workers=" if noun == LOADER_WORKER else "Use more workers, such as "
        advice = f"{change}{wanted}{spare}. Or make {cheaper}."
        return Cause(Kind.TOO_FEW_WORKERS, text, advice, 0, wanted / number)
    else:
        advice = f"Make {cheaper}, or use more workers{spare}."
    return Cause(Kind.SLOW_WORKERS, text, advice, 0)


def _workers(subject: Subject, process: Watched) -> list[Watched]:
    """A loader's if it has any, and else the processes beneath it that do any work."""
    family = [it for it in subject.descendants(process) if it not in subject.drivers]
    workers = [it for it in family if it.role == LOADER_WORKER] or family
    # An evaluation's loader may keep idle workers, and libraries have helpers.
    return [
        it
        for it in workers
        if subject.cores_of(it) > 0.03
        or any(one.main and is_at_work(one.main) for one in it.samples)
    ]


def _how_many(workers: Sequence[Watched]) -> int:
    """At one time. A loader starts new ones for each epoch."""
    lives = [(it.samples[0].time, it.samples[-1].time) for it in workers if it.samples]
    together = (sum(start <= moment <= end for start, end in lives) for moment, _ in lives)
    return max(1, sum(it.is_member for it in workers), *together)


def _mostly_blocked(threads: Sequence[Thread]) -> bool:
    return sum(it.on_cpu is False and not it.has_gil for it in threads) > at.MOSTLY * len(threads)


def _the(number: int, noun: str) -> str:
    return f"the only {noun}" if number == 1 else f"the {count(number, noun)}"


def _are(number: int) -> str:
    return "is" if number == 1 else "are"
