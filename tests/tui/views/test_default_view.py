"""What the screen answers before any key is pressed."""

import re
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from gputui.model.annotations import XID, Event
from gputui.model.samples import STATE
from gputui.model.system import State
from gputui.tui.documents.file import DEMO_PATH, Demo
from gputui.tui.drawing.canvas import role_of
from gputui.tui.settings import LAYOUTS
from tests.analysis.loads import play
from tests.reports.runs import NINE_LOADS
from tests.support.jobs import busy_timeline
from tests.support.timelines import START, make_timeline, wandering_timeline
from tests.tui.driving import ScriptedFeed, draw, make_screen, running, screen_text


def at_end(timeline):
    (main := make_screen(timeline)).state.viewport.cursor = timeline.span.end
    return main


def row_of(text, gpu):
    return re.search(rf"(?m)^[▸ ] +{gpu} .*", text)[0]


async def test_a_small_screen_says_what_is_wrong_what_is_free_and_whose_job_is_where():
    async with running(ScriptedFeed(busy_timeline(8), 300), (80, 24)) as user:
        header, band, *_, keys = user.text.splitlines()
        assert re.search("1 fault  2 free  1 held idle +CPU +41%  RAM 41%", header)
        assert "GPU 5: XID 79 at 10:02: the GPU has fallen off the bus" in band
        assert "fallen off the bus. Restart the machine" in row_of(user.text, 5)
        assert [n for n in range(8) if " free " in row_of(user.text, n)] == [4, 7]
        assert re.search(r"33/80 .* held idle 4m\+ +user2 ipykernel", row_of(user.text, 3))
        assert re.search("compute-bound +user1 pretrain.py", row_of(user.text, 0))
        assert re.match("▸.* host-bound +you +finetune.py", row_of(user.text, 2))
        assert "╭ GPU 2 H100  host-bound  waits" in user.text
        assert "more job" not in user.text
        assert "W why  P jobs" in keys


@pytest.mark.parametrize(
    ("gpus", "size", "panes"),
    [(1, (80, 24), 1), (2, (120, 35), 2), (8, (120, 35), 1), (4, (200, 50), 4), (8, (200, 50), 8)],
)
def test_all_panes_show_where_they_fit_and_else_one(gpus, size, panes):
    text = screen_text(at_end(busy_timeline(gpus, 60)), *size)
    assert len(re.findall(r"╭ (?:▸ )?GPU \d", text)) == panes
    assert "host CPU" not in text


@pytest.mark.parametrize("size", [(40, 12), (60, 20), (80, 24), (200, 50)])
def test_sixteen_gpus_keep_the_jobs_and_their_keys(size):
    text = screen_text(at_end(busy_timeline(16, 30)), *size)
    assert "W why  P jobs" in text
    assert re.search(r"(?m)^ +Job ", text)
    assert ("more ↑↓" in text) == (size[1] < 24)


def test_the_load_bar_has_the_sms_inside_the_busy_time():
    frame = draw(at_end(make_timeline({"gpu_util_pct": [80] * 9, "sm_active_pct": [30] * 9})))
    cells = zip(frame.canvas.chars[2], map(role_of, frame.canvas.inks[2]), strict=True)
    inks = [ink.partition(".")[0] for char, ink in cells if char == "▇"]
    assert inks == ["sm"] * 3 + ["gpu"] * 5 + ["border"] * 2


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"sm_active_pct": 0.8}, "hollow load"),
        ({"sm_active_pct": 90, "throttle": 0x20, "sm_clock_mhz": 900}, "throttled: hot"),
        ({"sm_active_pct": 90, "throttle": 0x04, "sm_clock_mhz": 900}, "power-capped"),
        ({STATE: State.LOST.value}, "the driver cannot reach this GPU. Restart the machine"),
    ],
)
def test_trouble_is_in_words(columns, words):
    timeline = make_timeline({k: [v] * 9 for k, v in ({"gpu_util_pct": 100} | columns).items()})
    assert words in row_of(screen_text(at_end(timeline), 80, 24), 0)


async def test_an_xid_outlasts_the_history_until_it_is_dismissed():
    timeline = make_timeline({"gpu_util_pct": [90] * 900, "mem_used_mib": [9000] * 900})
    for at, code in (5, 95), (895, 31):
        timeline.add(Event(START + at, XID, f"XID {code}: its meaning", "GPU-0", code))
    async with running(feed := ScriptedFeed(timeline, 10), (80, 24), history=60) as user:
        await user.see("1 fault")
        for _ in range(8):
            feed.send_rows(110)
            await user.settle()
        await user.see(lambda: user.state.timeline.span.start > START + 60)
        assert "XID 95 at 10:00: its meaning" in row_of(user.text, 0)
        await user.press("!")
        assert "XID" not in user.text
        feed.send_rows(10)
        await user.see("GPU 0: XID 31")
        assert "program fault" in row_of(user.text, 0)
        assert "1 fault" not in user.text


@pytest.mark.parametrize(
    ("old", "new"),
    [("idle", "compute-bound"), ("underfilled", "balanced"), ("compute-bound", "underfilled")],
)
async def test_no_row_keeps_the_verdict_of_the_load_before(old, new):
    async with running(feed := ScriptedFeed(play((old, 30), (new, 6)), 31), (200, 30)) as user:
        for count in range(32, 36):
            feed.send_rows(1)
            await user.see(lambda count=count: len(user.frame.timeline) == count)
            assert old not in row_of(user.text, 0)
        assert new in row_of(user.text, 0)


def test_a_gauge_that_is_zero_or_level_across_the_view_has_no_row():
    blip = np.where(np.arange(60) == 3, 40, 0)
    columns = {"gpu_util_pct": [50] * 60, "enc_util_pct": [0] * 60, "dec_util_pct": blip}
    columns |= {"sm_clock_mhz": [1980] * 60, "temp_c": np.arange(60) + 20}
    text = screen_text(at_end(make_timeline(columns)))
    assert re.findall(r"(?m)^│ ([A-Z]\w+)  ", text) == ["Temp", "Dec"]
    assert re.search("(?m)^╰─+ 59s ─", text)


def test_a_file_opens_on_its_whole_run():
    timeline = play(("compute-bound", 90), ("idle", 10))
    text = screen_text(main := make_screen(timeline))
    assert "whole run" in text
    assert re.search(" 90% .* compute-bound", row_of(text, 0))
    main.state.viewport.cursor = timeline.span.end
    assert re.search(" 0% ", row_of(screen_text(main), 0))
    assert re.search("mixed +you workload.py", row_of(screen_text(make_screen(NINE_LOADS)), 0))


def test_a_long_file_gets_its_verdict_from_the_phases_found_meanwhile():
    main = make_screen(play(("compute-bound", 45_000), ("idle", 5000)))
    assert re.search(" 90% .* judging", row_of(screen_text(main), 0))
    while main.state.phases.search_backlog(main.state.timeline):
        pass
    assert "compute-bound  in 90% of the range" in screen_text(main)


def test_unlike_gpus_are_named_even_on_a_small_screen():
    timeline = make_timeline({"gpu_util_pct": [5] * 3}, gpus=2)
    first, second = timeline.system.gpus
    gpus = first, replace(second, name="NVIDIA GeForce RTX 4090")
    timeline.system = replace(timeline.system, gpus=gpus)
    assert re.search(r"0 H100 .*\n +1 RTX 4090 ", screen_text(at_end(timeline), 80, 24))


async def test_a_line_hidden_in_an_earlier_run_has_a_way_back():
    async with running(busy_timeline(8, 30), (80, 24)) as user:
        assert "default view" not in user.text
        await user.type("ff")
        user.session.settings.save()
    async with running(ScriptedFeed(busy_timeline(8, 30), 30), (80, 24)) as user:
        assert "bksp default view" in user.text
        await user.press("backspace")
        assert ("default view" in user.text, "f─Memory" in user.text) == (False, True)


async def test_help_opens_on_tasks_and_the_palette_finds_kill():
    async with running(busy_timeline(1, 30), (80, 24)) as user:
        await user.press("?")
        assert re.search("To do this.*\n.*W +Learn why a job is slow", user.text)
        await user.press("escape", "ctrl+p")
        await user.type("kill\r")
        assert user.state.opened == "jobs"


@pytest.mark.parametrize("gpus", [0, 1, 3, 16])
def test_every_size_and_layout_keeps_to_the_screen(gpus):
    main, pick = (
        make_screen(busy_timeline(gpus, 20) if gpus else wandering_timeline(20, gpus=0)),
        Random(gpus),
    )
    panels, state = main.views["gpus"].panels, main.state
    for _ in range(80):
        panels.table, panels.enlarged = pick.choice([None, True, False]), pick.random() < 0.2
        state.preferences.view = pick.choice(["standard", *LAYOUTS])
        state.viewport.cursor, state.opened = (
            pick.choice([None, START + 15]),
            pick.choice([None, None, "jobs"]),
        )
        width, height = (
            pick.randrange(1, pick.choice([50, 220])),
            pick.randrange(1, pick.choice([12, 60])),
        )
        assert list(map(len, draw(main, width, height).canvas.lines())) == [width] * height


@pytest.mark.parametrize(("source", "others"), [(Demo, 1), (lambda: DEMO_PATH, 3)])
def test_the_row_names_the_job_that_the_verdict_is_about_and_not_the_largest(source, others):
    row = row_of(screen_text(make_screen(source())), 0)
    assert re.search(rf"host-bound +user2 \+{others} finetu", row)


async def test_a_narrow_list_gives_up_the_time_before_the_command_is_cut_short():
    async with running(ScriptedFeed(busy_timeline(8, 20), 20), (80, 24)) as user:
        (heading,) = [line for line in user.text.splitlines() if "Command" in line]
    assert (heading.index("Command") <= 80 - 22, "Time" in heading) == (True, False)
