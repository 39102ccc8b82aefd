"""What a health check finds."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from gputui.model.faults import Action, Blame, Judgement, Severity
from gputui.model.system import Gpu

EVERYTHING = "everything"


class Status(Enum):
    """The values are the exit statuses that Nagios expects."""

    OK = 0
    WARNING = 1
    CRITICAL = 2
    UNKNOWN = 3

    def __str__(self) -> str:
        return self.name.lower()


_WORST_FIRST = Status.CRITICAL, Status.WARNING, Status.UNKNOWN, Status.OK
_STATUSES = {Severity.CRITICAL: Status.CRITICAL, Severity.WARNING: Status.WARNING}


def worst(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=_WORST_FIRST.index, default=Status.UNKNOWN)


class Problem(NamedTuple):
    kind: str
    text: str
    """What it is, without its time or its remedy."""
    severity: Severity
    blame: Blame
    action: Action
    time: float | None = None
    """When it last happened. None for a state that the GPU is in."""
    advice: str = ""
    """What there is to say beyond the action."""

    @classmethod
    def of(
        cls, kind: str, text: str, judged: Judgement, time: float | None = None, advice: str = ""
    ) -> "Problem":
        return cls(kind, text, *judged, time, advice)

    @property
    def status(self) -> Status:
        """A program's own fault leaves the GPU healthy."""
        return _STATUSES.get(self.severity, Status.OK)


class Omission(NamedTuple):
    """Something that could not be checked."""

    what: str
    why: str

    def __str__(self) -> str:
        return f"{self.what}: {self.why}"


class GpuHealth(NamedTuple):
    gpu: Gpu
    """A whole one. What befalls a MIG instance counts for its GPU."""
    status: Status
    problems: Sequence[Problem]
    """The worst first."""
    unchecked: Sequence[Omission]
    passed: Sequence[str] = ()
    readings: Mapping[str, float] = {}
    """The health counters that are known, by id."""


class HostHealth(NamedTuple):
    gpus: Sequence[GpuHealth]
    problems: Sequence[Problem] = ()
    """Those of no one GPU, such as a broken driver."""
    unchecked: Sequence[Omission] = ()

    @property
    def status(self) -> Status:
        gpus = [it.status for it in self.gpus] or [Status.UNKNOWN]
        return worst([*gpus, *(it.status for it in self.problems)])
