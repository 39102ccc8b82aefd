"""Charts and histograms as rows of text. Only this module uses plotext.

plotext aborts the process on a point that is not finite or lies far outside its axes, so it is
given nothing but cells of its own canvas.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

_EIGHTHS = " ▁▂▃▄▅▆▇"
_RUN = re.compile(r"((?:\x1b\[[\d;]*m)*)([^\x1b]*)")
_COLOUR = re.compile(r"([34])8;5;(\d+)")
_TOP_SHARES = (10, 20, 30, 40, 50, 60, 80, 100)
_HISTOGRAM_MARGIN = 5
_RULED_FROM = 5
"""A lower plot gives its bars the row of the axis."""


class Trace(NamedTuple):
    values: Sequence[float]
    """One for each column. NaN is a gap."""
    glyph: str
    ink: str = ""
    """Any name. It comes back with the cells."""
    kind: Literal["area", "cells", "points"] = "area"
    """An area ends on an eighth of a cell, and `cells` on a whole one."""


class Piece(NamedTuple):
    text: str
    ink: str
    paper: str
    """Both are empty for the axes."""


Rows = list[list[Piece]]
_Cell = tuple[int, int, str, str, bool]
"""A column, a row from the bottom, a glyph, a paper, and whether the rows below are the same."""


def chart_rows(
    traces: Sequence[Trace],
    top: float,
    x_ticks: Mapping[int, str],
    y_ticks: Mapping[float, str],
    height: int,
    marks: Sequence[int] = (),
) -> Rows:
    """Later traces lie on top. `x_ticks` and `marks` are columns, and `height` counts the axis.

    It is as wide as the values, the longest of `y_ticks` and one more.
    """
    import plotext

    has_rule, columns = height >= _RULED_FROM, len(traces[0].values)
    rows, figure = height - 1 - has_rule, plotext.figure
    if rows < 1 or columns < 2:
        return []
    plotext.terminal.limit(False, False)
    figure.clear()
    figure.theme("colorless")
    figure.plot_size(columns + max(map(len, y_ticks.values())) + 1, height)
    figure.axes(False, axis="x", side="upper" if has_rule else "both")
    figure.axes(False, axis="y", side="right")
    inks = list(dict.fromkeys(["", "label", *(trace.ink for trace in traces)]))
    covered: dict[tuple[int, int], str] = {}
    for trace in traces:
        _draw(figure, list(_cells(trace, top, rows, covered)), trace.ink, inks)
    lines = [(x, y) for x in marks if 0 <= x < columns for y in range(rows)]
    # A mark crosses whole cells of an area, and leaves its top and any extreme.
    dots = [(*at, "┊", covered.get(at, ""), False) for at in lines if covered.get(at) != ""]
    _draw(figure, dots, "label", inks)
    x_ticks = {x: text for x, text in x_ticks.items() if 0 <= x < columns}
    by_row = {min(rows - 1, max(0, int(y / top * rows))): text for y, text in y_ticks.items()}
    for axis, size, ticks in ("x", columns, x_ticks), ("y", rows, by_row):
        ruler = figure.ruler(axis).lim(-0.5, size - 0.5).alignment(lim="edge")
        ruler.ticks(list(ticks), list(ticks.values()))
    return [list(_pieces(row, inks)) for row in figure.build().string().splitlines()]


def histogram_rows(
    shares: Sequence[float], edges: Sequence[str], width: int, height: int, ink: str
) -> Rows:
    """Shares of the time. `edges` names each bucket's lower edge, and then the last one's upper."""
    each, steps = (
        (width - _HISTOGRAM_MARGIN) // len(shares),
        8 * max(1, height - 1 - (height >= _RULED_FROM)),
    )
    top = next((it for it in _TOP_SHARES if it >= 100 * max(shares)), 100)
    # Only what can be seen is a change, and so drawn again.
    bars = tuple(max(share > 0, round(100 * share / top * steps)) / steps for share in shares)
    return _histogram_rows(bars, top, tuple(edges), each, height, ink) if each > 0 else []


@lru_cache(maxsize=64)
def _histogram_rows(
    bars: tuple[float, ...], top: int, edges: tuple[str, ...], each: int, height: int, ink: str
) -> Rows:
    values = [
        (bar or math.nan) if n < max(1, each - 1) else math.nan for bar in bars for n in range(each)
    ]
    room = max(map(len, edges[:-1])) // 2 + len(edges[-1]) + 1
    step = next((it for it in (1, 2, 5) if it * each > room), len(bars))
    x_ticks = {min(n * each, len(values) - 1): edges[n] for n in range(0, len(edges), step)}
    y_ticks = {0.0: "0", 0.5: f"{top // 2}%" * (height > 8 or height == 7), 1.0: f"{top}%".rjust(4)}
    y_ticks = {y: text for y, text in y_ticks.items() if text}
    return chart_rows([Trace(values, "█", ink)], 1, x_ticks, y_ticks, height)


def as_lines(rows: Rows) -> list[str]:
    return ["".join(piece.text for piece in row).rstrip() for row in rows]


def _cells(
    trace: Trace, top: float, rows: int, covered: dict[tuple[int, int], str]
) -> Iterator[_Cell]:
    """`covered` has the cells that are taken, each with the ink of an area that fills it."""
    for x, value in enumerate(trace.values):
        if not math.isfinite(value):
            continue
        level = min(1.0, max(0.0, value / top)) * rows
        if trace.kind == "points":
            y = min(rows - 1, int(level))
            yield x, y, trace.glyph, covered.setdefault((x, y), ""), False
            continue
        whole, part = divmod(max(value > 0, round(8 * level)), 8)
        if trace.kind == "cells":
            whole, part = max(level > 0.25, round(level)), 0
        paper = trace.ink * (trace.kind == "area")
        if whole:
            covered.update(((x, y), paper) for y in range(whole))
            yield x, whole - 1, trace.glyph, paper, True
        if part:
            yield x, whole, _EIGHTHS[part], covered.setdefault((x, whole), ""), False
        elif (x, 0) not in covered:
            yield x, 0, "_", "", False  # Zero is not a gap.


def _draw(figure: Any, cells: list[_Cell], ink: str, inks: list[str]) -> None:
    """Inks and papers go through plotext as colour numbers."""
    import plotext

    alike: dict[tuple[str, str, bool], list[tuple[int, int]]] = {}
    for x, y, glyph, paper, is_filled in cells:
        alike.setdefault((glyph, paper, is_filled), []).append((x, y))
    for (glyph, paper, is_filled), places in alike.items():
        marker = plotext.marker(glyph, plotext.pixel(inks.index(ink), inks.index(paper)))
        signal = figure.signal(*map(list, zip(*places, strict=True)), marker=marker)
        figure.draw(signal.fillx().density("full") if is_filled else signal)


def _pieces(row: str, inks: list[str]) -> Iterator[Piece]:
    for codes, text in _RUN.findall(row):
        colours = dict(_COLOUR.findall(codes))
        yield Piece(text, *(inks[int(colours.get(layer, 0))] for layer in "34"))
