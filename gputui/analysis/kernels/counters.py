"""Hardware counters by kernel, what they say limits it, and how two sets of them pair up."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from gputui.analysis.kernels.totals import short_name
from gputui.model.kernels import FIGURES, Counters, Shape

# The first three are those of Nsight Compute's own rule, so that the two agree.
SATURATED_PCT = 80
UNDERUSED_PCT = 60
BALANCED_POINTS = 10
LOW_OCCUPANCY_PCT = 50

_MEMORY_PARTS = {"dram_pct": "DRAM", "l2_pct": "L2", "l1_pct": "L1"}
_SAME_POINTS = 10
_RESOURCES = {
    "blocks_by_registers": "registers",
    "blocks_by_shared_memory": "shared memory",
    "blocks_by_slots": "small blocks",
    "blocks_by_warps": "block size",
}


class Bound(Enum):
    """The values are in JSON."""

    COMPUTE = "compute"
    MEMORY = "memory"
    BALANCED = "balanced"
    SMALL_GRID = "small-grid"
    OCCUPANCY = "occupancy"
    LATENCY = "latency"


class Limit(NamedTuple):
    bound: Bound
    cause: str | None = None
    """The part of the memory system, or the resource that runs out."""


@dataclass(frozen=True, eq=False)
class KernelCounters:
    """Launches of one kernel, taken together."""

    launches: Sequence[Counters]

    @property
    def name(self) -> str:
        return self.launches[0].operation.name

    @cached_property
    def grid(self) -> Shape | None:
        return _only(launch.operation.grid for launch in self.launches)

    @cached_property
    def block(self) -> Shape | None:
        return _only(launch.operation.block for launch in self.launches)

    @cached_property
    def mean_ns(self) -> float | None:
        known = [it.duration_ns for it in self.launches if it.duration_ns is not None]
        return sum(known) / len(known) if known else None

    @cached_property
    def units(self) -> dict[str, str]:
        distinct = {id(launch.units): launch.units for launch in self.launches}
        return {name: unit for units in distinct.values() for name, unit in units.items()}

    @cached_property
    def means(self) -> dict[str, float]:
        """Shares and rates are weighted by time; amounts are for one launch."""
        rates = {name for name, unit in self.units.items() if unit == "%" or unit.endswith("/s")}
        is_timed = all(launch.duration_ns for launch in self.launches)
        sums: dict[str, float] = defaultdict(float)
        weights: dict[str, float] = defaultdict(float)
        for launch in self.launches:
            time = (launch.duration_ns or 1) if is_timed else 1
            for name, value in launch.values.items():
                if not isinstance(value, str):
                    weight = time if name in rates else 1
                    sums[name] += value * weight
                    weights[name] += weight
        return {name: total / weights[name] for name, total in sums.items()}

    @property
    def own_means(self) -> dict[str, float]:
        """Of the counters that only this profiler has."""
        return {name: mean for name, mean in self.means.items() if name not in FIGURES}

    @cached_property
    def limit(self) -> Limit | None:
        return limit_of(self.means)


class Pair(NamedTuple):
    a: KernelCounters | None
    b: KernelCounters | None


def by_kernel(counters: Iterable[Counters]) -> list[KernelCounters]:
    """A kernel with another launch shape behaves as another. The most time comes first."""
    groups: dict[tuple[str, Shape | None, Shape | None], list[Counters]] = defaultdict(list)
    for launch in counters:
        operation = launch.operation
        groups[operation.name, operation.grid, operation.block].append(launch)
    return sorted(map(KernelCounters, groups.values()), key=lambda it: -_total_ns(it))


def limit_of(figures: Mapping[str, float]) -> Limit | None:
    """None where the counters cannot tell."""
    compute, memory = figures.get("compute_pct"), figures.get("memory_pct")
    is_memory = memory is not None and (compute is None or memory > compute)
    higher = Limit(Bound.MEMORY, _memory_part(figures)) if is_memory else Limit(Bound.COMPUTE)
    highest = max(compute or 0, memory or 0)
    if highest >= SATURATED_PCT:
        return higher
    if compute is None or memory is None:
        return None
    if highest >= UNDERUSED_PCT:
        return higher if abs(compute - memory) >= BALANCED_POINTS else Limit(Bound.BALANCED)
    if figures.get("waves", 1) < 1:
        return Limit(Bound.SMALL_GRID)
    if figures.get("theoretical_occupancy_pct", 100) < LOW_OCCUPANCY_PCT:
        known = [resource for resource in _RESOURCES if resource in figures]
        scarcest = min(known, key=figures.__getitem__, default="")
        return Limit(Bound.OCCUPANCY, _RESOURCES.get(scarcest))
    return Limit(Bound.LATENCY)


def paired(a: Iterable[Counters], b: Iterable[Counters]) -> list[Pair]:
    """By name and shape; then by name, since tuning changes shapes; the largest change first."""
    sides = [{(it.name, it.grid, it.block): it for it in by_kernel(side)} for side in (a, b)]
    shared = [place for place in sides[0] if place in sides[1]]
    pairs = [Pair(*(side.pop(place) for side in sides)) for place in shared]
    rest_a, rest_b = (_by_name(side.values()) for side in sides)
    pairs += [Pair(rest_a.pop(name), rest_b.pop(name)) for name in list(rest_a) if name in rest_b]
    known = {short_name(it.a.name) for it in pairs if it.a}
    if len(rest_a) == len(rest_b) == 1 and not known & {*rest_a, *rest_b}:
        pairs.append(Pair(*rest_a.values(), *rest_b.values()))  # It was rewritten, and renamed.
    else:
        pairs += [Pair(it, None) for it in rest_a.values()]
        pairs += [Pair(None, it) for it in rest_b.values()]
    return sorted(pairs, key=lambda pair: -abs(_total_ns(pair.b) - _total_ns(pair.a)))


def _memory_part(figures: Mapping[str, float]) -> str | None:
    """The figure for memory is that of its busiest part, which may be one with none of its own."""
    known = [part for part in _MEMORY_PARTS if part in figures]
    distances = {part: abs(figures[part] - figures["memory_pct"]) for part in known}
    nearest = min(distances, key=distances.__getitem__, default=None)
    return _MEMORY_PARTS[nearest] if nearest and distances[nearest] <= _SAME_POINTS else None


def _by_name(kernels: Iterable[KernelCounters]) -> dict[str, KernelCounters]:
    launches: dict[str, list[Counters]] = defaultdict(list)
    for kernel in kernels:
        launches[short_name(kernel.name)] += kernel.launches
    return {name: KernelCounters(own) for name, own in launches.items()}


def _total_ns(kernel: KernelCounters | None) -> float:
    return (kernel.mean_ns or 0) * len(kernel.launches) if kernel else 0


def _only(shapes: Iterable[Shape | None]) -> Shape | None:
    distinct = set(shapes)
    return distinct.pop() if len(distinct) == 1 else None
