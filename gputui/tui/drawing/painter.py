"""Turns colour roles into styles, and sends the few bytes that turn one frame into the next.

An ink may end in `.bold`, `.pale` or `.faint`, and a paper in `.wash`.

An area is drawn in a shade, such as `sm.50`: that percentage of the colour, as both the ink and the
paper of glyphs like ░ and █. With few colours or none, the paper is left out and the glyphs show.
A shade that ends in `+` is selected.
"""

import os
from collections.abc import Collection
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from rich.color import Color, ColorSystem, blend_rgb
from rich.color_triplet import ColorTriplet
from rich.style import Style

from gputui.tui.drawing.canvas import (
    BACKGROUND,
    NARROW,
    SECOND_HALF,
    Canvas,
    Rect,
    as_text,
    role_code,
    role_of,
    spelled,
)
from gputui.tui.drawing.glyphs import to_ascii
from gputui.tui.settings import Theme

_STRENGTHS = {"pale": 0.6, "faint": 0.42, "wash": 0.2}
_SELECTED = 0.2
_GREYISH, _GREYS = 42, (16, *range(231, 256))
_HUELESS, _HUE_FROM = {*_GREYS, 59, 102, 145, 188}, 0.25
# In a dark theme, and in a light one.
_FIXED_OF_SIXTEEN = {
    "background": (0, 15),
    "surface": (0, 15),
    "selection": (4, 7),
    "border": (8, 8),
    "muted": (7, 8),
    "text": (15, 0),
}
Pen = tuple[str, str]
"""An ink and a paper."""
_ROW = 1 << 16
"""A place is its row times this, and its column."""
_ABSOLUTE = 2 * _ROW
"""A move is the difference of two places or, from here on, this and the place to go to."""
_MOST_SCROLLED = 8
_WORTH_SCROLLING = 2
"""Moving a row takes as many bytes as mending it in so many places."""
_UNKNOWN = ord(role_code(""))


def colour_system() -> ColorSystem | None:
    term = os.environ.get("TERM", "")
    if os.environ.get("NO_COLOR") or term.startswith("vt"):
        return None
    if os.environ.get("COLORTERM", "").lower() in ("truecolor", "24bit"):
        return ColorSystem.TRUECOLOR
    # Plain `xterm` and `screen`, which Docker and tmux set, stand for terminals that have 256.
    is_old = term.startswith(("linux", "ansi", "cons")) or term.endswith(("-color", "-16color"))
    return ColorSystem.STANDARD if is_old else ColorSystem.EIGHT_BIT


class Palette:
    def __init__(self, theme: Theme, system: ColorSystem | None) -> None:
        """With no colour system, it makes do with bold, dim and reverse."""
        self._colours, self._system = theme.colours, system
        self._dark = theme.dark
        self.colourless = system is None
        self.change, self.style = cache(self._change), cache(self._style)
        self._known_codes = cache(self._codes)

    def _change(self, old: int, new: int) -> str:
        """The shortest escape sequence from one pen, or from -1, to another."""
        before, after = self._known_codes(old) if old >= 0 else None, self._known_codes(new)
        if before and before[0] == after[0]:
            codes = [code for code, was in zip(after, before, strict=True) if code != was]
        else:
            codes = list(after)
        return f"\x1b[{';'.join(filter(None, codes))}m" if codes else ""

    def _style(self, pen: Pen) -> Style:
        """For Textual's widgets."""
        ink, paper = self.colour(pen[0]), self.colour(self._paper(pen[1]))
        return Style(color=ink, bgcolor=paper, bold=pen[0].endswith(".bold"))

    def _paper(self, paper: str) -> str:
        if self._system in (None, ColorSystem.STANDARD) and is_shade(paper):
            return "selection" if paper.endswith("+") else BACKGROUND
        return paper

    def _codes(self, pen: int) -> tuple[str, str, str]:
        """For the attributes, the ink and the paper. `pen` has its paper's code above its ink's."""
        ink, paper = role_of(chr(pen & 0xFFFF)), self._paper(role_of(chr(pen >> 16)))
        attributes = "0" + ";1" * ink.endswith(".bold")
        if self._system is None:
            attributes += ";2" * (ink.endswith((".faint", ".pale")) or ink == "border")
            return attributes + ";7" * (paper not in (BACKGROUND, "surface")), "", ""
        behind = self.colour(paper).get_ansi_codes(foreground=False)
        return attributes, ";".join(self.colour(ink).get_ansi_codes()), ";".join(behind)

    def colour(self, name: str) -> Color:
        role, _, manner = name.partition(".")
        colour = self._rgb(role)
        if self._system is ColorSystem.STANDARD:
            return _of_sixteen(colour, "selection" if manner == "wash" else role, dark=self._dark)
        strength = int(manner.rstrip("+")) / 100 if is_shade(name) else _STRENGTHS.get(manner, 0)
        if strength:
            colour = blend_rgb(self._rgb(BACKGROUND), colour, strength)
        if manner.endswith("+"):
            colour = blend_rgb(colour, self._rgb("text"), _SELECTED)
        if self._system is ColorSystem.EIGHT_BIT:
            # The darkest colours with a true hue are too light for a dim area.
            is_area = is_shade(name) and strength >= _HUE_FROM
            keep_hue = strength >= _STRENGTHS["faint"]
            return _nearest_of_256(colour, keep_hue=keep_hue, may_be_grey=not is_area)
        return Color.from_triplet(colour)

    def _rgb(self, role: str) -> ColorTriplet:
        return Color.parse(self._colours[role]).get_truecolor()


def is_shade(name: str) -> bool:
    return name.partition(".")[2][:1].isdigit()


def _of_sixteen(colour: ColorTriplet, role: str, *, dark: bool) -> Color:
    """By hue. The nearest would turn pastels white, and borders and tints into background."""
    if role in _FIXED_OF_SIXTEEN:
        return Color.from_ansi(_FIXED_OF_SIXTEEN[role][not dark])
    middle = (max(colour) + min(colour)) / 2
    return Color.from_ansi(
        8 * dark + sum((part > middle) << bit for bit, part in enumerate(colour))
    )


@cache
def _nearest_of_256(colour: ColorTriplet, *, keep_hue: bool, may_be_grey: bool) -> Color:
    """Rich's own choice turns dark tints black. Over SSH, 256 colours are the usual case."""
    if may_be_grey and max(colour) - min(colour) < _GREYISH:
        return min(map(Color.from_ansi, _GREYS), key=lambda it: _distance(it, colour, 0))
    candidates = (Color.from_ansi(n) for n in range(16, 256) if may_be_grey or n not in _HUELESS)
    return min(candidates, key=lambda it: _distance(it, colour, 5 * keep_hue))


def _distance(candidate: Color, colour: ColorTriplet, hue_weight: int) -> float:
    errors = [a - b for a, b in zip(candidate.get_truecolor(), colour, strict=True)]
    lightness = sum(errors) / 3
    return sum(error**2 + hue_weight * (error - lightness) ** 2 for error in errors)


class WidgetRow(NamedTuple):
    """A part of a row that Textual's widgets take."""

    y: int
    x: int
    right: int
    text: str
    """With its escape sequences."""


class Painter:
    def __init__(self, *, ascii_only: bool) -> None:
        self.ascii_only = ascii_only
        self._shown: Canvas | None = None
        self._widgets: Collection[WidgetRow] = ()

    def forget(self) -> None:
        self._shown = None

    @property
    def size(self) -> tuple[int, int]:
        """Of what it has painted."""
        return self._shown.area[2:] if self._shown else (0, 0)

    def paint(
        self, canvas: Canvas, palette: Palette, widgets: Collection[WidgetRow] | None = None
    ) -> str:
        """Without `widgets`, they stay as they are."""
        widgets, before = self._widgets if widgets is None else widgets, set(self._widgets)
        text = ""
        if (old := self._shown) is None or old.area != canvas.area:
            old, before = Canvas(*canvas.area[2:]), set()
            old.tint(old.area, "")
        elif not (before or widgets or self.ascii_only):  # A VT100 cannot.
            text = _scroll(old, canvas)
        for y, x, right in {row[:3] for row in before} - {row[:3] for row in widgets}:
            # One cell more, where it cut a wide character in two.
            old.tint(Rect(x - 1, y, right - x + 2, 1), "")
        widgets = [row for row in widgets if row.y < canvas.area.height]
        for y, x, right, _ in widgets:
            old.cells[:, y, x:right] = canvas.cells[:, y, x:right]
        text += difference(old, canvas, palette)
        for row in widgets:
            if row not in before or canvas.read(row.x, row.y, 1)[0] == SECOND_HALF:
                text += f"\x1b[{row.y + 1};{row.x + 1}H{row.text}"
        old.take_from(canvas)
        self._shown, self._widgets = old, widgets
        return to_ascii(text) if self.ascii_only else text


def _scroll(shown: Canvas, new: Canvas) -> str:
    """Has the terminal move rows, by deleting and inserting cells, and moves `shown` with it."""
    text, before = "", shown.scrolling
    # A terminal would blank a wide character that it cut in two.
    if before == new.scrolling or not np.minimum.reduce(shown.cells[0], None, initial=1):
        return text
    for rect, position in new.scrolling.items():
        x, y, width, height = rect
        if not 0 < (by := position - before.get(rect, position)) < min(_MOST_SCROLLED, width):
            continue
        cells = shown.cells[:, y : y + height, x : x + width]
        kept, wanted = cells[0], new.cells[0, y : y + height, x : x + width - by]
        gains = (kept[:, by:] == wanted).view(np.int8) - (kept[:, :-by] == wanted)
        rows = (np.add.reduce(gains, 1) > _WORTH_SCROLLING * by).nonzero()[0]
        cells[:, rows, :-by], cells[2, rows, -by:] = cells[:, rows, by:], _UNKNOWN
        count = "" if by == 1 else by
        ending = f";{x + 1}H\x1b[{count}P\x1b[{width - by}C\x1b[{count}@"
        text += "".join([f"\x1b[{y + row + 1}{ending}" for row in rows.tolist()])
    return text


def difference(old: Canvas, new: Canvas, palette: Palette) -> str:
    """Textual would send whole rows again, which is several times as much over SSH.

    Cells go out pen by pen, since a change of colour is three times as long as a move.
    """
    width, cells = new.area.width, new.cells.reshape(3, -1)
    new_char, new_ink, new_paper = cells != old.cells.reshape(3, -1)
    changed = (new_char | new_paper | (new_ink & (cells[0] != ord(" ")))).nonzero()[0]
    chars, inks, papers = cells.take(changed, axis=1)
    order = (pens := papers << 16 | inks).argsort(kind="stable")
    if not (is_plain := NARROW.fullmatch(text := as_text(chars.take(order)))):
        order = order[chars.take(order) != ord(SECOND_HALF)]
        text = text.replace(SECOND_HALF, "")
    if not text:
        return ""
    pens, changed = pens.take(order), changed.take(order)
    rows = changed // width
    places = changed + rows * (_ROW - width)
    moves, steps = places + _ABSOLUTE, places[1:] - places[:-1] - 1
    # Terminals disagree on where the cursor is after the last column, or after outside text.
    is_near = (steps + _ROW // 2).view(np.uintp) < _ABSOLUTE if is_plain else steps == 0
    np.copyto(moves[1:], steps, where=is_near & (places[:-1] % _ROW != width - 1))
    is_first = moves != 0
    is_first[1:] |= pens[1:] != pens[:-1]
    firsts = is_first.nonzero()[0]
    cuts, parts, pen = firsts.tolist(), [], -1
    runs = moves.take(firsts).tolist(), pens.take(firsts).tolist(), cuts, [*cuts[1:], None]
    for move, code, first, stop in zip(*runs, strict=True):
        if code != pen:
            parts.append(palette.change(pen, pen := code))
        parts += _move(move), text[first:stop]
    return spelled("".join(parts)) + "\x1b[0m"


@lru_cache(maxsize=512)
def _move(move: int) -> str:
    if move >= _ABSOLUTE:
        y, x = divmod(move - _ABSOLUTE, _ROW)
        return f"\x1b[{y + 1};{x + 1}H"
    is_down = move > _ROW // 2
    by = move - is_down * _ROW
    across = "\b" * -by if -4 <= by <= 0 else f"\x1b[{abs(by) if by != 1 else ''}{'CD'[by < 0]}"
    return across + "\x1bD" * is_down
