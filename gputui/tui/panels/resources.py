"""A graph for each resource, in its own unit, with a line for each GPU."""

import math

from gputui.model.metrics import LINES, Series
from gputui.model.system import ESTIMATE_MARK, Gpu
from gputui.tui.drawing.canvas import Run
from gputui.tui.drawing.rect import Rect
from gputui.tui.panels.gauges import is_estimate, reading_text
from gputui.tui.panels.graph import draw_graph, lines_of
from gputui.tui.panels.plot import Line
from gputui.tui.panels.scene import Scene
from gputui.units import format_value

_GPU_INKS = ("gpu", "sm", "framebuffer", "cpu", "power", "tensor", "bus", "text")
_MARKS = "0123456789abcdefghijklmnopqrstuvwxyz"
_LEAST_HEIGHT, _LEAST_WIDTH = 4, 36


def draw_resources(scene: Scene, rect: Rect, gpus: list[Gpu]) -> None:
    had = {series for gpu in (*gpus, None) for series in scene.shown_of(gpu)}
    if not (chosen := [series for series in LINES if series in had]):
        scene.canvas.text(rect.x + 1, rect.y, "Every series is hidden", "muted", rect.right)
        return
    most_rows = max(1, rect.height // _LEAST_HEIGHT)
    columns = min(math.ceil(len(chosen) / most_rows), max(1, rect.width // _LEAST_WIDTH))
    rows = min(most_rows, math.ceil(len(chosen) / columns))
    for place, (series, cell) in enumerate(zip(chosen, rect.grid(columns, rows), strict=False)):
        owners: list[Gpu | None] = [None]
        if not series.on_host:
            owners = [gpu for gpu in gpus if scene.series_of(gpu, [series])]
        lines = _lines(scene, series, owners)
        scene.canvas.box(cell, title=_title(scene, series, lines))
        lanes_of = owners[0] if place == 0 and len(owners) == 1 else None
        draw_graph(scene, cell.inside(), lines, lanes_of, own_unit=True, labelled=place < columns)
    if (left_out := len(chosen) - columns * rows) > 0:
        note = f" no room for {left_out} more "
        scene.canvas.text(max(rect.x, rect.right - len(note) - 1), rect.y, note, "warning")


def _lines(scene: Scene, series: Series, owners: list[Gpu | None]) -> list[Line]:
    if len(owners) == 1:
        return lines_of(scene, owners[0], [series])
    scale = max(scene.scale(series, gpu) for gpu in owners)
    return [
        Line(series, gpu, scale, _GPU_INKS[n % len(_GPU_INKS)], _MARKS[gpu.index % len(_MARKS)])
        for n, gpu in enumerate(filter(None, owners))
    ]


def _title(scene: Scene, series: Series, lines: list[Line]) -> list[Run]:
    name = series.metrics[0].name if len(series.metrics) == 1 else f"{series.name} traffic"
    title: list[Run] = [(name, f"{series.colour}.bold")]
    if len(lines) == 1:
        return [*title, (f"  {reading_text(scene, series, lines[0].gpu)}", "text")]
    for line in lines:
        reading = scene.reading(series, line.gpu)
        mark = ESTIMATE_MARK * (reading is not None and is_estimate(series, line.gpu))
        value = mark + format_value(reading, series.unit)
        title += (f"  {line.gpu and line.gpu.tag}:", f"{line.ink}.bold"), (value, "text")
    return title
