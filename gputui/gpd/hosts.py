"""Which host a frame belongs to, and what the decoder keeps for each."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from gputui.gpd.frames.descriptions import MAX_HOSTS, check_device_count
from gputui.gpd.frames.sample_arrays import SamplesBody
from gputui.gpd.frames.samples import SamplesHead
from gputui.gpd.framing import OverLimit
from gputui.model.kernels.log import Batch, KernelItem
from gputui.model.samples import Layout
from gputui.model.system import HOST, System
from gputui.model.timeline import Span, Timeline
from gputui.units import format_clock, format_duration

_CONTAINER_NAME = re.compile(r"[0-9a-f]{12}|.+-[bcdfghjklmnpqrstvwxz24-9]{5}")
"""What Docker and Kubernetes make up at each start."""
_MAX_WARNINGS = 20

Columns = frozenset[tuple[str, str]]


class Waiting(NamedTuple):
    head: SamplesHead
    body: SamplesBody


class _Recorded(NamedTuple):
    start: float
    end: float
    columns: Columns


@dataclass(eq=False)
class Track:
    timeline: Timeline
    number: int = 0
    identity: str | int | None = None
    """A remote host's name, else its number. None until it is described."""
    layouts: dict[int, Layout] = field(default_factory=dict)
    devices: dict[str, None] = field(default_factory=dict)
    waiting: list[Waiting] = field(default_factory=list)
    recorded: list[_Recorded] = field(default_factory=list)
    """In a file, when it was sampled. In order, and none overlaps another."""


class Tracks:
    """Of a live stream. Numbers go to names anew in each system frame."""

    def __init__(self) -> None:
        self.all = [Track(Timeline())]
        self._numbered = {0: self.all[0]}

    def numbered(self, number: int) -> Track:
        return self._numbered.get(number) or self._add(number)

    def described(self, number: int, system: System) -> Track:
        identity = _identity(number, system)
        track = next((known for known in self.all if known.identity == identity), None)
        if track is None:
            track = self.numbered(number)
            track = track if track.identity is None else self._add(number)
        track.identity, self._numbered[number] = identity, track
        return track

    def by_name(self) -> dict[str, Timeline]:
        named: dict[str, Timeline] = {}
        for place, track in enumerate(self.all, 1):
            name = track.timeline.system.host_name or f"host{place}"
            while name in named:
                name += f"-{place}"
            if _is_in_use(track):
                named[name] = track.timeline
        return named or {"host1": self.all[0].timeline}

    def _add(self, number: int) -> Track:
        _check_host_count(self._host_count() + 1)
        timeline = Timeline(shared=self.all[0].timeline.shared)
        track = self._numbered[number] = Track(timeline, number)
        self.all.append(track)
        return track

    def _host_count(self) -> int:
        return len(self.all)


class FileTracks(Tracks):
    """Files may be from any machines, and `cat` or `--append` puts several in one.

    So each recording gets a track of its own, which joins an earlier one once it has been read.
    """

    def __init__(self) -> None:
        super().__init__()
        self._unjoined = {0: self.all[0]}
        self._descriptions: dict[int, object] = {}
        self._columns: dict[frozenset[int], Columns] = {}
        self._label_owners: dict[str, Track | None] = {}
        self._shares_labels = False
        """Whether hosts were recorded together, so that nothing tells whose a label is."""

    def described(self, number: int, system: System) -> Track:
        description = system.host_name, system.remote, {gpu.key for gpu in system.gpus}
        if self._descriptions.get(number, description) != description:
            self.end(number, cut_short=True)
        self._descriptions[number] = description
        track = self.numbered(number)
        track.identity = _identity(number, system)
        return track

    def end(self, number: int, *, cut_short: bool = False) -> None:
        """What follows under this number may be another machine's."""
        self._join(number)
        if track := self._numbered.pop(number, None):
            track.timeline.cut_short = cut_short
            self._give_new_labels(track)
        self._descriptions.pop(number, None)

    def end_all(self, *, cut_short: bool = False) -> None:
        for number in list(self._numbered):
            self.end(number, cut_short=cut_short)

    def join_all(self) -> None:
        """Before samples are settled. A recording that goes on then adds to its host directly."""
        for number in list(self._unjoined):
            self._join(number)

    def labels_of_others(self, timelines: Collection[Timeline]) -> list[str]:
        """The ids of those that were made while another machine recorded."""
        self._give_new_labels(self._numbered.get(0))
        owners = {} if self._shares_labels else self._label_owners
        return [id_ for id_, it in owners.items() if it and it.timeline not in timelines]

    def _give_new_labels(self, owner: Track | None) -> None:
        labels = reversed(self.all[0].timeline.labels)
        new = list(takewhile(lambda id_: id_ not in self._label_owners, labels))
        self._label_owners |= dict.fromkeys(new, owner)

    def _add(self, number: int) -> Track:
        self._shares_labels |= number != 0
        self._give_new_labels(None)  # Those that a viewer added to a finished file.
        if _is_in_use(first := self.all[0]) or first in self._numbered.values():
            track = super()._add(number)
        else:  # Nothing has come before.
            track = self._numbered[number] = first
            first.number = number
        self._unjoined[number] = track
        return track

    def _host_count(self) -> int:
        return len(self._unjoined)

    def _join(self, number: int) -> None:
        if (new := self._unjoined.pop(number, None)) is None:
            return
        recorded, apart = self._recorded(new), None
        for known in self.all[: self.all.index(new)]:
            if known in self._unjoined.values() or not _may_be_one_machine(known, new):
                continue
            shared = known.recorded[_overlapping(known.recorded, recorded)] if recorded else []
            if recorded and shared and not _can_share_time(known, new, shared, recorded):
                apart = known if _share_a_name(known, new) else apart
                continue
            if recorded and shared:
                self._warn_of_overlap(new, shared, recorded)
            _merge(known, new, overlaps=bool(shared))
            self.all.remove(new)
            self._numbered[number] = new = known
            break
        else:
            _check_host_count(len(self.all) - len(self._unjoined))
            if apart:
                name = new.timeline.system.host_name
                self._warn(f"two recordings of {name} overlap and differ, so they are two hosts")
        if recorded:
            places = _overlapping(new.recorded, recorded)
            starts, ends, _ = zip(recorded, *new.recorded[places], strict=True)
            new.recorded[places] = [_Recorded(min(starts), max(ends), recorded.columns)]

    def _recorded(self, track: Track) -> _Recorded | None:
        if not (heads := [waiting.head for waiting in track.waiting]):
            return None
        if (ids := frozenset(track.layouts)) not in self._columns:
            self._columns[ids] = frozenset().union(*(it.columns for it in track.layouts.values()))
        start, end = min(head.start for head in heads), max(head.end for head in heads)
        return _Recorded(start, end, self._columns[ids])

    def _warn_of_overlap(self, track: Track, shared: list[_Recorded], new: _Recorded) -> None:
        start, end = max(shared[0].start, new.start), min(shared[-1].end, new.end)
        if end > start:
            self._warn(
                f"{track.timeline.system.host_name or 'the host'} was recorded twice for "
                f"{format_duration(end - start)} from {format_clock(start, 1, date=True)}; "
                "that time counts once"
            )

    def _warn(self, text: str) -> None:
        warnings = self.all[0].timeline.warnings
        if len(warnings) < _MAX_WARNINGS and text not in warnings:
            warnings.append(text)


def _identity(number: int, system: System) -> str | int:
    return system.host_name if system.remote and system.host_name else number


def _is_in_use(track: Track) -> bool:
    return bool(track.identity is not None or track.layouts or track.timeline.kernels)


def _check_host_count(count: int) -> None:
    if count > MAX_HOSTS:
        raise OverLimit(f"it is past the limit of {MAX_HOSTS} hosts")


def _share_a_name(known: Track, new: Track) -> bool:
    name = new.timeline.system.host_name
    return bool(name) and name == known.timeline.system.host_name


def _gpu_keys(track: Track) -> set[str]:
    return {*track.devices, *(gpu.key for gpu in track.timeline.system.gpus)} - {HOST}


def _may_be_one_machine(known: Track, new: Track) -> bool:
    old, system = known.timeline.system, new.timeline.system
    if known.identity is None or new.identity is None:  # A description was lost.
        keys = _gpu_keys(known), _gpu_keys(new)
        return known.number == new.number and (not all(keys) or bool(keys[0] & keys[1]))
    if old.remote and system.remote:
        return known.identity == new.identity
    share_a_gpu = bool({it.uuid for it in old.gpus} & {it.uuid for it in system.gpus} - {None})
    if old.host_name != system.host_name:
        names = old.host_name or "", system.host_name or ""
        return share_a_gpu and all(map(_CONTAINER_NAME.fullmatch, names))
    if not system.host_name and known.number != new.number:
        return False
    # Many machines are called localhost. Other GPUs in the same places tell them apart.
    places = {gpu.order: gpu for gpu in old.gpus if gpu.uuid and gpu.instance is None}
    return share_a_gpu or not any(gpu.uuid and gpu.order in places for gpu in system.gpus)


def _can_share_time(known: Track, new: Track, shared: list[_Recorded], own: _Recorded) -> bool:
    """One timeline keeps one of two overlapping recordings, so both must tell the same."""
    is_identified = _share_a_name(known, new) or any(gpu.uuid for gpu in new.timeline.system.gpus)
    return is_identified and all(it.columns == own.columns for it in shared)


def _overlapping(recorded: list[_Recorded], new: _Recorded) -> slice:
    return slice(
        bisect_left(recorded, new.start, key=lambda it: it.end),
        bisect_right(recorded, new.end, key=lambda it: it.start),
    )


def _merge(known: Track, new: Track, *, overlaps: bool) -> None:
    timeline, added = known.timeline, new.timeline
    if new.identity is not None:
        known.identity = new.identity
        timeline.add(added.system)
    timeline.cut_short = False
    known.layouts |= new.layouts
    known.devices |= new.devices
    known.waiting += new.waiting
    check_device_count(max(len(known.devices), len(timeline.system.gpus)))
    for page in added.processes.pages:
        timeline.add(page)
    for allocations in added.allocations.records:
        timeline.add(allocations)
    for jobs in added.jobs.pages:
        timeline.add(jobs)
    known_stacks = {page[:2] for page in timeline.stacks.pages} if overlaps else set()
    for stacks in added.stacks.pages:
        if stacks[:2] not in known_stacks:
            timeline.add(stacks)
    ever = Span(-math.inf, math.inf)
    for points in (*added.points_within(ever), *added.health.between(*ever)):
        timeline.add(points)
    events, kernels = added.events, added.kernels.items
    if overlaps:  # It may be a copy.
        seen = {*timeline.events, *map(_fingerprint, timeline.kernels.items)}
        events = [event for event in events if event not in seen]
        kernels = [item for item in kernels if _fingerprint(item) not in seen]
    for event in events:
        timeline.add(event)
    for item in kernels:
        timeline.add(item)


def _fingerprint(item: KernelItem) -> object:
    return item[:3] if isinstance(item, Batch) else repr(item)
