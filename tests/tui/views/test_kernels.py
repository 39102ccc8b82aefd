import os
import random
from pathlib import Path

import pytest
from textual import events

from gputui.gpd.reader import FileRecording
from gputui.model.annotations import Event
from gputui.model.timeline import Span
from tests.importers.profilers import files
from tests.support import traces
from tests.support.timelines import START
from tests.support.traces import ADD, ALLOCATE, GEMM, MS, RELU, S, launches
from tests.tui.driving import draw, make_screen, running, screen_text
from tests.tui.test_random_use import act


def names(user):
    return [line.partition("● ")[2].split()[0] for line in user.text.splitlines() if "● " in line]


def crowded():
    timeline = traces.training()
    timeline.add(launches(traces.random_rows(6, 200)))
    timeline.add(launches([(ALLOCATE, S, 0, 3 << 20), (GEMM._replace(gpu="学 CPU"), 40 * S, MS)]))
    return timeline


def test_the_lanes_line_up_with_the_graph():
    frame = draw(make_screen(traces.training()), 200, 50)
    lanes = next(it for it in frame.targets if it.kind == "launches")
    assert lanes.ruler == frame.main_graph.ruler
    top = "".join(frame.canvas.chars[lanes.rect.y][lanes.rect.x : lanes.rect.right])
    assert len(top.rstrip()) == pytest.approx(lanes.rect.width / 2, abs=1)


def test_the_table_is_of_the_range_in_view_or_selected():
    main = make_screen(traces.training())
    assert "1,950 kernels in 18.0 s" in screen_text(main)
    main.state.fit(Span(START + 20, START + 21))
    assert "30 kernels in 200 ms, 10 copies in 20.0 ms; GPU 0 busy 20.0%" in screen_text(main)
    main.state.select(Span(START + 20, START + 20.2))
    assert "Selected: 6 kernels" in screen_text(main)


def test_up_close_streams_have_their_own_lanes():
    lines = screen_text(make_screen(traces.profiled()), 200).splitlines()
    assert any("stream 7" in line and line.count("sm90") == 10 for line in lines)
    assert any("stream 8" in line and line.count("el") == 10 for line in lines)
    assert "1970" not in "".join(lines)


def test_where_tracing_was_off_the_lane_says_so():
    timeline = traces.training()
    timeline.kernels = traces.only_kernels(launches([(GEMM, 0, 10 * S)])).kernels
    timeline.add(Event(START + 10, "tracing-off", "off"))
    text = screen_text(make_screen(timeline))
    assert ("·" * 60 in text, "busy 100%" in text, "tracing-off" in text) == (True, True, False)


def test_allocations_have_a_lane():
    assert "up to 3.0 MiB" in screen_text(make_screen(crowded()), 120, 70)


async def test_keys_sort_choose_and_zoom_to_microseconds():
    async with running(traces.training()) as user:
        assert names(user) == [GEMM.name, "elementwise_kernel<4,", "relu", "copy:"]
        await user.type("jj")
        assert ("Mean▼" in user.text, names(user)[0]) == (True, "elementwise_kernel<4,")
        await user.type("}}}\r")
        for sign in (
            "50us in view",
            "8.00 us from 10:00:15.065003",
            "grid 132, block 128",
            "┴10:00:15.06501",
        ):
            assert sign in user.text
        assert "25%" in user.text  # The memory, though no sample was taken in view.
        await user.type("))(")
        assert "8.00 us from 10:00:15.165003" in user.text
        await user.press(*["right"] * 14)
        assert "No kernel runs here" in user.text
        await user.press("escape", "escape", "0", "J", "J")
        assert (user.session.main.views["kernels"].options.chosen, "Kernels" in user.text) == (
            None,
            False,
        )


async def test_the_mouse_does_the_same():
    async with running(traces.profiled(), (120, 30)) as user:
        heading = user.target("kernel_order", "name").rect
        await user.click(heading.x + 1, heading.y)
        assert names(user)[:2] == ["elementwise_kernel<4,", "relu"]
        lanes = user.target("launches").rect
        await user.mouse(events.MouseScrollUp, lanes.x + 9, lanes.bottom - 1)
        assert user.state.viewport.span.duration == pytest.approx(0.00199 / 1.3)
        await user.click(lanes.x + 3, lanes.bottom - 1)
        assert "100 us from 0:00.000000" in user.text
        row = user.target("kernel_row", "0").rect
        await user.click(row.x + 5, row.y, times=2)
        assert user.session.main.views["kernels"].options.chosen[0] == ADD.name
        assert user.state.viewport.span.duration == pytest.approx(300e-6)


async def test_saving_a_view_between_samples_keeps_its_kernels():
    async with running(traces.training()) as user:
        await user.type("}}}\rS")
        await user.press("ctrl+u")
        await user.type("part.gpd\r")
        await user.see("Saved")
    saved = traces.rows_of(FileRecording([Path("part.gpd")]).timeline)
    assert {row[0] for row in saved} == {ADD, RELU, GEMM}


async def test_counters_open_on_their_table():
    async with running(traces.counted()) as user:
        assert all(sign in user.text for sign in ("Compute", "82%", "Hardware counters of 3"))
        await user.press("J")
        assert names(user) == [GEMM.name, "relu"]
        await user.press("+")
        assert "does not say when its kernels ran" in user.text


@pytest.mark.parametrize("source", [crowded, traces.profiled, traces.counted])
async def test_random_keys_clicks_and_resizes(source):
    pick = random.Random(source.__name__ + os.environ.get("GPUTUI_TEST_SEED", ""))
    async with running(source(), (100, 30)) as user:
        for _ in range(int(os.environ.get("GPUTUI_TEST_STEPS", "40"))):
            await act(user, pick)
            assert user.app.is_running


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        (files.captured("torch-trace.json"), "nvjet_sm90"),
        ("".join(files.ONEPROF.values()), "gemm<int, 2>"),  # Its samples are in the first second.
        (files.ATP, "blur"),
    ],
    ids=["torch", "oneprof", "atp"],
)
def test_the_screen_shows_the_kernels(read, content, shown):
    assert shown in "\n".join(draw(make_screen(read(content)), 120, 40).canvas.lines())


def test_on_a_narrow_screen_counters_leave_room_for_the_name(read):
    lines = draw(make_screen(read(files.captured("ncu-raw.csv"))), 80, 24).canvas.lines()
    assert any("horner<512, flo" in line and "262144" in line for line in lines)


def test_the_lanes_of_several_gpus_do_not_read_as_counts(read):
    content = files.trace(*(files.event("kernel", "k", 0, 5, device=n) for n in (0, 1)))
    assert "GPU 1 kern" in "".join(draw(make_screen(read(content)), 80, 24).canvas.lines())
