"""A row for each reading: its name, a bar, the number, and its last few samples."""

from functools import lru_cache

from gputui.analysis.series import full_scale, series_values
from gputui.model.metrics import SERIES, Series
from gputui.model.system import ESTIMATE_MARK, Gpu
from gputui.tui.actions import SERIES_PREFIX
from gputui.tui.drawing.cells import role_code
from gputui.tui.drawing.meters import bar, sparkline
from gputui.tui.drawing.rect import Rect
from gputui.tui.panels.scene import Scene, Target
from gputui.units import format_share, format_value

_FIRST = ("gpu", "sm", "framebuffer", "power", "temperature", "clock", "tensor", "dram", "bus")
_RANKS = {id_: rank for rank, id_ in enumerate(dict.fromkeys([*_FIRST, *SERIES]))}
_NAME_WIDTH, _VALUE_WIDTH = 7, 14


def _rank(series: Series) -> int:
    return _RANKS[series.id] + len(_RANKS) * (series is not SERIES[series.id])


@lru_cache(maxsize=32)
def _most_needed(
    found: tuple[Series, ...], states: tuple[tuple[str, str], ...], count: int
) -> list[Series]:
    hidden = {id_ for id_, state in states if state == "hidden"}
    kept = sorted(found, key=lambda series: (series.id in hidden, _rank(series)))[:count]
    return [series for series in found if series in kept]


def gauge_width(pane_width: int) -> int:
    """A narrow pane is all gauges."""
    return pane_width if pane_width < 56 else min(54, max(32, pane_width * 2 // 5))


def reading_text(scene: Scene, series: Series, gpu: Gpu | None) -> str:
    """Against its limit, where that is known."""
    value = scene.reading(series, gpu)
    if isinstance(series.full_scale, str) and series.unit != "MiB/s":
        text = format_share(value, scene.limit(series, gpu), series.unit)
    else:
        text = format_value(value, series.unit)
    return ESTIMATE_MARK * (value is not None and is_estimate(series, gpu)) + text


def is_estimate(series: Series, gpu: Gpu | None) -> bool:
    return gpu is not None and gpu.is_estimated(series.metrics[0].id)


def draw_gauges(scene: Scene, rect: Rect, gpu: Gpu | None, alarming: str | None = None) -> Rect:
    """As many as fit: those on the graph, and then the most telling. Returns the rest."""
    states, canvas = scene.preferences.series, scene.canvas
    found = scene.series_of(gpu)
    kept = _most_needed(tuple(found), tuple(states.items()), rect.height)
    spare = max(0, rect.width - _NAME_WIDTH - _VALUE_WIDTH - 1)
    spark = spare // 2 if spare >= 9 else 0
    value_width = min(_VALUE_WIDTH, max(0, rect.width - _NAME_WIDTH))
    timeline, stop = scene.recent
    recent = slice(max(0, stop - max(1, spark)), stop)
    for y, series in enumerate(kept, rect.y):
        shown, value = states[series.id] != "hidden", scene.reading(series, gpu)
        scale = scene.limit(series, gpu) or full_scale(timeline, series, gpu, recent)
        meter, meter_inks = bar(spare - spark, (value or 0) / scale, series.colour)
        past = series_values(timeline, series, gpu, recent).tolist() if spark else []
        number = reading_text(scene, series, gpu)
        number = (number if len(number) <= value_width else "").rjust(value_width)
        number_ink = "danger.bold" if series.id == alarming else "text.bold" if shown else "text"
        text = series.name[: _NAME_WIDTH - 1].ljust(_NAME_WIDTH)
        text += (meter if value is not None else " " * len(meter)) + number
        text += sparkline(past, scale).rjust(spark + 1)
        inks = role_code(series.colour if shown else "muted") * _NAME_WIDTH + meter_inks
        inks += role_code(number_ink) * len(number)
        inks += role_code(f"{series.colour}.faint") * (spark + 1)
        canvas.put(rect.x, y, text[: rect.width], inks[: rect.width])
        scene.targets.append(Target(Rect(rect.x, y, 6, 1), "action", SERIES_PREFIX + series.id))
    return rect.cut_top(len(kept))[1]
