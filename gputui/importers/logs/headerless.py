"""Lines that no header explains: what `--columns` makes of them, or what to tell the user."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gputui.errors import GputuiError
from gputui.importers.logs.flaws import excerpt
from gputui.importers.logs.headers import DELIMITERS, Header, lists_processes, split
from gputui.importers.logs.limits import MAX_COLUMNS, check_limit
from gputui.importers.logs.margins import COMPLAINT
from gputui.importers.logs.numbers import is_missing, unit_of
from gputui.importers.logs.stamps import is_stamp
from gputui.text import count

_LINES_WEIGHED = 100
_CLOCK = re.compile(r"\d\d:\d\d:\d\d")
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


class NotALog(GputuiError):
    """Its text, if any, is advice in case the file is a log after all."""


class _Shape(NamedTuple):
    delimiter: str | None
    width: int


def header_for(lines: Sequence[str], columns: Sequence[str] | None) -> Header:
    if any(map(lists_processes, lines[:3])) and not columns:
        raise GputuiError("it lists processes; gputui reads the logs of --query-gpu and dmon")
    shaped = [(shape, line) for line in lines[:_LINES_WEIGHED] if (shape := _shape(line))]
    shapes = Counter(shape for shape, _ in shaped)
    if not shapes or (not columns and len(shaped) * 3 < min(len(lines), _LINES_WEIGHED)):
        if complaint := next(filter(COMPLAINT.match, lines), None):
            raise GputuiError(f"it holds no rows, only nvidia-smi's {excerpt(complaint)}")
        raise NotALog
    shape = max(shapes, key=lambda s: (s.width == len(columns or ()), shapes[s], s.width))
    check_limit(shape.width, MAX_COLUMNS, "columns", "remove some")
    row = next(line for found, line in shaped if found == shape)
    if not columns:
        raise _request(lines, row, shape)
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
    if is_stamp(line):
        return None
    best, most = None, 0.0
    for delimiter in DELIMITERS:
        cells = split(line, delimiter)
        values = sum(map(_is_value, cells[: MAX_COLUMNS + 1]))
        # Only dmon separates by spaces, and it writes nothing but numbers and times.
        needed = len(cells) - 1 if delimiter is None else len(cells) / 4
        score = values * values / len(cells) if values >= max(1, min(needed, 100)) else 0
        if score > most:
            best, most = _Shape(delimiter, len(cells)), score
    return best


def _is_value(cell: str) -> bool:
    return unit_of(cell) is not None or is_stamp(cell) or bool(cell.strip() and is_missing(cell))


def _request(lines: Sequence[str], row: str, shape: _Shape) -> GputuiError:
    titles, cells = split(lines[0], shape.delimiter), split(row, shape.delimiter)
    rows = [split(line, shape.delimiter) for line in lines[lines.index(row) :]]
    columns = list(zip(*(found for found in rows if len(found) == shape.width), strict=True))
    guess = _guess_query(columns) if any(map(unit_of, cells)) else _guess_dmon(cells)
    names = f"perhaps --columns {guess}" if guess else "like --columns timestamp,index,power.draw"
    remedy = f"name its {count(shape.width, 'column')} in order, as nvidia-smi does, {names}"
    if len(titles) == shape.width > 1 and not any(map(_is_value, titles)):
        cause = f"its header, {excerpt(lines[0])}, names no metric that gputui knows"
    else:
        cause = "it has no header"
    if guess or is_stamp(cells[0]) or all(map(_is_value, split(lines[0], shape.delimiter))):
        return GputuiError(f"{cause}; {remedy}")
    return NotALog(f"if it is such a log, {cause}, so {remedy}")


def _guess_dmon(cells: Sequence[str]) -> str | None:
    clock = next((p for p, cell in enumerate(cells[:2]) if _CLOCK.fullmatch(cell.strip())), -1)
    usual = _DMON_DEFAULTS.get(len(cells) - clock - 1)
    if usual is None or not all(map(_DMON_VALUE.fullmatch, cells[clock + 1 :])):
        return None
    return ",".join([*("date", "time")[1 - clock :], usual])


def _guess_query(columns: Sequence[Sequence[str]]) -> str:
    """By the units, and the order that people usually ask in."""
    usual = {kind: iter(names) for kind, names in _USUAL_NAMES.items()}
    sizes = sum(unit_of(cells[0]) == "mib" for cells in columns)

    def name(cells: Sequence[str]) -> str:
        if is_stamp(cell := cells[0].strip()):
            return "timestamp"
        if (unit := unit_of(cell)) is None:
            return next((kind for kind, start in _TEXTS.items() if re.match(start, cell)), "-")
        if unit == "mib" and sizes > 1 and len(set(cells)) == 1 and len(cell) > len("999 MiB"):
            unit = "steady gigabytes"
        return next(usual.get(unit or ("zero" if cell == "0" else "bare"), iter(())), "-")

    return ",".join(map(name, columns))
