"""A profile's tables, among whatever else was printed, and the work that a row tells of."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path

from gputui.errors import GputuiError
from gputui.importers import limits
from gputui.importers.text import (
    LARGEST,
    Ambiguity,
    Count,
    TextFile,
    csv_cells,
    excerpt,
    parse_number,
)
from gputui.model.kernels import LATEST_NS, Operation, Shape, Total, Work

# What profilers call the columns that most of them have: keys, best first, with or without a unit.
NAME = "kernelname kernel method direction function name operation"
DEVICE = "agentid gpuid agentabsindex device devid"
STREAM, PID = "streamid queueid strm stream", "processid pid"
START = "starttimestamp beginns kernelstart projectedstart start"
END, DURATION = "endtimestamp endns end", "kerneldur projectedduration duration"
_CALLS, _TOTAL = "calls instances count operations", "totaldurationns totaltime timens"
_LEAST, _MOST = "minns min minimum", "maxns max maximum"
# A column for each axis, or else one for all three.
_GRID = (
    *("gridsizex gridx grdx gridsize grd", "gridsizey gridy grdy", "gridsizez gridz grdz"),
    "gridxyz gridsize globalworksize",
)
_BLOCK = (
    *("workgroupsizex workgroupx blkx workgroupsize wgr", "workgroupsizey workgroupy blky"),
    *("workgroupsizez workgroupz blkz", "blockxyz blocksize workgroupsize groupworksize"),
)
DESCRIBING = " ".join((NAME, DEVICE, STREAM, PID, *_GRID, *_BLOCK))

_PREFIXES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}
_PREFIXES |= {"ki": 2**10, "mi": 2**20, "gi": 2**30}
_TIMES = {"": 1e9, "m": 1e6, "u": 1e3, "µ": 1e3, "μ": 1e3, "n": 1}
UNITS = {
    prefix + word: (base, factor)
    for base, words, prefixes in (
        ("ns", ("s", "sec", "second"), _TIMES),
        ("byte", ("b", "byte"), _PREFIXES),
        ("hz", ("hz",), _PREFIXES),
    )
    for word in words
    for prefix, factor in prefixes.items()
}

_DIGIT = re.compile(r"\d")
_PUNCTUATION = re.compile(r"[\W_]+")
_UNIT = re.compile(r"([^(\[\uff08]*)[(\[\uff08](.*)[)\]\uff09]")
_TITLE = re.compile(r'[\s",;|]*==+ (.{1,100}?) ==+[\s",;|]*')
_FEWEST_CELLS = 3
"""A line with fewer is the program's own output."""
_MAX_DIMENSION = 1 << 40


class Source(TextFile):
    """A profile being read, with its decimal mark and what could not be read of it."""

    def __init__(self, path: Path, decimal: str | None = None) -> None:
        super().__init__(path)
        self.decimal = Ambiguity("decimal", decimal)
        self.usual_decimal: str | None = "point"
        self.bad_lines = Count("line", "could not be read")
        self.bad_values = Count("value", "could not be read")
        self.number = lru_cache(100_000)(self._number)

    def skip(self, text: str, line: int = 0) -> None:
        """Count a line as unreadable: unless another is named, the current one."""
        self.bad_lines.add(line or self.line, excerpt(text))
        if self.bad_lines.amount > limits.MAX_BAD_ENTRIES:
            raise GputuiError(
                f"it is past the limit of {limits.MAX_BAD_ENTRIES:,} entries that cannot be read"
                f" (first at {self.bad_lines.first})"
            )

    def _number(self, text: str) -> float | None:
        readings = {mark: it for mark, it in parse_number(text).items() if abs(it) < LARGEST}
        return self.decimal.choose(text, readings)

    def value(self, cell: str) -> float | None:
        """A counter's. Words such as `no data` are missing; what looks like a number is counted."""
        value = self.number(cell)
        if value is None and _DIGIT.search(cell) and not cell.startswith("0x"):
            self.bad_values.add(self.line, excerpt(cell))
        return value


def key(name: str) -> str:
    """Letter case, spaces and punctuation do not count."""
    return _PUNCTUATION.sub("", name).lower()


counter_key = lru_cache(4096)(key)
"""For names that every launch repeats."""


@lru_cache(4096)
def name_and_unit(column: str) -> tuple[str, str]:
    found = _UNIT.fullmatch(column)
    return (found[1].strip(), found[2]) if found else (column, "")


class Header:
    """Wherever columns are asked for, keys parted by spaces are alternatives."""

    def __init__(self, names: Sequence[str], separator: str = ",", title: str = "") -> None:
        """`title` is the key of the last line like `== Raw Metrics ==`."""
        self.names, self.separator, self.title = names, separator, title
        self.is_quoted = False
        self.operations: dict[tuple[str, ...], Operation] = {}
        backwards = list(enumerate(names))[::-1]
        self.keys = {key(name): place for place, name in backwards}
        known = {key(name_and_unit(name)[0]): place for place, name in backwards} | self.keys
        self.places = cache(lambda columns: [known[it] for it in columns.split() if it in known])
        self.factor = cache(self._factor)

    def __contains__(self, columns: str) -> bool:
        return bool(self.places(columns))

    def require(self, name: str) -> None:
        if key(name) not in self:
            raise GputuiError(
                f"its column {name!r} is gone; open the file as the profiler wrote it"
            )

    def _factor(self, columns: str) -> float:
        unit = next((name_and_unit(self.names[it])[1] for it in self.places(columns)), "")
        if unit and unit.lower() not in UNITS:
            raise GputuiError(
                f"its unit {excerpt(unit)} is none that gputui knows; export in ns and MB"
            )
        return UNITS[unit.lower()][1] if unit else 1


class Row:
    __slots__ = ("_source", "cells", "header")

    def __init__(self, source: Source, header: Header, cells: list[str]) -> None:
        self._source, self.header, self.cells = source, header, cells

    def __getitem__(self, columns: str) -> str:
        """The first of those cells that holds anything."""
        for place in self.header.places(columns):
            if place < len(self.cells) and (cell := self.cells[place].strip()):
                return cell
        return ""

    def picked(self, columns: str) -> tuple[str, ...]:
        """Quickly, to tell whether a row repeats another."""
        cells = self.cells
        return tuple([cells[it] for it in self.header.places(columns) if it < len(cells)])

    def integer(self, columns: str) -> int | None:
        """In nanoseconds or bytes, if its column has a unit."""
        text, factor = self[columns], self.header.factor(columns)
        if factor == 1 and text.isdecimal() and len(text) < 20:
            return bounded(int(text))
        value = self._source.number(text)
        is_unknown = value is None or value < 0 or is_rounded(text)
        return None if is_unknown else bounded(round((value or 0) * factor))

    def number(self, columns: str) -> float | None:
        return self._source.number(self[columns])

    def numbers(self, but: Collection[str]) -> dict[str, float]:
        """By each column's name as written, without the columns of those keys."""
        return {
            self.header.names[place]: value
            for column, place in reversed(self.header.keys.items())
            if column not in but and (value := self._source.value(self[column])) is not None
        }

    def operation(self) -> Operation:
        """A kernel, with its name, device and grid as they are written."""
        if (found := self.header.operations.get(cells := self.picked(DESCRIBING))) is None:
            grid, block = (
                as_shape(*[self.integer(it) for it in axes if it in self.header] or [0])
                or shape(self[whole])
                for *axes, whole in (_GRID, _BLOCK)
            )
            stream, pid = self.integer(STREAM), self.integer(PID)
            found = Operation(self[NAME], self[DEVICE], Work.KERNEL, stream, pid, grid, block)
            self.header.operations[cells] = found
        return found

    def times(self) -> tuple[int | None, int | None]:
        start = self.integer(START)
        if DURATION not in self.header:
            return start, self.integer(END)
        duration = self.integer(DURATION)
        return start, None if start is None or duration is None else start + duration

    def total(self, operation: Operation) -> Total:
        times = map(self.integer, (_TOTAL, _LEAST, _MOST))
        return Total(operation, self.integer(_CALLS) or 0, *times)

    @property
    def is_full(self) -> bool:
        return len(self.cells) >= len(self.header.names)

    @property
    def is_sum(self) -> bool:
        """Whether it is that of the others, which someone added in a spreadsheet."""
        return self[NAME].rstrip(":") in ("Total", "TOTAL", "Totals", "Grand Total")

    def skip(self) -> None:
        self._source.skip(self.header.separator.join(self.cells))


def is_rounded(text: str) -> bool:
    """Like `8.1097E+14`, which a spreadsheet has cut the last digits from."""
    return re.fullmatch(r"\d([.,]\d{1,10})?[eE]\+?1[1-9]", text) is not None


def bounded(number: int | None) -> int | None:
    """An id, size or time, if it can be stored."""
    return number if number is not None and 0 <= number < LATEST_NS // 2 else None


def shape(text: str) -> Shape | None:
    """From `(256, 1, 1)`, `{256; 1; 1}` or `{ 256 1 }`."""
    sizes = re.findall(r"[0-9]+", text[:100])
    return as_shape(*map(int, sizes)) if 1 <= len(sizes) <= 3 else None


def as_shape(x: int | None, y: int | None = 1, z: int | None = 1) -> Shape | None:
    return (x, y, z) if x and y and z and max(x, y, z) < _MAX_DIMENSION else None


def rows(
    source: Source, layouts: str, *, unquoted: str = "", until: re.Pattern[str] | None = None
) -> Iterator[Row]:
    """`unquoted` is a column that may hold the separator, unquoted. `until` ends a table."""
    header: Header | None = None
    title, width = "", 0
    for line in source.lines():
        if "==" in line and (found := _TITLE.fullmatch(line)):
            header, title = None, key(found[1])
            continue
        if until and until.match(line):
            header = None
        cells = (csv_cells(line, header.separator) or [line] * _FEWEST_CELLS) if header else []
        if not any(map(str.isdecimal, cells)) and (new := header_in(line, layouts, title)):
            header, width = new, 0
        elif header and any(map(str.strip, cells)):
            if source.rest and (line.count('"') % 2 or len(cells) < width):
                source.skip(line)
            elif len(cells) >= min(_FEWEST_CELLS, len(header.names)):
                width = min(len(cells), width or len(header.names))
                for place in header.places(unquoted):
                    stop = place + 1 + max(0, len(_trimmed(cells)) - len(header.names))
                    cells[place:stop] = [", ".join(cells[place:stop])]
                yield Row(source, header, cells)


def header_in(line: str, layouts: str, title: str = "") -> Header | None:
    """`layouts` has, parted by commas, the keys of the columns that tell each kind of table."""
    if not (possible := possible_in(key(line), layouts)):
        return None
    # A program's last output may lack its line end, and so run into ncu's header.
    before, opening, after = line.rpartition('"ID","Process ID",')
    line = opening + after if before.strip(", ") and not before.endswith('",') else line
    separator = max(",;\t|", key=line.count)
    header = Header(_trimmed([it.strip() for it in csv_cells(line, separator)]), separator, title)
    header.is_quoted = f'"{separator}"' in line
    return header if any(all(it in header for it in keys) for keys in possible) else None


def possible_in(squeezed: str, layouts: str) -> list[list[str]]:
    """Those whose every key is somewhere in the key of some text."""
    return [it for it in map(str.split, layouts.split(",")) if all(map(squeezed.__contains__, it))]


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1].strip():
        cells.pop()
    return cells
