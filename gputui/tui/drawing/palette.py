"""Turns colour roles into styles. An ink may end in `.bold`, `.pale` or `.faint`, and a paper
in `.wash`.
"""

import os
from functools import cache

from rich.color import Color, ColorSystem, blend_rgb
from rich.color_triplet import ColorTriplet
from rich.style import Style

from gputui.tui.drawing.canvas import BACKGROUND
from gputui.tui.themes import Theme

_STRENGTHS = {"pale": 0.6, "faint": 0.42, "wash": 0.2}
_GREYISH, _GREYS = 42, (16, *range(231, 256))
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
        self.style = cache(self._style)
        self.change = cache(self._change)

    def _style(self, pen: Pen) -> Style:
        ink, paper = pen
        if self._system is None:
            return Style(
                bold=ink.endswith(".bold"),
                dim=ink.endswith((".faint", ".pale")) or ink == "border",
                reverse=paper not in (BACKGROUND, "surface"),
            )
        return Style(color=self.colour(ink), bgcolor=self.colour(paper), bold=".bold" in ink)

    def _change(self, old: Pen | None, new: Pen) -> str:
        """The shortest escape sequence that takes a terminal from one pen to another."""
        before, after = old and self._codes(old), self._codes(new)
        if before and before[0] == after[0]:
            codes = [code for code, was in zip(after, before, strict=True) if code != was]
        else:
            codes = list(after)
        return f"\x1b[{';'.join(filter(None, codes))}m" if codes else ""

    def _codes(self, pen: Pen) -> tuple[str, str, str]:
        style = self.style(pen)
        attributes = "0" + ";1" * bool(style.bold) + ";2" * bool(style.dim)
        return (
            attributes + ";7" * bool(style.reverse),
            ";".join(style.color.get_ansi_codes()) if style.color else "",
            ";".join(style.bgcolor.get_ansi_codes(foreground=False)) if style.bgcolor else "",
        )

    def colour(self, name: str) -> Color:
        role, _, manner = name.partition(".")
        colour = Color.parse(self._colours[role]).get_truecolor()
        if self._system is ColorSystem.STANDARD:
            return _of_sixteen(colour, "selection" if manner == "wash" else role, dark=self._dark)
        if manner in _STRENGTHS:
            background = Color.parse(self._colours[BACKGROUND]).get_truecolor()
            colour = blend_rgb(background, colour, _STRENGTHS[manner])
        if self._system is ColorSystem.EIGHT_BIT:
            return _nearest_of_256(colour, keep_hue=manner in ("faint", "pale"))
        return Color.from_triplet(colour)


def _of_sixteen(colour: ColorTriplet, role: str, *, dark: bool) -> Color:
    """By hue. The nearest would turn pastels white, and borders and tints into background."""
    if role in _FIXED_OF_SIXTEEN:
        return Color.from_ansi(_FIXED_OF_SIXTEEN[role][not dark])
    middle = (max(colour) + min(colour)) / 2
    return Color.from_ansi(
        8 * dark + sum((part > middle) << bit for bit, part in enumerate(colour))
    )


@cache
def _nearest_of_256(colour: ColorTriplet, *, keep_hue: bool) -> Color:
    """Rich's own choice turns dark tints black. Over SSH, 256 colours are the usual case."""
    if max(colour) - min(colour) < _GREYISH:
        return min(map(Color.from_ansi, _GREYS), key=lambda it: _distance(it, colour, 0))
    candidates = map(Color.from_ansi, range(16, 256))
    return min(candidates, key=lambda it: _distance(it, colour, 5 * keep_hue))


def _distance(candidate: Color, colour: ColorTriplet, hue_weight: int) -> float:
    errors = [a - b for a, b in zip(candidate.get_truecolor(), colour, strict=True)]
    lightness = sum(errors) / 3
    return sum(error**2 + hue_weight * (error - lightness) ** 2 for error in errors)
