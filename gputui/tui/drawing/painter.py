"""Remembers what the terminal shows, so that only changes are sent, also around a dialog."""

from collections.abc import Mapping
from typing import NamedTuple

from gputui.tui.drawing.ascii import to_ascii
from gputui.tui.drawing.canvas import Canvas
from gputui.tui.drawing.cells import SECOND_HALF
from gputui.tui.drawing.output import difference
from gputui.tui.drawing.palette import Palette
from gputui.tui.drawing.rect import Rect


class Cover(NamedTuple):
    """The part of a row that a dialog takes."""

    x: int
    right: int
    text: str
    """With its escape sequences."""


class Painter:
    def __init__(self, *, ascii_only: bool) -> None:
        self._ascii_only = ascii_only
        self._shown: Canvas | None = None
        self._covers: Mapping[int, Cover] = {}

    def forget(self) -> None:
        self._shown = None

    def fits(self, width: int, height: int) -> bool:
        return self._shown is not None and self._shown.area[2:] == (width, height)

    def paint(
        self, canvas: Canvas, palette: Palette, covers: Mapping[int, Cover] | None = None
    ) -> str:
        """`covers` is by row. Without it, the dialogs stay as they are."""
        covers, before = self._covers if covers is None else covers, self._covers
        if (old := self._shown) is None or old.area != canvas.area:
            old, before = Canvas(*canvas.area[2:]), {}
            old.tint(old.area, "")
        elif before or covers:
            old = old.copy()
        for y, (x, right, _) in before.items():
            if covers.get(y, ())[:2] != (x, right):
                # One cell more, where it cut a wide character in two.
                old.tint(Rect(x - 1, y, right - x + 2, 1), "")
        covers = {y: cover for y, cover in covers.items() if y < canvas.area.height}
        for y, (x, right, _) in covers.items():
            old.take_cells(canvas, y, x, right)
        text = difference(old, canvas, palette)
        text += "".join(
            f"\x1b[{y + 1};{cover.x + 1}H{cover.text}"
            for y, cover in covers.items()
            if cover != before.get(y) or canvas.chars[y].startswith(SECOND_HALF, cover.x)
        )
        self._shown, self._covers = canvas, covers
        return to_ascii(text) if self._ascii_only else text
