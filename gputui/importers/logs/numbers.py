"""Cells as numbers, whatever unit and separators they are written with."""

import math
import re
import unicodedata
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from gputui.importers.logs.conventions import Convention
from gputui.importers.logs.fields import FACTORS, UNIT_WORDS, UNITS, Field, Role
from gputui.model.catalogue import METRICS
from gputui.model.plausibility import in_range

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
_UNITS_ALONE = UNIT_WORDS - {"b", "f"}
_LARGEST = 1e30
"""A 32-bit float holds it."""
_LARGEST_HELPER = 1e10
"""Of columns that are no metric, such as `elapsed_s`."""


def tidy(cell: str) -> str:
    return (cell if cell.isascii() else unicodedata.normalize("NFKC", cell)).strip().lower()


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(tidy(cell)) is not None


def is_unit(cell: str) -> bool:
    return tidy(cell).strip("[]()").removeprefix("gpm:") in _UNITS_ALONE


def unit_of(cell: str) -> str | None:
    """The unit after a number, which may be empty. None if the cell is no number."""
    number = _NUMBER.fullmatch(tidy(cell)) if len(cell) <= _LONGEST_CELL else None
    unit = number and (number[3] or "")
    return unit if unit == "" or unit in UNIT_WORDS else None


class Numbers(dict[str, float]):
    """The cells of one column, each parsed once. Missing is NaN."""

    def __init__(self, column: Field, decimal: Convention) -> None:
        self.lost: set[str] = set()
        """The cells that say that the GPU is."""
        self._decimal = decimal
        self._is_switch = column.role is Role.REASON
        self._is_mask = column.target == "throttle"
        unit = UNITS[column.target]
        self._metric = column.target if column.target in METRICS and not self._is_switch else None
        named = "%" if "%" in column.unit else tidy(column.unit)
        # A header's unit that does not fit, as in "memory.used [%]", makes its cells unreadable.
        bare = FACTORS[unit].get(named, math.nan if named in UNIT_WORDS else 1)
        self._factors = {"": bare, **FACTORS[unit]}

    def of(self, cells: list[str]) -> NDArray[np.float64]:
        if cells[0] == cells[-1] and cells.count(cells[0]) == len(cells):
            return np.full(len(cells), self[cells[0]], np.float64)
        if self._decimal.is_settled_as("point") and self._factors[""] == 1:
            with suppress(ValueError):  # Bare numbers are quicker to parse than to look up.
                values = np.fromiter(map(float, cells), np.float64, len(cells))
                if self.fits(values.min()) and self.fits(values.max()):
                    return values
        return np.fromiter(map(self.__getitem__, cells), np.float64, len(cells))

    def fits(self, value: float) -> bool:
        return in_range(self._metric, value) if self._metric else 0 <= value <= _LARGEST_HELPER

    def __missing__(self, cell: str) -> float:
        if len(self) > _MAX_REMEMBERED:
            self.clear()
        value = self[cell] = self._parse(cell)
        return value

    def _parse(self, cell: str) -> float:
        text = tidy(cell)
        if text == "[gpu is lost]":
            self.lost.add(cell)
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
            mark: float(digits + (number[2] or "")) * factor
            for mark, digits in _spellings(number[1]).items()
        }
        fitting = {mark: value for mark, value in readings.items() if self.fits(value)}
        if not fitting and self._metric:  # It says nothing of the decimal mark, and goes later.
            return next((it for it in readings.values() if abs(it) < _LARGEST), UNREADABLE)
        found = self._decimal.choose(cell, fitting)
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
