"""What the sampler asks of a GPU source."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from gputui.model.processes import Usage
from gputui.model.samples import Readings
from gputui.model.system import STATE_TEXT, Gpu, State


class Unavailable(Exception):
    def __init__(self, state: State) -> None:
        super().__init__(STATE_TEXT[state])
        self.state = state


class SlowReading(NamedTuple):
    readings: Readings
    usages: Sequence[Usage]


class GpuSource(Protocol):
    """One physical GPU. Its methods run on worker threads, and may block for ever."""

    @property
    def gpus(self) -> tuple[Gpu, ...]:
        """The GPU, then its instances. A new tuple whenever the description changes."""

    def read(self) -> Readings:
        """What is cheap enough for every tick. Raises `Unavailable`."""

    def read_slow(self) -> SlowReading:
        """What is not. Called at most once a second. Raises `Unavailable`."""


@dataclass(frozen=True)
class Discovery:
    sources: Sequence[GpuSource] = ()
    problem: str | None = None
    """Why there are no sources."""
    driver_broken: bool = False
