"""Tables with a header, among whatever else a profiler and its program printed."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from gputui.errors import GputuiError
from gputui.importers.profilers.source import Source

Layouts = Collection[frozenset[str]]
"""For each kind of table, the keys of the columns that tell it from others."""

_SEPARATORS = ",;\t|"
_PUNCTUATION = re.compile(r"[\W_]+")
_TITLE = re.compile(r'[\s",;|]*==+ (.{1,100}?) ==+[\s",;|]*')
_FEWEST_CELLS = 3
"""A line with fewer is the program's own output."""


def key(name: str) -> str:
    """Letter case, spaces and punctuation do not count."""
    return _PUNCTUATION.sub("", name).lower()


counter_key = lru_cache(4096)(key)
"""For names that every launch repeats."""
_last_key = lru_cache(1)(key)


def layouts(*columns: str) -> Layouts:
    return [frozenset(keys.split()) for keys in columns]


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

    def whole(self, *columns: str) -> int | None:
        text = self[columns[0]] or self.first(*columns[1:])
        return self._source.numerals.whole(text, self._source.line) if text else None

    def number(self, *columns: str) -> float | None:
        return self._source.numerals.number(self.first(*columns), self._source.line)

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


def is_sum(name: str) -> bool:
    """Whether a row is the sum of the others, which someone added in a spreadsheet."""
    return name.rstrip(":") in ("Total", "TOTAL", "Totals", "Grand Total")


def has_table(source: Source, wanted: Layouts) -> bool:
    head = _last_key(source.head)
    possible = [layout for layout in wanted if all(column in head for column in layout)]
    return bool(possible) and any(_header(line, possible) for line in source.head.split("\n"))


def rows(source: Source, wanted: Layouts, *, spills: str = "") -> Iterator[Row]:
    """`spills` is a column whose text is not quoted, though it may hold the separator."""
    header: Header | None = None
    title, width = "", 0
    for line in source.lines():
        if "==" in line and (found := _TITLE.fullmatch(line)):
            header, title = None, key(found[1])
            continue
        cells = _split(line, header.separator) if header else []
        if not any(map(str.isdecimal, cells)) and (new := _header(line, wanted, title)):
            header, width = new, 0
        elif header and any(map(str.strip, cells)):
            if source.is_line_open and (line.count('"') % 2 or len(cells) < width):
                source.skip(line)
            elif len(cells) >= min(_FEWEST_CELLS, len(header.names)):
                width = min(len(cells), width or len(header.names))
                yield Row(source, header, _gathered(cells, header, spills) if spills else cells)


def _header(line: str, wanted: Layouts, title: str = "") -> Header | None:
    squeezed = key(line)
    for layout in wanted:
        if all(column in squeezed for column in layout):
            separator = max(_SEPARATORS, key=line.count)
            names = _trimmed([name.strip() for name in _split(_unglued(line), separator)])
            header = Header(names, separator, title, f'"{separator}"' in line)
            if layout <= header.places.keys():
                return header
    return None


def _unglued(line: str) -> str:
    """A program's last output may lack its line end, and so run into ncu's header."""
    before, header, after = line.rpartition('"ID","Process ID",')
    return header + after if before.strip(", ") and not before.endswith('",') else line


def _split(line: str, separator: str) -> list[str]:
    """A line at a time, so that a stray quote cannot swallow the rows below it."""
    try:
        return next(csv.reader((line,), delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line] * _FEWEST_CELLS


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _gathered(cells: list[str], header: Header, column: str) -> list[str]:
    extra = len(_trimmed(cells)) - len(header.names)
    if extra > 0 and (place := header.places.get(column)) is not None:
        cells[place : place + extra + 1] = [", ".join(cells[place : place + extra + 1])]
    return cells
