"""Recognises the line that names the columns; without one, uses `--columns` or asks for it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from gputui.errors import GputuiError
from gputui.importers.limits import MAX_COLUMNS, check_limit
from gputui.importers.logs.dialects import Dialect
from gputui.importers.logs.fields import (
    ANY_STEM,
    ELAPSED,
    Field,
    Role,
    dialect_of,
    fields_named,
    unit_of,
)
from gputui.importers.text import NotALog, csv_cells, excerpt, is_missing
from gputui.importers.times import is_timestamp
from gputui.text import count

_DELIMITERS = (",", ";", "\t", None)
"""None is any run of spaces."""
_FIELD_NAME = re.compile("[a-z][._][a-z]", re.IGNORECASE)
_MOST_NAMES = MAX_COLUMNS + 1
_TIMESTAMP = Field(Role.TIME, "timestamp")
_TIMESTAMP_WORD = Field(Role.TIME, "word")

SMI_ERROR = re.compile(
    "Unable to determine the device handle|NVIDIA-SMI has failed|Failed to initialize NVML"
    "|No devices were found"
)
_LINES_WEIGHED = 100
_DMON_CLOCK = re.compile(r"\d\d:\d\d:\d\d")
_DMON_VALUE = re.compile(r" *(\d+|-) *")
_USUAL_NAMES = {
    "%": ("utilization.gpu", "utilization.memory", "fan.speed"),
    "mib": ("memory.used", "memory.free"),
    "steady gigabytes": ("memory.total", "memory.used"),
    "w": ("power.draw", "power.limit"),
    "mhz": ("clocks.sm", "clocks.mem"),
    "zero": ("index",),
    "bare": ("temperature.gpu",),
}
_TEXTS = {"uuid": "GPU-", "pci.bus_id": r"\w+:\w+:\w+\.", "name": "NVIDIA|Tesla|GeForce|Quadro"}
_DMON_DEFAULTS = {
    9: "gpu,pwr,temp,sm,mem,enc,dec,mclk,pclk",
    10: "gpu,pwr,gtemp,mtemp,sm,mem,enc,dec,mclk,pclk",
    12: "gpu,pwr,gtemp,mtemp,sm,mem,enc,dec,jpg,ofa,mclk,pclk",
}


def split(line: str, delimiter: str | None) -> list[str]:
    """No cells at all, if a quote is left open."""
    if delimiter is None or '"' not in line:
        return line.split(delimiter)
    cells = [] if line.count('"') % 2 else csv_cells(line, delimiter)
    # A log that was pasted into one column of a sheet comes back with each line in quotes.
    return cells[0].split(delimiter) if len(cells) == 1 and f"{delimiter} " in line else cells


@dataclass(frozen=True)
class Header:
    delimiter: str | None
    fields: tuple[Field, ...]
    names: tuple[str, ...] = field(compare=False)
    dialect: Dialect = field(compare=False)

    @classmethod
    def named(cls, names: Sequence[str], delimiter: str | None) -> "Header":
        names = tuple(name.strip().lstrip("#").strip() for name in names)
        dialect = dialect_of(names)
        return cls(delimiter, fields_named(names, dialect), names, dialect)

    def places(self, *roles: Role) -> list[int]:
        return [place for place, column in enumerate(self.fields) if column.role in roles]

    @cached_property
    def measured(self) -> list[int]:
        return [it for it in self.places(Role.READING) if self.fields[it].target != ELAPSED]

    @cached_property
    def time_places(self) -> list[int]:
        """The cells that, joined, say when a row was taken."""
        places = self.places(Role.TIME)
        first = {self.fields[place].target: place for place in reversed(places)}
        choices = ["timestamp"], ["date", "time"], ["clock"], ["epoch"]
        found = ([first[part] for part in choice if part in first] for choice in choices)
        return next(filter(None, found), places)

    @cached_property
    def gpus(self) -> list[int]:
        """Those that have columns of their own."""
        return sorted({it.gpu for it in self.fields if it.gpu is not None})

    @cached_property
    def spaced_name(self) -> int | None:
        """The place of a GPU's name, if spaces part both the cells and its words."""
        places = (place for place, it in enumerate(self.fields) if it.target == "name")
        return next(places, None) if self.delimiter is None else None

    def split(self, line: str) -> list[str]:
        place = self.spaced_name
        if place is None or len(cells := line.split(None, place)) <= place:
            return split(line, self.delimiter)
        name, _, rest = cells.pop().partition("  ")  # dcgmi pads each cell with at least two.
        return [*cells, name, *rest.split()]

    @property
    def yields_to_columns(self) -> bool:
        """It has names that `--columns` may know better: unknown, numbered, or the same twice."""
        has_duplicates = len({self.fields[it][:3] for it in self.measured}) < len(self.measured)
        return bool(has_duplicates or self.gpus or self.places(Role.UNKNOWN, Role.LOGGED))

    @property
    def recognised(self) -> int:
        """How many columns have a name that gputui or nvidia-smi uses."""
        pairs = zip(self.names, self.fields, strict=True)
        return sum(bool(name) and column.role is not Role.UNKNOWN for name, column in pairs)

    def names_of(self, *roles: Role) -> list[str]:
        return [self.names[place] for place in self.places(*roles) if self.names[place].strip("-")]


def find_header(line: str) -> Header | None:
    if not ANY_STEM.search(line.lower()):
        return None
    delimiters = [mark for mark in _DELIMITERS[:-1] if mark and mark in line] or [","]
    candidates = [
        _with_timestamp(Header.named(split(line, mark)[:_MOST_NAMES], mark)) for mark in delimiters
    ]
    headers = [
        header for header in (*candidates, _spaced(line)) if header and _is_plausible(header)
    ]
    best = max(headers, key=lambda header: header.recognised, default=None)
    check_limit(len(best.fields) if best else 0, MAX_COLUMNS, "columns", "remove some")
    return best


def _lists_processes(line: str) -> bool:
    return "pid" in line.lower().replace(",", " ").split()


def _is_plausible(header: Header) -> bool:
    """A title such as "Power, node 3, Monday" is no header."""
    if not header.measured or _lists_processes(" ".join(header.names)):
        return False
    if any(unit_of(header.names[place]) for place in header.places(Role.UNKNOWN)):
        return False
    if header.time_places or any(_FIELD_NAME.search(header.names[p]) for p in header.measured):
        return True
    return header.recognised > max(1, len(header.places(Role.UNKNOWN)))


def _with_timestamp(header: Header) -> Header:
    """A loop that puts the date before each line puts it before the header too."""
    if header.measured and is_timestamp(header.names[0]):
        return replace(header, fields=(_TIMESTAMP, *header.fields[1:]))
    return header


def _spaced(line: str) -> Header | None:
    timestamp, _, names = line.rpartition("#")
    # dcgmi has one name over the two words of `GPU 0`.
    header = Header.named(names.replace("Entity", "Entity ID", 1).split()[:_MOST_NAMES], None)
    if not (header.dialect.is_spaced and header.places(Role.IDENTITY)):
        return None
    if timestamp.strip("# \t") and not is_timestamp(timestamp):
        return None
    words = timestamp.replace("#", "").split()
    fields = (_TIMESTAMP_WORD,) * len(words) + header.fields
    return replace(header, fields=fields, names=(*words, *header.names))


class _Shape(NamedTuple):
    delimiter: str | None
    width: int


def header_for(lines: Sequence[str], columns: Sequence[str] | None) -> Header:
    if any(map(_lists_processes, lines[:3])) and not columns:
        raise GputuiError("it lists processes; gputui reads the logs of --query-gpu and dmon")
    shaped = [(shape, line) for line in lines[:_LINES_WEIGHED] if (shape := _shape(line))]
    shapes = Counter(shape for shape, _ in shaped)
    if not shapes or (not columns and len(shaped) * 3 < min(len(lines), _LINES_WEIGHED)):
        if error := next(filter(SMI_ERROR.match, lines), None):
            raise GputuiError(f"it holds no rows, only nvidia-smi's {excerpt(error)}")
        raise NotALog
    shape = max(shapes, key=lambda s: (s.width == len(columns or ()), shapes[s], s.width))
    check_limit(shape.width, MAX_COLUMNS, "columns", "remove some")
    row = next(line for found, line in shaped if found == shape)
    if not columns:
        # With rows to match, even a header of one known name is one.
        header = Header.named(split(lines[0], shape.delimiter), shape.delimiter)
        if header.measured and len(header.fields) == shape.width:
            return header
        raise _ask_for_columns(lines, row, shape)
    if shape.width != len(columns):
        raise GputuiError(
            f"--columns names {count(len(columns), 'column')}, but rows such as {excerpt(row)}"
            f" have {shape.width}; name each, with - for one to leave out"
        )
    return given_header(columns, shape.delimiter)


def given_header(columns: Sequence[str], delimiter: str | None) -> Header:
    header = Header.named(columns, delimiter)
    if not header.measured:
        raise GputuiError("--columns names no metric; use names such as utilization.gpu or pwr")
    return header


def _shape(line: str) -> _Shape | None:
    """How the line splits into the most values, if it looks like a row at all."""
    if is_timestamp(line):
        return None
    best, most = None, 0.0
    for delimiter in _DELIMITERS:
        cells = split(line, delimiter)
        values = sum(map(_is_value, cells[:_MOST_NAMES]))
        # Only dmon separates by spaces, and it writes nothing but numbers and times.
        needed = len(cells) - 1 if delimiter is None else len(cells) / 4
        score = values * values / len(cells) if values >= max(1, min(needed, 100)) else 0
        if score > most:
            best, most = _Shape(delimiter, len(cells)), score
    return best


def _is_value(cell: str) -> bool:
    return (
        unit_of(cell) is not None or is_timestamp(cell) or bool(cell.strip() and is_missing(cell))
    )


def _ask_for_columns(lines: Sequence[str], row: str, shape: _Shape) -> GputuiError:
    titles, cells = split(lines[0], shape.delimiter), split(row, shape.delimiter)
    rows = [split(line, shape.delimiter) for line in lines[lines.index(row) :]]
    columns = list(zip(*(found for found in rows if len(found) == shape.width), strict=True))
    guess = _guess_query(columns) if any(map(unit_of, cells)) else _guess_dmon(cells)
    names = f"perhaps --columns {guess}" if guess else "like --columns timestamp,index,power.draw"
    remedy = f"name its {count(shape.width, 'column')} in order, as nvidia-smi does, {names}"
    if len(titles) == shape.width and not any(map(_is_value, titles)):
        cause = f"its header, {excerpt(lines[0])}, names no metric that gputui knows"
    elif titled := next(filter(_may_be_header, lines[: lines.index(row)]), None):
        cause = f"{excerpt(titled)} names no metric that gputui knows"
    else:
        cause = "it has no header"
    if guess or is_timestamp(cells[0]) or all(map(_is_value, titles)):
        return GputuiError(f"{cause}; {remedy}")
    return NotALog(f"if it is such a log, {cause}, so {remedy}")


def _may_be_header(line: str) -> bool:
    return any(
        len(cells := split(line, mark)) > 1 and not any(map(_is_value, cells))
        for mark in _DELIMITERS
    )


def _guess_dmon(cells: Sequence[str]) -> str | None:
    clock = next((p for p, cell in enumerate(cells[:2]) if _DMON_CLOCK.fullmatch(cell.strip())), -1)
    usual = _DMON_DEFAULTS.get(len(cells) - clock - 1)
    if usual is None or not all(map(_DMON_VALUE.fullmatch, cells[clock + 1 :])):
        return None
    return ",".join([*("date", "time")[1 - clock :], usual])


def _guess_query(columns: Sequence[Sequence[str]]) -> str:
    """By the units, and the order that people usually ask in."""
    usual = {kind: iter(names) for kind, names in _USUAL_NAMES.items()}
    sizes = sum(unit_of(cells[0]) == "mib" for cells in columns)

    def name(cells: Sequence[str]) -> str:
        if is_timestamp(cell := cells[0].strip()):
            return "timestamp"
        if (unit := unit_of(cell)) is None:
            return next((kind for kind, start in _TEXTS.items() if re.match(start, cell)), "-")
        if unit == "mib" and sizes > 1 and len(set(cells)) == 1 and len(cell) > len("999 MiB"):
            unit = "steady gigabytes"
        return next(usual.get(unit or ("zero" if cell == "0" else "bare"), iter(())), "-")

    return ",".join(map(name, columns))
