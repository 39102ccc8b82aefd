"""What AMD's profilers have in common."""

from collections.abc import Mapping

from gputui.formats.profilers.tables import counter_key

_SUFFIXES = " [clone .kd]", " (.kd)", ".kd"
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
