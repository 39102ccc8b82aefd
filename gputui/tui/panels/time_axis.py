"""Round times along the bottom of a graph."""

import math
from functools import lru_cache

from gputui.model.timeline import Span
from gputui.tui.panels.scene import Ruler, Scene
from gputui.units import format_clock, format_elapsed, local_time

_DAY = 86400
_STEPS = (
    *(digit * 10.0**power for power in range(-6, -1) for digit in (1, 2, 5)),
    *(0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720)),
    *(_DAY * days for days in (1, 2, 7, 14, 28, 91, 364)),
)
_CELLS_APART = 12


def draw_time_axis(scene: Scene, ruler: Ruler, y: int) -> None:
    """On a border, each time to the right of its tick."""
    origin = scene.timeline.origin if scene.shows_elapsed else None
    for cell, text in ticks(ruler.span, ruler.width, origin):
        if cell + len(text) <= ruler.width:
            scene.canvas.glyphs(ruler.x + cell, y, f"┴{text}", "muted")


@lru_cache(maxsize=8)
def ticks(span: Span, width: int, origin: float | None) -> list[tuple[int, str]]:
    """Times since `origin`, or with None, by the clock."""
    ruler = Ruler(0, width, span)
    cell = ruler.cell_seconds
    roomy = (it for it in _STEPS if it >= cell * (_CELLS_APART + max(0, _decimals(it) - 1)))
    step = next(roomy, cell * _CELLS_APART)
    offset = local_time(span.end).utcoffset()
    zero = -(offset.total_seconds() if offset else 0) if origin is None else origin
    zero += (span.start - zero) // 1 * (step < 0.1)  # Or rounding would move the ticks.
    first = math.ceil((max(span.start, origin or 0) - zero) / step - 1e-6)
    moments = (zero + n * step for n in range(first, math.floor((span.end - zero) / step) + 1))
    return [(ruler.x_of(moment), _text(moment, step, origin)) for moment in moments]


def _decimals(step: float) -> int:
    return max(0, math.ceil(-math.log10(step) - 1e-9))


@lru_cache(maxsize=128)
def _text(moment: float, step: float, origin: float | None) -> str:
    decimals = _decimals(step)
    if origin is not None:
        return format_elapsed(moment - origin, decimals)
    clock = format_clock(moment, decimals)
    if step >= _DAY or (step >= 60 and clock == "00:00:00"):
        return local_time(moment).strftime("%b %d")
    return clock[:5] if step >= 60 else clock
