"""Bars and sparklines, drawn finer than a cell."""

from collections.abc import Iterable, Sequence

from gputui.tui.drawing.canvas import Canvas

_UP = " ▁▂▃▄▅▆▇█"


def _steps(share: float, steps: int) -> int:
    """Anything above zero shows."""
    return min(steps, max(share > 0, round(share * steps)))


def draw_bar(canvas: Canvas, x: int, y: int, width: int, share: float, ink: str) -> None:
    whole, half = divmod(_steps(share, 2 * width), 2)
    rest = width - whole - half
    inks = [ink] * (whole + half) + ["border"] * rest
    canvas.put(x, y, "━" * whole + "╸" * half + "─" * rest, inks)


def sparkline(values: Iterable[float], scale: float) -> str:
    """Zero is the lowest block, and a missing value a blank. The top leaves rows apart."""
    return "".join(
        [_UP[1 + round(5 * min(1, max(0, v / scale)))] if v == v else " " for v in values]
    )


def columns(shares: Sequence[float], height: int) -> list[str]:
    """Upright bars, a character each, as rows from the top."""
    sizes = [_steps(share, 8 * height) for share in shares]
    return [
        "".join(_UP[min(8, max(0, size - 8 * row))] for size in sizes)
        for row in reversed(range(height))
    ]
