"""The one reader of a live stream: this machine, or hosts reached through SSH."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gputui.control.protocol import Link, Progress
from gputui.errors import GputuiError
from gputui.gpd.decoder import Decoder
from gputui.gpd.framing import Frame, Kind
from gputui.live.feed import Feed
from gputui.model.plausibility import counters_are_in_doubt
from gputui.model.recording import Recording
from gputui.model.samples import STATE
from gputui.model.system import State
from gputui.model.timeline import Timeline

SLOW_HOSTS_S = 10.0
"""How long the other hosts have, once one has answered."""
_SLOW_GPU_S = 3.0


class Received(NamedTuple):
    sampled: bool
    warnings: list[str]
    finished: Progress | None
    """A recording to a file that has stopped."""


class LiveRecording(Recording):
    def __init__(self, feed: Feed, earlier: Sequence[Frame] = ()) -> None:
        """`earlier` is what a recorder has of the time before. It shows with the first sample."""
        self.feed, self._decoder, self._earlier = feed, Decoder(), earlier
        self.is_remote = bool(feed.sampler.options.hosts)
        self.links = dict.fromkeys(feed.sampler.options.hosts, Link("connecting"))
        self.progress: Progress | None = None
        """Of the recording to a file, while one runs."""
        self.failure: str | None = None
        """Why sampling has ended."""
        self._clock_offset = -math.inf
        super().__init__(self._timelines(), "live")
        self.growing = True

    def at(self, monotonic: float) -> float:
        """That moment by the sampler's clock, which does not follow the wall clock backwards."""
        return round(monotonic + self._clock_offset, 3)

    def now(self) -> float:
        return self.at(time.monotonic())

    def receive(self) -> Received:
        """Take in what has arrived, without waiting."""
        sampled, warnings, finished = False, [], None
        for arrival, update in self.feed.take():
            if update.frames:
                sampled = True
                if self._earlier and any(it.kind == Kind.SAMPLES for it in update.frames):
                    self._decoder.feed(self._earlier)
                    self._earlier = ()
                self._decoder.feed(update.frames)
                latest = self._decoder.latest or -math.inf
                self._clock_offset = max(self._clock_offset, latest - arrival)
            self.links |= update.links
            warnings += update.warnings
            for progress in update.progress:
                self.progress = None if progress.stopped else progress
                finished = progress if progress.stopped else finished
            if update.ended:
                self.progress, self.failure = None, update.error or "the sampler was stopped"
        self._decoder.settle()
        self._decoder.forget_points()
        if self.is_remote or self._decoder.timeline is not self.timeline:
            self._adopt(self._timelines())
        return Received(sampled, warnings, finished)

    def receive_until(self, is_done: Callable[[], object], timeout: float = math.inf) -> list[str]:
        """Or until the sampler ends. Returns the warnings."""
        deadline, warnings = time.monotonic() + timeout, []
        while not (is_done() or self.failure) and (left := deadline - time.monotonic()) > 0:
            self.feed.wait(min(left, 1.0))
            warnings += self.receive().warnings
        return warnings

    def require_readings(self) -> None:
        """Raises if the sampler has ended, or this machine lacks what was asked for."""
        if self.failure:
            raise GputuiError(self.failure)
        if not self.is_remote:
            self.timeline.system.require_working_driver()
            self.timeline.system.require_gpus(self.feed.sampler.options.gpus or ())

    def problems(self) -> dict[str, str]:
        """Why each host that has no sample has none."""
        return {
            name: link.problem or f"it is slow to answer; try `ssh {name}`, or ask it alone"
            for name, link in self.links.items()
            if not len(self.hosts[name])
        }

    def start_over(self) -> None:
        self._decoder.start_over()
        self._adopt(self._timelines())

    def _timelines(self) -> dict[str, Timeline]:
        """Hosts that have yet to answer are there too."""
        known, first = self._decoder.hosts, self._decoder.timeline
        empty = Timeline(shared=first.shared) if self.links.keys() - known.keys() else first
        return {name: known.get(name, empty) for name in self.links} or {"": first}


def sample_once(feed: Feed) -> LiveRecording:
    """Two samples of each host, since the rates in the first cover too short a time."""
    live = LiveRecording(feed)

    def heard() -> set[str]:
        return {name for name, timeline in live.hosts.items() if _has_answered(timeline)}

    def all_are_settled() -> bool:
        return heard() | {name for name, it in live.links.items() if it.problem} >= {*live.hosts}

    live.receive_until(lambda: heard() or all_are_settled())
    live.receive_until(all_are_settled, SLOW_HOSTS_S)
    live.require_readings()
    if live.is_remote and heard():
        live.keep_gpus(feed.sampler.options.gpus)
    return live


def _has_answered(timeline: Timeline) -> bool:
    """A GPU that is slow to answer gets time to, and so do counters to prove themselves broken."""
    if len(timeline) < 2:
        return False
    latest = timeline.readings(len(timeline) - 1)
    silent = any(latest.get(gpu.key) == {STATE: State.OK.value} for gpu in timeline.system.gpus)
    doubted = any(map(counters_are_in_doubt, latest.values()))
    return not (silent or doubted) or timeline.span.duration > _SLOW_GPU_S
