"""Which host a frame belongs to, and what the decoder keeps for each."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gputui.gpd.descriptions import MAX_HOSTS
from gputui.gpd.framing import OverLimit
from gputui.gpd.sample_blocks import SamplesBody
from gputui.gpd.sample_packing import SamplesHead
from gputui.model.samples import Layout
from gputui.model.system import System
from gputui.model.timeline import Timeline


class Waiting(NamedTuple):
    head: SamplesHead
    body: SamplesBody


@dataclass(eq=False)
class Track:
    timeline: Timeline
    identity: str | int | None = None
    """A remote host's name, else its number. None until it is described."""
    layouts: dict[int, Layout] = field(default_factory=dict)
    devices: dict[str, None] = field(default_factory=dict)
    waiting: list[Waiting] = field(default_factory=list)


class Tracks:
    """Numbers go to names anew in each system frame, so a file can go on with other hosts."""

    def __init__(self, first: Timeline) -> None:
        self.all = [Track(first)]
        self._numbered = {0: self.all[0]}

    def numbered(self, number: int) -> Track:
        return self._numbered.get(number) or self._add(number)

    def described(self, number: int, system: System) -> Track:
        identity = system.host_name if system.remote and system.host_name else number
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
            if track.identity is not None or track.layouts or track.timeline.kernels:
                named[name] = track.timeline
        return named

    def _add(self, number: int) -> Track:
        if len(self.all) == MAX_HOSTS:
            raise OverLimit(f"it is past the limit of {MAX_HOSTS} hosts")
        first, timeline = self.all[0].timeline, Timeline()
        timeline.labels, timeline.warnings = first.labels, first.warnings
        track = self._numbered[number] = Track(timeline)
        self.all.append(track)
        return track
