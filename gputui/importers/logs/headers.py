"""Recognises the line that names the columns, and splits rows the same way."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from gputui.importers.logs.fields import (
    ELAPSED,
    Field,
    Role,
    field_named,
    is_dmon_name,
    may_name_a_metric,
)
from gputui.importers.logs.limits import MAX_COLUMNS, check_limit
from gputui.importers.logs.numbers import unit_of
from gputui.importers.logs.stamps import is_stamp

DELIMITERS = (",", ";", "\t", None)
"""None is any run of spaces."""
_FIELD_NAME = re.compile("[a-z][._][a-z]", re.IGNORECASE)
_MOST_NAMES = MAX_COLUMNS + 1
_STAMP = Field(Role.TIME, "timestamp")
_STAMP_WORD = Field(Role.TIME, "word")


def split(line: str, delimiter: str | None) -> list[str]:
    """No cells at all, if a quote is left open."""
    if delimiter is None or '"' not in line:
        return line.split(delimiter)
    if line.count('"') % 2:
        return []
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []
    # A log that was pasted into one column of a sheet comes back with each line in quotes.
    return cells[0].split(delimiter) if len(cells) == 1 and f"{delimiter} " in line else cells


@dataclass(frozen=True)
class Header:
    delimiter: str | None
    fields: tuple[Field, ...]
    names: tuple[str, ...] = field(compare=False)
    dmon: bool = field(compare=False)

    @classmethod
    def named(cls, names: Sequence[str], delimiter: str | None) -> "Header":
        names = tuple(name.strip().lstrip("#").strip() for name in names)
        dmon = any(map(is_dmon_name, names))
        return cls(delimiter, tuple(field_named(name, dmon) for name in names), names, dmon)

    def places(self, *roles: Role) -> list[int]:
        return [place for place, column in enumerate(self.fields) if column.role in roles]

    @cached_property
    def measured(self) -> list[int]:
        places = self.places(Role.READING, Role.REASON)
        return [place for place in places if self.fields[place].target != ELAPSED]

    @cached_property
    def time_places(self) -> list[int]:
        """The cells that, joined, say when a row was taken."""
        places = self.places(Role.TIME)
        first = {self.fields[place].target: place for place in reversed(places)}
        if "timestamp" in first:
            return [first["timestamp"]]
        dated = [first[part] for part in ("date", "time") if part in first]
        return dated or places

    @property
    def has_twins(self) -> bool:
        """Two columns have one name, as where each GPU has its own."""
        return len({self.fields[place][:3] for place in self.measured}) < len(self.measured)

    @property
    def recognised(self) -> int:
        """How many columns have a name that gputui or nvidia-smi uses."""
        pairs = zip(self.names, self.fields, strict=True)
        return sum(bool(name) and column.role is not Role.UNKNOWN for name, column in pairs)

    def names_of(self, *roles: Role) -> list[str]:
        return [self.names[place] for place in self.places(*roles) if self.names[place].strip("-")]


def find_header(line: str) -> Header | None:
    if not may_name_a_metric(line):
        return None
    delimiters = [mark for mark in DELIMITERS[:-1] if mark and mark in line] or [","]
    candidates = [
        _with_stamp(Header.named(split(line, mark)[:_MOST_NAMES], mark)) for mark in delimiters
    ]
    headers = [header for header in (*candidates, _spaced(line)) if header and _is_sound(header)]
    best = max(headers, key=lambda header: header.recognised, default=None)
    check_limit(len(best.fields) if best else 0, MAX_COLUMNS, "columns", "remove some")
    return best


def lists_processes(line: str) -> bool:
    return "pid" in line.lower().replace(",", " ").split()


def _is_sound(header: Header) -> bool:
    """A title such as "Power, node 3, Monday" is no header."""
    if not header.measured or lists_processes(" ".join(header.names)):
        return False
    if any(unit_of(header.names[place]) for place in header.places(Role.UNKNOWN)):
        return False
    if header.time_places or any(_FIELD_NAME.search(header.names[p]) for p in header.measured):
        return True
    return header.recognised > max(1, len(header.places(Role.UNKNOWN)))


def _with_stamp(header: Header) -> Header:
    """A loop that puts the date before each line puts it before the header too."""
    if header.measured and is_stamp(header.names[0]):
        return Header(header.delimiter, (_STAMP, *header.fields[1:]), header.names, header.dmon)
    return header


def _spaced(line: str) -> Header | None:
    stamp, _, names = line.rpartition("#")
    header = Header.named(names.split()[:_MOST_NAMES], None)
    if not (header.dmon and header.places(Role.IDENTITY)):
        return None
    if stamp.strip("# \t") and not is_stamp(stamp):
        return None
    words = stamp.replace("#", "").split()
    return Header(None, (_STAMP_WORD,) * len(words) + header.fields, (*words, *header.names), True)
