"""How a sampler and a recording are set up, and the notices that come back from them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from gputui.control.requests import Message

if TYPE_CHECKING:
    from gputui.gpd.files import IfExists


@dataclass(frozen=True)
class Options:
    interval: float = 1.0
    gpus: Sequence[int] | None = None
    gpm: bool = True
    stream: bool = True
    """Send samples down the pipe. Notices, labels and events always go."""
    role: str | None = None
    """`monitor`, `server` or `recorder`. With a role, `gputui label` can reach it.

    A `relay`, which samples for another machine, takes only what `gputui.log` sends.
    """
    marks_own: bool = False
    """Mark the processes that descend from the program that started the sampler."""
    hosts: Sequence[str] = ()
    """Sample these through SSH, in place of this machine."""
    groups: Sequence[str] | None = None
    """Read only these groups of metrics."""
    stacks: Sequence[int] | None = None
    """Sample the stacks of these processes' jobs throughout; if it is empty, of all the user's."""
    reads_stacks: bool = False
    """A wrapped command lets the sampler read its stacks, though they are taken only on request."""
    root: int | None = None
    """With `marks_own`: the PID whose descendants are marked instead."""
    patience: float | None = None
    """How long the driver may take to start, and a GPU to answer, in place of the usual."""


def wants_gpm() -> bool:
    """Where no option says. These are the words that click takes for false."""
    return os.environ.get("GPUTUI_GPM", "").lower() not in ("0", "false", "f", "no", "n", "off")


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
    if_exists: "IfExists" = "refuse"
    needs_driver: bool = False
    """Refuse, before the file is touched, if there is a driver and it is broken."""
    needs_gpus: Sequence[int] = ()
    trace: str | None = None
    """The folder in which traced processes leave their kernels."""
    bursts: bool = False
    """Turn that trace on for a second now and then."""
    tentative: bool = False
    """An old recording is replaced only once `Confirm` has come."""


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


class Warned(NamedTuple):
    warning: str


class LinkChanged(NamedTuple):
    name: str
    link: Link


class Finished(NamedTuple):
    """The sampler has ended as it should."""

    done: bool = True


Notice = Progress | Warned | LinkChanged | Finished


def encode_notice(notice: Notice) -> Message:
    return {"recording": vars(notice)} if isinstance(notice, Progress) else notice._asdict()


def decode_notice(message: Message) -> Notice | None:
    """None for one of a later release, as from a sampler that was restarted after an upgrade."""
    match message:
        case {"recording": fields}:
            return Progress(**fields)
        case {"warning": text}:
            return Warned(text)
        case {"name": name, "link": link}:
            return LinkChanged(name, Link(*link))
        case {"done": True}:
            return Finished()
    return None
