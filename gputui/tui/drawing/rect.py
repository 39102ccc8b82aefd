"""Rectangles of cells. Cutting more than there is gives an empty one, never a negative one."""

from typing import NamedTuple


class Rect(NamedTuple):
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
