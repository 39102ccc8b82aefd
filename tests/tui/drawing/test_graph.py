import numpy as np
import pytest
from rich.color import ColorSystem

from gputui.model.annotations import Label
from gputui.model.catalogue import BUILT_IN
from gputui.model.timeline import Span
from gputui.tui.drawing.canvas import Rect, as_text, role_of
from gputui.tui.drawing.glyphs import to_ascii
from gputui.tui.drawing.painter import Palette
from gputui.tui.drawing.raster import STROKES, Raster, Stroke, Style
from gputui.tui.settings import load_theme
from gputui.tui.widgets.frame import Frame
from gputui.tui.widgets.graph import draw_graph, draw_heat_map, lines_of
from tests.support.timelines import START, make_timeline, wandering_timeline
from tests.tui.driving import make_screen


def graph(state, *ids, height=11):
    """Ten rows of plot, above the phases."""
    frame = Frame(state, 80, height + 1, colourless=False)
    lines = lines_of(frame, frame.gpu, [BUILT_IN.series[id_] for id_ in ids])
    draw_graph(frame, Rect(0, 0, 80, height), lines, frame.gpu)
    return frame


def state_of(**levels):
    return make_screen(make_timeline({id_: [level] * 60 for id_, level in levels.items()})).state


def column(frame, x=40):
    return "".join(row[x] for row in frame.canvas.chars[:10])


def test_what_shows_of_the_load_is_the_waste():
    frame = graph(state_of(gpu_util_pct=80, sm_active_pct=30), "gpu", "sm")
    assert column(frame) == "  ░░░░░███"
    assert to_ascii(column(frame)) == "  .....###"
    assert [row.split()[-1] for row in frame.canvas.chars[2:8:5]] == ["GPU", "SM"]


def test_without_sm_activity_the_load_is_filled():
    assert column(graph(state_of(gpu_util_pct=45), "gpu")) == "     ▄████"


def test_a_load_below_the_sms_is_not_hidden():
    assert column(graph(state_of(gpu_util_pct=15, sm_active_pct=50), "gpu", "sm")) == "     ███─█"


@pytest.mark.parametrize(("weight", "stroke"), [(1, "─"), (2, "━"), (3, "▬")])
def test_a_line_lies_over_the_area_in_one_row_at_any_weight(weight, stroke):
    state = state_of(gpu_util_pct=100, temp_c=45)
    state.preferences.line_weight = weight
    frame = graph(state, "gpu", "temperature")
    assert column(frame) == f"█████{stroke}████"
    assert frame.canvas.papers[5][40] == frame.canvas.papers[4][40]


def test_the_hosts_line_is_dashed_and_says_whose_it_is():
    text = "".join(graph(make_screen(wandering_timeline(60)).state, "gpu", "cpu").canvas.chars)
    assert ("host CPU" in text, "╌" in text) == (True, True)


def test_in_a_low_plot_a_line_leaves_the_top_of_the_area():
    frame = graph(state_of(gpu_util_pct=25, temp_c=16), "gpu", "temperature", height=2)
    assert column(frame)[:2] == " ▄"


def test_steps_are_joined_and_gaps_are_not():
    raster = Raster(Style((), ((0, Stroke(STROKES["thin"], "gpu")),), ("gpu",)), 3)
    columns = [[(it, it, it)] for it in (0, 100, 100, np.nan, 0, 50)]
    codes = raster.codes([raster.column(columns, [1], 0, None, x) for x in range(6)])
    assert list(map(as_text, codes[0])) == [" ╭─   ", " │   ╭", "─╯  ─╯"]


def test_a_spike_and_a_dip_in_a_day_show_and_a_gap_is_not_zero():
    load = np.full(80_000, 70.0)
    load[20_000], load[30_000], load[70_000:] = 100, 0, 0
    times = np.arange(80_000) + 6400.0 * (np.arange(80_000) >= 50_000)
    frame = graph(make_screen(make_timeline({"gpu_util_pct": load}, times=times)).state, "gpu")
    x_of = frame.main_graph.ruler.x_of
    assert [column(frame, x_of(START + at)) for at in (20_000, 30_000, 53_200, 84_000)] == [
        ":::███████",
        "   :::::::",
        "          ",
        "         ▁",
    ]


def test_a_selection_keeps_the_area_and_shows_without_colour():
    state = state_of(gpu_util_pct=100)
    state.select(Span(START + 10, START + 50))
    canvas = graph(state, "gpu").canvas
    pens = [(role_of(canvas.inks[5][x]), role_of(canvas.papers[5][x])) for x in (7, 40)]
    assert pens == [("gpu.55", "gpu.55"), ("gpu.55+", "gpu.55+")]
    pens = [int(canvas.cells[2, 5, x] << 16 | canvas.cells[1, 5, x]) for x in (7, 40)]
    plain = Palette(load_theme("dark"), None)
    assert [plain.change(-1, pen) for pen in pens] == ["\x1b[0m", "\x1b[0;7m"]
    assert Palette(load_theme("dark"), ColorSystem.STANDARD).change(-1, pens[0]).endswith("40m")


def test_short_labels_are_numbered_and_named_at_the_cursor():
    timeline = make_timeline({"gpu_util_pct": [50] * 60})
    for epoch in range(5):
        timeline.add(Label(f"epoch {'abcde'[epoch]}", START + 3 * epoch, START + 3 * epoch + 3))
    state = make_screen(timeline).state
    assert graph(state, "gpu").canvas.chars[0].replace("▏", " ").split() == list("12345")
    state.viewport.place_cursor(START + 8, timeline)
    assert "epoch c" in graph(state, "gpu").canvas.chars[0]


def test_short_phases_are_merged_and_named_at_the_cursor():
    timeline = make_timeline({"gpu_util_pct": ([0] * 30 + [100] * 30) * 15})
    state = make_screen(timeline).state
    assert "mixed" in graph(state, "gpu").canvas.chars[10]
    state.viewport.place_cursor(START + 435, timeline)
    assert " idle" in graph(state, "gpu").canvas.chars[10]


@pytest.mark.parametrize(("rows", "tags"), [(8, "01234567"), (3, "345")])
def test_the_heat_map_has_a_row_for_each_gpu_around_the_selected_one(rows, tags):
    state = make_screen(wandering_timeline(60, gpus=8)).state
    state.selected = state.gpus[4].key
    frame = Frame(state, 80, rows + 2, colourless=False)
    draw_heat_map(frame, Rect(0, 1, 80, rows), BUILT_IN.series["gpu"], frame.gpus)
    scale, *lines, _ = frame.canvas.lines()
    assert scale.endswith("0 ·░▒▓█ 100% ")
    assert "".join(line[1] for line in lines) == tags
    for line, tag in zip(lines, tags, strict=True):
        load = frame.reading(BUILT_IN.series["gpu"], frame.gpus[int(tag)])
        assert line[69] == "·░▒▓█"[min(4, int(load / 20))]
    assert frame.target_at(40, 2).id == frame.gpus[int(tags[1])].key


def test_the_heat_maps_rows_are_of_one_height():
    frame = Frame(make_screen(wandering_timeline(60, gpus=8)).state, 80, 22, colourless=False)
    draw_heat_map(frame, Rect(0, 1, 80, 20), BUILT_IN.series["gpu"], frame.gpus)
    assert [it.rect.height for it in frame.targets if it.id] == [2] * 8
