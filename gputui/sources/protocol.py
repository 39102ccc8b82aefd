"""What the sampler asks of a GPU source."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from gputui.model.processes import Usage
from gputui.model.samples import Readings
from gputui.model.system import STATE_TEXT, Gpu, State
from gputui.sources.processes import ProcessDirectory


class Report(Protocol):
    """Takes an event, on any thread."""

    def __call__(self, kind: str, text: str, gpu: str | None, code: int | None = None) -> None: ...


class Request(NamedTuple):
    """What every source is given."""

    directory: ProcessDirectory
    report: Report
    gpm: bool
    wanted: Collection[str]
    """Metric ids, and `PROCESSES`. A source need not read the rest."""
    for_job: bool = False
    """A job is being measured, and may start on the GPU at any moment."""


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

    @property
    def load_rate(self) -> int:
        """How often a second `read_load` has news. 0 if `read` gives means by itself."""

    def read_load(self, interval: float) -> Mapping[str, float]:
        """Between ticks: the readings that would otherwise cover only part of the interval."""

    def read(self) -> Readings:
        """What is cheap enough for every tick. Raises `Unavailable`.

        The first call gives the load of the second before it, where the driver remembers that.
        """

    def read_slow(self) -> SlowReading:
        """What is not. Called at most once a second. Raises `Unavailable`."""


@dataclass(frozen=True)
class Discovery:
    sources: Sequence[GpuSource] = ()
    problem: str | None = None
    """Why there are no sources."""
    driver_broken: bool = False
    left_out: str | None = None
    """Why NVIDIA's GPUs are not among the sources, though others are."""
