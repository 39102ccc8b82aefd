"""Plots as plain text. Only this module uses plotext, which aborts the process on bad points."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

_EIGHTHS = " ▁▂▃▄▅▆▇█"


def bar_rows(heights: Sequence[float], width: int, height: int) -> list[str]:
    """Rows of exactly that size. The bars fill the width, and the tallest reaches the top.

    A bar above zero always shows. A bar that has three columns gives one up to a gap.
    """
    bars = [value if math.isfinite(value) and value > 0 else 0.0 for value in heights] or [0.0]
    scale = 8 * height / (max(bars) or 1)
    columns = []
    for column in range(width):
        first = column * len(bars) // width
        stop = (column + 1) * len(bars) // width
        tallest = max(bars[first : max(first + 1, stop)]) if width < len(bars) else bars[first]
        is_gap = width >= 3 * len(bars) and first < stop < len(bars)
        columns.append(0 if is_gap or not tallest else max(1, round(tallest * scale)))
    return [
        "".join(_EIGHTHS[min(8, max(0, eighths - 8 * row))] for eighths in columns)
        for row in reversed(range(height))
    ]


def line_rows(
    lines: Sequence[tuple[str, Sequence[float]]],
    ticks: Mapping[float, str],
    width: int,
    height: int,
) -> list[str]:
    """Framed percentages. Each line has a marker, and values at equal steps; NaN is a gap.

    `ticks` names places on the time axis, from 0 to 1. Later lines lie on top.
    """
    figure = _cleared_figure()
    figure.plot_size(width, height)
    for marker, values in lines:
        places = [place for place, value in enumerate(values) if math.isfinite(value)]
        if not places:
            continue
        signal = figure.signal(
            [(place + 0.5) / len(values) for place in places],
            [min(100.0, max(0.0, values[place])) for place in places],
            marker=marker,
        )
        figure.draw(signal)
    figure.ruler("x").lim(0, 1).alignment(lim="edge").ticks(list(ticks), list(ticks.values()))
    figure.ruler("y").lim(0, 100).ticks([0, 50, 100], ["0", "50", "100%"])
    text: str = figure.build().string(colorless=True)
    return [row.rstrip() for row in text.splitlines()]


def _cleared_figure() -> Any:
    import plotext

    plotext.terminal.limit(False, False)
    plotext.figure.clear()
    plotext.figure.theme("colorless")
    return plotext.figure
