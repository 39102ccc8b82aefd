"""What is said of a job: its causes of lost time, and what could not be seen."""

from dataclasses import dataclass
from enum import Enum
from pathlib import PureWindowsPath
from typing import NamedTuple

from gputui.model.jobs import Job
from gputui.model.system import Gpu
from gputui.model.timeline import Span
from gputui.text import capitalised


class Kind(str, Enum):
    """The values are in JSON and in `--fail-if`, and docs/why.md explains each."""

    SLOW_LINE = "slow-line"
    CHECKPOINTS = "checkpoints"
    GARBAGE_COLLECTION = "garbage-collection"
    BLOCKED = "blocked"
    MAIN_PROCESS_LOADING = "main-process-loading"
    SLOW_WORKERS = "slow-workers"
    TOO_FEW_WORKERS = "too-few-workers"
    TOO_FEW_CORES = "too-few-cores"
    GIL = "gil"
    SYNCHRONISATION = "synchronisation"
    RECOMPILATION = "recompilation"
    SWAPPING = "swapping"
    DEBUG_MODE = "debug-mode"
    HOST_WORK = "host-work"

    FP32 = "fp32"
    UNALIGNED_SHAPES = "unaligned-shapes"
    UNFUSED_ATTENTION = "unfused-attention"
    UNFUSED_ELEMENTWISE = "unfused-elementwise"
    LAYOUT_CONVERSION = "layout-conversion"
    SMALL_BATCH = "small-batch"
    PAGEABLE_COPIES = "pageable-copies"
    COPIES = "copies"
    SHARED_GPU = "shared-gpu"
    POWER_CAP = "power-cap"
    THERMAL_CAP = "thermal-cap"

    HANG = "hang"
    SLOW_RANK = "slow-rank"
    COMMUNICATION = "communication"

    def __str__(self) -> str:
        return self.value


NEED_STACKS = frozenset(
    [
        *(Kind.SLOW_LINE, Kind.CHECKPOINTS, Kind.GARBAGE_COLLECTION, Kind.BLOCKED, Kind.GIL),
        *(Kind.MAIN_PROCESS_LOADING, Kind.SYNCHRONISATION, Kind.RECOMPILATION, Kind.DEBUG_MODE),
    ]
)
NEED_KERNELS = frozenset(
    [
        Kind.UNALIGNED_SHAPES,
        Kind.UNFUSED_ATTENTION,
        Kind.UNFUSED_ELEMENTWISE,
        Kind.LAYOUT_CONVERSION,
    ]
)


class Location(NamedTuple):
    """In the user's own code, wherever a stack has any."""

    file: str
    line: int
    function: str
    source: str | None = None

    def __str__(self) -> str:
        return f"{PureWindowsPath(self.file).name}:{self.line} in {self.function}"


@dataclass(frozen=True)
class Cause:
    kind: Kind
    text: str
    """What happens, as a clause that is whole without the location."""
    advice: str
    """One change."""
    share: float
    """Of the judged time, from 0 to 1, that is lost to it."""
    speedup: float | None = None
    """How many times as fast the job would be without it. None of a hang.

    Until the causes are ranked, it is the most that the advised change can give, or None.
    """
    location: Location | None = None
    evidence: tuple[str, ...] = ()
    of_wait: float | None = None
    """Its share of the GPU's waiting. None of a cause that lies in the time when it is busy."""

    @property
    def notes(self) -> tuple[str, ...]:
        """The evidence in paragraphs. A hang has one for each place where ranks stand."""
        is_apart = self.kind is Kind.HANG or not self.evidence
        return self.evidence if is_apart else (" ".join(self.evidence),)

    @property
    def summary(self) -> str:
        """In place of a verdict's advice."""
        place = f" ({self.location})" if self.location else ""
        return f"{capitalised(self.text)}{place}. {self.advice}"


@dataclass(frozen=True)
class Explanation:
    """Of one job or, where no processes were recorded, of one GPU."""

    headline: str
    causes: tuple[Cause, ...] = ()
    """The costliest first. Empty if none was found."""
    unseen: tuple[str, ...] = ()
    """What could not be seen, each with the way to see it."""
    job: Job | None = None
    gpus: tuple[Gpu, ...] = ()
    spans: tuple[Span, ...] = ()
    """What was judged: the range without the job's start-up and end."""
    waiting: float | None = None
    """The share of that time in which its GPUs ran nothing."""
    speedup: float | None = None
    """With all of the causes removed."""
    stacks: int = 0
    """How many samples of them it rests on."""
    unchecked: frozenset[Kind] = frozenset()
    """The kinds that are not ruled out, for want of stacks or of a trace."""

    @property
    def lost_s(self) -> float:
        """Summed over its GPUs."""
        share = min(1.0, sum(cause.share for cause in self.causes))
        return share * sum(span.duration for span in self.spans) * max(1, len(self.gpus))
