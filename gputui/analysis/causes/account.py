"""Shares out the time for which a GPU waited among the places where its process stood meanwhile.

CUDA is asynchronous, so a place's share of the samples is no measure of its cost: a thread that
waits for a busy GPU stands on an innocent line. But the GPU's waiting is measured, and must have
happened somewhere. It goes first to code that cannot be feeding the GPU or waiting for it, up to
the time spent there, and only what is left to lines that may be.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from gputui.analysis.causes import thresholds as at
from gputui.analysis.causes.frameworks import (
    Doing,
    Frames,
    awaits_backward,
    calls_only_c,
    doing,
    may_launch,
    own_frames,
    reads_items,
    runs_hook,
    runs_model,
    sleeps,
)
from gputui.analysis.causes.load import Load
from gputui.analysis.causes.subject import Watched
from gputui.analysis.kernels.range import KernelRange
from gputui.analysis.kernels.windows import to_ns
from gputui.model.kernels import Work
from gputui.model.stacks import TORN, StackSample, Thread

WAITS_FOR_GPU = Doing.SYNCHRONISING, Doing.COPYING, Doing.COMMUNICATING
_RESTING = Doing.QUEUEING, Doing.SERVING
_IN_DOUBT = Doing.UNKNOWN, Doing.SYNCHRONISING, Doing.COPYING, Doing.LAUNCHING
_HOST, _OPAQUE, _MAYBE_GPU, _WAITING, _LAUNCHING, _INNOCENT = _TIERS = range(6)
"""In the order in which they are blamed."""


class Place(NamedTuple):
    doing: Doing
    frames: Frames
    """Those of the thread that holds the GIL, where it contends for that."""
    holder: str | None = None


class Entry(NamedTuple):
    """Both figures are shares of the judged time."""

    place: Place
    spent: float
    blamed: float


class Account(NamedTuple):
    entries: list[Entry]
    samples: int
    repeated: set[Place]
    """Those that wait for the GPU many times a step."""

    def of(self, *doings: Doing) -> list[Entry]:
        return [it for it in self.entries if it.place.doing in doings]

    def is_significant(self, share: float) -> bool:
        error = (share * (1 - min(share, 1)) / self.samples) ** 0.5
        return bool(share - at.STANDARD_ERRORS * error >= at.NEXT_CAUSE_FROM / 2)


class _Seen(NamedTuple):
    time: float
    seconds: float
    """That it stands for."""
    place: Place
    thread: Thread
    is_beside_holder: bool
    """Another thread has the GIL."""


def blamed(entries: Iterable[Entry]) -> float:
    return sum(it.blamed for it in entries)


def spent(entries: Iterable[Entry]) -> float:
    return sum(it.spent for it in entries)


def account_of(process: Watched, load: Load) -> Account:
    seen = _reconsidered(_follow(process.samples), load)
    innocent = _seen_busy(seen, load)
    repeated = _repeated_waits(seen)
    tiers = [
        _INNOCENT
        if it.place in innocent
        else _MAYBE_GPU
        if it.place in repeated
        else _tier(it, load)
        for it in seen
    ]
    steps = ((load.times - load.times[0]) // at.LOAD_STEP_S).astype(np.intp)
    seconds = load.seconds * ~np.isnan(load.waits)
    totals = np.bincount(steps, seconds)
    waits = np.bincount(steps, np.nan_to_num(load.waits) * seconds) / np.maximum(totals, 1e-9)
    classes = np.searchsorted(at.WAIT_CLASSES, waits)
    rows = load.times.searchsorted([it.time + at.LOAD_LAG_S for it in seen]).clip(
        max=len(steps) - 1
    )
    counted: dict[int, dict[tuple[int, Place], float]] = defaultdict(lambda: defaultdict(float))
    for it, tier, kind in zip(seen, tiers, classes[steps[rows]].tolist(), strict=True):
        counted[kind][tier, it.place] += it.seconds
    spent_at, blamed_at = defaultdict[Place, float](float), defaultdict[Place, float](float)
    for kind, counts in counted.items():
        alike = totals * (classes == kind)
        each = float(alike.sum() / totals.sum()) / sum(counts.values())
        left = float(alike @ waits / totals.sum())
        for tier in _TIERS:
            shares = {place: each * n for (its, place), n in counts.items() if its == tier}
            part = min(1, left / (sum(shares.values()) or 1)) if tier != _INNOCENT else 0
            # Most loops have an innocent wait too, so waits do not share: the longest is first.
            for place, share in sorted(shares.items(), key=lambda pair: -pair[1]):
                taken = min(left, share if tier == _WAITING else share * part)
                left -= taken
                spent_at[place] += share
                blamed_at[place] += taken
    entries = [Entry(place, share, blamed_at[place]) for place, share in spent_at.items()]
    return Account(entries, max(1, len(seen)), repeated)


def feeding_thread(samples: Sequence[StackSample]) -> int | None:
    """The id of the thread that launches the work, if that is not the main thread."""
    launches = Counter[int | None]()
    for sample in samples:
        if sample.main and doing(sample.main) not in _RESTING:
            launches[None] += 1
            continue
        launches.update(it.id for it in sample.threads if doing(it) is Doing.LAUNCHING)
    return (
        None
        if launches[None] > at.RARE_BELOW * len(samples)
        else max(launches, key=launches.__getitem__, default=None)
    )


def _follow(samples: Sequence[StackSample]) -> list[_Seen]:
    """The feeding thread, and where it waits for another thread, that one."""
    feeder, seen = feeding_thread(samples), []

    def is_feeder(thread: Thread) -> bool:
        return thread.is_main if feeder is None else thread.id == feeder

    torn, others_torn = 0.0, 0.0
    held = (any(it.has_gil and not is_feeder(it) for it in one.threads) for one in samples)
    is_hogged = sum(held) >= at.GIL_HOG_FROM * len(samples)
    for sample in samples:
        threads = [it for it in sample.threads if it.frames]
        if threads and threads[0].frames == (TORN,):
            torn += sample.interval * is_feeder(threads[0])
            others_torn += sample.interval * (not is_feeder(threads[0]))
            continue
        if (thread := next(filter(is_feeder, threads), None)) is None:
            continue
        others = [it for it in threads if it is not thread]
        hooks = list(filter(runs_hook, others))
        if hooks and awaits_backward(thread):
            thread = hooks[0]._replace(frames=thread.frames + hooks[0].frames)
            others.remove(hooks[0])
        place = Place(doing(thread), thread.frames)
        holder = next((it for it in others if it.has_gil), None)
        is_free = place.doing not in (*_RESTING, Doing.COMMUNICATING) and not sleeps(thread.frames)
        is_busy = thread.on_cpu and not (is_hogged and place.doing in _IN_DOUBT)
        if holder and is_free and not (is_busy or thread.in_disk_wait):
            place = Place(Doing.CONTENDING, holder.frames, holder.name)
        seen.append(_Seen(sample.time, sample.interval or 1.0, place, thread, holder is not None))
    # A stack that changes quickly cannot be read. Such code is seen in many places, each rarely.
    counts = Counter(it.place for it in seen)
    is_rare = [counts[it.place] <= max(1, at.LINE_FROM * len(seen)) for it in seen]
    if sum(it.seconds for it in compress(seen, is_rare)) < torn / 2:
        is_rare = [rare or bool(it.thread.has_gil) for rare, it in zip(is_rare, seen, strict=True)]
    seen = _lengthened(seen, is_rare, torn)
    return _lengthened(seen, [it.is_beside_holder for it in seen], others_torn)


def _lengthened(seen: list[_Seen], chosen: Sequence[bool], seconds: float) -> list[_Seen]:
    if not seconds or not (total := sum(it.seconds for it in compress(seen, chosen))):
        return seen
    factors = (1 + is_chosen * seconds / total for is_chosen in chosen)
    return [it._replace(seconds=it.seconds * by) for it, by in zip(seen, factors, strict=True)]


def _reconsidered(seen: list[_Seen], load: Load) -> list[_Seen]:
    """What frames leave in doubt is told by how a line behaves, over all of its samples."""
    by_place: dict[Place, list[Thread]] = defaultdict(list)
    for it in seen:
        by_place[it.place].append(it.thread)
    in_model = [place for place in by_place if runs_model(place.frames)]
    has_model = sum(len(by_place[it]) for it in in_model) >= at.RARE_BELOW * len(seen)
    paths = [own_frames(it.frames) for it in in_model]
    above_model = {path[:depth] for path in paths for depth in range(len(path) + 1)}
    is_tiny = load.fill < at.TINY_KERNELS_BELOW

    def told(place: Place, threads: Sequence[Thread]) -> Doing:
        found, frames = place.doing, place.frames
        launches = is_tiny and may_launch(frames)
        if found not in _IN_DOUBT:
            return found
        if not calls_only_c(frames):
            # A framework's function that is called beside the model may as well run on the CPU.
            is_aside = has_model and own_frames(frames) not in above_model and not launches
            return Doing.UNKNOWN if found is Doing.LAUNCHING and is_aside else found
        is_python = sum(bool(it.has_gil) for it in threads) >= at.PYTHON_LINE_FROM * len(threads)
        is_python &= not reads_items(frames)  # Indexing for each element holds the GIL too.
        if is_python and len(threads) >= at.LINE_FROM * len(seen) and not launches:
            return Doing.COMPUTING
        if found is not Doing.UNKNOWN:
            return found
        if launches or (is_tiny and not has_model):
            return Doing.LAUNCHING
        is_asleep = sum(it.on_cpu is False for it in threads) >= at.MOSTLY * len(threads)
        return Doing.ASLEEP if is_asleep else found

    changed = {place: place._replace(doing=told(place, its)) for place, its in by_place.items()}
    return [it._replace(place=changed[it.place]) for it in seen]


def _tier(seen: _Seen, load: Load) -> int:
    found = seen.place.doing
    if found is Doing.LAUNCHING:
        return _LAUNCHING
    if found is Doing.COPYING and load.link_mib_s >= at.LINK_FROM_MIB_S:
        return _MAYBE_GPU
    if found in WAITS_FOR_GPU:
        return _WAITING
    if found not in (Doing.UNKNOWN, Doing.ASLEEP) or seen.thread.has_gil:
        return _HOST
    frames = seen.place.frames
    is_opaque = seen.thread.on_cpu is not False and calls_only_c(frames) and not may_launch(frames)
    return _OPAQUE if is_opaque else _MAYBE_GPU


def _repeated_waits(seen: Sequence[_Seen]) -> set[Place]:
    """One long wait never has the GIL, but one for each element takes it in between."""
    waits = [it for it in seen if it.place.doing is Doing.SYNCHRONISING]
    looks, held = (
        Counter(it.place for it in waits),
        Counter(it.place for it in waits if it.thread.has_gil),
    )
    return {place for place, n in held.items() if n > max(1, at.REPEATED_WAIT_FROM * looks[place])}


def _seen_busy(seen: Sequence[_Seen], load: Load) -> set[Place]:
    """The places in doubt under which a kernel trace shows the GPU at work."""
    timeline = load.timeline
    track = timeline.kernels.tracks.get((load.gpu.key, Work.KERNEL)) if timeline.kernels else None
    if not track or not seen:
        return set()
    moments = np.array([to_ns(it.time) for it in seen])
    slack = to_ns(at.TRACED_SLACK_S)
    idle = 1 - (track.busy_until(moments + slack) - track.busy_until(moments - slack)) / (2 * slack)
    whole = KernelRange(timeline, [timeline.span], log=timeline.kernels)
    is_traced = whole.seen(load.gpu.key, track).hold(moments)
    is_traced &= (moments > track.rows.starts[0]) & (moments < track.reach[-1])
    by_place = defaultdict(list)
    for row in np.flatnonzero(is_traced).tolist():
        by_place[seen[row].place].append(idle[row])
    return {
        place
        for place, idled in by_place.items()
        if place.doing in (*_IN_DOUBT, Doing.ASLEEP) and len(idled) >= at.TRACED_SAMPLES_FROM
        if np.mean(idled) < at.TRACED_IDLE_BELOW * load.waiting
    }
