"""What lets a frame be brought up to date without being laid out again.

A tick's cost goes by how much different code it runs, and most of a frame's code only finds out
again where things go. So that runs once, and leaves a background and a few parts to draw on it.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from gputui.tui.drawing.canvas import Canvas, Codes, Rect

T = TypeVar("T")
_Call = tuple[Callable[..., Any], tuple[object, ...]]


class Scene:
    """Code that lays it out may read samples only through `assume` and `live`.

    Each passes the scene itself first. Outside `lay_out`, they are no more than calls.
    """

    def __init__(self, width: int, height: int) -> None:
        self.canvas = Canvas(width, height)
        self.targets: list[Any] = []
        self._is_laying_out = False
        self._assumed: list[tuple[_Call, object]] = []
        self._parts: list[_Call] = []
        self._background: tuple[Canvas, list[Any]] | None = None
        self._kept: dict[Rect, tuple[object, Codes, list[Any]]] = {}

    def assume(self, find: Callable[..., T], *args: object) -> T:
        """What the layout depends on. It stands for as long as this gives the same."""
        was_laying_out, self._is_laying_out = self._is_laying_out, False
        found = find(self, *args)
        if was_laying_out:
            self._assumed.append(((find, args), found))
        self._is_laying_out = was_laying_out
        return found

    def live(self, draw: Callable[..., object], *args: object) -> None:
        """A part that changes with the samples. It is drawn over all that does not."""
        if self._is_laying_out:
            self._parts.append((draw, args))
        else:
            draw(self, *args)

    def keep(self, rect: Rect, inputs: object, draw: Callable[[], object]) -> None:
        """Within a part: cells that are drawn again only when their inputs differ."""
        x, y, width, height = rect
        if (kept := self._kept.get(rect)) and kept[0] == inputs:
            self.canvas.paste(x, y, kept[1])
            self.targets += kept[2]
            return
        first = len(self.targets)
        draw()
        cells = self.canvas.cells[:, y : y + height, x : x + width]
        self._kept[rect] = inputs, cells.copy(), self.targets[first:]

    def lay_out(self, draw: Callable[[], object]) -> None:
        self._is_laying_out = True
        draw()
        self._is_laying_out, self._background = False, (self.canvas, self.targets)
        self.canvas = Canvas(*self.canvas.area[2:])
        self._draw_parts(*self._background)

    def renew(self) -> bool:
        """False if the layout no longer stands, or there is none."""
        if not self._background:
            return False
        for (find, args), found in self._assumed:
            if find(self, *args) != found:
                return False
        self._draw_parts(*self._background)
        return True

    def _draw_parts(self, background: Canvas, targets: list[Any]) -> None:
        self.canvas.take_from(background)
        self.targets = targets.copy()
        for draw, args in self._parts:
            draw(self, *args)
