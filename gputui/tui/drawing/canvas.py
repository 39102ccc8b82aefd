"""A grid of cells, each with a character, an ink and a paper. Inks and papers are colour roles."""

import copy
import sys
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from rich.cells import get_character_cell_size

from gputui.text import plain
from gputui.tui.drawing.rect import Rect

BACKGROUND = "background"
Run = tuple[str, str]
"""Text and its ink."""


@lru_cache(maxsize=1024)
def cells(text: str) -> Sequence[str]:
    """Any text, made plain, a cell at a time. The second half of a wide character is empty."""
    text = plain(text)
    if text.isascii():
        return text
    found: list[str] = []
    for char in text:
        if (size := get_character_cell_size(char)) and char != "\xad":
            found += (char, "")[:size]
        # Terminals disagree about the width that joiners and variation selectors lead to.
        elif found and unicodedata.category(char) == "Mn" and char < "\ufe00":
            found[-1 if found[-1] else -2] += char
    return tuple(found)


@lru_cache(maxsize=64)
def wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(plain(text), max(1, width), break_on_hyphens=False)


@lru_cache(maxsize=256)
def _apart(glyphs: str) -> list[str]:
    """One object for each character, so that borders cost nothing to lay down and compare."""
    return list(map(sys.intern, glyphs))


@lru_cache(maxsize=4)
def _plain_row(width: int) -> Sequence[str]:
    return (BACKGROUND,) * width


def run_width(runs: Iterable[Run]) -> int:
    return sum(len(cells(text)) for text, _ in runs)


class Canvas:
    def __init__(self, width: int, height: int) -> None:
        self.area = Rect(0, 0, width, height)
        self.chars = [[" "] * width for _ in range(height)]
        self.inks = [["text"] * width for _ in range(height)]
        self.papers: list[Sequence[str]] = [_plain_row(width)] * height
        """Rows are replaced, never changed, so that the many plain ones can be the same."""

    def text(self, x: int, y: int, text: str, ink: str = "text", stop: int | None = None) -> int:
        """Any text, cut short at `stop` with an ellipsis. Returns where it ends."""
        shown = cells(text)
        room = (self.area.width if stop is None else stop) - x
        if room <= 0:
            return x
        if len(shown) > room:
            halved = shown[room - 1] == ""
            shown = [*shown[: room - 1 - halved], *" " * halved, "…"]
        self.put(x, y, shown, [ink] * len(shown))
        return x + len(shown)

    def runs(self, x: int, y: int, runs: Iterable[Run], stop: int | None = None) -> int:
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
        self.put(x, y, _apart(glyphs), [ink] * len(glyphs))

    def put(self, x: int, y: int, chars: Sequence[str], inks: Sequence[str]) -> None:
        _, _, width, height = self.area
        if not (0 <= y < height and 0 <= x < width and chars):
            return
        if (end := x + len(chars)) > width:
            chars, inks, end = chars[: width - x], inks[: width - x], width
        row = self.chars[y]
        if not row[x]:
            row[x - 1] = " "
        if end < width and not row[end]:
            row[end] = " "
        row[x:end], self.inks[y][x:end] = chars, inks

    def tint(self, rect: Rect, paper: str) -> None:
        left, right = max(0, rect.x), min(rect.right, self.area.width)
        if right > left:
            for y in range(max(0, rect.y), min(rect.bottom, self.area.height)):
                row = self.papers[y]
                self.papers[y] = (*row[:left], *[paper] * (right - left), *row[right:])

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
        left, right, rows = rect.x, rect.right - 1, slice(rect.y + 1, rect.bottom - 1)
        for chars, inks in zip(self.chars[rows], self.inks[rows], strict=True):
            chars[left] = chars[right] = "│"
            inks[left] = inks[right] = ink
        if not title:
            return rect.x + 1
        return self.runs(rect.x + 1, rect.y, [(" ", ink), *title, (" ", ink)], rect.right - 1)

    def copy(self) -> "Canvas":
        twin = copy.copy(self)
        twin.chars, twin.inks = list(map(list, self.chars)), list(map(list, self.inks))
        twin.papers = list(self.papers)
        return twin

    def take_cells(self, other: "Canvas", y: int, x: int, right: int) -> None:
        self.chars[y][x:right] = other.chars[y][x:right]
        self.inks[y][x:right] = other.inks[y][x:right]
        row = self.papers[y]
        self.papers[y] = (*row[:x], *other.papers[y][x:right], *row[right:])

    def lines(self) -> list[str]:
        return ["".join(row) for row in self.chars]
