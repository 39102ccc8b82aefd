"""Which GPUs to give to a new job."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gputui.analysis.occupancy import (
    FAULT,
    FREE,
    HELD,
    WORKING,
    Occupancy,
    allocatable,
    allocated_to,
    occupancy,
)
from gputui.model.system import AMD, STATE_TEXT, Gpu, State, main_gpus
from gputui.model.timeline import Timeline, state_in
from gputui.sources.slurm.tracking import own_job
from gputui.text import count, some_of
from gputui.units import format_mib

_LOAD_STEP_PCT, _ROOM_STEP_MIB = 10, 1024
"""Smaller differences are noise, and would make the answer change from one call to the next."""


class Need(NamedTuple):
    amount: int
    room_mib: float | None = None

    def __str__(self) -> str:
        if self.room_mib is None:
            return count(self.amount, "free GPU")
        return f"{count(self.amount, 'GPU')} with {format_mib(self.room_mib)} of room"


class Candidate(NamedTuple):
    gpu: Gpu
    occupancy: Occupancy
    load_pct: float | None = None
    room_mib: float | None = None
    size_mib: float | None = None
    trouble: str | None = None
    is_allocated: bool = False
    """By Slurm, to a job that the caller is not in."""
    holder: int | None = None
    """The PID of the user's launch that it is reserved for."""
    is_loading: bool = False
    is_offered: bool = False
    """Another launch may be about to take it."""

    @property
    def is_free(self) -> bool:
        return self.occupancy.state == FREE and self.holder is None

    def suits(self, need: Need) -> bool:
        """The room beside a launch is not known until that has loaded."""
        if need.room_mib is None or self.is_allocated:
            return self.is_free
        can_be_shared = self.occupancy.state in (WORKING, HELD) and not self.is_loading
        return (self.is_free or can_be_shared) and (self.room_mib or 0) >= need.room_mib

    def __str__(self) -> str:
        state = self.occupancy.state
        text = self.trouble or ("held idle" if state == HELD else state)
        if who := [it.job.title for it in self.occupancy.jobs]:
            text += f": {some_of(who, 3)}"
        elif state in (WORKING, HELD) and not self.is_allocated:
            text += ", by processes that cannot be seen"
        if self.is_allocated and state != FAULT:
            return f"GPU {self.gpu.tag}: {text}; allocated by Slurm"
        if self.holder and state == FREE:
            text = f"reserved for your process {self.holder}"
        elif self.is_loading and state != FAULT:
            text += f"; your process {self.holder} may still be loading"
        if self.room_mib is not None and not self.trouble:
            text += f"; {format_mib(self.room_mib)} of room"
        elif not self.trouble:
            text += "; its room is not known"
        return f"GPU {self.gpu.tag}: {text}"


def of_one_maker(gpus: Sequence[Gpu]) -> list[Gpu]:
    """A job that was built for one cannot run on another's, however free."""
    makers = main_gpus(gpus)
    first = min(makers, key=lambda it: (not it.is_nvidia, it.vendor != AMD), default=None)
    return [it for it in gpus if first and _maker(it) == _maker(first)]


def _maker(gpu: Gpu) -> str | None:
    return None if gpu.is_nvidia else gpu.vendor


def denied_gpus(timeline: Timeline) -> list[Gpu]:
    readings = timeline.readings(len(timeline) - 1)
    return [it for it in timeline.system.gpus if state_in(readings, it.key) is State.DENIED]


def candidates(timeline: Timeline, allowed: Sequence[Gpu]) -> Iterator[Candidate]:
    """As of the last sample."""
    row, within = len(timeline) - 1, own_job()
    readings = timeline.readings(row)
    for gpu in allocatable(main_gpus(timeline.system.gpus)):
        # With MIG on and no instance made, nothing can run. No field says so.
        is_empty = gpu.instance is None and "MIG" in gpu.missing.get("gpu_util_pct", "")
        if gpu not in allowed or is_empty:
            continue
        values, found = readings.get(gpu.key, {}), occupancy(timeline, gpu, row, within=within)
        others = allocated_to(timeline, gpu, timeline.span.end, within)
        size, used = values.get("mem_total_mib"), values.get("mem_used_mib")
        size = size and size - gpu.limits.get("mem_reserved_mib", 0)
        room = None if size is None or used is None else max(0, size - used)
        trouble = None
        if found.state == FAULT:
            events = (it.text for it in timeline.events if it.time == found.since)
            trouble = f"fault: {next(events, STATE_TEXT[state_in(readings, gpu.key)])}"
        yield Candidate(gpu, found, values.get("gpu_util_pct"), room, size, trouble, bool(others))


def choose(found: Sequence[Candidate], need: Need) -> list[Candidate]:
    """Empty if there are too few. Of one model if that is no worse otherwise."""
    suited = sorted(
        (it for it in _usable(found, need) if it.suits(need)), key=lambda it: cost([it])
    )
    models = dict.fromkeys(it.gpu.name for it in suited)
    groups = [*([it for it in suited if it.gpu.name == model] for model in models), suited]
    enough = (group[: need.amount] for group in groups if len(group) >= need.amount)
    return sorted(min(enough, key=cost, default=[]), key=lambda it: it.gpu.order)


def cost(chosen: Sequence[Candidate]) -> tuple[float, ...]:
    """The lowest is the freest."""
    return (
        sum(not it.is_free for it in chosen),
        sum(it.is_offered for it in chosen),
        len({it.gpu.name for it in chosen}),
        sum((it.load_pct or 0) // _LOAD_STEP_PCT for it in chosen if not it.is_free),
        -min(round((it.room_mib or 0) / _ROOM_STEP_MIB) for it in chosen),
    )


def could_ever_do(found: Sequence[Candidate], need: Need) -> bool:
    """Were they all empty and well."""
    sizes = (it.size_mib or (need.room_mib if it.trouble else 0) for it in _usable(found, need))
    return sum((size or 0) >= (need.room_mib or 0) for size in sizes) >= need.amount


def _usable(found: Sequence[Candidate], need: Need) -> list[Candidate]:
    """A process can use only one MIG instance."""
    return [it for it in found if need.amount == 1 or it.gpu.instance is None]
