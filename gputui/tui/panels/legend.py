"""Each series' key, state and value, for the selected GPU and the host."""

from typing import NamedTuple

from gputui.model.metrics import Series
from gputui.model.system import ESTIMATE_MARK
from gputui.tui.actions import SERIES_PREFIX
from gputui.tui.drawing.canvas import Run
from gputui.tui.drawing.rect import Rect
from gputui.tui.panels.gauges import is_estimate
from gputui.tui.panels.scene import Scene, Target
from gputui.units import format_value

_STATE_MARKS = {"normal": "─", "bold": "━", "hidden": "·"}
# Room for any value, so that the entries stand still.
_VALUE_WIDTHS = {"%": 4, "°C": 4, "W": 5, "MiB": 8, "MHz": 8, "MiB/s": 10, "fps": 7, "ms": 6}


class Entry(NamedTuple):
    series: Series
    runs: list[Run]
    x: int
    row: int


def arrange_legend(scene: Scene, width: int, most_rows: int) -> list[Entry]:
    """Short of room, hidden series lose their values, and then their names."""
    found = (scene.series_of(scene.gpu) if scene.gpu else []) + scene.series_of(None)
    entries: list[Entry] = []
    for detail, rows in ((2, min(2, most_rows)), (1, most_rows), (0, most_rows)):
        entries, x, row = [], 1, 0
        for series in found:
            runs = _runs(scene, series, detail)
            size = sum(len(text) for text, _ in runs)
            if x + size > width and x > 1:
                x, row = 1, row + 1
            entries.append(Entry(series, runs, x, row))
            x += size + 1 + (detail == 2)
        if row < rows:
            break
    return [entry for entry in entries if entry.row < most_rows]


def draw_legend(scene: Scene, rect: Rect, entries: list[Entry]) -> None:
    for series, runs, x, row in entries:
        end = scene.canvas.runs(rect.x + x, rect.y + row, runs, rect.right)
        place = Rect(rect.x + x, rect.y + row, end - rect.x - x, 1)
        scene.targets.append(Target(place, "action", SERIES_PREFIX + series.id))


def _runs(scene: Scene, series: Series, detail: int) -> list[Run]:
    state = scene.preferences.series[series.id]
    hidden, key = state == "hidden", scene.bench.keymap.name(SERIES_PREFIX + series.id)
    ink = "muted" if hidden else series.colour + ".bold" * (state == "bold")
    runs = [(key, f"{series.colour}.bold")]
    if detail or not hidden:
        runs.append((_STATE_MARKS[state] + series.name, ink))
    if detail == 2 or not hidden:
        reading = scene.reading(series, scene.gpu)
        mark = ESTIMATE_MARK * is_estimate(series, scene.gpu)
        value = mark * (reading is not None) + format_value(reading, series.unit)
        width = _VALUE_WIDTHS.get(series.unit, 8) + len(mark)
        runs.append((f" {value:{width}}", "muted" if hidden else "text"))
    return runs
