"""Lines that no header explains: what `--columns` makes of them, or what to tell the user."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gputui.errors import GputuiError
from gputui.formats.logs.flaws import excerpt
from gputui.formats.logs.headers import DELIMITERS, Header, lists_processes, split
from gputui.formats.logs.limits import MAX_COLUMNS, check_limit
from gputui.formats.logs.numbers import is_missing, unit_of
from gputui.formats.logs.stamps import is_stamp
from gputui.text import count

_LINES_WEIGHED = 100
_NAMES_GUESSED = 20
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
    pass


class _Shape(NamedTuple):
    delimiter: str | None
    width: int


def header_for(lines: Sequence[str], columns: Sequence[str] | None) -> Header:
    if any(map(lists_processes, lines[:3])) and not columns:
        raise GputuiError("it lists processes; gputui reads the logs of --query-gpu and dmon")
    shaped = [(shape, line) for line in lines[:_LINES_WEIGHED] if (shape := _shape(line))]
    shapes = Counter(shape for shape, _ in shaped)
    if not shapes or (not columns and len(shaped) * 3 < min(len(lines), _LINES_WEIGHED)):
        raise NotALog
    shape = max(shapes, key=lambda s: (s.width == len(columns or ()), shapes[s], s.width))
    check_limit(shape.width, MAX_COLUMNS, "columns", "remove some")
    row = next(line for found, line in shaped if found == shape)
    if not columns:
        raise GputuiError(_request(lines, row, shape))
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


def _request(lines: Sequence[str], row: str, shape: _Shape) -> str:
    titles, cells = split(lines[0], shape.delimiter), split(row, shape.delimiter)
    if len(titles) == shape.width > 1 and not any(map(_is_value, titles)):
        cause = f"its header, {excerpt(lines[0])}, names no metric that gputui knows"
    else:
        cause = f"it has no header to name its {count(shape.width, 'column')}"
    rows = [split(line, shape.delimiter) for line in lines[lines.index(row) :]]
    columns = list(zip(*(found for found in rows if len(found) == shape.width), strict=True))
    guess = _guess_dmon(cells) if shape.delimiter is None else _guess_query(columns)
    return f"{cause}; name them as nvidia-smi does, in order, perhaps --columns {guess}"


def _guess_dmon(cells: Sequence[str]) -> str:
    clock = next((place for place, cell in enumerate(cells[:2]) if ":" in cell), -1)
    rest = _DMON_DEFAULTS.get(len(cells) - clock - 1, "gpu,pwr,gtemp,...")
    return ",".join([*("date", "time")[1 - clock :], rest])


def _guess_query(columns: Sequence[Sequence[str]]) -> str:
    """Without units, one number is as good as another."""
    usual = {kind: iter(names) for kind, names in _USUAL_NAMES.items()}
    has_units = any(unit_of(cells[0]) for cells in columns)

    sizes = sum(unit_of(cells[0]) == "mib" for cells in columns)

    def name(cells: Sequence[str]) -> str:
        if is_stamp(cell := cells[0]):
            return "timestamp"
        if (unit := unit_of(cell)) is None:
            kinds = (kind for kind, pattern in _TEXTS.items() if re.match(pattern, cell.strip()))
            return next(kinds, "-")
        if unit == "mib" and sizes > 1 and len(set(cells)) == 1 and len(cell.strip()) > 7:
            unit = "steady gigabytes"
        kind = unit or ("zero" if cell.strip() == "0" else "bare")
        return next(usual.get(kind, iter(())), "-") if has_units else "FIELD"

    return ",".join(map(name, columns[:_NAMES_GUESSED])) + ",..." * (len(columns) > _NAMES_GUESSED)
