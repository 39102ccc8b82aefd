"""The hardware counters that mean the same whichever profiler read them."""

FIGURES = {
    "compute_pct": "%",
    "memory_pct": "%",
    "dram_pct": "%",
    "l1_pct": "%",
    "l2_pct": "%",
    "l1_hit_pct": "%",
    "l2_hit_pct": "%",
    "dram_bytes_s": "byte/s",
    "occupancy_pct": "%",
    "theoretical_occupancy_pct": "%",
    "waves": "",
    "sm_count": "",
    "registers": "",
    "shared_bytes": "byte",
    "blocks_by_registers": "",
    "blocks_by_shared_memory": "",
    "blocks_by_warps": "",
    "blocks_by_slots": "",
}
"""The unit of each, by the id that it has in `Counters.values`. docs/profilers.md explains them."""
