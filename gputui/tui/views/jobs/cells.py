"""The cells of the list of jobs: their texts, which columns fit, and the heading."""

from functools import lru_cache
from itertools import islice

from gputui.tui.drawing.canvas import SECOND_HALF, Canvas, Rect, Run, cells, spelled
from gputui.tui.views.jobs.rows import (
    BY_NEED,
    COLUMNS,
    Context,
    Row,
)
from gputui.tui.widgets.frame import Target
from gputui.units import MISSING

MARGIN, _NARROW = 4, 100
_LEAST_COMMAND, _FAIR_COMMAND, _ROOMY_COMMAND = 16, 22, 34
_INKS = {"Load": "gpu", "GPU mem": "framebuffer", "CPU": "cpu", "RAM": "ram", "GPU": "accent"}
TIMES = "Time", "Ran"
_NOTHING = "0%", MISSING, "sleeping"


class Texts(dict[str, str]):
    """A row's cells by their columns, each made when it is first asked for."""

    def __init__(self, row: Row, context: Context) -> None:
        self._row, self._context = row, context
        self.drawn: tuple[object, list[Run]] = None, []
        """How the row looked when it was last drawn, and its runs."""

    def __missing__(self, name: str) -> str:
        self[name] = text = COLUMNS[name].text(self._row, self._context)
        return text

    def at(self, context: Context) -> "Texts":
        """Only its times change with the moment."""
        self._context = context
        for name in TIMES:
            self.pop(name, None)
        return self


@lru_cache(maxsize=8)
def fitting_columns(
    sizes: tuple[tuple[str, int], ...], sorted_by: str | None, room: int
) -> dict[str, int]:
    """From each wanted column's longest text."""
    gap, widest = gap_for(room), 11 if room < _NARROW else 22
    widths, room = {}, room - MARGIN
    for name, longest in sizes:
        own = COLUMNS[name].width or longest
        own = own if name == "Ran" else min(own, widest)
        width = max(own, len(name), len("sleeping") * (name == "State"))
        is_needed = BY_NEED.index(name) < BY_NEED.index("Type") or name == sorted_by
        least = _FAIR_COMMAND if name == "Time" != sorted_by else _LEAST_COMMAND
        if room - width - gap < (least if is_needed else _ROOMY_COMMAND):
            break
        widths[name], room = width, room - width - gap
    return {name: widths[name] for name in COLUMNS if name in widths} | {"Command": room}


@lru_cache(maxsize=4)
def heading_row(
    rect: Rect,
    stop: int,
    widths: tuple[tuple[str, int], ...],
    sorted_by: str | None,
    mark: str,
    has_keys: bool,
) -> tuple[Canvas, list[Target]]:
    row, targets, x = Canvas(rect.right, 1), [], rect.x + MARGIN
    for name, width in widths:
        is_sorted = name == sorted_by
        ink = "background.bold" if has_keys else "accent.bold" if is_sorted else "muted"
        title = name + mark * is_sorted
        start = x + (width - len(name) if COLUMNS[name].width else 0)
        if start + len(title) <= stop:
            row.text(start, 0, title, ink, stop)
        targets.append(Target(Rect(x, rect.y, width + 1, 1), "job_column", name))
        x += width + gap_for(rect.width)
    return row, targets


@lru_cache(maxsize=1024)
def cell_run(name: str, text: str, width: int, gap: int, names_ink: str, is_gone: bool) -> Run:
    ink = "muted" if text in _NOTHING or is_gone else _INKS.get(name, "text")
    if name in ("Job", "User"):
        ink = names_ink
    elif name == "State" and ink == "text" and text != "running":
        ink = "warning"
    return _fitted(text, width, right=bool(COLUMNS[name].width)) + " " * gap, ink


def start_of(name: str, widths: dict[str, int], gap: int) -> int:
    before = list(widths).index(name)
    return MARGIN + sum(islice(widths.values(), before)) + gap * before


def gap_for(width: int) -> int:
    return 1 if width < _NARROW else 2


def _fitted(text: str, width: int, *, right: bool) -> str:
    shown = cells(text)
    if len(shown) > width:
        halved = shown[width - 1] == SECOND_HALF
        return f"{spelled(shown[: width - 1 - halved])}{' ' * halved}…"
    padding = " " * (width - len(shown))
    return padding + text if right else text + padding
