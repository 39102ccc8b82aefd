"""What the sampler process is told, and what it says about a recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from gputui.gpd.files import IfExists

Message = dict[str, Any]


@dataclass(frozen=True)
class Options:
    interval: float = 1.0
    gpus: Sequence[int] | None = None
    gpm: bool = True
    stream: bool = True
    """Send samples down the pipe. Notices, labels and events always go."""
    role: str | None = None
    """`monitor`, `server` or `recorder`. With a role, `gputui label` can reach it."""
    marks_own: bool = False
    """Mark the processes that descend from the program that started the sampler."""
    hosts: Sequence[str] = ()
    """Sample these through SSH, in place of this machine."""
    groups: Sequence[str] | None = None
    """Read only these groups of metrics."""


class Link(NamedTuple):
    """How a host is doing."""

    state: Literal["connecting", "ok", "down"]
    problem: str | None = None
    """While it is down: the cause and the remedy."""


@dataclass(frozen=True)
class Plan:
    path: str | None
    """Absolute. None keeps time for a recording that goes down the pipe."""
    interval: float = 1.0
    duration: float | None = None
    rotate: float | None = None
    keep: int | None = None
    if_exists: IfExists = "refuse"
    needs_driver: bool = False
    """Refuse, before the file is touched, if there is a driver and it is broken."""
    needs_gpus: Sequence[int] = ()
    trace: str | None = None
    """The folder in which traced processes leave their kernels."""
    tentative: bool = False
    """An old recording is replaced only once the order `confirm` has come."""


@dataclass(frozen=True)
class Progress:
    path: str | None
    start: float | None = None
    """The time of the first sample, once there is one."""
    end: float | None = None
    duration: float | None = None
    samples: int = 0
    size: int = 0
    stopped: bool = False
    error: str | None = None
    replacing: bool = False
    """The old recording is still in its place."""

    @property
    def elapsed(self) -> float:
        return 0.0 if self.start is None or self.end is None else self.end - self.start

    def including(self, sample_time: float) -> "Progress":
        start, samples = self.start or sample_time, self.samples + 1
        return Progress(self.path, start, sample_time, self.duration, samples, self.size)

    def sized(self, size: int, *, replacing: bool) -> "Progress":
        counts = self.path, self.start, self.end, self.duration, self.samples, size
        return Progress(*counts, replacing=replacing)
