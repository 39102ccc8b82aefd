"""What a column holds, by its name, and the units that it may be in."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import cache, lru_cache
from typing import NamedTuple

from gputui.importers.logs.dialects import COMMON, DIALECTS, PLAIN_NAMES, REASON_BITS, Dialect
from gputui.importers.text import GROUPING, LONGEST_NUMBER, tidy
from gputui.model.catalogue import BUILT_IN, FIRST_COLUMNS
from gputui.model.logged import logged_metric, rate_of


class Role(Enum):
    TIME = auto()
    IDENTITY = auto()
    """It tells GPUs apart, or describes one."""
    LABEL = auto()
    READING = auto()
    LOGGED = auto()
    """What a job gave to `gputui.log`."""
    UNUSED = auto()
    UNKNOWN = auto()


class Field(NamedTuple):
    role: Role
    target: str = ""
    rank: int = 0
    """Of several columns for one reading, the lowest rank is preferred."""
    unit: str = ""
    """As the header gives it."""
    estimate: str = ""
    """What it really is, if that is only near to the metric."""
    gpu: int | None = None
    """Its index, where each GPU has columns of its own."""


ELAPSED = "elapsed_s"
UNITS = {metric.id: metric.unit for metric in BUILT_IN.values()} | dict.fromkeys(REASON_BITS, "")
UNITS |= {ELAPSED: "s", "mem_free_mib": "MiB", "mem_reserved_mib": "MiB"}
"""Of all that is read as a number: the metrics, and what some are worked out from."""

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
    "s": {"s": 1, "sec": 1, "secs": 1, "seconds": 1, "ms": 0.001, "min": 60, "minutes": 60},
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

_SAME_WORDS = {"utilization": "util", "utilisation": "util", "memory": "mem"}
_SAME_WORDS |= {"temperature": "temp", "clocks": "clock", "enc": "encoder", "dec": "decoder"}
_TIME_WORDS = {"timestamp", "time", "stamp", "ts", "t", "datetime", "date", "unix", "utc", "local"}
_TIME_WORDS |= {"iso", "wall", "epoch", "elapsed", "rel", "relative", "seconds"}
_ROLES = dict.fromkeys(UNITS, Role.READING) | {"label": Role.LABEL}
_ROLES |= dict.fromkeys(("timestamp", "date", "time"), Role.TIME)
_PLAIN_FIELDS = {
    frozenset(name.split()): Field(Role.READING, target, rank)
    for target, names in PLAIN_NAMES.items()
    for rank, name in enumerate(names.split(", "), 10)
}
_BRACKETED = re.compile(r"(.*?) ?[\[(]([^\[\]()]*)[\])]")
_GLUED = re.compile("(.+?)(mi?b|w|c|pct|percent|mhz)?")
"""As in `powerw`, which has no other sign of where its unit begins."""
_WORD = re.compile(r"[KMG]i?B|[kMG]Hz|[mk]W\b|[A-Z]?(?:(?![mk]W\b)[a-z])+|[A-Z]+(?![a-z])|[0-9]+|%")
_NUMBERED_GPU = re.compile(r"(?<![a-z])(?:gpu|cuda)[ _.:#-]?(\d{1,3})(?!\d)", re.IGNORECASE)
_LONGEST_NAME = 80

_NAMES = (it.columns.get(id_, id_).lower() for it in (COMMON, *DIALECTS) for id_ in UNITS)
_STEMS = re.findall("(?:^|, )([a-z0-9]+)", ", ".join(("util, vram", *_NAMES)))
ANY_STEM = re.compile("|".join(sorted(set(_STEMS))))
"""What a lower-case header must hold: a quick way to pass over a job's own output."""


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


def _key(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def _without_unit(name: str) -> tuple[str, str]:
    parts = _BRACKETED.fullmatch(name) if len(name) <= _LONGEST_NAME else None
    return (parts[1], "%" if "%" in parts[2] else tidy(parts[2])) if parts else (name, "")


_SIGNS = [(it, set(map(_key, sign.split("+")))) for it in DIALECTS for sign in it.signs.split(", ")]


def dialect_of(names: Sequence[str]) -> Dialect:
    keys = {_key(it) for name in names for it in (name, _without_unit(name)[0])}
    return next((dialect for dialect, sign in _SIGNS if sign <= keys), COMMON)


@cache
def _fields_of(dialect: Dialect) -> dict[str, Field]:
    fields = {_key(id_): Field(Role.READING, id_) for id_ in UNITS if dialect is COMMON}
    for target, names in dialect.columns.items():
        for rank, entry in enumerate(names.split(", "), 1):
            name, _, unit = entry.removesuffix("]").partition(" [")
            role, estimate = _ROLES.get(target, Role.IDENTITY), dialect.estimates.get(name, "")
            fields[_key(name)] = Field(role, target, rank, unit.lower(), estimate)
    return fields


@lru_cache(maxsize=4096)
def field_named(name: str, dialect: Dialect) -> Field:
    """By the tool's names, the common ones, then plain words. Case and punctuation do not count."""
    if len(name) > _LONGEST_NAME:
        return Field(Role.UNKNOWN)
    bare, unit = _without_unit(name := re.sub("\ufffd+", "°", name))  # From a code page of Windows.
    words, whole = [word.lower() for word in _WORD.findall(bare)], _key(name.replace("%", "pct"))
    if len(words) > 1 and words[-1] in UNIT_WORDS and not unit:
        unit = words.pop()
    glued = _GLUED.fullmatch(whole)
    spellings = (_key("".join(words)), unit), (whole, ""), glued.groups("") if glued else ("", "")
    for table in dict.fromkeys((dialect, COMMON)):
        for spelling, given in spellings:
            found = _fields_of(table).get(spelling)
            if found and (given not in UNIT_WORDS or _allows_unit(found, given)):
                return found._replace(unit=given or found.unit)
        if re.fullmatch(table.unused, (bare if table is COMMON else name).strip().lower()):
            return Field(Role.UNUSED)
    meant = frozenset(_SAME_WORDS.get(word, word) for word in words) - {"in", "current"}
    kinds = [{kind} for kind, factors in FACTORS.items() if kind and unit in factors]
    for plain in (part | kind for part in (meant, meant - {"gpu"}) for kind in (set(), *kinds)):
        if (found := _PLAIN_FIELDS.get(plain)) and (not unit or _allows_unit(found, unit)):
            return found._replace(unit=unit)
    if meant and meant <= _TIME_WORDS:  # An epoch may be that of training, and so no seconds.
        return Field(Role.TIME, "epoch" if "epoch" in meant else "clock", unit=unit)
    return Field(Role.UNKNOWN)


def fields_named(names: Sequence[str], dialect: Dialect) -> tuple[Field, ...]:
    """With what only the header as a whole tells."""
    fields = [field_named(name, dialect) for name in names]
    if tuple(names[:4]) == FIRST_COLUMNS and len(BUILT_IN.keys() & names) > len(BUILT_IN) / 2:
        first = max(place for place, name in enumerate(names) if name in BUILT_IN) + 1
        fields[first:] = _logged_fields(names[first:])
    elif not any(it.target in ("index", "uuid", "bus_id") for it in fields):
        pairs = list(zip(names, fields, strict=True))
        own = [_of_one_gpu(name) if it.role is Role.UNKNOWN else None for name, it in pairs]
        if any(own):  # A reading for no GPU in particular may be their sum, or their mean.
            shared = (Field(Role.UNKNOWN) if it.target in BUILT_IN.gpu else it for it in fields)
            fields = [mine or it for mine, it in zip(own, shared, strict=True)]
    return tuple(fields)


def _logged_fields(names: Sequence[str]) -> list[Field]:
    """A job's `temperature` or `epoch` is its own. A count brings its rate."""
    metrics = [logged_metric(name.lstrip("'")) for name in names]
    others = {rate_of(it).id: Field(Role.UNUSED) for it in metrics if it.is_count}
    others |= {name: field_named(name, COMMON) for name in ("host", "")}
    pairs = zip(names, metrics, strict=True)
    return [others.get(name, Field(Role.LOGGED, metric.id)) for name, metric in pairs]


def _of_one_gpu(name: str) -> Field | None:
    """Such as `gpu0_util`, or `Power GPU 1 (W)`."""
    if not (number := _NUMBERED_GPU.search(name[:_LONGEST_NAME])):
        return None
    for word in ("gpu", ""):
        found = field_named(f"{name[: number.start()]} {word} {name[number.end() :]}", COMMON)
        is_reading = found.role is Role.READING and found.target not in (ELAPSED, *BUILT_IN.host)
        if is_reading or found.target == "name":
            return found._replace(gpu=int(number[1]))
    return None


def _allows_unit(column: Field, unit: str) -> bool:
    """`mem_used_pct` is no size, and `GPU (%)` no index."""
    if column.role is Role.IDENTITY:
        return column.target.endswith(f"_{unit}")
    return column.target not in UNITS or unit in FACTORS[UNITS[column.target]]
