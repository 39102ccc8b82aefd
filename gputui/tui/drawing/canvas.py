"""A grid of cells, each with a character, an ink and a paper. Inks and papers are colour roles.

One character stands for each cell's text, and one for each role, so that a cell is three numbers.
"""

import re
import textwrap
import unicodedata
from codecs import utf_32_le_decode, utf_32_le_encode
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.text import cell_width, plain

SECOND_HALF = "\0"
"""Follows a wide character."""
_FIRST_ALIAS, _MOST_ALIASES = "\U00100000", 4096
"""A letter with combining marks goes by a character of the last private plane."""
NARROW = re.compile("[ -~°·×–…›←-↓─-▟▲▸▾▼◆●]*")
"""ASCII and our own glyphs, which take a cell each."""
_aliases: dict[str, str] = {}
_spellings = {ord(SECOND_HALF): ""}
_roles = [""]
"""By their codes, none of which is null."""
BACKGROUND = "background"
Run = tuple[str, str]
"""Text and its ink."""
Codes = NDArray[np.uint32]
"""Characters, inks and perhaps papers, each by row and column."""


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
    if NARROW.fullmatch(text):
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


def as_codes(*layers: Sequence[str]) -> Codes:
    """From rows of one length."""
    data = utf_32_le_encode("".join(map("".join, layers)))[0]
    width = len(layers[0][0]) if layers[0] else 0
    return np.ndarray((len(layers), len(layers[0]), width), "<u4", data)


def as_text(codes: Codes) -> str:
    return utf_32_le_decode(codes.tobytes())[0]


def joined(runs: Iterable[Run], room: int = 1 << 30) -> tuple[str, str]:
    """Characters and inks, as `Canvas.put` takes them."""
    chars = inks = ""
    for text, ink in runs:
        if (left := room - len(chars)) <= 0:
            break
        if len(shown := cells(text)) > left:
            halved = shown[left - 1] == SECOND_HALF
            shown = f"{shown[: left - 1 - halved]}{' ' * halved}…"
        chars, inks = chars + shown, inks + role_code(ink) * len(shown)
    return chars, inks


@lru_cache(maxsize=128)
def _encoded(runs: tuple[Run, ...], room: int) -> tuple[bytes, bytes]:
    chars, inks = joined(runs, room)
    return utf_32_le_encode(chars)[0], utf_32_le_encode(inks)[0]


@lru_cache(maxsize=64)
def _width(runs: tuple[Run, ...]) -> int:
    return sum([len(cells(text)) for text, _ in runs])


def run_width(runs: Iterable[Run]) -> int:
    return _width(tuple(runs))


@lru_cache(maxsize=16)
def _border(width: int, ink: str) -> tuple[Codes, Codes]:
    """The top and the bottom, and a cell of a side."""
    line, code = "─" * (width - 2), role_code(ink)
    return as_codes([f"╭{line}╮", f"╰{line}╯"], [code * width] * 2), as_codes("│", code)


_BLANK = as_codes(" ", role_code("text"), role_code(BACKGROUND))


class Canvas:
    def __init__(self, width: int, height: int) -> None:
        self.area = Rect(0, 0, width, height)
        self._width, self._height, self._layer = width, height, 4 * width * height
        # Bytes are quicker for a few cells of a row, and the array for all else.
        self._bytes = bytearray(3 * self._layer + 4)
        self._words = memoryview(self._bytes).cast("I")
        self.cells: Codes = np.ndarray((3, height, width), "<u4", self._bytes)
        self.cells[:] = _BLANK
        self.scrolling: dict[Rect, int] = {}
        """Where cells move left with time: how far they have come."""

    @property
    def chars(self) -> list[str]:
        """Row by row, as `cells` makes them."""
        return list(map(as_text, self.cells[0]))

    @property
    def inks(self) -> list[str]:
        return list(map(as_text, self.cells[1]))

    @property
    def papers(self) -> list[str]:
        return list(map(as_text, self.cells[2]))

    def read(self, x: int, y: int, width: int) -> list[str]:
        """The characters, inks and papers of so many cells."""
        return list(map(as_text, self.cells[:, y, x : x + width]))

    def text(self, x: int, y: int, text: str, ink: str = "text", stop: int | None = None) -> int:
        """Any text, cut short at `stop` with an ellipsis. Returns where it ends."""
        return self.runs(x, y, ((text, ink),), stop)

    def runs(self, x: int, y: int, runs: Iterable[Run], stop: int | None = None) -> int:
        chars, inks = _encoded(tuple(runs), (self._width if stop is None else stop) - x)
        self._write(x, y, chars, inks)
        return x + len(chars) // 4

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
        self._write(x, y, utf_32_le_encode(chars)[0], utf_32_le_encode(inks)[0])

    def _write(self, x: int, y: int, chars: bytes, inks: bytes) -> None:
        width = self._width
        if not (0 <= y < self._height and 0 <= x < width and chars):
            return
        if (size := len(chars)) > 4 * (width - x):
            size = 4 * (width - x)
            chars, inks = chars[:size], inks[:size]
        first, words, data = y * width + x, self._words, self._bytes
        if not words[first]:  # What is left of a wide character is blanked.
            self.cells[0, y, x - 1] = ord(" ")
        if not words[first + size // 4]:
            self.cells[0, y, x + size // 4] = ord(" ")
        first *= 4
        data[first : first + size] = chars
        first += self._layer
        data[first : first + size] = inks

    def paste(self, x: int, y: int, codes: Codes) -> None:
        """On blank cells that exist."""
        layers, height, width = codes.shape
        self.cells[:layers, y : y + height, x : x + width] = codes

    def tint(self, rect: Rect, paper: str) -> None:
        x, y, width, height = rect
        rows, columns = slice(max(0, y), max(0, y + height)), slice(max(0, x), max(0, x + width))
        self.cells[2, rows, columns] = ord(role_code(paper))

    def clear(self, rect: Rect, paper: str) -> None:
        for y in range(rect.y, rect.bottom):
            self.glyphs(rect.x, y, " " * rect.width, "text")
        self.tint(rect, paper)

    def box(self, rect: Rect, ink: str = "border", title: Sequence[Run] = ()) -> int:
        """On blank cells. Returns where the title ends."""
        x, y, width, height = rect
        if width < 2 or height < 2:
            return x + width
        edges = self.cells[:2, y : y + height, x : x + width]
        edges[:, :: height - 1], edges[:, 1:-1, :: width - 1] = _border(width, ink)
        return self.title(rect, ink, title) if title else x + 1

    def title(self, box: Rect, ink: str, runs: Iterable[Run]) -> int:
        x, y, width, height = box
        stop = x + width - 1 if height > 1 else x
        return self.runs(x + 1, y, ((" ", ink), *runs, (" ", ink)), stop)

    def take_from(self, other: "Canvas") -> None:
        """All that one of the same size has."""
        self._bytes[:], self.scrolling = other._bytes, other.scrolling.copy()

    def is_blank(self, x: int, y: int) -> bool:
        return self.read(x, y, 1)[::2] == [" ", role_code(BACKGROUND)]

    def lines(self) -> list[str]:
        return list(map(spelled, self.chars))
