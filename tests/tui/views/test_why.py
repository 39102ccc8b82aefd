import re

import pytest
from textual import events

from gputui.model.stacks import REFUSED, Inspection
from tests.support.jobs import FIRST_PID, busy_timeline
from tests.support.starved_job import add_stacks, starved_timeline
from tests.support.timelines import START, make_timeline
from tests.tui.driving import ScriptedFeed, running

STARVED, NOTEBOOK = FIRST_PID + 1000, FIRST_PID + 2000


def chosen(user):
    """The line of details, above the flame graph's border."""
    return user.text.splitlines()[-3].strip("│ ")


def box_of(user, text):
    lines = user.text.splitlines()
    found = (it.rect for it in user.frame.targets if it.kind == "why_box")
    return next(it for it in found if text in lines[it.y][it.x : it.right])


async def test_a_file_shows_the_cause_and_its_line_in_the_workers_own_graph():
    async with running(starved_timeline(), (120, 40)) as user:
        await user.press("W")
        await user.see("data.py:41 in __getitem__")
        assert re.search(r"(?s)main thread  20% on a CPU.*2 loader workers  100%", user.text)
        assert chosen(user).startswith("70% data.py:41 in __getitem__")
        whole = box_of(user, "<module>:88").width
        assert box_of(user, "1. __getitem__:41").width == round(0.7 * whole)
        assert "Try " not in user.text
        await user.press("W")
        assert user.state.opened is None


async def test_keys_and_the_mouse_move_and_zoom():
    async with running(starved_timeline(), (120, 40)) as user:
        await user.press("W")
        await user.see("2 loader workers  100%")
        for key, start in (
            ("right", "30% data.py:37"),
            ("down", "30% PIL/Image.py in convert"),
            ("up", "30% data.py:37"),
            ("right", "30% data.py:37"),
        ):
            await user.press(key)
            assert chosen(user).startswith(start)
        await user.press("enter")
        assert box_of(user, "__getitem__:37 30%").width == box_of(user, "<module>:88").width
        await user.press("escape")
        assert box_of(user, "__getitem__:41")
        await user.click(*(backward := box_of(user, "main:56"))[:2])
        assert chosen(user).endswith("loss.backward()")
        await user.mouse(events.MouseScrollUp, *backward[:2])
        assert chosen(user).startswith("100% finetune.py:88")
        await user.click(*backward[:2], times=2)
        assert "main:52" not in user.text


async def test_the_graph_follows_the_cursor_and_the_selection():
    async with running(starved_timeline(), (120, 40)) as user:
        await user.type("W:5\r")
        await user.see("this range has no stacks of it. `gputui record --stacks`")
        await user.type(":40\r")
        await user.see("300 samples")
        await user.type("..")
        await user.see("60 samples")
        await user.press("escape")
        await user.see("1,200 samples")


async def test_a_live_job_is_sampled_only_while_it_is_looked_at():
    feed = ScriptedFeed(add_stacks(busy_timeline(4, 61), START + 30, START + 60), 31)
    async with running(feed, (120, 40)) as user:
        assert not feed.orders
        await user.press("W")
        assert feed.orders == [(STARVED, 11, 0)]
        await user.see("taking stacks, 10 s to go")
        feed.send_rows(15)
        await user.see("10s to 10:00:40")
        assert "data.py:41 in __getitem__" in user.text
        await user.press("j")
        await user.see("ipykernel")
        await user.press("escape")
        assert feed.orders[1:] == [(STARVED, 0, 0), (NOTEBOOK, 11, 0), (NOTEBOOK, 0, 0)]


async def test_a_paused_screen_takes_no_stacks_until_asked():
    async with running(feed := ScriptedFeed(busy_timeline(4, 30), 30)) as user:
        await user.type(" W")
        await user.see("r takes some now")
        assert not feed.orders
        await user.press("r")
        assert feed.orders == [(STARVED, 11, 0)]


async def test_it_takes_the_row_of_the_list_and_says_why_it_could_not_look():
    timeline, reason = busy_timeline(4, 30), "it is user2's, so \x1b[31mask them"
    seen = Inspection(START + 20, NOTEBOOK, None, 1, str(NOTEBOOK), on_gpu=True)
    timeline.stacks.extend([seen._replace(problem=REFUSED, explanation=reason)])
    async with running(timeline) as user:
        await user.type("P/ipykernel\rW")
        await user.see("Not seen: Its Python stacks: it is user2's, so")
        assert user.text.count("ask them") == 1
        assert "\x1b" not in "".join(user.frame.canvas.chars)
        await user.press("escape")
        assert user.state.opened == "jobs"


async def test_a_log_without_processes_is_explained_by_its_gpu():
    async with running(make_timeline({"gpu_util_pct": [20] * 60})) as user:
        await user.press("W")
        await user.see("GPU 0 waits 80% of the time")


@pytest.mark.parametrize("keys", ["", "z", "f"])
async def test_it_is_drawn_at_any_size(keys):
    async with running(starved_timeline(), (80, 24)) as user:
        await user.type(f"W{keys}")
        await user.see("Where the time goes")
        for width in (0, 3, 5, 20, 140):
            for height in (0, 2, 5, 8, 13, 60):
                lines = user.session.main.draw(width, height, colourless=False).canvas.lines()
                assert list(map(len, lines)) == [width] * height


async def test_without_stacks_the_load_takes_the_rows_that_the_text_leaves():
    async with running(busy_timeline(), (200, 50)) as user:
        await user.press("W")
        await user.see("has no stacks")
        assert user.target("why_time").rect.height >= 25
