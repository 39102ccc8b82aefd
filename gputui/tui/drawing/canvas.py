"""A grid of cells, each with a character, an ink and a paper. Inks and papers are colour roles."""

import copy
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from gputui.text import plain
from gputui.tui.drawing.cells import SECOND_HALF, cells, role_code, role_of, spelled
from gputui.tui.drawing.rect import Rect

BACKGROUND = "background"
Run = tuple[str, str]
"""Text and its ink."""


@lru_cache(maxsize=64)
def wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(plain(text), max(1, width), break_on_hyphens=False)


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
        runs, chars, inks = list(runs), "", ""
        for text, ink in runs:
            chars += (shown := cells(text))
            inks += role_code(ink) * len(shown)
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

    def paste(self, x: int, y: int, chars: Sequence[str], inks: Sequence[str]) -> None:
        """Rows of one length, on blank cells that are all there."""
        rows, right = slice(y, y + len(chars)), x + len(chars[0]) if chars else x
        for own, given in (self.chars, chars), (self.inks, inks):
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

    def take_cells(self, other: "Canvas", y: int, x: int, right: int) -> None:
        layers = (self.chars, other.chars), (self.inks, other.inks), (self.papers, other.papers)
        for own, theirs in layers:
            own[y] = own[y][:x] + theirs[y][x:right] + own[y][right:]

    def is_blank(self, x: int, y: int) -> bool:
        return self.chars[y][x] == " " and self.papers[y][x] == role_code(BACKGROUND)

    def row(self, y: int) -> Iterator[tuple[str, str, str]]:
        """Each cell's text, ink and paper."""
        inks, papers = map(role_of, self.inks[y]), map(role_of, self.papers[y])
        return zip(map(spelled, self.chars[y]), inks, papers, strict=True)

    def lines(self) -> list[str]:
        return list(map(spelled, self.chars))
