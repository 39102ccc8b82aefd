"""Turns colour roles into styles, and sends the few bytes that turn one frame into the next.

An ink may end in `.bold`, `.pale` or `.faint`, and a paper in `.wash`.

An area is drawn in a shade, such as `sm.50`: that percentage of the colour, as both the ink and the
paper of glyphs like ░ and █. With few colours or none, the paper is left out and the glyphs show.
A shade that ends in `+` is selected.
"""

import os
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.color import Color, ColorSystem, blend_rgb
from rich.color_triplet import ColorTriplet
from rich.style import Style

from gputui.tui.drawing.canvas import BACKGROUND, SECOND_HALF, Canvas, Rect, role_of, spelled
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
ENTER_SCREEN = "\x1b[?1049h"
LEAVE_SCREEN = "\x1b[0m\x1b[?7h\x1b[?1049l\x1b[?25h"
_UTF32 = "utf-32-le"
Places = NDArray[np.intp]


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

    def _change(self, old: Pen | None, new: Pen) -> str:
        """The shortest escape sequence that takes a terminal from one pen to another."""
        before, after = old and self._codes(old), self._codes(new)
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

    def _codes(self, pen: Pen) -> tuple[str, str, str]:
        """For the attributes, the ink and the paper."""
        ink, paper = pen[0], self._paper(pen[1])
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
        self._ascii_only = ascii_only
        self._shown: Canvas | None = None
        self._widgets: Collection[WidgetRow] = ()

    def forget(self) -> None:
        self._shown = None

    def fits(self, width: int, height: int) -> bool:
        return self._shown is not None and self._shown.area[2:] == (width, height)

    def paint(
        self, canvas: Canvas, palette: Palette, widgets: Collection[WidgetRow] | None = None
    ) -> str:
        """Without `widgets`, they stay as they are."""
        widgets, before = self._widgets if widgets is None else widgets, set(self._widgets)
        if (old := self._shown) is None or old.area != canvas.area:
            old, before = Canvas(*canvas.area[2:]), set()
            old.tint(old.area, "")
        elif before or widgets:
            old = old.copy()
        for y, x, right in {row[:3] for row in before} - {row[:3] for row in widgets}:
            # One cell more, where it cut a wide character in two.
            old.tint(Rect(x - 1, y, right - x + 2, 1), "")
        widgets = [row for row in widgets if row.y < canvas.area.height]
        for y, x, right, _ in widgets:
            old.copy_cells(canvas, y, x, right)
        text = difference(old, canvas, palette)
        text += "".join(
            f"\x1b[{row.y + 1};{row.x + 1}H{row.text}"
            for row in widgets
            if row not in before or canvas.chars[row.y].startswith(SECOND_HALF, row.x)
        )
        self._shown, self._widgets = canvas, widgets
        return to_ascii(text) if self._ascii_only else text


def difference(old: Canvas, new: Canvas, palette: Palette) -> str:
    """Textual would send whole rows again, which is several times as much over SSH.

    Cells go out pen by pen, since a change of colour is three times as long as a move.
    """
    before, after = (zip(it.chars, it.inks, it.papers, strict=True) for it in (old, new))
    ys = [y for y, (was, row) in enumerate(zip(before, after, strict=True)) if row != was]
    if not ys:
        return ""
    chars, inks, papers = now = _grids(new, ys)
    new_char, new_ink, new_paper = now != _grids(old, ys)
    is_changed = new_char | new_paper | (new_ink & (chars != ord(" ")))
    places = (is_changed & (chars != ord(SECOND_HALF))).nonzero()[0]
    if not len(places):
        return ""
    pens = papers[places] << 16 | inks[places]
    order = pens.argsort(kind="stable")
    places, pens = places[order], pens[order]
    text, is_new_pen = chars[places].tobytes().decode(_UTF32), _differs(pens, 0)
    rows, xs = np.divmod(places, new.area.width)
    firsts, runs = _runs(text, np.array(ys)[rows], xs, is_new_pen)
    pen: Pen | None = None
    starts = is_new_pen[firsts].nonzero()[0]
    for run, code in zip(starts.tolist(), pens[is_new_pen].tolist(), strict=True):
        wanted = role_of(chr(code & 0xFFFF)), role_of(chr(code >> 16))
        runs[run], pen = palette.change(pen, wanted) + runs[run], wanted
    return spelled("".join(runs)) + "\x1b[0m"


def _grids(canvas: Canvas, ys: list[int]) -> NDArray[np.uint32]:
    """The characters, inks and papers of those rows, each as one long row."""
    text = "".join([rows[y] for rows in (canvas.chars, canvas.inks, canvas.papers) for y in ys])
    return np.frombuffer(text.encode(_UTF32), "<u4").reshape(3, -1)


def _runs(
    text: str, ys: Places, xs: Places, is_new_pen: NDArray[np.bool_]
) -> tuple[Places, list[str]]:
    """Where each run of neighbours begins in the text, and each after the move that leads to it."""
    is_new_row = _differs(ys, 0)
    firsts = (is_new_pen | is_new_row | _differs(xs, 1)).nonzero()[0]
    rows, columns = ((ys + 1) * is_new_row)[firsts].tolist(), (xs[firsts] + 1).tolist()
    cuts = firsts.tolist()
    return firsts, [
        f"\x1b[{row};{column}H{text[first:stop]}" if row else f"\x1b[{column}G{text[first:stop]}"
        for row, column, first, stop in zip(rows, columns, cuts, [*cuts[1:], None], strict=True)
    ]


def _differs(values: NDArray[np.integer], step: int) -> NDArray[np.bool_]:
    """Whether each is other than that step past the one before. The first is."""
    differs = np.ones(len(values), np.bool_)
    differs[1:] = values[1:] != values[:-1] + step
    return differs
