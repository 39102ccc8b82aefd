"""Turns a batch of split lines into `Rows`, a column at a time, which is what makes it quick."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial

import numpy as np

from gputui.importers.hints import Hints
from gputui.importers.limits import MAX_GPUS, check_limit
from gputui.importers.logs.dialects import REASON_BITS, Dialect
from gputui.importers.logs.fields import ELAPSED, FACTORS, UNITS, Field, Role, split_unit, unit_of
from gputui.importers.logs.headers import Header
from gputui.importers.logs.identities import Identity, identity_from
from gputui.importers.logs.rows import Codes, Flags, Rows, concatenated
from gputui.importers.text import LARGEST, Ambiguity, Count, excerpt, is_missing, parse_number, tidy
from gputui.importers.times import Base, TimestampParser
from gputui.model.blocks import Times
from gputui.model.catalogue import BUILT_IN
from gputui.model.plausibility import in_range
from gputui.model.samples import STATE
from gputui.model.system import State

UNREADABLE = -math.inf
_MAX_REMEMBERED = 200_000
_MASK_BITS = (1 << 24) - 1
"""What a 32-bit float holds exactly."""

_SWITCHES = {"active": 1.0, "true": 1.0, "not active": 0.0, "not_active": 0.0, "false": 0.0}
_LARGEST_HELPER = 1e10
"""Of columns that are no metric, such as `elapsed_s`."""

_SMALLEST_MIB = 500
"""No GPU has fewer MiB, and none as many GiB."""

_VARIANTS_PER_GPU = 16
Cells = Sequence[str]


class _ColumnValues(dict[str, float]):
    """The cells of one column, each parsed once. Missing is NaN."""

    def __init__(self, column: Field, decimal: Ambiguity) -> None:
        self.lost: set[str] = set()
        """The cells that say that the GPU is."""
        self._is_logged = column.role is Role.LOGGED
        self._decimal, self._target = decimal, "" if self._is_logged else column.target
        factors = {} if self._is_logged else FACTORS[UNITS[column.target]]
        self._factors = {"": factors.get(column.unit, 1), **factors}

    def of(self, cells: list[str]) -> Times:
        if cells[0] == cells[-1] and cells.count(cells[0]) == len(cells):
            return np.full(len(cells), self[cells[0]], np.float64)
        if self._decimal.is_settled_as("point") and self._factors[""] == 1:
            with suppress(ValueError):  # Bare numbers are quicker to parse than to look up.
                values = np.fromiter(map(float, cells), np.float64, len(cells))
                if self.fits(values.min()) and self.fits(values.max()):
                    return values
        return np.fromiter(map(self.__getitem__, cells), np.float64, len(cells))

    def fits(self, value: float) -> bool:
        if self._is_logged:
            return math.isfinite(value)
        is_metric = self._target in BUILT_IN
        return in_range(self._target, value) if is_metric else 0 <= value <= _LARGEST_HELPER

    def __missing__(self, cell: str) -> float:
        if len(self) > _MAX_REMEMBERED:
            self.clear()
        value = self[cell] = self._parse(cell)
        return value

    def _parse(self, cell: str) -> float:
        text = tidy(cell)
        if text == "[gpu is lost]":
            self.lost.add(cell)
        if self._target in REASON_BITS and text in _SWITCHES:
            return _SWITCHES[text]
        if self._target == "throttle" and re.fullmatch("0x[0-9a-f]{1,16}", text):
            return int(text, 16) & _MASK_BITS
        number, unit = split_unit(text)
        if unit is None or (factor := self._factors.get(unit)) is None:
            return math.nan if is_missing(text) else UNREADABLE
        readings = {mark: value * factor for mark, value in parse_number(number).items()}
        fitting = {mark: value for mark, value in readings.items() if self.fits(value)}
        if not fitting and self._target in BUILT_IN:  # It goes later, and settles no decimal mark.
            return next((it for it in readings.values() if abs(it) < LARGEST), UNREADABLE)
        found = self._decimal.choose(cell, fitting)
        return UNREADABLE if found is None else found


class Converter:
    def __init__(self, hints: Hints) -> None:
        self.decimal = Ambiguity("decimal", hints.decimal)
        self.timestamps = TimestampParser(hints.date_order)
        self.identities: dict[Identity | None, int] = {}
        """None stands for every index that cannot be read."""
        self.bad_cells = Count("unreadable value", "taken as missing")
        self.bad_times = Count("row", "without a readable time left out")
        self.out_of_range = Count("value", "out of range")
        self.unread: dict[str, None] = {}
        """The columns that hold numbers, and that gave no metric."""
        self.estimates: dict[str, str] = {}
        """What a metric was taken from, where that is only near to it."""
        self.numbers = cache(partial(_ColumnValues, decimal=self.decimal))
        self._identity = lru_cache(maxsize=4096)(self._identity_code)
        self._may_count = hints.log_interval is None
        self._labels: dict[str, str] = {}

    def convert(self, header: Header, lines: Sequence[int], cells: list[str]) -> Rows:
        """`cells` holds one line's after another's."""
        width = len(header.fields)
        columns = {
            place: cells[place::width]
            for place, column in enumerate(header.fields)
            if column.role not in (Role.UNUSED, Role.UNKNOWN)
        }
        for place in header.places(Role.UNKNOWN):
            name = header.names[place]
            if name and name not in self.unread and _holds_numbers(cells[place::width]):
                self.unread[name] = None
        times = self._times([columns[place] for place in header.time_places], lines)
        if not header.gpus:
            return self._rows(header, columns, lines, *times)
        parts = []
        for gpu in header.gpus:
            own = {p: it for p, it in columns.items() if header.fields[p].gpu in (gpu, None)}
            parts.append(self._rows(header, own, lines, *times, index=gpu))
        rows = concatenated(parts)
        rows.keep(rows.lines.argsort(kind="stable"))
        return rows

    def _rows(
        self,
        header: Header,
        columns: dict[int, list[str]],
        lines: Sequence[int],
        times: Times,
        bases: Codes,
        index: int | None = None,
    ) -> Rows:
        readings = self._readings(header, columns, lines)
        elapsed = readings.pop(ELAPSED, np.full(len(lines), np.nan))
        if self._may_count and not bases.any() and np.isnan(elapsed).all():
            for place in header.time_places[-1:]:
                elapsed = self._elapsed(header.fields[place], columns[place])
        labels = np.full(len(lines), "", object)
        for place in header.places(Role.LABEL)[:1]:
            labels[:] = list(map(self._labels.setdefault, columns[place], columns[place]))
        return Rows(
            lines=np.array(lines, np.intp),
            times=times,
            bases=bases,
            elapsed=elapsed,
            gpus=self._gpus(header, columns, len(lines), index),
            labels=labels,
            readings={metric: values.astype(np.float32) for metric, values in readings.items()}
            | {
                header.fields[place].target: self._logged(header, place, columns[place], lines)
                for place in header.places(Role.LOGGED)
            },
        )

    def _logged(self, header: Header, place: int, cells: list[str], lines: Sequence[int]) -> Times:
        """Someone may have added a column of remarks."""
        values = self.numbers(header.fields[place]).of(cells)
        if np.isfinite(values).any():
            _tally(self.bad_cells, values == UNREADABLE, lines, cells, f" as {header.names[place]}")
        return np.where(values == UNREADABLE, np.nan, values)

    def _times(self, parts: Sequence[Cells], lines: Sequence[int]) -> tuple[Times, Codes]:
        if not parts:
            return np.full(len(lines), np.nan), np.zeros(len(lines), np.intp)
        texts = parts[0] if len(parts) == 1 else list(map(" ".join, zip(*parts, strict=True)))
        timestamps = {text: self.timestamps.read(text) for text in dict.fromkeys(texts)}
        seconds, found = zip(*map(timestamps.__getitem__, texts), strict=True)
        bases = np.fromiter(found, np.intp, len(found))
        _tally(self.bad_times, bases == Base.NONE, lines, texts)
        return np.array(seconds, np.float64), bases

    def _elapsed(self, clock: Field, cells: list[str]) -> Times:
        """A script's `time` may count from its start. An epoch or a step's duration does not."""
        seconds = self.numbers(Field(Role.READING, ELAPSED, 0, clock.unit)).of(cells)
        seconds[seconds == UNREADABLE] = np.nan
        rises = (np.diff(seconds) < 0).sum() * 10 < len(seconds)
        return seconds if rises and clock.target not in ("epoch", "date") else seconds * np.nan

    def _gpus(
        self, header: Header, columns: dict[int, list[str]], count: int, index: int | None
    ) -> Codes:
        places = [it for it in header.places(Role.IDENTITY) if it in columns]
        targets, cells = [header.fields[it].target for it in places], [columns[it] for it in places]
        if index is not None:
            targets, cells = [*targets, "index"], [*cells, [str(index)] * count]
        spelled = list(zip(*cells, strict=True)) or [()] * count
        return np.fromiter(map(partial(self._identity, tuple(targets)), spelled), np.intp, count)

    def _identity_code(self, targets: tuple[str, ...], cells: tuple[str, ...]) -> int:
        code = self.identities.setdefault(identity_from(targets, cells), len(self.identities))
        check_limit(code // _VARIANTS_PER_GPU, MAX_GPUS, "GPUs")
        return code

    def _readings(
        self, header: Header, columns: dict[int, list[str]], lines: Sequence[int]
    ) -> dict[str, Times]:
        readings: dict[str, Times] = {}
        firsts: dict[object, Times] = {}
        places = (it for it in header.places(Role.READING) if it in columns)
        for place in sorted(places, key=lambda it: header.fields[it].rank):
            column, cells = header.fields[place], columns[place]
            values = self.numbers(column).of(cells)
            if lost := self.numbers(column).lost:
                states = [State.LOST.value if cell in lost else np.nan for cell in cells]
                _fill(readings, STATE, np.array(states, np.float64))
            bad = values == UNREADABLE
            _tally(self.bad_cells, bad, lines, cells, f" as {header.names[place]}")
            values[bad] = np.nan
            if column.target in BUILT_IN:
                out = ~in_range(column.target, values) & ~np.isnan(values)
                _tally(self.out_of_range, out, lines, cells, f" as {header.names[place]}")
            first = firsts.setdefault(column[:3], values)
            if first is not values and (abs(first - values) > 0).any():
                self.unread[f"a second {header.names[place]}"] = None
            if column.estimate and np.isnan(readings.get(column.target, np.nan)).all():
                self.estimates[column.target] = column.estimate
            _fill(readings, column.target, values)
        if reasons := REASON_BITS.keys() & readings:
            bits = [np.sign(readings.pop(it)) * REASON_BITS[it] for it in reasons]
            _fill(readings, "throttle", np.where(np.isnan(bits).all(0), np.nan, np.nansum(bits, 0)))
        _settle_memory(readings, header.dialect)
        return readings


def _settle_memory(readings: dict[str, Times], dialect: Dialect) -> None:
    if dialect.has_gigabytes and "mem_total_mib" in readings:
        scale = np.where(readings["mem_total_mib"] < _SMALLEST_MIB, 1024, 1)
        for size in readings.keys() & {"mem_used_mib", "mem_total_mib"}:
            readings[size] = (readings[size] * scale).round()
    free, reserved = readings.pop("mem_free_mib", None), readings.pop("mem_reserved_mib", 0.0)
    if free is not None and "mem_total_mib" in readings:
        used = readings["mem_total_mib"] - free - np.nan_to_num(reserved)
        # Each of the three was rounded.
        readings.setdefault("mem_used_mib", np.where((used < 0) & (used > -3), 0, used))


def _tally(count: Count, bad: Flags, lines: Sequence[int], cells: Cells, what: str = "") -> None:
    if len(rows := np.flatnonzero(bad)):
        count.add(lines[rows[0]], excerpt(cells[rows[0]]) + what, len(rows))


def _holds_numbers(cells: Cells) -> bool:
    return any(unit_of(cell) is not None for cell in cells[:: 1 + len(cells) // 16])


def _fill(readings: dict[str, Times], metric: str, values: Times) -> None:
    better = readings.get(metric)
    readings[metric] = values if better is None else np.where(np.isnan(better), values, better)
