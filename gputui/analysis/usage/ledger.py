"""The ledger: for each job and GPU, the runs of time in which it was busy or idle.

A run holds means, so it can be cut to a range, and the ledgers of a recording's parts can be joined
without their samples.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.analysis.diagnosis.rules import Diagnosis, Verdict
from gputui.analysis.occupancy import PAUSE_S
from gputui.analysis.ranges import merged
from gputui.model.jobs import Job
from gputui.model.processes import Workload
from gputui.model.system import Gpu
from gputui.model.timeline import Span

BUSY, IDLE, UNTOLD, MEASURED, UNCLEAR, LEFT_OUT = range(6)
"""Held without a reading of its load, it is `UNTOLD`. A `MEASURED` run is the whole card's.

Without work, memory or processes, it is `UNCLEAR` whether anyone held the card. A run that is
`LEFT_OUT` is of a job that was not asked about.
"""
NOBODY = -1
SEAM_S = 0.002
"""Runs that are no further apart follow each other."""

RUN = np.dtype(
    [
        ("card", "<i4"),
        ("instance", "<i2"),  # -1 without MIG.
        ("holder", "<i4"),
        ("state", "i1"),
        ("start", "<f8"),
        ("end", "<f8"),
        ("share", "<f8"),  # Of the card. The next three are this holder's part of the card's.
        ("load", "<f4"),
        ("sms", "<f4"),
        ("power_w", "<f4"),
        ("peak_mib", "<f4"),
        ("has_process", "?"),
    ]
)
Runs = NDArray[np.void]
_JOB_FIELDS = "id", "user", "name", "pid", "started", "cores_allowed", "ram_allowed_mib", "own"


@dataclass(eq=False)
class Holder:
    """A job, without its command or folder. Where none could be seen, its id is empty."""

    job: Job
    pids: set[int] = field(default_factory=set)
    """Those on a GPU."""
    cpu_pcts: list[float] = field(default_factory=list)
    """Read now and then, while it kept a GPU busy."""
    diagnoses: list[tuple[float, Diagnosis]] = field(default_factory=list)
    """Of its busy time on each GPU in each part, with the seconds of that."""
    causes: list[tuple[float, str]] = field(default_factory=list)
    """The first that its stacks show in each part: the GPU-seconds lost, and its summary."""


class End(NamedTuple):
    """Of a process, or with a `slurm_job`, of that."""

    time: float
    outcome: str
    text: str
    pid: int | None = None
    started: float | None = None
    own: bool = False
    slurm_job: str | None = None
    interval: float = 0.0
    """Of the samples, which may show it on a GPU for that much longer, or shorter."""


class Ledger(NamedTuple):
    """Of one host."""

    host: str | None
    is_dated: bool
    cards: list[Gpu]
    holders: list[Holder]
    ends: list[End]
    runs: Runs

    def as_data(self) -> dict[str, Any]:
        """What an index can store."""
        return {
            "host": self.host,
            "dated": self.is_dated,
            "cards": [[it.key, it.index, it.name] for it in self.cards],
            "holders": [
                [
                    [getattr(it.job, name) for name in _JOB_FIELDS],
                    it.job.workload and [*it.job.workload],
                    sorted(it.pids),
                    it.cpu_pcts,
                    [
                        [s, str(d.verdict), d.evidence, d.advice, d.estimate]
                        for s, d in it.diagnoses
                    ],
                    [[*cause] for cause in it.causes],
                ]
                for it in self.holders
            ],
            "ends": [[*it] for it in self.ends],
            "runs": self.runs.tobytes(),
        }

    @classmethod
    def of_data(cls, data: dict[str, Any]) -> "Ledger":
        cards = [Gpu(*it) for it in data["cards"]]
        holders = [
            Holder(
                Job(**dict(zip(_JOB_FIELDS, job, strict=True)), workload=kind and Workload(*kind)),
                set(pids),
                [*cpu_pcts],
                [(s, Diagnosis(Verdict(verdict), *more)) for s, verdict, *more in diagnoses],
                [(lost_s, summary) for lost_s, summary in causes],
            )
            for job, kind, pids, cpu_pcts, diagnoses, causes in data["holders"]
        ]
        ends, runs = [End(*it) for it in data["ends"]], np.frombuffer(data["runs"], RUN)
        return cls(data["host"], data["dated"], cards, holders, ends, runs)


def completed(job: Job, other: Job) -> Job:
    """With what only the other description of it has."""
    return replace(job, **{name: it for name, it in vars(other).items() if not getattr(job, name)})


def seconds_of(runs: Runs) -> NDArray[np.float64]:
    lengths: NDArray[np.float64] = runs["end"] - runs["start"]
    return lengths


def spans_of(runs: Runs) -> list[Span]:
    """In order, with those that touch joined."""
    return merged(map(Span, runs["start"].tolist(), runs["end"].tolist()), SEAM_S)


def with_pauses_busy(
    states: NDArray[np.int8],
    starts: NDArray[np.float64],
    ends: NDArray[np.float64],
    follows: NDArray[np.bool_],
) -> NDArray[np.int8]:
    """As on the screen, a job that is soon at work again has not been idle.

    `follows` says of each but the first whether it goes on from the one before.
    """
    firsts = np.flatnonzero(np.append(True, ~follows | (states[1:] != states[:-1])))
    lasts = np.append(firsts[1:], len(states)) - 1
    is_after_work = np.append(False, follows & (states[:-1] == BUSY))[firsts]
    is_before_work = np.append(follows & (states[1:] == BUSY), False)[lasts]
    is_brief = ends[lasts] - starts[firsts] < PAUSE_S - SEAM_S
    is_pause = (states[firsts] == IDLE) & is_brief & is_after_work & is_before_work
    return np.where(np.repeat(is_pause, lasts - firsts + 1), np.int8(BUSY), states)
