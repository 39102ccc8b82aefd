"""Under the graphs: each series' key, state and value, and the overview of the whole timeline."""

from collections.abc import Callable
from typing import NamedTuple

from gputui.analysis.series import Columns, series_values
from gputui.model.catalogue import BUILT_IN, Series
from gputui.tui.actions import SERIES_PREFIX
from gputui.tui.drawing.canvas import Rect, Run
from gputui.tui.drawing.glyphs import sparkline
from gputui.tui.state import extent
from gputui.tui.views.gpus.panes import figure_text, is_estimate
from gputui.tui.widgets.frame import Frame, Ruler, Target
from gputui.tui.widgets.gpu_rows import IN_ROW, SMS_FROM

_STATE_MARKS = {"normal": "─", "bold": "━", "hidden": "·"}
# Room for any value, so that the entries stand still.
_VALUE_WIDTHS = {"%": 4, "°C": 4, "W": 5, "MiB": 8, "MHz": 8, "MiB/s": 10, "fps": 7, "ms": 6}
_IN_HEADER = "cpu", "ram"
_FIRST = "gpu", "sm", "framebuffer", "cpu", "power", "tensor", "ram", "temperature", "clock"
_RANKS = {id_: rank for rank, id_ in enumerate(dict.fromkeys([*_FIRST, *BUILT_IN.series]))}
_KEPT_SAMPLES = 4
Load = Callable[[Frame, Ruler], list[float]]
"""Gives a percentage for each cell."""


class LegendEntry(NamedTuple):
    series: Series
    runs: list[Run]
    x: int
    row: int


def arrange_legend(frame: Frame, width: int, most_rows: int) -> list[LegendEntry]:
    """Short of room, those on the graph go first, and the others follow as far as they fit."""
    found = (frame.series_of(frame.gpu) if frame.gpu else []) + frame.series_of(None)
    hidden = {id_ for id_, state in frame.preferences.series.items() if state == "hidden"}
    runs = {series: _runs(frame, series, width) for series in found}
    entries: list[LegendEntry] = []
    for order in found, sorted(found, key=lambda it: (it.id in hidden, _RANKS[it.id])):
        entries, x, row = [], 1, 0
        for series in order:
            size = sum(len(text) for text, _ in runs[series])
            if x + size > width and x > 1:
                x, row = 1, row + 1
            entries.append(LegendEntry(series, runs[series], x, row))
            x += size + 2
        if row < most_rows:
            break
    return [entry for entry in entries if entry.row < most_rows]


def draw_legend(frame: Frame, rect: Rect, entries: list[LegendEntry]) -> None:
    for series, runs, x, row in entries:
        end = frame.canvas.runs(rect.x + x, rect.y + row, runs, rect.right)
        place = Rect(rect.x + x, rect.y + row, end - rect.x - x, 1)
        frame.targets.append(Target(place, "action", SERIES_PREFIX + series.id))


def _runs(frame: Frame, series: Series, room: int) -> list[Run]:
    """With a value only if it is on the graph, and neither a row nor the header gives that."""
    state = frame.preferences.series[series.id]
    key: Run = frame.state.keymap.name(SERIES_PREFIX + series.id), f"{series.colour}.bold"
    if state == "hidden":
        return [key, (_STATE_MARKS[state] + series.name, "muted")]
    runs = [key, (_STATE_MARKS[state] + series.name, series.colour + ".bold" * (state == "bold"))]
    is_stated = frame.has_rows and (
        series.id in IN_ROW or (series.id == "sm" and room - 2 >= SMS_FROM)
    )
    if not (is_stated or series.id in _IN_HEADER):
        width = _VALUE_WIDTHS.get(series.unit, 8) + is_estimate(series, frame.gpu)
        runs.append((f" {figure_text(frame, series, frame.gpu):{width}}", "text"))
    return runs


def draw_overview(frame: Frame, rect: Rect, load: Load) -> None:
    """The whole timeline in one row, with the part in view lit."""
    timeline, canvas = frame.timeline, frame.canvas
    first, last = (f" {frame.time_text(edge)} " for edge in timeline.span)
    if not len(timeline):
        first, last = (f" {frame.time_text(edge, 3)} " for edge in timeline.span)
    strip = rect.cut_left(len(first) + 1)[1].cut_right(len(last) + 1)[1]
    if strip.is_empty:
        return
    canvas.text(rect.x, rect.y, first, "muted")
    canvas.text(strip.right + 1, rect.y, last, "muted")
    ruler = Ruler(strip.x, strip.width, extent(timeline))
    line = _line(frame, ruler, load)
    canvas.glyphs(strip.x, rect.y, line, "border")
    lit = ruler.cells(frame.visible, rect.y)
    canvas.glyphs(lit.x, rect.y, line[lit.x - strip.x : lit.right - strip.x], "accent.faint")
    canvas.glyphs(lit.x - 1, rect.y, "[", "accent.bold")
    canvas.glyphs(lit.right, rect.y, "]", "accent.bold")
    frame.targets.append(Target(strip, "overview", ruler=ruler))


def _line(frame: Frame, ruler: Ruler, load: Load) -> str:
    """While samples come, it hardly changes from one to the next, so it is kept for a few."""
    timeline, state = frame.timeline, frame.state
    if not len(timeline):
        return sparkline(load(frame, ruler), 100)
    is_growing = state.viewport.following and state.document is state.live
    age = timeline.span.end // (_KEPT_SAMPLES * timeline.interval) if is_growing else ruler.span
    key = id(timeline), frame.gpu and frame.gpu.key, ruler.width, age, min(len(timeline), 2)
    if state.overview[0] != key:
        state.overview = key, sparkline(load(frame, ruler), 100)
    return state.overview[1]


def sampled_load(frame: Frame, ruler: Ruler) -> list[float]:
    loads = frame.series_of(
        frame.gpu, [BUILT_IN.series["gpu"], BUILT_IN.series["sm"], BUILT_IN.series["cpu"]]
    )
    columns = Columns(frame.timeline, ruler.span, ruler.width)
    values = series_values(
        frame.timeline, (loads or [BUILT_IN.series["cpu"]])[0], frame.gpu, columns.rows
    )
    return list(columns.reduce(values[None]).mean[0].tolist())
