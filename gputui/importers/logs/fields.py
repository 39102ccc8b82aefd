"""What a column holds, by its name, and the units that it may be in."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import cache, lru_cache
from typing import NamedTuple

from gputui.importers.logs.dialects import DIALECTS, Dialect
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
    estimate: str = ""
    """What it really is, if that is only near to the metric."""


ELAPSED, FREE_MEMORY, RESERVED_MEMORY = "elapsed_s", "mem_free_mib", "mem_reserved_mib"
UNITS = {metric.id: metric.unit for metric in BUILT_IN.values()}
UNITS |= {ELAPSED: "s", FREE_MEMORY: "MiB", RESERVED_MEMORY: "MiB"}

# nvidia-smi writes MB where it counts in MiB.
_SIZES = {"b": 2**-20, "bytes": 2**-20, "kib": 2**-10, "kb": 2**-10, "mib": 1, "mb": 1}
_SIZES |= {"gib": 1024, "gb": 1024}
FACTORS: dict[str, dict[str, float]] = {
    "%": {"%": 1, "pct": 1, "percent": 1, "percentage": 1, "ratio": 100},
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
    "ram_total_mib": "ram total",
}
_SAME_WORDS = {"utilization": "util", "utilisation": "util", "memory": "mem"}
_SAME_WORDS |= {"temperature": "temp", "clocks": "clock", "enc": "encoder", "dec": "decoder"}
_IDENTITIES = {
    "index": "index gpu gpu_index gpu_id idx gpu_idx device_index",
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
_TIMES = {"timestamp": "timestamp datetime unix_time", "date": "date", "time": "time"}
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
_UNUSED = re.compile(
    r"-?|power\.(management|\w+_limit)|temperature\.(memory|gpu\.\w+)|utilization\.(jpeg|ofa)"
    r"|(ecc|pcie?|clocks\w*|retired_pages|remapped_rows"
    r"|inforom|accounting|driver_model|encoder|gom|mig|gsp|fabric|c2c|module|platform)\..+"
    r"|pstate|count|\w+_mode|display_\w+"
)
_NAME_AND_UNIT = re.compile(r"([^\[(]*)[\[(]([^\])]*)[\])]")
_LAST_UNIT = re.compile(r"(.*?) ?[\[(]([^\[\]()]*)[\])]")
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
_SIGNS = {
    dialect: [set(map(_key, sign.split("+"))) for sign in dialect.signs.split(", ")]
    for dialect in DIALECTS
}

_PLAIN_FIELDS = {
    frozenset(name.split()): Field(Role.READING, target, rank)
    for target, names in _PLAIN_NAMES.items()
    for rank, name in enumerate(names.split(", "), 10)
}

_STEMS = {"util", "vram"} | {
    re.split("[._ +]", name.lower())[0]
    for name in (
        *(*UNITS, *" ".join(_READINGS.values()).split()),
        *(name for it in DIALECTS for names in it.columns.values() for name in names.split(", ")),
    )
}
_ANY_STEM = re.compile("|".join(sorted(_STEMS - {"id"})))


def is_unit(cell: str) -> bool:
    return tidy(cell).strip("[]()").removeprefix("gpm:") in _UNITS_ALONE


def split_unit(text: str) -> tuple[str, str | None]:
    """A tidy cell's number, and the unit after it, which may be empty. None for no number."""
    text = text.strip("()") if text.endswith("hz)") else text  # As rocm-smi writes a clock.
    found = _QUANTITY.fullmatch(text) if len(text) <= LONGEST_NUMBER else None
    return (found[1], found[2] or "") if found else ("", None)


def unit_of(cell: str) -> str | None:
    """None unless the cell is a number, bare or with a known unit."""
    unit = split_unit(tidy(cell))[1]
    return unit if unit == "" or unit in UNIT_WORDS else None


def may_name_a_metric(line: str) -> bool:
    """A quick way to pass over a job's own output."""
    return _ANY_STEM.search(line.lower()) is not None


def dialect_of(names: Sequence[str]) -> Dialect | None:
    keys = {_key(it) for name in names for it in (name, _without_unit(name)[0])}
    return next((it for it in DIALECTS if any(sign <= keys for sign in _SIGNS[it])), None)


def _without_unit(name: str) -> tuple[str, str]:
    parts = _LAST_UNIT.fullmatch(name) if len(name) <= _LONGEST_NAME else None
    return (parts[1], parts[2].strip()) if parts else (name, "")


@cache
def _fields_of(dialect: Dialect) -> dict[str, Field]:
    fields = {}
    for target, names in dialect.columns.items():
        for rank, entry in enumerate(names.split(", "), 1):
            name, _, unit = entry.removesuffix("]").partition(" [")
            role = Role.READING if target in UNITS else Role.IDENTITY
            own = Field(role, target, rank, unit, dialect.estimates.get(name, ""))
            reason = Field(Role.REASON, "throttle", _REASON_BITS.get(target, 0))
            fields[_key(name)] = reason if reason.rank else own
    return fields


@lru_cache(maxsize=4096)
def field_named(name: str, dialect: Dialect | None) -> Field:
    """Letter case, spaces and punctuation do not count."""
    if len(name) > _LONGEST_NAME:
        return Field(Role.UNKNOWN)
    name = re.sub("\ufffd+", "°", name)  # From a code page of Windows.
    own = _fields_of(dialect) if dialect else {}
    bare, unit = _without_unit(name)
    if (found := own.get(_key(bare))) and (
        found.role is not Role.READING or _allows_unit(found, unit)
    ):
        return found._replace(unit=unit or found.unit)
    if not found and _key(name) in own:
        return own[_key(name)]
    if dialect and re.fullmatch(dialect.unused, name.lower()):
        return Field(Role.UNUSED)
    return _commonly_named(name, {**_FIELDS, **own})


def _commonly_named(name: str, known: dict[str, Field]) -> Field:
    parts = _NAME_AND_UNIT.fullmatch(name)
    bare, unit = (parts[1], parts[2].strip()) if parts else (name, "")
    spaced = _MIXED_CASE_UNIT.sub(lambda found: f" {found[0].lower()} ", bare)
    words = [word.lower() for word in _WORD.findall(spaced)]
    last = words[-1] if len(words) > 1 and words[-1] in UNIT_WORDS else ""
    whole = _key(name.replace("%", "pct"))
    found = known.get(_key(bare)) if parts or not last else None
    found = found or known.get(whole)
    if found:
        # The unit may change the meaning, as in `GPU (%)` and `Fan speed (RPM)`.
        other = _plainly_named(words, unit) if unit else None
        return (other if other and other.target != found.target else found)._replace(unit=unit)
    words, unit = words[: -1 if last else None], unit or last
    # As in `powerw`, which has no other sign of where its unit begins.
    joined = "".join(words) if last else re.sub("(mi?b|w|c|pct|percent|mhz)$", "", whole)
    found = known.get(joined)
    if found and found.role is Role.TIME:
        return found
    if found and found.role is Role.READING and _allows_unit(found, unit):
        return found._replace(unit=unit)
    if found := _plainly_named(words, unit):
        return found._replace(unit=unit)
    return Field(Role.UNUSED if _UNUSED.fullmatch(bare.strip().lower()) else Role.UNKNOWN)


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
