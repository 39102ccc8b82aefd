"""A profile's lines, and its tables among whatever else the profiler and its program printed."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from gputui.errors import GputuiError
from gputui.importers import limits
from gputui.importers.text import (
    LARGEST,
    LONGEST_NUMBER,
    Ambiguity,
    Count,
    TextFile,
    csv_cells,
    excerpt,
    parse_number,
)

_DIGIT = re.compile(r"\d")
_MAX_REMEMBERED = 100_000

Layouts = Collection[frozenset[str]]
"""For each kind of table, the keys of the columns that tell it from others."""

_SEPARATORS = ",;\t|"
_PUNCTUATION = re.compile(r"[\W_]+")
_TITLE = re.compile(r'[\s",;|]*==+ (.{1,100}?) ==+[\s",;|]*')
_FEWEST_CELLS = 3
"""A line with fewer is the program's own output."""


class Source(TextFile):
    """A profile being read, and the line that reading has reached."""

    def __init__(self, path: Path, decimal: str | None = None) -> None:
        super().__init__(path, limits.MAX_PROFILE_BYTES, limits.PROFILE_LESS)
        self.decimal = Ambiguity("--decimal", decimal)
        self.usual_decimal: str | None = "point"
        """The mark to take where the file gives no clue."""
        self.line = 0
        self.is_line_open = False
        """The line just given is the last, and has no line end."""
        self.bad_lines = Count("line", "could not be read")
        self.bad_values = Count("value", "could not be read")
        self._numbers: dict[str, float | None] = {}

    def skip(self, text: str) -> None:
        """Count the current line as unreadable."""
        self.bad_lines.add(self.line, excerpt(text))
        if self.bad_lines.amount > limits.MAX_BAD_ENTRIES:
            raise GputuiError(
                f"it is past the limit of {limits.MAX_BAD_ENTRIES:,} entries that cannot be read"
                f" (first at {self.bad_lines.first})"
            )

    def texts(self) -> Iterator[str]:
        return (text.replace("\xa0", " ") for text in super().texts())

    def lines(self) -> Iterator[str]:
        """Those that are not empty."""
        done, self.is_line_open = 0, False
        for batch in self.batches(limits.MAX_PROFILE_LINES, limits.MAX_PROFILE_LINE_LENGTH):
            for self.line, line in enumerate(batch, done + 1):
                if line:
                    yield line
            done += len(batch)
        if self.rest:
            self.line, self.is_line_open = done + 1, True
            yield self.rest

    def number(self, text: str) -> float | None:
        if len(text) > LONGEST_NUMBER:
            return None
        if text not in self._numbers:
            if len(self._numbers) > _MAX_REMEMBERED:
                self._numbers.clear()
            readings = {mark: it for mark, it in parse_number(text).items() if abs(it) < LARGEST}
            self._numbers[text] = self.decimal.choose(text, readings)
            self.decimal.locate(self.line)
        return self._numbers[text]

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
_last_key = lru_cache(1)(key)


def layouts(*columns: str) -> Layouts:
    return [frozenset(keys.split()) for keys in columns]


# What both recognising a format and reading it go by.
NCU_LAYOUTS = layouts(
    "id processid kernelname", "id processid processname cc", "invocations kernelname metricname"
)
ROCPROF_LAYOUTS = layouts(
    "kernelname dispatchid",
    "kernelname countername",
    "kernelname starttimestamp endtimestamp",
    "kernelname index gpuid",
    "dispatchid kernelid agentid",
    "domain function starttimestamp",
    "direction starttimestamp",
    "name calls totaldurationns",
    "agenttype logicalnodeid",
    "kind operation starttimestamp",
)
NSYS_LAYOUTS = layouts(
    *(
        columns.format(unit)
        for unit in ("ns", "us", "µs", "μs", "ms", "s", "nsec", "usec", "msec", "sec", "")
        for columns in (
            *("start{0} duration{0} corrid", "start{0} duration{0} rangeid"),
            *("projectedstart{0} name", "kernelstart{0} kerneldur{0}", "kavg{0} kernelname"),
            *("time totaltime{0} stddev{0}", "totaltime{0} instances", "totaltime{0} numcalls"),
            *("totaltime{0} operation", "totaltime{0} kerninst", "totalprojtime{0} range"),
        )
    ),
    "totalmb operation",
)
RCP_LAYOUTS = layouts("method executionorder", "executionorder globalworksize")
ONEPROF_LAYOUTS = layouts("subdeviceid gputimens", "kernel subdeviceid startns endns")
UNITRACE_LAYOUTS = layouts("kernel calls timens", "kernel globalinstanceid")
UNITRACE_LAUNCH = re.compile(r"Thread [0-9]+ Device (\w{1,40}) : ")
UNITRACE_TIMES = re.compile(r" ([0-9]{1,20}) \(start\) ([0-9]{1,20}) \(end\)")
NCU_NOTICE = re.compile(r"==(PROF|WARNING|ERROR)== ")
TRACE_EVENTS = re.compile(r'"traceEvents"\s*:\s*\[')


@dataclass(frozen=True, eq=False)
class Header:
    names: Sequence[str]
    separator: str = ","
    title: str = ""
    """The key of the last line like `== Raw Metrics ==`."""
    is_quoted: bool = False
    _chosen: dict[tuple[str, ...], list[int]] = field(default_factory=dict)

    @cached_property
    def places(self) -> dict[str, int]:
        return {key(name): place for place, name in reversed(list(enumerate(self.names)))}

    def __contains__(self, column: str) -> bool:
        return column in self.places

    def require(self, name: str) -> None:
        if key(name) not in self.places:
            raise GputuiError(
                f"its column {name!r} is gone; open the file as the profiler wrote it"
            )

    def places_of(self, columns: tuple[str, ...]) -> list[int]:
        """Of those that there are."""
        if columns not in self._chosen:
            self._chosen[columns] = [self.places[it] for it in columns if it in self.places]
        return self._chosen[columns]


class Row:
    __slots__ = ("_source", "cells", "header")

    def __init__(self, source: Source, header: Header, cells: list[str]) -> None:
        self._source, self.header, self.cells = source, header, cells

    def __getitem__(self, column: str) -> str:
        """Empty where there is no such cell."""
        try:
            return self.cells[self.header.places[column]].strip()
        except LookupError:
            return ""

    def picked(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        """Quickly, to tell whether a row repeats another."""
        cells = self.cells
        return tuple([cells[it] for it in self.header.places_of(columns) if it < len(cells)])

    def first(self, *columns: str) -> str:
        return next(filter(None, map(self.__getitem__, columns)), "")

    def integer(self, *columns: str) -> int | None:
        text = self[columns[0]] or self.first(*columns[1:])
        if text.isdecimal() and len(text) <= LONGEST_NUMBER:
            return int(text)
        value = self._source.number(text)
        return None if value is None or value < 0 or is_rounded(text) else round(value)

    def number(self, *columns: str) -> float | None:
        return self._source.number(self.first(*columns))

    def numbers(self, but: Collection[str]) -> dict[str, float]:
        """By each column's name as written, without the columns of those keys."""
        return {
            self.header.names[place]: value
            for column, place in reversed(self.header.places.items())
            if column
            and column not in but
            and (value := self._source.value(self[column])) is not None
        }

    @property
    def is_full(self) -> bool:
        return len(self.cells) >= len(self.header.names)

    def skip(self) -> None:
        self._source.skip(self.header.separator.join(self.cells))


def is_rounded(text: str) -> bool:
    """Like `8.1097E+14`, which a spreadsheet has cut the last digits from."""
    return re.fullmatch(r"\d([.,]\d{1,10})?[eE]\+?1[1-9]", text) is not None


def is_sum(name: str) -> bool:
    """Whether a row is the sum of the others, which someone added in a spreadsheet."""
    return name.rstrip(":") in ("Total", "TOTAL", "Totals", "Grand Total")


def has_table(source: Source, wanted: Layouts) -> bool:
    head = _last_key(source.head)
    possible = [layout for layout in wanted if all(column in head for column in layout)]
    return bool(possible) and any(_header(line, possible) for line in source.head.split("\n"))


def rows(
    source: Source, wanted: Layouts, *, unquoted: str = "", until: re.Pattern[str] | None = None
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
        if not any(map(str.isdecimal, cells)) and (new := _header(line, wanted, title)):
            header, width = new, 0
        elif header and any(map(str.strip, cells)):
            if source.is_line_open and (line.count('"') % 2 or len(cells) < width):
                source.skip(line)
            elif len(cells) >= min(_FEWEST_CELLS, len(header.names)):
                width = min(len(cells), width or len(header.names))
                yield Row(source, header, _rejoined(cells, header, unquoted) if unquoted else cells)


def _header(line: str, wanted: Layouts, title: str = "") -> Header | None:
    squeezed = key(line)
    for layout in wanted:
        if all(column in squeezed for column in layout):
            separator = max(_SEPARATORS, key=line.count)
            names = _trimmed([name.strip() for name in csv_cells(_without_prefix(line), separator)])
            header = Header(names, separator, title, f'"{separator}"' in line)
            if layout <= header.places.keys():
                return header
    return None


def _without_prefix(line: str) -> str:
    """A program's last output may lack its line end, and so run into ncu's header."""
    before, header, after = line.rpartition('"ID","Process ID",')
    return header + after if before.strip(", ") and not before.endswith('",') else line


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _rejoined(cells: list[str], header: Header, column: str) -> list[str]:
    extra = len(_trimmed(cells)) - len(header.names)
    if extra > 0 and (place := header.places.get(column)) is not None:
        cells[place : place + extra + 1] = [", ".join(cells[place : place + extra + 1])]
    return cells
