"""A row for each GPU, for more of them than panes have room for."""

import math
from collections.abc import Sequence

import numpy as np

from gputui.analysis.series import series_values
from gputui.model.catalogue import BUILT_IN
from gputui.model.samples import STATE
from gputui.model.system import Gpu
from gputui.tui.drawing.canvas import Rect
from gputui.tui.drawing.glyphs import bar, sparkline
from gputui.tui.views.gpus.panes import gpu_alert, is_estimate, reading_text
from gputui.tui.widgets.frame import Frame, Target
from gputui.tui.widgets.graph import draw_cursor
from gputui.tui.widgets.lanes import verdict_run

# The series, the width of its number, and the width of table that it needs.
_COLUMNS = (
    ("gpu", 4, 0),
    ("sm", 4, 34),
    ("tensor", 6, 100),
    ("dram", 4, 106),
    ("framebuffer", 13, 20),
    ("power", 9, 60),
    ("temperature", 4, 68),
    ("clock", 13, 150),
)
_BARRED = ("gpu", "sm", "framebuffer")
_VERDICT_WIDTH = 16


def draw_gpu_table(frame: Frame, rect: Rect) -> None:
    frame.has_table = True
    gpus = frame.gpus
    heading, body = rect.cut_top(1 if rect.height > 1 else 0)
    place = gpus.index(frame.gpu) if frame.gpu else 0
    first = max(0, min(place - body.height // 2, len(gpus) - body.height))
    listed = gpus[first : first + body.height]
    tags = max(3, *(len(gpu.tag) + (gpu.instance is not None) for gpu in gpus))
    for y, gpu in enumerate(listed, body.y):
        row = Rect(rect.x, y, rect.width, 1)
        frame.targets.append(Target(row, "gpu", gpu.key))
        tag = "▸ "[gpu is not frame.gpu] + " " * (gpu.instance is not None) + gpu.tag
        frame.canvas.text(rect.x, y, tag, "accent.bold", rect.right)
        if gpu is frame.gpu:
            frame.canvas.tint(row, "surface")
    columns = Rect(rect.x, body.y, rect.width, len(listed)).cut_left(tags + 2)[1]
    titles = [(rect.x + 1, "GPU"), *_draw_columns(frame, columns, listed, rect.width)]
    if hidden := len(gpus) - len(listed):
        titles.append((rect.right - 10, f" {hidden} more ↑↓"))
    for x, title in titles if heading.height else ():
        frame.canvas.text(x, heading.y, title, "muted", rect.right)


def _draw_columns(
    frame: Frame, rect: Rect, gpus: Sequence[Gpu], width: int
) -> list[tuple[int, str]]:
    """Returns the headings."""
    canvas, titles, x = frame.canvas, [], rect.x
    if width >= 120:
        titles.append((x, "Name"))
        for y, gpu in enumerate(gpus, rect.y):
            canvas.text(x, y, gpu.short_name, "text", x + 18)
        x += 19
    numbers_x = x
    for id_, number, needs in _COLUMNS:
        series = BUILT_IN.series[id_]
        if width < needs or not any(frame.series_of(gpu, [series]) for gpu in gpus):
            continue
        length = (
            0 if id_ not in _BARRED else 8 if width >= 135 else 5 * (width >= 76 and id_ == "gpu")
        )
        marked = any(is_estimate(series, gpu) for gpu in gpus)
        end = x + number + marked + (length and length + 1)
        titles.append((end - len(name := "Load" if id_ == "gpu" else series.name), name))
        for y, gpu in enumerate(gpus, rect.y):
            if (value := frame.reading(series, gpu)) is not None:
                canvas.put(x, y, *bar(length, value / (frame.limit(series, gpu) or math.inf), id_))
            text = reading_text(frame, series, gpu)
            canvas.text(max(x, end - len(text)), y, text, "text", rect.right)
        x = end + 1 + (width >= 90)
    titles.append((x + 1, "Verdict"))
    history = rect.cut_left(x + _VERDICT_WIDTH + 2 - rect.x)[1].cut_right(1)[1]
    for y, gpu in enumerate(gpus, rect.y):
        alert = gpu_alert(frame, gpu)
        if alert and frame.readings.get(gpu.key, {}).keys() == {STATE}:
            canvas.glyphs(numbers_x, y, " " * min(x - numbers_x, rect.right - numbers_x), "text")
            canvas.text(numbers_x, y, *alert, min(history.x, rect.right))
            continue
        flag = [(" " + ("▼" if alert[0][0] == "▼" else "!"), alert[1])] if alert else []
        runs = [verdict_run(frame.diagnosis(gpu)), *flag * (frame.row is not None)]
        canvas.runs(x + 1, y, runs, rect.right)
    if history.width >= 7:
        titles.append((history.x, "History"))
        _draw_history(frame, history, gpus)
    return titles


def _draw_history(frame: Frame, rect: Rect, gpus: Sequence[Gpu]) -> None:
    """Each cell's highest reading, so that no spike is lost."""
    ruler = frame.ruler(rect)
    columns = frame.columns(ruler)
    loads = BUILT_IN.series["gpu"], BUILT_IN.series["sm"]
    chosen = [(frame.series_of(gpu, loads) or loads)[0] for gpu in gpus]
    values = [
        series_values(frame.timeline, series, gpu, columns.rows)
        for series, gpu in zip(chosen, gpus, strict=True)
    ]
    high = columns.reduce(np.array(values)).high
    for row, peaks in enumerate(np.fmax(high[:, ::2], high[:, 1::2]).tolist()):
        frame.canvas.glyphs(rect.x, rect.y + row, sparkline(peaks, 100), chosen[row].id)
        line = Rect(rect.x, rect.y + row, rect.width, 1)
        frame.targets.append(Target(line, "graph", gpus[row].key, ruler))
    draw_cursor(frame, ruler, rect)
