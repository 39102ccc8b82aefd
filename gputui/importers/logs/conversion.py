"""Turns a batch of split lines into `Rows`, a column at a time, which is what makes it quick."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from gputui.importers.hints import Hints
from gputui.importers.logs.conventions import Convention
from gputui.importers.logs.fields import ELAPSED, FREE_MEMORY, RESERVED_MEMORY, Field, Role
from gputui.importers.logs.flaws import Flaws, excerpt
from gputui.importers.logs.headers import Header
from gputui.importers.logs.identities import Identity, identity_from
from gputui.importers.logs.limits import MAX_GPUS, check_limit
from gputui.importers.logs.numbers import UNREADABLE, Numbers, unit_of
from gputui.importers.logs.rows import Codes, Rows
from gputui.importers.logs.stamps import Base, Stamps
from gputui.model.blocks import Times
from gputui.model.catalogue import METRICS
from gputui.model.plausibility import in_range
from gputui.model.samples import STATE
from gputui.model.system import State

_SPELLINGS_PER_GPU = 16
Cells = Sequence[str]


class Converter:
    def __init__(self, hints: Hints) -> None:
        self.decimal = Convention("--decimal", hints.decimal)
        self.stamps = Stamps(hints.date_order)
        self.identities: dict[Identity | None, int] = {}
        """None stands for every index that cannot be read."""
        self.bad_cells = Flaws("unreadable value", "taken as missing")
        self.bad_times = Flaws("row", "without a readable time left out")
        self.out_of_range = Flaws("value", "out of range")
        self.unread: dict[str, None] = {}
        """The columns that hold numbers, and that gave no metric."""
        self._numbers: dict[Field, Numbers] = {}
        self._identity = lru_cache(maxsize=4096)(self._identity_code)
        self._labels: dict[str, str] = {}

    def numbers(self, column: Field) -> Numbers:
        if column not in self._numbers:
            self._numbers[column] = Numbers(column, self.decimal)
        return self._numbers[column]

    def convert(self, header: Header, lines: Sequence[int], cells: list[str]) -> Rows:
        """`cells` holds one row after another."""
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
        times, bases = self._times([columns[place] for place in header.time_places], lines)
        readings = self._readings(header, columns, lines)
        labels = np.full(len(lines), "", object)
        for place in header.places(Role.LABEL)[:1]:
            labels[:] = list(map(self._labels.setdefault, columns[place], columns[place]))
        return Rows(
            lines=np.array(lines, np.intp),
            times=times,
            bases=bases,
            elapsed=readings.pop(ELAPSED, np.full(len(lines), np.nan)),
            gpus=self._gpus(header, columns, len(lines)),
            labels=labels,
            readings={metric: values.astype(np.float32) for metric, values in readings.items()},
        )

    def _times(self, parts: Sequence[Cells], lines: Sequence[int]) -> tuple[Times, Codes]:
        if not parts:
            return np.full(len(lines), np.nan), np.zeros(len(lines), np.intp)
        texts = parts[0] if len(parts) == 1 else list(map(" ".join, zip(*parts, strict=True)))
        stamps = {text: self.stamps.read(text) for text in dict.fromkeys(texts)}
        seconds, bases = zip(*map(stamps.__getitem__, texts), strict=True)
        _place_doubt(self.stamps.order, texts, lines)
        if unread := bases.count(Base.NONE):
            first = bases.index(Base.NONE)
            self.bad_times.add(lines[first], excerpt(texts[first]), unread)
        return np.array(seconds, np.float64), np.fromiter(bases, np.intp, len(bases))

    def _gpus(self, header: Header, columns: dict[int, list[str]], count: int) -> Codes:
        places = header.places(Role.IDENTITY)
        targets = tuple(header.fields[place].target for place in places)
        spelled = list(zip(*(columns[place] for place in places), strict=True)) or [()] * count
        codes = {cells: self._identity(targets, cells) for cells in dict.fromkeys(spelled)}
        return np.fromiter(map(codes.__getitem__, spelled), np.intp, count)

    def _identity_code(self, targets: tuple[str, ...], cells: tuple[str, ...]) -> int:
        code = self.identities.setdefault(identity_from(targets, cells), len(self.identities))
        check_limit(code // _SPELLINGS_PER_GPU, MAX_GPUS, "GPUs")
        return code

    def _readings(
        self, header: Header, columns: dict[int, list[str]], lines: Sequence[int]
    ) -> dict[str, Times]:
        readings: dict[str, Times] = {}
        reasons: dict[int, Times] = {}
        firsts: dict[object, Times] = {}
        places = header.places(Role.READING, Role.REASON)
        for place in sorted(places, key=lambda place: header.fields[place].rank):
            column, cells = header.fields[place], columns[place]
            values = self.numbers(column).of(cells)
            _place_doubt(self.decimal, cells, lines)
            if lost := self.numbers(column).lost:
                states = [State.LOST.value if cell in lost else np.nan for cell in cells]
                _fill(readings, STATE, np.array(states, np.float64))
            if len(bad := np.flatnonzero(values == UNREADABLE)):
                example = f"{excerpt(cells[bad[0]])} as {header.names[place]}"
                self.bad_cells.add(lines[bad[0]], example, len(bad))
                values[bad] = np.nan
            if column.role is Role.READING and column.target in METRICS:
                out = np.flatnonzero(~in_range(column.target, values) & ~np.isnan(values))
                if len(out):
                    example = f"{excerpt(cells[out[0]])} as {header.names[place]}"
                    self.out_of_range.add(lines[out[0]], example, len(out))
            first = firsts.setdefault(column[:3], values)
            if first is not values and (abs(first - values) > 0).any():
                self.unread[f"a second {header.names[place]}"] = None
            if column.role is Role.REASON:
                reasons[column.rank] = np.sign(values) * column.rank
            else:
                _fill(readings, column.target, values)
        if reasons:
            bits = np.array(list(reasons.values()))
            _fill(readings, "throttle", np.where(np.isnan(bits).all(0), np.nan, np.nansum(bits, 0)))
        free, reserved = readings.pop(FREE_MEMORY, None), readings.pop(RESERVED_MEMORY, 0.0)
        if free is not None and "mem_total_mib" in readings:
            used = readings["mem_total_mib"] - free - np.nan_to_num(reserved)
            # Each of the three was rounded.
            readings.setdefault("mem_used_mib", np.where((used < 0) & (used > -3), 0, used))
        return readings


def _holds_numbers(cells: Cells) -> bool:
    return any(unit_of(cell) is not None for cell in cells[:: 1 + len(cells) // 16])


def _fill(readings: dict[str, Times], metric: str, values: Times) -> None:
    better = readings.get(metric)
    readings[metric] = values if better is None else np.where(np.isnan(better), values, better)


def _place_doubt(convention: Convention, cells: Cells, lines: Sequence[int]) -> None:
    if convention.doubt is not None and not convention.doubt_line and convention.doubt in cells:
        convention.doubt_line = lines[cells.index(convention.doubt)]
