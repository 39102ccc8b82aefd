"""What Nsight Compute calls its metrics and their units, in old versions and new."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from gputui.importers.profilers.tables import key

DURATION = "gpu__time_duration.sum"
GPU_NAME = "device__attribute_display_name"

_OF_PEAK = ".avg.pct_of_peak_sustained_elapsed"
_WHILE_ACTIVE = ".avg.pct_of_peak_sustained_active"
# The figure, its metric, and the metric's labels on the details page.
_FIGURES = (
    ("compute_pct", f"sm__throughput{_OF_PEAK}", "Compute (SM) Throughput", "Compute (SM) [%]",
     "SM [%]"),
    ("memory_pct", f"gpu__compute_memory_throughput{_OF_PEAK}", "Memory Throughput", "Memory [%]"),
    ("dram_pct", f"gpu__dram_throughput{_OF_PEAK}", "DRAM Throughput", "SOL DRAM", "SOL FB"),
    ("l1_pct", f"l1tex__throughput{_WHILE_ACTIVE}", "L1/TEX Cache Throughput", "SOL L1/TEX Cache",
     "SOL TEX"),
    ("l2_pct", f"lts__throughput{_OF_PEAK}", "L2 Cache Throughput", "SOL L2 Cache", "SOL L2"),
    ("l1_hit_pct", "l1tex__t_sector_hit_rate.pct", "L1/TEX Hit Rate", "L1 Hit Rate"),
    ("l2_hit_pct", "lts__t_sector_hit_rate.pct", "L2 Hit Rate"),
    ("dram_bytes_s", "dram__bytes.sum.per_second"),
    ("occupancy_pct", f"sm__warps_active{_WHILE_ACTIVE}", "Achieved Occupancy"),
    ("theoretical_occupancy_pct", "sm__maximum_warps_per_active_cycle_pct",
     "Theoretical Occupancy"),
    ("waves", "launch__waves_per_multiprocessor", "Waves Per SM"),
    ("sm_count", "launch__sm_count", "# SMs"),
    ("registers", "launch__registers_per_thread", "Registers Per Thread"),
    ("blocks_by_registers", "launch__occupancy_limit_registers", "Block Limit Registers"),
    ("blocks_by_shared_memory", "launch__occupancy_limit_shared_mem", "Block Limit Shared Mem"),
    ("blocks_by_warps", "launch__occupancy_limit_warps", "Block Limit Warps"),
    ("blocks_by_slots", "launch__occupancy_limit_blocks", "Block Limit SM"),
)  # fmt: skip
_METRIC_OF = {figure: metric for figure, metric, *_ in _FIGURES}
_SHARED = "launch__shared_mem_per_block_static", "launch__shared_mem_per_block_dynamic"
_LABELLED = {key(label): metric for _, metric, *labels in _FIGURES for label in labels} | {
    "duration": DURATION,
    "staticsharedmemoryperblock": _SHARED[0],
    "dynamicsharedmemoryperblock": _SHARED[1],
    "gridsize": "launch__grid_size",
    "blocksize": "launch__block_size",
}
_TAKEN = {*_LABELLED.values(), *_METRIC_OF.values()}
_SECTIONS = "speedoflight", "memoryworkloadanalysis", "launchstat", "occupancy"
"""Others use the same labels for other things."""
_METRIC = re.compile(r"(?:.* \()?([a-z0-9]+__[\w.]+)\)?")
_CONSTANT = ("device__", "numa__", "nvlink__", "c2clink__", "profiler__", "breakdown:", "group:")
_ROLL_UP = re.compile(r"\.(min|max)\b|\.sum(?=\.pct)")

_PREFIXES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}
_TIMES = {"": 1e9, "m": 1e6, "u": 1e3, "µ": 1e3, "μ": 1e3, "n": 1}
_UNITS = {
    **{prefix + word: ("ns", it) for prefix, it in _TIMES.items() for word in ("s", "second")},
    **{prefix + word: (word, it) for prefix, it in _PREFIXES.items() for word in ("byte", "hz")},
}


class Column(NamedTuple):
    place: int
    name: str
    unit: str
    factor: float


@lru_cache(1024)
def base_unit(written: str) -> tuple[str, float]:
    """ncu scales units to suit each value. Times become ns, and rates are by the second."""
    above, _, below = written.partition("/")
    unit, factor = _UNITS.get(above.lower(), (above, 1))
    if not below:
        return unit, factor
    per, divisor = _UNITS.get(below.lower(), (below, 1))
    if per != "ns":
        return f"{unit}/{per}", factor / divisor
    return "hz" if unit == "cycle" else f"{unit}/s", factor * 1e9 / divisor


@lru_cache(8192)
def metric_name(section: str, label: str, unit: str) -> str:
    """The raw page's name where it is known, so that the two pages give the same."""
    if found := _METRIC.fullmatch(label.lower()):
        return found[1]
    if any(word in key(section) for word in _SECTIONS) and (name := _LABELLED.get(key(label))):
        is_rate = name == _METRIC_OF["memory_pct"] and unit != "%"
        return _METRIC_OF["dram_bytes_s"] if is_rate else name
    return f"{section}: {label}" if section and label else label


def is_kept(name: str) -> bool:
    return bool(name) and not name.startswith(_CONSTANT)


def raw_columns(names: Sequence[str], units: Sequence[str]) -> list[Column]:
    """Without the hundreds that describe the machine, or repeat an average."""
    known = {name.lower() for name in names}
    return [
        Column(place, name, *base_unit(units[place].strip() if place < len(units) else ""))
        for place, name in enumerate(map(str.lower, names))
        if "__" in name and is_kept(name)
        if not (_ROLL_UP.search(name) and _ROLL_UP.sub(".avg", name) in known)
    ]


def split_figures(metrics: Mapping[str, float]) -> tuple[dict[str, float | None], dict[str, float]]:
    """The figures that all profilers share, and the rest."""
    figures = {figure: metrics.get(metric) for figure, metric in _METRIC_OF.items()}
    if figures["dram_pct"] is None:
        figures["dram_pct"] = metrics.get(f"dram__throughput{_OF_PEAK}")
    if all(part in metrics for part in _SHARED):
        figures["shared_bytes"] = sum(metrics[part] for part in _SHARED)
    return figures, {name: value for name, value in metrics.items() if name not in _TAKEN}
