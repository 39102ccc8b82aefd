"""A grid of cells, each with a character, an ink and a paper. Inks and papers are colour roles.

One character stands for each cell's text, and one for each role, so that a row is three strings.
"""

import copy
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from gputui.text import cell_width, plain

SECOND_HALF = "\0"
"""Follows a wide character."""
_FIRST_ALIAS, _MOST_ALIASES = "\U00100000", 4096
"""A letter with combining marks goes by a character of the last private plane."""
_NARROW = re.compile("[ -~°·×–…›─-▟▸▾▼●]*")
"""ASCII and our own glyphs, which take a cell each."""
_aliases: dict[str, str] = {}
_spellings = {ord(SECOND_HALF): ""}
_roles = [""]
"""By their codes, none of which is null."""
BACKGROUND = "background"
Run = tuple[str, str]
"""Text and its ink."""


class Rect(NamedTuple):
    """Cutting more than there is gives an empty one, never a negative one."""

    x: int
    y: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def is_empty(self) -> bool:
        return not (self.width and self.height)

    def holds(self, x: int, y: int) -> bool:
        return self.x <= x < self.right and self.y <= y < self.bottom

    def inside(self, across: int = 1, down: int = 1) -> "Rect":
        width, height = max(0, self.width - 2 * across), max(0, self.height - 2 * down)
        return Rect(self.x + across, self.y + down, width, height)

    def cut_top(self, rows: int) -> tuple["Rect", "Rect"]:
        """The piece, and the rest."""
        x, y, width, height = self
        rows = max(0, min(rows, height))
        return Rect(x, y, width, rows), Rect(x, y + rows, width, height - rows)

    def cut_bottom(self, rows: int) -> tuple["Rect", "Rect"]:
        return self.cut_top(self.height - rows)[::-1]

    def cut_left(self, columns: int) -> tuple["Rect", "Rect"]:
        x, y, width, height = self
        columns = max(0, min(columns, width))
        return Rect(x, y, columns, height), Rect(x + columns, y, width - columns, height)

    def cut_right(self, columns: int) -> tuple["Rect", "Rect"]:
        return self.cut_left(self.width - columns)[::-1]

    def grid(self, columns: int, rows: int) -> list["Rect"]:
        """Row by row."""
        xs = [self.x + self.width * n // columns for n in range(columns + 1)]
        ys = [self.y + self.height * n // rows for n in range(rows + 1)]
        return [
            Rect(xs[c], ys[r], xs[c + 1] - xs[c], ys[r + 1] - ys[r])
            for r in range(rows)
            for c in range(columns)
        ]


NOWHERE = Rect(0, 0, 0, 0)


@lru_cache(maxsize=1024)
def cells(text: str) -> str:
    """Any text, made plain, with a character for each cell that it takes."""
    if _NARROW.fullmatch(text):
        return text
    text = plain(text)
    found: list[str] = []
    for char in text:
        if size := cell_width(char):
            found += (char if char < _FIRST_ALIAS else "?", SECOND_HALF)[:size]
        # Terminals disagree about the width that joiners and variation selectors lead to.
        elif found and unicodedata.category(char) == "Mn" and char < "\ufe00":
            found[-2 if found[-1] == SECOND_HALF else -1] += char
    return "".join(cell if len(cell) == 1 else _alias(cell) for cell in found)


def spelled(row: str) -> str:
    """Cells as a terminal takes them."""
    return row.translate(_spellings) if len(_spellings) > 1 else row.replace(SECOND_HALF, "")


@cache
def role_code(role: str) -> str:
    _roles.append(role)
    return chr(len(_roles) - 1)


def role_of(code: str) -> str:
    return _roles[ord(code)]


def _alias(cluster: str) -> str:
    """Once they have run out, the marks are left off."""
    if cluster not in _aliases and len(_aliases) < _MOST_ALIASES:
        _aliases[cluster] = alias = chr(ord(_FIRST_ALIAS) + len(_aliases))
        _spellings[ord(alias)] = cluster
    return _aliases.get(cluster, cluster[0])


@lru_cache(maxsize=64)
def wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(plain(text), max(1, width), break_on_hyphens=False)


@lru_cache(maxsize=256)
def _joined(runs: tuple[Run, ...]) -> tuple[str, str]:
    chars = inks = ""
    for text, ink in runs:
        chars += (shown := cells(text))
        inks += role_code(ink) * len(shown)
    return chars, inks


def run_width(runs: Iterable[Run]) -> int:
    return sum([len(cells(text)) for text, _ in runs])


class Canvas:
    """Each row is three strings, as `cells` and `role_code` make them."""

    def __init__(self, width: int, height: int) -> None:
        self.area = Rect(0, 0, width, height)
        self.chars = [" " * width] * height
        self.inks = [role_code("text") * width] * height
        self.papers = [role_code(BACKGROUND) * width] * height

    def text(self, x: int, y: int, text: str, ink: str = "text", stop: int | None = None) -> int:
        """Any text, cut short at `stop` with an ellipsis. Returns where it ends."""
        shown = cells(text)
        room = (self.area.width if stop is None else stop) - x
        if room <= 0:
            return x
        if len(shown) > room:
            halved = shown[room - 1] == SECOND_HALF
            shown = f"{shown[: room - 1 - halved]}{' ' * halved}…"
        self.put(x, y, shown, role_code(ink) * len(shown))
        return x + len(shown)

    def runs(self, x: int, y: int, runs: Iterable[Run], stop: int | None = None) -> int:
        chars, inks = _joined(runs := tuple(runs))
        if x + len(chars) <= (self.area.width if stop is None else stop):
            self.put(x, y, chars, inks)
            return x + len(chars)
        for text, ink in runs:
            x = self.text(x, y, text, ink, stop)
        return x

    def paragraph(self, rect: Rect, text: str, ink: str) -> Rect:
        """Returns the rows below it."""
        lines = wrapped(text, rect.width)
        for y, line in zip(range(rect.y, rect.bottom), lines, strict=False):
            is_cut = y == rect.bottom - 1 and len(lines) > rect.height
            self.text(rect.x, y, line + "…" * is_cut, ink, rect.right)
        return rect.cut_top(len(lines))[1]

    def glyphs(self, x: int, y: int, glyphs: str, ink: str) -> None:
        """Our own characters, which take a cell each."""
        self.put(x, y, glyphs, role_code(ink) * len(glyphs))

    def put(self, x: int, y: int, chars: str, inks: str) -> None:
        """`inks` has a `role_code` for each cell."""
        _, _, width, height = self.area
        if not (0 <= y < height and 0 <= x < width and chars):
            return
        if (end := x + len(chars)) > width:
            chars, inks, end = chars[: width - x], inks[: width - x], width
        row, row_inks = self.chars[y], self.inks[y]
        left, right = row[:x], row[end:]
        if row[x] == SECOND_HALF:
            left = left[:-1] + " "
        if right[:1] == SECOND_HALF:
            right = " " + right[1:]
        self.chars[y] = f"{left}{chars}{right}"
        self.inks[y] = f"{row_inks[:x]}{inks}{row_inks[end:]}"

    def paste(self, x: int, y: int, *layers: Sequence[str]) -> None:
        """Characters, inks and perhaps papers: rows of one length, on blank cells that exist."""
        for own, given in zip((self.chars, self.inks, self.papers), layers, strict=False):
            rows, right = slice(y, y + len(given)), x + len(given[0]) if given else x
            pairs = zip(own[rows], given, strict=True)
            own[rows] = [f"{row[:x]}{new}{row[right:]}" for row, new in pairs]

    def tint(self, rect: Rect, paper: str) -> None:
        left, right = max(0, rect.x), min(rect.right, self.area.width)
        if right > left:
            for y in range(max(0, rect.y), min(rect.bottom, self.area.height)):
                row = self.papers[y]
                self.papers[y] = f"{row[:left]}{role_code(paper) * (right - left)}{row[right:]}"

    def clear(self, rect: Rect, paper: str) -> None:
        for y in range(rect.y, rect.bottom):
            self.glyphs(rect.x, y, " " * rect.width, "text")
        self.tint(rect, paper)

    def box(self, rect: Rect, ink: str = "border", title: Sequence[Run] = ()) -> int:
        """On blank cells. Returns where the title ends."""
        if rect.width < 2 or rect.height < 2:
            return rect.right
        line = "─" * (rect.width - 2)
        self.glyphs(rect.x, rect.y, f"╭{line}╮", ink)
        self.glyphs(rect.x, rect.bottom - 1, f"╰{line}╯", ink)
        left, right, inner = rect.x, rect.right, slice(rect.y + 1, rect.bottom - 1)
        for rows, side in (self.chars, "│"), (self.inks, role_code(ink)):
            rows[inner] = [
                f"{row[:left]}{side}{row[left + 1 : right - 1]}{side}{row[right:]}"
                for row in rows[inner]
            ]
        if not title:
            return rect.x + 1
        return self.runs(rect.x + 1, rect.y, [(" ", ink), *title, (" ", ink)], rect.right - 1)

    def copy(self) -> "Canvas":
        twin = copy.copy(self)
        twin.chars, twin.inks, twin.papers = list(self.chars), list(self.inks), list(self.papers)
        return twin

    def copy_cells(self, other: "Canvas", y: int, x: int, right: int) -> None:
        layers = (self.chars, other.chars), (self.inks, other.inks), (self.papers, other.papers)
        for own, theirs in layers:
            own[y] = own[y][:x] + theirs[y][x:right] + own[y][right:]

    def is_blank(self, x: int, y: int) -> bool:
        return self.chars[y][x] == " " and self.papers[y][x] == role_code(BACKGROUND)

    def lines(self) -> list[str]:
        return list(map(spelled, self.chars))
