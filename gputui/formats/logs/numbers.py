"""Cells as numbers, whatever unit and separators they are written with."""

import math
import re
import unicodedata
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from gputui.formats.logs.conventions import Convention
from gputui.formats.logs.fields import UNITS, Field, Role

UNREADABLE = -math.inf
_LONGEST_CELL = 48
_MAX_REMEMBERED = 200_000
_MASK_BITS = (1 << 24) - 1
"""What a 32-bit float holds exactly."""

_MISSING = re.compile(
    r"[-–]*|\[.*\]|#?n/?a|nan|null|none|<na>|err!|not (supported|available|found)|unknown error"
)
_SWITCHES = {"active": 1.0, "true": 1.0, "not active": 0.0, "not_active": 0.0, "false": 0.0}
_NUMBER = re.compile(r"([-+]?[0-9.,][0-9.,' ]*?)(e[-+]?[0-9]{1,3})? ?([^0-9.,' ][^0-9]*)?")
_PLAIN = re.compile(r"[-+]?[0-9]+")
_POINTED = re.compile(r"[0-9]+\.[0-9]{1,2}")
_WRITTEN = {
    "point": re.compile(r"[-+]?([1-9]\d{0,2}([,' ]\d{3})+|\d*)(\.\d*)?"),
    "comma": re.compile(r"[-+]?([1-9]\d{0,2}([.' ]\d{3})+|\d*)(,\d*)?"),
}
_TO_PYTHON = {"point": str.maketrans("", "", ",' "), "comma": str.maketrans(",", ".", ".' ")}
# nvidia-smi writes MB where it counts in MiB.
_SIZES = {"kib": 1 / 1024, "kb": 1 / 1024, "mib": 1, "mb": 1, "gib": 1024, "gb": 1024}
_FACTORS: dict[str, dict[str, float]] = {
    "%": {"%": 1, "pct": 1, "percent": 1},
    "MiB": _SIZES,
    "MiB/s": {f"{size}/s": factor for size, factor in _SIZES.items()},
    "W": {"w": 1, "watts": 1, "mw": 0.001, "kw": 1000},
    "MHz": {"mhz": 1, "ghz": 1000},
    "°C": {"c": 1, "°c": 1, "°": 1, "degc": 1},
    "s": {"s": 1},
    "ms": {"ms": 1},
    "fps": {"fps": 1},
    "rpm": {"rpm": 1},
    "": {"%": 1},
}
_UNIT_WORDS = {word for factors in _FACTORS.values() for word in factors}
_HIGHEST = {"%": 200, "°C": 300, "MiB": 1e9, "s": 1e10, "": _MASK_BITS}
_HIGHEST_OTHER = 2e6
_LOWEST_C = -273


def tidy(cell: str) -> str:
    return (cell if cell.isascii() else unicodedata.normalize("NFKC", cell)).strip().lower()


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(tidy(cell)) is not None


def is_unit(cell: str) -> bool:
    return tidy(cell).strip("[]()").removeprefix("gpm:") in _UNIT_WORDS


def unit_of(cell: str) -> str | None:
    """The unit after a number, which may be empty. None if the cell is no number."""
    number = _NUMBER.fullmatch(tidy(cell)) if len(cell) <= _LONGEST_CELL else None
    unit = number and (number[3] or "")
    return unit if unit == "" or unit in _UNIT_WORDS else None


class Numbers(dict[str, float]):
    """The cells of one column, each parsed once. Missing is NaN."""

    def __init__(self, column: Field, decimal: Convention) -> None:
        self._decimal = decimal
        self._is_switch = column.role is Role.REASON
        self._is_mask = column.target == "throttle"
        unit = UNITS[column.target]
        self._lowest = _LOWEST_C if unit == "°C" else 0
        self._highest = _HIGHEST.get(unit, _HIGHEST_OTHER)
        named = tidy(column.unit)
        # A header's unit that does not fit, as in "memory.used [%]", makes its cells unreadable.
        bare = _FACTORS[unit].get(named, math.nan if named in _UNIT_WORDS else 1)
        self._factors = {"": bare, **_FACTORS[unit]}

    def of(self, cells: list[str]) -> NDArray[np.float64]:
        if cells[0] == cells[-1] and cells.count(cells[0]) == len(cells):
            return np.full(len(cells), self[cells[0]], np.float64)
        if self._decimal.is_settled_as("point") and self._factors[""] == 1:
            with suppress(ValueError):  # Bare numbers are quicker to parse than to look up.
                values = np.fromiter(map(float, cells), np.float64, len(cells))
                if self._lowest <= values.min() and values.max() <= self._highest:
                    return values
        return np.fromiter(map(self.__getitem__, cells), np.float64, len(cells))

    def __missing__(self, cell: str) -> float:
        if len(self) > _MAX_REMEMBERED:
            self.clear()
        value = self[cell] = self._parse(cell)
        return value

    def _parse(self, cell: str) -> float:
        text = tidy(cell)
        if _MISSING.fullmatch(text):
            return math.nan
        if self._is_switch and text in _SWITCHES:
            return _SWITCHES[text]
        if self._is_mask and re.fullmatch("0x[0-9a-f]{1,16}", text):
            return int(text, 16) & _MASK_BITS
        number = _NUMBER.fullmatch(text) if len(text) <= _LONGEST_CELL else None
        if number is None or (factor := self._factors.get(number[3] or "")) is None:
            return UNREADABLE
        readings = {
            mark: value
            for mark, digits in _spellings(number[1]).items()
            if self._lowest
            <= (value := float(digits + (number[2] or "")) * factor)
            <= self._highest
        }
        found = self._decimal.choose(cell, readings)
        return UNREADABLE if found is None else found


def _spellings(digits: str) -> dict[str, str]:
    """As Python writes the number, for each decimal mark that it can be read with."""
    if _PLAIN.fullmatch(digits):
        return dict.fromkeys(_WRITTEN, digits)
    if _POINTED.fullmatch(digits):
        return {"point": digits}
    if not digits.strip("+-.,"):
        return {}
    return {
        mark: digits.translate(_TO_PYTHON[mark])
        for mark, pattern in _WRITTEN.items()
        if pattern.fullmatch(digits)
    }
