"""What a column holds, by its name, and the units that it may be in."""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from gputui.importers.text import GROUPING, LONGEST_NUMBER, tidy
from gputui.model.catalogue import BUILT_IN


class Role(Enum):
    TIME = auto()
    IDENTITY = auto()
    """It tells GPUs apart, or describes one."""
    LABEL = auto()
    READING = auto()
    REASON = auto()
    """One bit of the `throttle` mask."""
    UNUSED = auto()
    UNKNOWN = auto()


class Field(NamedTuple):
    role: Role
    target: str = ""
    rank: int = 0
    """Of several columns for one reading, the lowest rank is preferred. For a reason, its bit."""
    unit: str = ""
    """As the header gives it."""


ELAPSED, FREE_MEMORY, RESERVED_MEMORY = "elapsed_s", "mem_free_mib", "mem_reserved_mib"
UNITS = {metric.id: metric.unit for metric in BUILT_IN.values()}
UNITS |= {ELAPSED: "s", FREE_MEMORY: "MiB", RESERVED_MEMORY: "MiB"}

# nvidia-smi writes MB where it counts in MiB.
_SIZES = {"b": 2**-20, "bytes": 2**-20, "kib": 2**-10, "kb": 2**-10, "mib": 1, "mb": 1}
_SIZES |= {"gib": 1024, "gb": 1024}
FACTORS: dict[str, dict[str, float]] = {
    "%": {"%": 1, "pct": 1, "percent": 1, "percentage": 1},
    "MiB": _SIZES,
    "MiB/s": {f"{size}/s": factor for size, factor in _SIZES.items()},
    "W": {"w": 1, "watt": 1, "watts": 1, "mw": 0.001, "milliwatts": 0.001, "kw": 1000},
    "MHz": {"hz": 1e-6, "khz": 0.001, "mhz": 1, "ghz": 1000},
    "°C": {"c": 1, "°c": 1, "°": 1, "degc": 1, "celsius": 1},
    "s": {"s": 1},
    "ms": {"ms": 1},
    "fps": {"fps": 1},
    "rpm": {"rpm": 1},
    "": {"%": 1},
}
"""By a metric's unit, those that a log may give it in."""
UNIT_WORDS = {word for factors in FACTORS.values() for word in factors} | {"f", "°f", "fahrenheit"}
_QUANTITY = re.compile(
    rf"([-+]?[0-9.,][0-9.,{GROUPING}]*?(?:e[-+]?[0-9]{{1,3}})?) ?([^0-9.,{GROUPING}][^0-9]*)?"
)
_UNITS_ALONE = UNIT_WORDS - {"b", "f"}

# nvidia-smi's names come first, best first, and then those that scripts commonly echo.
_READINGS = {
    "gpu_util_pct": "utilization.gpu gpu_util gpu_utilization",
    "mem_util_pct": "utilization.memory",
    "enc_util_pct": "utilization.encoder",
    "dec_util_pct": "utilization.decoder",
    "mem_used_mib": "memory.used mem_used",
    "mem_total_mib": "memory.total mem_total",
    FREE_MEMORY: "memory.free mem_free",
    RESERVED_MEMORY: "memory.reserved",
    "power_w": "power.draw power.draw.average power.draw.instant power",
    "power_limit_w": "enforced.power.limit power.limit",
    "temp_c": "temperature.gpu gpu_temp temperature temp",
    "fan_pct": "fan.speed",
    "sm_clock_mhz": "clocks.current.sm clocks.sm clocks.current.graphics clocks.gr",
    "mem_clock_mhz": "clocks.current.memory clocks.mem",
    "pcie_link_gen": "pcie.link.gen.gpucurrent pcie.link.gen.current",
    "pcie_link_width": "pcie.link.width.current",
    "throttle": "clocks_event_reasons.active clocks_throttle_reasons.active",
}
# What people call them, in any order of the words. With a unit, the name needs one of that kind.
_PLAIN_NAMES = {
    "gpu_util_pct": "util, gpu load, gpu usage, gpu busy, gpu %",
    "enc_util_pct": "encoder util, encoder load, encoder %",
    "dec_util_pct": "decoder util, decoder load, decoder %",
    "mem_used_mib": (
        "mem used, mem MiB, mem usage MiB, vram used, vram MiB, vram usage MiB, gpu ram used"
    ),
    "mem_total_mib": "mem total, mem size, vram total, vram size, gpu ram total",
    FREE_MEMORY: "mem free, vram free",
    "power_w": "power, power draw, power usage, power consumption, board power, board power draw",
    "power_limit_w": "power limit, power cap",
    "temp_c": "temp, core temp",
    "temp_hotspot_c": "hotspot, hot spot, hotspot temp",
    "fan_pct": "fan %, fan speed %",
    "fan_rpm": "fan rpm, fan speed rpm",
    "sm_clock_mhz": "sm clock, core clock, graphics clock, gpu clock",
    "mem_clock_mhz": "mem clock",
    "cpu_pct": "cpu util, cpu usage, cpu %, cpu load %",
    "ram_used_mib": "ram used",
}
_SAME_WORDS = {"utilization": "util", "utilisation": "util", "memory": "mem"}
_SAME_WORDS |= {"temperature": "temp", "clocks": "clock", "enc": "encoder", "dec": "decoder"}
_IDENTITIES = {
    "index": "index gpu gpu_index gpu_id idx",
    "uuid": "uuid gpu_uuid",
    "bus_id": "pci.bus_id gpu_bus_id bus_id",
    "serial": "serial gpu_serial",
    "name": "name gpu_name",
    "host": "host hostname node",
    "Driver": "driver_version",
    "VBIOS": "vbios_version",
    "Compute capability": "compute_cap",
    "sm_clock_max_mhz": "clocks.max.sm clocks.max.graphics clocks.max.gr",
    "mem_clock_max_mhz": "clocks.max.memory clocks.max.mem",
    "pcie_link_gen_max": "pcie.link.gen.max",
    "pcie_link_width_max": "pcie.link.width.max",
}
_TIMES = {"timestamp": "timestamp datetime", "date": "date", "time": "time"}
_REASON_BITS = {
    "gpu_idle": 0x01,
    "applications_clocks_setting": 0x02,
    "sw_power_cap": 0x04,
    "hw_slowdown": 0x08,
    "sync_boost": 0x10,
    "sw_thermal_slowdown": 0x20,
    "hw_thermal_slowdown": 0x40,
    "hw_power_brake_slowdown": 0x80,
    "display_clock_setting": 0x100,
}
# dmon's `sm` is the share of time in which any kernel ran; its `smutil` is SM activity.
_DMON_READINGS = {
    "gpu_util_pct": "sm",
    "mem_util_pct": "mem",
    "enc_util_pct": "enc",
    "dec_util_pct": "dec",
    "mem_used_mib": "fb",
    "power_w": "pwr",
    "temp_c": "gtemp",
    "sm_clock_mhz": "pclk",
    "mem_clock_mhz": "mclk",
    "pcie_rx_mib_s": "pcirx rxpci",
    "pcie_tx_mib_s": "pcitx txpci",
    "nvlink_rx_mib_s": "nvlrx",
    "nvlink_tx_mib_s": "nvltx",
    "sm_active_pct": "smutil",
    "sm_occupancy_pct": "smocc",
    "tensor_active_pct": "mmaact",
    "dram_bw_pct": "dram",
    "fp16_active_pct": "fp16",
    "fp32_active_pct": "fp32",
    "fp64_active_pct": "fp64",
}
_UNUSED = re.compile(
    r"-?|power\.(management|\w+_limit)|temperature\.(memory|gpu\.\w+)|utilization\.(jpeg|ofa)"
    r"|(ecc|pcie?|clocks\w*|retired_pages|remapped_rows"
    r"|inforom|accounting|driver_model|encoder|gom|mig|gsp|fabric|c2c|module|platform)\..+"
    r"|pstate|count|\w+_mode|display_\w+"
    r"|mtemp|jpg|ofa|bar1|ccpm|[sd]becc|pci|gract|intutil|[dhi]mmat|nv(dec|enc|jpg|ofa)\d"
)
_NAME_AND_UNIT = re.compile(r"([^\[(]*)[\[(]([^\])]*)[\])]")
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+|%")
_MIXED_CASE_UNIT = re.compile(r"[KMG]i?B|[kMG]Hz|[mk]W")
_LONGEST_NAME = 80


def _key(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def _spelled(role: Role, variants: dict[str, str]) -> dict[str, Field]:
    return {
        _key(name): Field(role, target, rank)
        for target, names in variants.items()
        for rank, name in enumerate(names.split(), 1)
    }


_FIELDS = {
    **{_key(reading): Field(Role.READING, reading) for reading in UNITS},
    **_spelled(Role.READING, _READINGS),
    **_spelled(Role.IDENTITY, _IDENTITIES),
    **_spelled(Role.TIME, _TIMES),
    **{
        _key(f"clocks_{word}_reasons.{reason}"): Field(Role.REASON, "throttle", bit)
        for word in ("event", "throttle")
        for reason, bit in _REASON_BITS.items()
    },
    "label": Field(Role.LABEL),
}
_DMON_FIELDS = {
    **_spelled(Role.READING, _DMON_READINGS),
    "pviol": Field(Role.REASON, "throttle", _REASON_BITS["sw_power_cap"]),
    "tviol": Field(Role.REASON, "throttle", _REASON_BITS["sw_thermal_slowdown"]),
}

_PLAIN_FIELDS = {
    frozenset(name.split()): Field(Role.READING, target, rank)
    for target, names in _PLAIN_NAMES.items()
    for rank, name in enumerate(names.split(", "), 10)
}

_STEMS = {"util", "vram"} | {
    re.split("[._]", name)[0]
    for names in (*UNITS, *_READINGS.values(), *_DMON_FIELDS)
    for name in names.split()
}
_ANY_STEM = re.compile("|".join(sorted(_STEMS)))


def is_unit(cell: str) -> bool:
    return tidy(cell).strip("[]()").removeprefix("gpm:") in _UNITS_ALONE


def split_unit(text: str) -> tuple[str, str | None]:
    """A tidy cell's number, and the unit after it, which may be empty. None for no number."""
    found = _QUANTITY.fullmatch(text) if len(text) <= LONGEST_NUMBER else None
    return (found[1], found[2] or "") if found else ("", None)


def unit_of(cell: str) -> str | None:
    """None unless the cell is a number, bare or with a known unit."""
    unit = split_unit(tidy(cell))[1]
    return unit if unit == "" or unit in UNIT_WORDS else None


def may_name_a_metric(line: str) -> bool:
    """A quick way to pass over a job's own output."""
    return _ANY_STEM.search(line.lower()) is not None


def is_dmon_name(name: str) -> bool:
    """`mem` alone proves nothing: in a script's own header it is as likely to mean MiB."""
    return name.lower() in _DMON_FIELDS and name.lower() != "mem"


@lru_cache(maxsize=4096)
def field_named(name: str, dmon: bool) -> Field:
    """Letter case, spaces and punctuation do not count."""
    if len(name) > _LONGEST_NAME:
        return Field(Role.UNKNOWN)
    parts = _NAME_AND_UNIT.fullmatch(name)
    bare, unit = (parts[1], parts[2].strip()) if parts else (name, "")
    spaced = _MIXED_CASE_UNIT.sub(lambda found: f" {found[0].lower()} ", bare)
    words = [word.lower() for word in _WORD.findall(spaced)]
    last = words[-1] if len(words) > 1 and words[-1] in UNIT_WORDS else ""
    whole = _key(name.replace("%", "pct"))
    found = _known(_key(bare), dmon) if parts or not last else None
    found = found or _known(whole, dmon)
    if found:
        # The unit may change the meaning, as in `GPU (%)` and `Fan speed (RPM)`.
        other = _plainly_named(words, unit) if unit else None
        return (other if other and other.target != found.target else found)._replace(unit=unit)
    words, unit = words[: -1 if last else None], unit or last
    # As in `powerw`, which has no other sign of where its unit begins.
    joined = "".join(words) if last else re.sub("(mi?b|w|c|pct|percent|mhz)$", "", whole)
    found = _known(joined, dmon)
    if found and found.role is Role.TIME:
        return found
    if found and found.role is Role.READING and _allows_unit(found, unit):
        return found._replace(unit=unit)
    if found := _plainly_named(words, unit):
        return found._replace(unit=unit)
    return Field(Role.UNUSED if _UNUSED.fullmatch(bare.strip().lower()) else Role.UNKNOWN)


def _known(key: str, dmon: bool) -> Field | None:
    return (_DMON_FIELDS.get(key) if dmon else None) or _FIELDS.get(key)


def _allows_unit(column: Field, unit: str) -> bool:
    """`mem_used_pct` is no size."""
    return not unit or unit.lower() in FACTORS[UNITS[column.target]]


def _plainly_named(words: list[str], unit: str) -> Field | None:
    meant = frozenset(_SAME_WORDS.get(word, word) for word in words) - {"in", "current"}
    kinds = [{kind} for kind, factors in FACTORS.items() if kind and unit.lower() in factors]
    for name in (part | kind for part in (meant, meant - {"gpu"}) for kind in (set(), *kinds)):
        if (found := _PLAIN_FIELDS.get(name)) and _allows_unit(found, unit):
            return found
    return None
