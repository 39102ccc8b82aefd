"""Percentages as cells: filled areas and solid lines a column at a time, and heat maps.

NaN is a gap. A cell is a string of its character, its ink and its paper.
"""

from codecs import utf_32_le_encode
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from gputui.model.blocks import Times
from gputui.tui.drawing.canvas import BACKGROUND, Codes, as_codes, role_code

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
_RANKS = 0, 1, 1, 1, 1, 2
_LINES_IN_FRONT_FROM = 4
"""In fewer rows, the top of an area says more than a line that crosses it."""
_ZERO = 9
"""A cell holds 0 to 8 eighths of an area, or the baseline of one that is zero."""
_DIP = 33
"""In points of a percentage."""
_ROUNDING = 1e-6
"""So that a level on the edge of two rows does not depend on how its mean was summed."""
_HEAT_GLYPHS, _HEAT_STEPS = "·░▒▓█", 10
_BLANK = f" {role_code('text')}{role_code(BACKGROUND)}"
Readings = Sequence[Sequence[float]]
"""In one column, each line's mean, low and high."""


class Stroke(NamedTuple):
    glyphs: str
    ink: str


class Fill(NamedTuple):
    glyph: str
    """For a whole cell."""
    shade: str
    is_whole: bool = False
    """Without colour, part of a cell would pass for the solid area."""


class Style(NamedTuple):
    """How a plot's lines are drawn, by their places in it."""

    fills: tuple[tuple[int, Fill], ...]
    """One area, or two of which the second stands before the first."""
    strokes: tuple[tuple[int, Stroke], ...]
    inks: tuple[str, ...]


class Raster:
    """Draws the columns of a plot. Few of them differ, so it remembers how each came out."""

    def __init__(self, style: Style, rows: int) -> None:
        self._style, self._rows = style, rows
        self._filled = [place for place, _ in style.fills]
        self._stroked = [place for place, _ in style.strokes]
        self._may_hide = len(self._filled) == 2 and self._filled[0] not in self._stroked
        self._blank = utf_32_le_encode(_BLANK * rows)[0]
        self._render = lru_cache(maxsize=128)(self._rendered)

    def column(
        self,
        columns: Sequence[Readings],
        scales: Sequence[float],
        first: int,
        others: Sequence[Readings] | None,
        x: int,
    ) -> bytes:
        """`scales` make percentages. `first` numbers the columns, and `others` are another run's.

        Behind the lines is that run or else the range: both together could not be told apart.
        """
        now, before, steps, level = columns[x], columns[x and x - 1], 8 * self._rows, self.level
        if now[0][0] != now[0][0] and not others and all(it != it for it, _, _ in now):
            return self._blank
        areas, paths, hatches, dotted = [], [], [], []
        for line in self._filled:  # Anything above zero shows.
            mean = now[line][0] * scales[line]
            eighths = min(max(mean * steps / 100 + 0.5 + _ROUNDING, mean > 0), steps)
            areas.append(int(eighths) if mean == mean else -1)
        for line in self._stroked:
            paths.append(
                (level(before[line][0] * scales[line]), level(now[line][0] * scales[line]))
            )
        hidden = self._hidden(now, scales) if self._may_hide else -1
        behind = (self._hidden(before, scales), hidden) if hidden >= 0 else (-1, -1)
        if others:
            for was, (mean, _, _), scale in zip(
                others[x and x - 1], others[x], scales, strict=True
            ):
                dotted.append((level(was[0] * scale), level(mean * scale)))
        else:
            for line, (_, low, high) in enumerate(now):
                if (high - low) * (scale := scales[line]) * self._rows > 100:
                    is_dip = line in self._filled and _is_dip(columns, x, line, scale)
                    hatches.append((line, level(high * scale), level(low * scale), is_dip))
        turn = (first + x) // 3 % 2
        return self._render(tuple(areas), tuple(hatches), tuple(dotted), (behind, *paths), turn)

    def codes(self, columns: Sequence[bytes]) -> Codes:
        return np.ndarray((len(columns), self._rows, 3), "<u4", b"".join(columns)).T

    def level(self, percent: float) -> int:
        """Its row from the top, or -1 for a gap."""
        row = (100 - percent) * self._rows / 100 + _ROUNDING
        return (
            -1 if row != row else 0 if row < 0 else int(row) if row < self._rows else self._rows - 1
        )

    def _hidden(self, readings: Readings, scales: Sequence[float]) -> int:
        """Point samples of the load can lie below the SMs' mean, where a line must show them."""
        back, front = self._filled
        load = readings[back][0] * scales[back]
        is_hidden = load + 150 / self._rows < readings[front][0] * scales[front]
        return self.level(load) if is_hidden else -1

    def _rendered(
        self,
        areas: tuple[int, ...],
        hatches: tuple[tuple[int, int, int, bool], ...],
        dotted: tuple[tuple[int, int], ...],
        paths: tuple[tuple[int, int], ...],
        turn: int,
    ) -> bytes:
        (fills, strokes, inks), rows = self._style, self._rows
        cells = [_BLANK] * rows
        if areas:
            back, front = _eighths(areas[0], rows), _eighths(areas[1] if areas[1:] else -1, rows)
            cells = list(map(_fill_cells(fills).__getitem__, zip(back, front, strict=True)))
        blank = [cell[0] == " " for cell in cells] if hatches else []
        for line, top, bottom, _ in hatches:
            for y in range(top, bottom + 1):
                if blank[y]:
                    cells[y] = f":{role_code(f'{inks[line]}.faint')}{cells[y][2]}"
        for line, _, bottom, is_dip in hatches:
            for y in range((bottom + 1) * is_dip):
                if cells[y][1] == cells[y][2]:
                    cells[y] = f":{role_code(inks[line])}{cells[y][2]}"
        if dotted:
            _draw_lines(cells, dotted, [Stroke(STROKES["dotted"], ink) for ink in inks], turn)
        behind = Stroke(STROKES["thin"], inks[self._filled[0] if fills else 0])
        _draw_lines(cells, paths, [behind, *(it for _, it in strokes)], turn + 1)
        return utf_32_le_encode("".join(cells))[0]


def _is_dip(columns: Sequence[Readings], x: int, line: int, scale: float) -> bool:
    """Whether its low lies far below those around it, so that an area is hatched down to there."""
    if not 0 < x < len(columns) - 1:
        return False
    around = [low for at in (x - 1, x + 1) if (low := columns[at][line][1]) == low]
    return bool(around) and columns[x][line][1] + _DIP / scale < min(around)


def _draw_lines(
    cells: list[str], paths: Sequence[tuple[int, int]], strokes: Sequence[Stroke], turn: int
) -> None:
    """Each from a row to a row. Lines that lie on each other take turns, so that none is lost."""
    claims = []
    for line, (start, end) in enumerate(paths):
        parts = {end: 5} if end >= 0 else {}
        if parts and 0 <= start != end:
            parts = dict.fromkeys(range(min(start, end) + 1, max(start, end)), 0)
            parts[end], parts[start] = (1, 4) if end < start else (3, 2)
        claims += [(_RANKS[it], (turn + line) % 2, line, it, y) for y, it in parts.items()]
    for y, (line, part) in {y: (line, part) for *_, line, part, y in sorted(claims)}.items():
        char, ink, paper = list(cells[y])
        if (
            len(cells) >= _LINES_IN_FRONT_FROM
            or not "▁" <= char <= "▇"
            or ink == role_code("border")
        ):
            glyphs, own = strokes[line]
            # Or a line would cut a hole in the top of an area.
            cells[y] = glyphs[part] + role_code(own) + (ink if "▄" <= char <= "▇" else paper)


def _eighths(height: int, rows: int) -> list[int]:
    """For each row from the top: how many of an area's eighths it holds. -1 is a gap."""
    whole, part = divmod(max(0, height), 8)
    own = [part] * bool(part) + [8] * whole if height else [_ZERO]
    return [0] * (rows - len(own)) + own


@cache
def _fill_cells(fills: tuple[tuple[int, Fill], ...]) -> dict[tuple[int, int], str]:
    """By the eighths of the back area and of the front one."""
    behind, before = fills[0][1], fills[-1][1]

    def cell(back: int, front: int) -> tuple[str, str, str]:
        if _ZERO in (back, front):
            back, front = back % _ZERO, front % _ZERO
            if not back + front:
                return "▁", "border", BACKGROUND
        # A cell has two colours: of three, the thinner band gives way.
        fill, eighths = (before, front) if front and 3 * front >= back else (behind, back)
        if (eighths == 8 and front in (0, 8)) or (eighths and fill.is_whole and back < 8):
            return fill.glyph, fill.shade, fill.shade
        if back == 8:
            return FILL_GLYPHS[front - 1], before.shade, behind.shade
        return f" {FILL_GLYPHS}"[eighths], fill.shade, BACKGROUND

    kinds = range(_ZERO + 1)
    return {(back, front): _cell(*cell(back, front)) for back in kinds for front in kinds}


def heat(percent: Times, colour: str) -> Codes:
    steps = np.fmin(np.fmax(percent * (_HEAT_STEPS / 100), 0), _HEAT_STEPS - 1).astype(np.intp)
    steps[np.isnan(percent)] = _HEAT_STEPS
    return _heat_cells(colour).take(steps, axis=1)


@cache
def _heat_cells(colour: str) -> Codes:
    shades = [f"{colour}.{10 + step * 90 // (_HEAT_STEPS - 1)}" for step in range(_HEAT_STEPS)]
    cells = [_cell(_HEAT_GLYPHS[step // 2], shade, shade) for step, shade in enumerate(shades)]
    return as_codes([*cells, _BLANK]).reshape(-1, 3).T


def _cell(char: str, ink: str, paper: str) -> str:
    return char + role_code(ink) + role_code(paper)
