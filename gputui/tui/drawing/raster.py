"""Percentages as cells: solid lines, filled areas and heat maps, many plots at a time.

Values come by plot, series and column, and NaN is a gap. Cells go by plot, row and column.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.model.blocks import Times
from gputui.tui.drawing.canvas import BACKGROUND, Codes, role_code

Levels = NDArray[np.intp]
# Upright, the four corners, and level. A later one wins a cell that two lines want.
STROKES = {
    "thin": "│╭╮╰╯─",
    "heavy": "┃┏┓┗┛━",
    "thick": "┃┏┓┗┛▬",
    "solid": "┃▬▬▬▬▬",
    "dashed": "╎╭╮╰╯╌",
    "heavy dashed": "╏┏┓┗┛╍",
    "dotted": "┊┊┊┊┊┈",
}
FILL_GLYPHS = "▁▂▃▄▅▆▇█░▒▓"
_LINES_IN_FRONT_FROM = 4
"""In fewer rows, the top of an area says more than a line that crosses it."""
_ZERO, _KINDS = 9, 10
"""A cell holds 0 to 8 eighths of an area, or the baseline of one that is zero."""
_DIP = 33
"""In points of a percentage."""
_HEAT_GLYPHS, _HEAT_STEPS = "·░▒▓█", 10


class Stroke(NamedTuple):
    glyphs: str
    ink: str


class Fill(NamedTuple):
    glyph: str
    """For a whole cell."""
    shade: str
    is_whole: bool = False
    """Without colour, part of a cell would pass for the solid area."""


class Picture:
    """Characters, inks and papers, as the canvas has them. What is drawn later lies on top."""

    def __init__(self, plots: int, rows: int, columns: int) -> None:
        self._rows, self.cells = rows, np.empty((3, plots, rows, columns), np.uint32)
        self.cells[0], self.cells[1], self.cells[2] = ord(" "), _code("text"), _code(BACKGROUND)

    def fill(self, percent: Times, fills: tuple[Fill, ...]) -> None:
        """One area, or two of which the second stands before the first. Zero is a bare baseline."""
        steps = 8 * self._rows
        # Anything above zero shows. A gap is one past the top.
        eighths = np.fmin(np.maximum(percent * (steps / 100) + 0.5, percent > 0), steps)
        eighths[np.isnan(percent)] = steps + 1
        within = _eighths(self._rows).take(eighths.astype(np.intp), axis=0)
        keys = _KINDS * within[:, 0] + within[:, -1] * (len(fills) > 1)
        self.cells = _fill_cells(fills).take(keys.swapaxes(1, 2), axis=1)

    def lines(self, percent: Times, strokes: tuple[Stroke, ...]) -> None:
        rows, levels = self._rows, rows_of(percent, self._rows)
        before = np.concatenate([levels[..., :1], levels[..., :-1]], axis=-1)
        parts = _joins(rows).take(before * (rows + 1) + levels, axis=0)
        claims = parts | _turns(len(strokes), levels.shape[-1])
        won = np.maximum.reduce(claims, axis=1).swapaxes(1, 2)
        (chars, inks, papers), taken = self.cells, won > 0
        if rows < _LINES_IN_FRONT_FROM:
            taken &= (chars < ord("▁")) | (chars > ord("▇")) | (inks == _code("border"))
        # Or a line would cut a hole in the top of an area.
        np.copyto(papers, inks, where=taken & (chars >= ord("▄")) & (chars <= ord("▇")))
        np.copyto(
            self.cells[:2],
            _stroke_cells(strokes).take(won & 0xFFF, axis=1, mode="clip"),
            where=taken,
        )

    def ranges(self, low: Times, high: Times, inks: Sequence[str], filled: Sequence[int]) -> None:
        """Hatches the empty cells between each column's lowest and highest reading.

        An area is hatched down to a reading that lies far below those of the columns around it.
        """
        # Few columns have a range, so only those are looked at.
        plots, series, columns = at = (high - low > 100 / self._rows).nonzero()
        if not len(plots):
            return
        cells, rows = self.cells, np.arange(self._rows)
        top, bottom = rows_of(np.array([high[at], low[at]]), self._rows)[..., None]
        is_empty = cells[0, plots, :, columns] == ord(" ")
        found, y = ((rows >= top) & (rows <= bottom) & is_empty).nonzero()
        hatches = np.array([[ord(":"), _code(f"{ink}.faint")] for ink in inks])
        cells[:2, plots[found], y, columns[found]] = hatches[series[found]].T
        is_dip = low[..., 1:-1] + _DIP < np.fmin(low[..., :-2], low[..., 2:])
        for plot, area, x in zip(*(it.tolist() for it in is_dip.nonzero()), strict=True):
            if area in filled:
                reach = int((100 - low[plot, area, x + 1]) * self._rows / 100) + 1
                chars, own, papers = cells[:, plot, :reach, x + 1]
                shows = own == papers
                chars[shows], own[shows] = ord(":"), _code(inks[area])

    def heat(self, percent: Times, colour: str) -> None:
        """Each series is a row."""
        steps = np.fmin(np.fmax(percent * (_HEAT_STEPS / 100), 0), _HEAT_STEPS - 1).astype(np.intp)
        steps[np.isnan(percent)] = _HEAT_STEPS
        self.cells = _heat_cells(colour).take(steps, axis=1)


def rows_of(percent: Times, rows: int) -> Levels:
    """From the top. A gap is below the last."""
    levels = np.fmin(np.maximum((100 - percent) * (rows / 100), 0), rows - 1).astype(np.intp)
    levels[np.isnan(percent)] = rows
    return levels


def _code(role: str) -> int:
    return ord(role_code(role))


@lru_cache(maxsize=16)
def _eighths(rows: int) -> NDArray[np.uint8]:
    """By an area's height in eighths, and the row: how many of them are in that cell."""
    within = np.clip(np.arange(8 * rows + 2)[:, None] - np.arange(8 * rows - 8, -1, -8), 0, 8)
    within[-1], within[0, -1] = 0, _ZERO
    return np.array(within, np.uint8)


@lru_cache(maxsize=16)
def _turns(series: int, columns: int) -> NDArray[np.int16]:
    """Lines that lie on each other take turns along the row, so that none is lost."""
    places = np.arange(series)[:, None]
    turns: NDArray[np.int16] = (np.arange(columns) // 3 + places) % 2 << 12 | places << 3
    return turns.astype(np.int16)[..., None]


@lru_cache(maxsize=16)
def _joins(rows: int) -> NDArray[np.int16]:
    """By the rows that a line comes from and goes to, and then the row: its claim to that cell.

    A claim's bits are the part's rank, whose turn it is, the series, and the part; -1 is none.
    """
    start, end, row = np.ogrid[: rows + 1, : rows + 1, :rows]
    start = np.where((start == rows) | (end == rows), end, start)
    rises, falls = end < start, end > start
    between = (row > np.minimum(start, end)) & (row < np.maximum(start, end))
    corners = (rises, end), (falls, start), (falls, end), (rises, start), (start == end, end)
    parts = np.select([between, *(way & (row == at) for way, at in corners)], range(1, 7))
    claims = [-1, *(rank << 13 | part for part, rank in enumerate((0, 1, 1, 1, 1, 2), 1))]
    return np.array(claims, np.int16).take(parts).reshape(-1, rows)


@lru_cache(maxsize=32)
def _stroke_cells(strokes: tuple[Stroke, ...]) -> Codes:
    cells = [(ord(char), _code(ink)) for glyphs, ink in strokes for char in f" {glyphs} "]
    return np.array(cells, np.uint32).T.copy()


@lru_cache(maxsize=32)
def _fill_cells(fills: tuple[Fill, ...]) -> Codes:
    """By the eighths of the back area and of the front one."""

    def cell(back: int, front: int) -> tuple[str, str, str]:
        if _ZERO in (back, front):
            back, front = back % _ZERO, front % _ZERO
            if not back + front:
                return "▁", "border", BACKGROUND
        # A cell has two colours: of three, the thinner band gives way.
        fill, eighths = (fills[-1], front) if front and 3 * front >= back else (fills[0], back)
        if (eighths == 8 and front in (0, 8)) or (eighths and fill.is_whole and back < 8):
            return fill.glyph, fill.shade, fill.shade
        if back == 8:
            return FILL_GLYPHS[front - 1], fills[-1].shade, fills[0].shade
        return f" {FILL_GLYPHS}"[eighths], fill.shade, BACKGROUND

    return _table([cell(back, front) for back in range(_KINDS) for front in range(_KINDS)])


@lru_cache(maxsize=32)
def _heat_cells(colour: str) -> Codes:
    shades = [f"{colour}.{10 + step * 90 // (_HEAT_STEPS - 1)}" for step in range(_HEAT_STEPS)]
    cells = [(_HEAT_GLYPHS[step // 2], shade, shade) for step, shade in enumerate(shades)]
    return _table([*cells, (" ", "text", BACKGROUND)])


def _table(cells: Sequence[tuple[str, str, str]]) -> Codes:
    codes = [(ord(char), _code(ink), _code(paper)) for char, ink, paper in cells]
    return np.array(codes, np.uint32).T.copy()
