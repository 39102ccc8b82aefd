"""What AMD's profilers have in common."""

import re
from collections.abc import Mapping

from gputui.importers.profilers.tables import counter_key
from gputui.model.kernels import Work

_SUFFIXES = " [clone .kd]", " (.kd)", ".kd"
_COPY = re.compile(r"MEMORY_COPY_\w+|Copy(Host|Device)To(Host|Device)(2D)?|FillBuffer")
_BARRIERS = "<barrier packet>", "Marker", "InternalMarker"
_FIGURES = {
    "compute_pct": ("valubusy", "alubusy", "mfmautil"),
    "memory_pct": ("memunitbusy", "fetchunitbusy"),
    "l2_hit_pct": ("l2cachehit", "cachehit"),
    "l1_hit_pct": ("l1cachehit",),
    "occupancy_pct": ("occupancypercent",),
    "theoretical_occupancy_pct": ("kerneloccupancy",),
}


def kernel_name(symbol: str) -> str:
    for suffix in _SUFFIXES:
        symbol = symbol.removesuffix(suffix)
    return symbol


def work_of(name: str) -> Work:
    """For files in which only the name tells."""
    if name in _BARRIERS:
        return Work.BARRIER
    return Work.COPY if _COPY.fullmatch(name) else Work.KERNEL


def figures(counters: Mapping[str, float], duration_ns: float | None) -> dict[str, float | None]:
    values = {counter_key(name): value for name, value in counters.items()}
    found = {
        figure: max((values[name] for name in names if name in values), default=None)
        for figure, names in _FIGURES.items()
    }
    if duration_ns and duration_ns >= 1 and "fetchsize" in values and "writesize" in values:
        kib = values["fetchsize"] + values["writesize"]
        found["dram_bytes_s"] = kib * 1024 * 1e9 / duration_ns
    return found
