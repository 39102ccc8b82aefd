import random
import re

import pyte
import pytest
from rich.cells import cell_len
from rich.color import ColorSystem

from gputui.model.annotations import Event, Label
from gputui.model.processes import Page, Process, Snapshot, Usage, Workload
from gputui.model.timeline import Span
from gputui.tui.drawing.canvas import Canvas
from gputui.tui.drawing.glyphs import to_ascii
from gputui.tui.drawing.painter import Palette, difference
from gputui.tui.settings import LAYOUTS, load_theme
from gputui.tui.widgets.graph import ticks
from tests.support.timelines import START, make_timeline, wandering_timeline
from tests.tui.driving import draw, make_screen, screen_text

HOSTILE = [
    "[/x][bold]",
    "\x1b[2J\x1b]0;x\x07",
    "one\ntwo\r",
    "学習データ",
    "e\u0301👨\u200d👩❤\ufe0f",
    "\u202eabc",
]


def plot_of(frame):
    """The rows of the first graph, and its ruler."""
    graph = frame.main_graph
    rows = frame.canvas.chars[graph.rect.y : graph.rect.bottom]
    return [row[graph.rect.x : graph.rect.right] for row in rows], graph.ruler


@pytest.mark.parametrize("gpus", [0, 1, 8, 16])
@pytest.mark.parametrize("view", LAYOUTS)
def test_no_size_breaks_the_layout(gpus, view):
    timeline = wandering_timeline(40, gpus=gpus)
    timeline.add(Label("学習", START + 5, START + 30))
    timeline.add(Label("mark", START + 39, START + 39))
    timeline.add(Event(START + 9, "clock", "the machine slept"))
    main, pick = make_screen(timeline), random.Random(gpus)
    main.state.preferences.view = view
    sizes = [(w, h) for w in (0, 1, 2, 5, 10, 25) for h in range(8)] + [(184, 39), (25, 22)]
    for width, height in sizes + [(pick.randint(1, 220), pick.randint(1, 60)) for _ in range(70)]:
        main.views["gpus"].panels.histograms, main.views["gpus"].panels.inspector = (
            pick.random() < 0.4,
            pick.random() < 0.4,
        )
        main.views["gpus"].panels.table = pick.choice([None, None, True, False])
        main.state.select(Span(START + 3, START + pick.choice([3, 20])))
        lines = draw(main, width, height).canvas.lines()
        assert list(map(cell_len, lines)) == [width] * height


def test_sixteen_gpus_fit_80x24():
    lines = draw(make_screen(wandering_timeline(40, gpus=16))).canvas.lines()
    rows = [line for line in lines if "/80" in line and " W " in line]
    assert [row[1:4].strip() for row in rows] == list(map(str, range(16)))


def test_a_hollow_load_is_spelled_out():
    timeline = make_timeline({"gpu_util_pct": [100] * 9, "sm_active_pct": [0.8] * 9})
    assert re.search(
        "underfilled.*busy 100%, on only 0.8% of the SMs", screen_text(make_screen(timeline))
    )


def test_a_verdict_that_trails_is_not_set_beside_what_refutes_it():
    timeline = make_timeline({"gpu_util_pct": [0] * 30 + [100], "sm_active_pct": [0] * 30 + [1]})
    main = make_screen(timeline)
    main.state.viewport.place_cursor(START + 30, timeline)
    heads = "".join(draw(main, 120, 40).canvas.lines()[1:4])
    assert ("100%" in heads, "idle" in heads) == (True, False)


def test_throttling_and_events_have_a_lane():
    timeline = make_timeline({"gpu_util_pct": [90] * 60, "throttle": [0] * 30 + [4] * 30})
    timeline.add(Event(START + 10, "xid", "XID 31: a bad address", "GPU-0", 31))
    frame = draw(make_screen(timeline), 120, 40)
    rows, ruler = plot_of(frame)
    lane = "".join(rows[-1])
    assert lane.index("×XID 31") == ruler.x_of(START + 10) - ruler.x
    assert abs(lane.index("▼power cap") - (ruler.x_of(START + 29) - ruler.x)) <= 1
    timeline.events.clear()
    assert "▼power cap" in plot_of(draw(make_screen(timeline), 120, 40))[0][-1]


@pytest.mark.parametrize("text", HOSTILE)
def test_outside_text_stays_plain_and_aligned(text):
    timeline = wandering_timeline(30)
    usage = Usage(Process(7, text, text * 9, group=Workload(text, text)), "GPU-0", 100, 5)
    timeline.add(Page(START, lambda: [Snapshot(START, (usage,))]))
    timeline.add(Label(text, START, START + 29))
    main = make_screen(timeline)
    main.views["gpus"].panels.inspector = True
    for width in (79, 80, 131):
        lines = draw(main, width, 30).canvas.lines()
        assert list(map(cell_len, lines)) == [width] * 30
        assert all(line.isprintable() for line in lines)
        assert all(len(to_ascii(line).encode("ascii")) == width for line in lines)
        assert any("100 MiB" in line for line in lines)
    assert (text in "".join(lines)) == (text in (HOSTILE[0], HOSTILE[3]))


@pytest.mark.parametrize("system", [ColorSystem.TRUECOLOR, ColorSystem.EIGHT_BIT, None])
def test_differences_leave_the_terminal_as_a_full_repaint_would(system):
    timeline = wandering_timeline(200, gpus=2)
    timeline.add(Label("学習データ" * 3, START + 60, START + 150))
    main, palette = make_screen(timeline), Palette(load_theme("dark"), system)

    def show(screen, old, new):
        pyte.Stream(screen).feed(difference(old, new, palette))
        cells = (screen.buffer[y][x] for y in range(24) for x in range(80))
        return [
            (c.data, c.bg, c.reverse, c.data.strip() and (c.fg, c.bold)) for c in cells if c.data
        ]

    blank = draw(main).canvas
    for y in range(24):
        blank.glyphs(0, y, "?" * 80, "none")
    patched, before = pyte.Screen(80, 24), blank
    for step in range(6):
        main.state.fit(Span(START + 13 * step, START + 100 + 13 * step))
        main.state.select(Span(START + 80, START + 80 + 5 * (step % 2)))
        canvas = draw(main).canvas
        assert show(patched, before, canvas) == show(pyte.Screen(80, 24), blank, canvas)
        before = canvas
    assert difference(before, draw(main).canvas, palette) == ""


@pytest.mark.parametrize(("text", "size"), [("हिन्दी पाठ", 9), ("การฝึก", 5), ("学a\u0363", 3)])
def test_marks_stay_with_their_letters_and_take_the_cells_that_terminals_give_them(text, size):
    canvas = Canvas(12, 1)
    assert canvas.text(0, 0, text) == len(to_ascii(text)) == size
    assert canvas.lines() == [text + " " * (12 - size)]


def test_crowded_marks_end_their_names_in_an_ellipsis():
    timeline = wandering_timeline(60)
    for second in range(5, 55, 7):
        timeline.add(Label("a long checkpoint", START + second, START + second))
    lane = [row for row in draw(make_screen(timeline)).canvas.lines() if "◆" in row][-1]
    assert set(re.findall(r".(?=◆)", lane)[1:]) == {"…"}


def test_the_axis_has_round_times():
    assert ticks(Span(START + 5, START + 65), 40, None) == [(16, "10:00:30"), (36, "10:01:00")]
    assert [text for _, text in ticks(Span(START, START + 7200), 60, START)][:2] == [
        "0:00",
        "30:00",
    ]
    assert "Jan 02" in [text for _, text in ticks(Span(START, START + 86400), 60, None)]
