"""Under the graphs: each series' key, state and value, and the overview of the whole timeline."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from gputui.analysis.series import Columns, is_estimate, series_values
from gputui.model.catalogue import BUILT_IN, Series
from gputui.tui.actions import SERIES_PREFIX, Keymap
from gputui.tui.drawing.canvas import Rect, Run, joined
from gputui.tui.drawing.glyphs import sparkline
from gputui.tui.state import extent
from gputui.tui.views.gpus.panes import figure_text
from gputui.tui.widgets.frame import Frame, Ruler, Target
from gputui.tui.widgets.gpu_rows import IN_ROW, SMS_FROM
from gputui.units import local_time

_STATE_MARKS = {"normal": "─", "bold": "━", "hidden": "·"}
# Room for any value, so that the entries stand still.
_VALUE_WIDTHS = {"%": 4, "°C": 4, "W": 5, "MiB": 8, "MHz": 8, "MiB/s": 10, "fps": 7, "ms": 6}
_IN_HEADER = "cpu", "ram"
_FIRST = "gpu", "sm", "framebuffer", "cpu", "power", "tensor", "ram", "temperature", "clock"
_RANKS = {id_: rank for rank, id_ in enumerate(dict.fromkeys([*_FIRST, *BUILT_IN.series]))}
_KEPT_SAMPLES = 4
_DATED_FROM_S = 86400
Load = Callable[[Frame, Ruler], list[float]]
"""Gives a percentage for each cell."""


class Legend(NamedTuple):
    rows: tuple[tuple[Run, ...], ...]
    places: tuple[tuple[int, int, int, str], ...]
    """Of each entry: its column, row and width, and its series' id."""


def draw_legend(frame: Frame, body: Rect, most_rows: int) -> Rect:
    """At the bottom. Returns the rest."""
    shape = body.width, most_rows
    if any(value for *_, value in _looks(frame, body.width)):
        rect, rest = body.cut_bottom(frame.assume(lambda it: len(_arrange(it, *shape).rows)))
        frame.live(lambda it: _draw(it, rect, _arrange(it, *shape)))
    else:
        rect, rest = body.cut_bottom(len((legend := _arrange(frame, *shape)).rows))
        _draw(frame, rect, legend)
    return rest


def _arrange(frame: Frame, width: int, most_rows: int) -> Legend:
    return _arranged(_looks(frame, width), frame.state.keymap, width, most_rows)


def _looks(frame: Frame, width: int) -> tuple[tuple[Series, str, str], ...]:
    """Each series, its state and its value."""
    found = (frame.series_of(frame.gpu) if frame.gpu else ()) + frame.series_of(None)
    states = [(it, frame.preferences.series[it.id]) for it in found]
    return tuple(
        [(it, state, "" if state == "hidden" else _value(frame, it, width)) for it, state in states]
    )


@lru_cache(maxsize=4)
def _arranged(
    looks: tuple[tuple[Series, str, str], ...], keymap: Keymap, width: int, most_rows: int
) -> Legend:
    """Short of room, those on the graph go first, and the others follow as far as they fit."""
    for order in looks, sorted(looks, key=lambda it: (it[1] == "hidden", _RANKS[it[0].id])):
        rows: list[list[Run]] = []
        places, x = [], 1
        for series, state, value in order:
            runs = _runs(keymap, series, state, value)
            size = sum(len(text) for text, _ in runs)
            if not rows or x + size > width:
                x = 1
                rows.append([])
            rows[-1] += [("  ", "text")] * (x > 1) + runs
            places.append((x, len(rows) - 1, min(size, width - x), series.id))
            x += size + 2
        if len(rows) <= most_rows:
            break
    shown = tuple(place for place in places if place[1] < most_rows)
    return Legend(tuple(map(tuple, rows[:most_rows])), shown)


def _draw(frame: Frame, rect: Rect, legend: Legend) -> None:
    for y, runs in enumerate(legend.rows, rect.y):
        frame.canvas.runs(rect.x + 1, y, runs, rect.right)
    frame.targets += _targets(rect, legend.places)


@lru_cache(maxsize=4)
def _targets(rect: Rect, places: tuple[tuple[int, int, int, str], ...]) -> list[Target]:
    return [
        Target(Rect(rect.x + x, rect.y + row, width, 1), "action", SERIES_PREFIX + id_)
        for x, row, width, id_ in places
    ]


def _runs(keymap: Keymap, series: Series, state: str, value: str) -> list[Run]:
    key = keymap.name(SERIES_PREFIX + series.id), f"{series.colour}.bold"
    ink = "muted" if state == "hidden" else series.colour + ".bold" * (state == "bold")
    return [key, (_STATE_MARKS[state] + series.name, ink), (value, "text")]


def _value(frame: Frame, series: Series, room: int) -> str:
    """Only if neither a row nor the header gives it."""
    is_stated = frame.has_rows and (
        series.id in IN_ROW or (series.id == "sm" and room - 2 >= SMS_FROM)
    )
    if is_stated or series.id in _IN_HEADER:
        return ""
    width = _VALUE_WIDTHS.get(series.unit, 8) + is_estimate(series, frame.gpu)
    return f" {figure_text(frame, series, frame.gpu):{width}}"


def draw_overview(frame: Frame, rect: Rect, load: Load) -> None:
    """The whole timeline in one row, with the part in view lit."""
    timeline, (left, y, width, _) = frame.timeline, rect
    start, end = timeline.span
    if not len(timeline):
        first, last = (frame.time_text(edge, 3) for edge in (start, end))
    elif end - start > _DATED_FROM_S and not frame.shows_elapsed:
        first, last = (local_time(edge).strftime("%b %d %H:%M") for edge in (start, end))
    else:
        first, last = frame.time_text(start), frame.time_text(end)
    x, room = left + len(first) + 3, width - len(first + last) - 6
    if room <= 0:
        return
    ruler = Ruler(x, room, extent(timeline))
    line = f" {_line(frame, ruler, load)} "
    lit, past = ruler.x_of(frame.visible.start) - x, ruler.x_of(frame.visible.end) - x + 2
    runs = (
        *((f" {first} ", "muted"), (line[:lit], "border"), ("[", "accent.bold")),
        *((line[lit + 1 : past], "accent.faint"), ("]", "accent.bold")),
        *((line[past + 1 :], "border"), (f" {last} ", "muted")),
    )
    frame.canvas.put(left, y, *joined(runs))
    frame.targets.append(Target(Rect(x, y, room, 1), "overview", ruler=ruler))


def _line(frame: Frame, ruler: Ruler, load: Load) -> str:
    """While samples come, it hardly changes from one to the next, so it is kept for a few."""
    timeline, state = frame.timeline, frame.state
    if not len(timeline):
        return sparkline(load(frame, ruler))
    is_growing = state.viewport.following and state.document is state.live
    age = timeline.span.end // (_KEPT_SAMPLES * timeline.interval) if is_growing else ruler.span
    key = id(timeline), frame.gpu and frame.gpu.key, ruler.width, age, min(len(timeline), 2)
    if state.overview[0] != key:
        state.overview = key, sparkline(load(frame, ruler))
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
