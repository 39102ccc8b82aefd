"""Hardware counters, as a profiler read them for single launches of a kernel."""

from collections.abc import Mapping
from dataclasses import dataclass, field

Shape = tuple[int, int, int]


@dataclass(frozen=True)
class CountedLaunch:
    name: str
    duration_ns: int | None = None
    grid: Shape | None = None
    """In blocks."""
    block: Shape | None = None
    """In threads."""
    figures: Mapping[str, float] = field(default_factory=dict)
    """What means the same for every vendor, by the ids in `FIGURES`. Missing is absent."""
    counters: Mapping[str, float] = field(default_factory=dict)
    """The rest, by the profiler's own names, with any unit in brackets."""


FIGURES = {
    "compute_pct": "the busiest compute unit, against its peak",
    "memory_pct": "the busiest part of the memory system, against its peak",
    "dram_pct": "device memory, against its peak",
    "l1_pct": "the first-level cache, against its peak",
    "l2_pct": "the second-level cache, against its peak",
    "l1_hit_pct": "first-level cache hits",
    "l2_hit_pct": "second-level cache hits",
    "dram_bytes_s": "bytes a second to and from device memory",
    "occupancy_pct": "warps resident, against the most that fit",
    "theoretical_occupancy_pct": "the occupancy that the launch's shape and resources allow",
    "waves": "how many times the grid fills the GPU",
    "sm_count": "multiprocessors of the GPU",
    "registers": "registers a thread",
    "shared_bytes": "shared memory a block",
    "blocks_by_registers": "blocks that a multiprocessor has registers for",
    "blocks_by_shared_memory": "blocks that a multiprocessor has shared memory for",
    "blocks_by_warps": "blocks that a multiprocessor has warp slots for",
    "blocks_by_slots": "blocks that a multiprocessor takes at most",
}
