import re

import numpy as np
import pytest
from textual import events

from gputui.gpd.writer import Writer
from gputui.model.processes import Page, Process, Snapshot, Usage
from gputui.model.samples import Sample
from gputui.model.timeline import Span
from gputui.tui.documents.file import Demo
from tests.support.timelines import START, make_timeline, wandering_timeline
from tests.tui.driving import ScriptedFeed, draw, make_screen, running


def in_view(user):
    return tuple(round(edge - START, 3) for edge in user.state.visible)


async def test_keys_zoom_scroll_and_jump():
    async with running(wandering_timeline(1001)) as user:
        await user.press("+", "+")
        assert in_view(user) == (375, 625)
        await user.press("pageup")
        assert in_view(user) == (175, 425)
        await user.press("pageup", "pageup")
        assert in_view(user) == (0, 250)
        await user.type(":10:15:00\r")
        assert user.state.viewport.cursor == START + 900
        assert in_view(user)[0] < 900 < in_view(user)[1]
        await user.type(":2h\r")
        assert "outside the timeline" in user.text
        await user.press("escape", "0", "T")
        assert in_view(user) == (0, 1000)
        assert "┴5:00" in user.text


@pytest.mark.parametrize("ctrl", [False, True])
async def test_the_wheel_zooms_around_the_pointer(ctrl):
    async with running(wandering_timeline(1001)) as user:
        graph = user.frame.main_graph
        x, y = graph.rect.x + 15, graph.rect.y + 3
        await user.mouse(events.MouseScrollUp, x, y, ctrl=ctrl)
        assert user.state.visible.duration == pytest.approx(1000 / 1.3)
        assert user.frame.main_graph.ruler.time_at(x + 0.5) == pytest.approx(
            graph.ruler.time_at(x + 0.5), abs=0.01
        )


async def test_a_drag_is_measured_and_enter_zooms_to_it():
    timeline = make_timeline({"gpu_util_pct": [10] * 300 + [90] * 300, "power_w": [360] * 600})
    async with running(timeline) as user:
        ruler = user.frame.main_graph.ruler
        await user.drag(ruler.x_of(START + 400), ruler.x_of(START + 500), 8)
        selection = user.state.viewport.selection
        assert selection == pytest.approx((START + 400, START + 500), abs=ruler.cell_seconds)
        assert re.search(r"GPU +90% +90% +90%", user.text)
        assert f"Energy {selection.duration / 10:.1f} Wh" in user.text
        await user.press("enter")
        assert user.state.visible == pytest.approx(selection, abs=0.001)


async def test_the_overview_shows_and_moves_the_view():
    async with running(wandering_timeline(1001)) as user:
        await user.press("+", "+", "+")
        strip = user.target("overview")
        await user.click(strip.ruler.x_of(START + 200), strip.rect.y)
        assert sum(in_view(user)) / 2 == pytest.approx(200, abs=strip.ruler.cell_seconds)
        line = user.text.splitlines()[strip.rect.y]
        assert line.index("[") < strip.ruler.x_of(START + 200) < line.index("]") < 50


async def test_one_click_finds_the_process_behind_a_spike():
    load = np.full(20_000, 5.0)
    load[12_345] = 100
    timeline = make_timeline({"gpu_util_pct": load})
    quiet, culprit = (
        Usage(Process(n, "me", name), "GPU-0", 9, 9) for n, name in enumerate(("quiet", "culprit"))
    )
    lists = [(0, (quiet,)), (12_345, (quiet, culprit)), (12_346, (quiet,))]
    timeline.add(Page(START, lambda: [Snapshot(START + at, usages) for at, usages in lists]))
    async with running(timeline) as user:
        await user.click(user.frame.main_graph.ruler.x_of(START + 9000), 8)
        assert "culprit" not in user.text
        await user.press("escape")
        await user.click(user.frame.main_graph.ruler.x_of(START + 12_345), 8)
        assert "culprit" in user.text
        assert "GPU 0 at 13:25:45" in user.text
        await user.press("right", "left")
        assert "culprit" in user.text


@pytest.mark.parametrize(
    ("interval", "clock"), [(0.1, "10:00:00.8"), (5, "10:00:40"), (3600, "18:00:00")]
)
async def test_the_inspector_reads_the_sample_at_any_interval(interval, clock):
    columns = {"mem_used_mib": np.arange(10) * 1024, "mem_total_mib": [16384] * 10}
    async with running(make_timeline(columns, interval=interval)) as user:
        await user.press("v", "left", "left")
        assert f"GPU 0 at {clock} " in user.text
        assert re.search(r"Memory +50% +8.0 GiB", user.text)


async def test_a_gap_has_no_values():
    async with running(make_timeline({"gpu_util_pct": [70] * 4}, times=[0, 1, 99, 100])) as user:
        await user.type(":50\rv")
        assert "No sample here" in user.text
        assert "70%" not in user.text


async def test_pause_freezes_the_view_while_sampling_goes_on_in_bounded_memory():
    feed = ScriptedFeed(wandering_timeline(2000), 50)
    async with running(feed, history=100) as user:
        assert "● LIVE" in user.text
        await user.press("space")
        frozen = user.text
        assert "PAUSED" in frozen
        for _ in range(30):
            feed.send_rows(50)
        await user.settle()
        await user.press("l", "l")
        assert user.text == frozen
        await user.press("space")
        assert in_view(user)[1] == 1549
        assert 100 <= len(user.state.timeline) < 160


async def test_zooming_goes_on_following_and_the_cursor_pauses():
    feed = ScriptedFeed(wandering_timeline(600), 400)
    async with running(feed) as user:
        await user.press("+")
        feed.send_rows(10)
        await user.settle()
        assert in_view(user) == (259, 409)
        await user.press("0")
        feed.send_rows(10)
        await user.settle()
        assert in_view(user) == (0, 419)
        await user.press("left")
        assert "PAUSED" in user.text


async def test_a_file_plays_at_a_chosen_speed_to_its_end():
    async with running(wandering_timeline(400)) as user:
        await user.press("space", ">")
        assert "FILE ▶ 2×" in user.text
        assert in_view(user)[1] < 399
        await user.press(*">>>>>")
        await user.see(lambda: not user.state.viewport.following)
        assert in_view(user) == (0, 399)


def test_the_demo_starts_filled_and_goes_round():
    frame = draw(make_screen(demo := Demo()))
    assert "DEMO" in frame.canvas.lines()[0]
    assert frame.visible == frame.state.viewport.span
    start = demo.edge
    assert (demo.play_on(5), demo.edge) == (True, start + 5)
    assert (demo.play_on(500), demo.edge) == (True, demo.timeline.origin + 15)


async def test_a_growing_file_is_followed(tmp_path):
    source = make_timeline({"gpu_util_pct": [1] * 3})
    writer = Writer(tmp_path / "run.gpd", "refuse")
    writer.add(source.system)

    def write(rows):
        for row in rows:
            writer.add(Sample(START + row, 1.0, source.blocks[0].layout, [0, row]))
        writer.flush()

    write(range(5))
    async with running(tmp_path / "run.gpd") as user:
        assert "FILE, GROWING" in user.text
        write(range(5, 43))
        await user.see("▇  42%")
        writer.finish()
        await user.see(lambda: "GROWING" not in user.text)
        assert in_view(user) == (0, 42)


def test_phases_are_the_same_found_in_pieces_or_as_samples_come():
    load = np.repeat([0, 100, 0], [2500, 3000, 1000])
    timeline = make_timeline({"gpu_util_pct": load, "sm_active_pct": load / 100})
    main = make_screen(timeline)
    assert main.state.phases.of(timeline, main.state.gpu) == []
    while main.state.phases.search_backlog(timeline):
        pass
    found = [
        (it.verdict.value, it.span.end - START)
        for it in main.state.phases.of(timeline, main.state.gpu)
    ]
    assert found == [("idle", 2499), ("underfilled", 5499), ("idle", 6499)]

    live = make_screen(growing := make_timeline({"gpu_util_pct": []}))
    for row in range(2470, 2530):
        growing.add(next(timeline.blocks_within(Span(START + row, START + row))))
        phases = live.state.phases.of(growing, live.state.gpu)
    assert [(it.verdict.value, it.span.end - START) for it in phases] == [
        ("idle", 2499),
        ("underfilled", 2529),
    ]
