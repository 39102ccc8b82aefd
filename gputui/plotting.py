"""Plots as plain text. Only this module uses plotext, which aborts the process on bad points."""

import math
from collections.abc import Mapping, Sequence
from typing import Any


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
