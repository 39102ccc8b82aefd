import asyncio
import re
import time

import numpy as np
import pytest

import gputui
from gputui.model.annotations import Label
from gputui.tui.documents.document import to_offer
from tests.support.timelines import (
    START,
    card_beside_integrated_gpu,
    make_timeline,
    save,
    wandering_timeline,
)
from tests.tui.driving import ScriptedFeed, running


@pytest.fixture
def path(tmp_path):
    columns = {"gpu_util_pct": [0] * 100 + [100] * 101, "sm_active_pct": [0] * 100 + [1] * 101}
    timeline = make_timeline(columns | {"power_w": [360] * 201, "mem_used_mib": range(201)})
    timeline.add(Label("train", START + 120, START + 180))
    return save(timeline, tmp_path / "run.gpd")


def stored(path):
    return [(it.name, round(it.start_s), round(it.end_s)) for it in gputui.open(path).labels]


async def test_a_live_label_is_stamped_when_the_key_was_pressed():
    feed = ScriptedFeed(wandering_timeline(100), 10)
    async with running(feed) as user:
        live = user.state.live
        before = live.recording.at(time.monotonic())
        await user.press("a")
        after = live.recording.at(time.monotonic())
        await asyncio.sleep(0.05)
        await user.type("epoch 3\r")
        (label,) = feed.orders
        assert (label.name, label.is_instant) == ("epoch 3", True)
        assert START + 9 <= before <= label.start <= after


async def test_a_label_added_while_paused_says_where_it_went():
    async with running(feed := ScriptedFeed(wandering_timeline(100), 10)) as user:
        await user.press("space")
        feed.send_rows(5)
        await user.type("alate\r")
        assert "which is after this view" in user.text


async def test_a_typed_label_is_kept_before_it_leaves_the_history():
    feed = ScriptedFeed(wandering_timeline(100), 10)
    async with running(feed, history=20) as user:
        await user.type("aearly\r")
        for _ in range(4):
            feed.send_rows(15)
            await user.settle()
        assert "leaving the history" in user.text
    [kept] = map(gputui.open, to_offer())
    assert [label.name for label in kept.labels] == ["early"]
    assert kept.elapsed_s[0] < kept.labels[0].start_s < kept.elapsed_s[-1]


async def test_labels_are_added_renamed_moved_removed_and_undone_in_the_file(path):
    samples = path.read_bytes()
    async with running(path) as user:
        await user.type(":20\rafirst\r")
        assert stored(path) == [("first", 20, 20), ("train", 120, 180)]
        await user.type("Lewarm up\t10\t50\r")
        assert stored(path) == [("warm up", 10, 50), ("train", 120, 180)]
        await user.press("down", "d")
        assert stored(path) == [("warm up", 10, 50)]
        await user.press("escape", "u", "u")
        assert stored(path) == [("first", 20, 20), ("train", 120, 180)]
        await user.press("u", "u")
        assert (stored(path), "nothing to undo" in user.text) == ([("train", 120, 180)], True)
    assert path.read_bytes().startswith(samples)
    assert gputui.open(path).warnings == []


async def test_a_selection_and_a_phase_become_ranges(path):
    async with running(path) as user:
        await user.type(":10\r...aramp\r")
        await user.type(":150\rA\r")
        ramp, phase, _ = stored(path)
        assert (ramp[:2], ramp[2] > 14, phase) == (("ramp", 10), True, ("underfilled", 99, 200))


async def test_the_mouse_moves_resizes_renames_and_removes(path):
    async with running(path) as user:
        rect, _, _, ruler = user.target("label")
        shift = 10 * ruler.cell_seconds
        await user.drag(rect.x + 4, rect.x - 6, rect.y)
        assert stored(path) == [("train", round(120 - shift), round(180 - shift))]
        rect = user.target("label").rect
        await user.drag(rect.right - 1, rect.right + 9, rect.y)
        assert stored(path) == [("train", round(120 - shift), 180)]
        await user.click(rect.x + 3, rect.y, times=2)
        await user.type("eval\r")
        assert stored(path)[0][0] == "eval"
        await user.press("escape")
        await user.click(rect.x + 3, rect.y, button=3)
        await user.press("down", "enter")
        assert stored(path) == []
        await user.click(ruler.x_of(START + 50), 9, button=3)
        await user.type("here\r")
        assert stored(path)[0][1] == pytest.approx(50, abs=ruler.cell_seconds)


async def test_the_list_has_figures_and_zooms(path):
    async with running(path) as user:
        await user.press("L")
        assert re.search(r"train +10:02:00 +1m +100% +100% +180 MiB +– +– +6.00 Wh", user.text)
        await user.press("enter")
        assert user.state.visible == (START + 117, START + 183)


async def test_the_list_marks_estimates_and_leaves_an_integrated_gpu_out_of_the_load():
    timeline = card_beside_integrated_gpu()
    timeline.add(Label("train", START, START + 20))
    timeline.add(Label("saved", START + 5, START + 5))
    async with running(timeline) as user:
        await user.press("L")
        assert re.search(r"train +10:00:00 +20s +~90% +~90% +~300 MiB +– +– +~1.00 Wh", user.text)
        assert re.search(r"saved +10:00:05 +instant +~90% +~90% +~300 MiB +– ", user.text)


async def test_a_label_in_a_gap_has_no_figures():
    timeline = make_timeline({"gpu_util_pct": [70] * 4, "power_w": [90] * 4}, times=[0, 1, 99, 100])
    timeline.add(Label("asleep", START + 20, START + 50))
    async with running(timeline) as user:
        await user.press("L")
        assert re.search(r"asleep +10:00:20 +30s( +–){4}", user.text)


async def test_markup_and_escapes_stay_text_in_every_dialog():
    timeline = wandering_timeline(20)
    timeline.add(Label("[/x]\x1b[2J学\n[b]", START, START + 19))
    async with running(timeline) as user:
        for keys in (("v",), ("L",), ("e",)):
            await user.press(*keys)
            assert "[/x]?[2J学 [b]" in user.text
        await user.press("escape", "escape", "v")
        await user.click(*user.target("label").rect[:2], button=3)
        assert "─ [/x]?[2J学 [b] ─" in user.text


async def test_read_only_leaves_the_file_and_asks_before_quitting(path):
    before = path.read_bytes()
    async with running(path, read_only=True) as user:
        await user.type("anote\rq")
        assert "run.gpd has 1 label that no file holds" in user.text
        await user.press("c")
        assert user.app.is_running
    assert path.read_bytes() == before


async def test_a_label_that_cannot_be_stored_stays_and_says_so(path):
    async with running(path) as user:
        path.unlink()
        await user.type("anote\r")
        assert "The label is not in the file" in user.text
        assert [it.name for it in user.state.document.unsaved_labels()] == ["note"]


async def test_an_energy_with_a_hole_says_so_in_the_list_and_the_inspector():
    timeline = make_timeline({"gpu_util_pct": [70] * 21, "power_w": [360] * 11 + [np.nan] * 10})
    timeline.add(Label("a long name for the whole of the run", START, START + 20))
    async with running(timeline, (80, 24)) as user:
        await user.press("L")
        assert "1.00 Wh (partial)" in user.text
        await user.press("enter")
        assert "Energy 1.00 Wh (partial)" in user.text
