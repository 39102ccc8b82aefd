import re
import shlex

import pytest

import gputui
from gputui.control.protocol import Options, Plan, Progress
from gputui.errors import OUT_OF_MEMORY
from gputui.folders import rescue_folder
from gputui.sampling.client import Update
from gputui.tui.documents.document import rescue
from tests.support.timelines import START, save, wandering_timeline
from tests.tui.driving import ScriptedFeed, as_source, running


@pytest.fixture
def feed():
    return ScriptedFeed(wandering_timeline(900), 400)


def seconds(path):
    times = gputui.open(path).time.astype("int64") / 1000 - START
    return times[0], times[-1], len(times)


async def test_save_takes_the_range_that_was_visible_when_it_was_asked_for(feed, tmp_path):
    async with running(feed) as user:
        await user.press("+", "S")
        feed.send_rows(30)
        await user.type("seen\r")
        await user.see("Saved 2m30s")
    assert seconds(tmp_path / "seen.gpd") == (249, 399, 151)


@pytest.mark.parametrize(
    ("typed", "name", "start"),
    [("llama-3.1-8b", "llama-3.1-8b.gpd", b"\x89GPD"), ("x.jsonl", "x.jsonl", b'{"time"')],
)
async def test_a_saved_file_is_what_its_name_says(feed, tmp_path, typed, name, start):
    async with running(feed) as user:
        await user.type(f"S{typed}\r")
        await user.see("Saved")
    assert (tmp_path / name).read_bytes().startswith(start)


async def test_nothing_is_overwritten_without_a_yes(feed, tmp_path):
    (target := tmp_path / "old.gpd").write_text("precious")
    async with running(feed) as user:
        await user.type("Sold.gpd\r")
        assert "Replace the file?" in user.text
        await user.press("enter")
        assert (target.read_text(), "old.gpd" in user.text) == ("precious", True)
        await user.type("\ry")
        await user.see("Saved")
    assert len(gputui.open(target)) == 301


@pytest.mark.parametrize(
    ("name", "why"),
    [("no/x", "there is no folder"), ("/", "is a folder"), (" ", "give a file's name")],
)
async def test_a_bad_name_keeps_the_dialog_open(feed, name, why):
    async with running(feed) as user:
        await user.type(f"S{name}\r")
        assert why in " ".join(user.text.replace("│", "").split())
        assert user.app.in_dialog


async def test_export_follows_the_extension_and_can_anonymize(tmp_path):
    async with running(wandering_timeline(20)) as user:
        await user.type("Eplain\r")
        await user.see("plain.csv")
        await user.type("Ehidden.jsonl\t \r")
        await user.see((tmp_path / "hidden.jsonl").exists)
    assert len((tmp_path / "plain.csv").read_text().splitlines()) == 21
    assert '"host":{"name":null' in (tmp_path / "hidden.jsonl").read_text()


async def test_the_open_file_is_never_saved_over(tmp_path):
    path = save(wandering_timeline(20), tmp_path / "run.gpd")
    async with running(path) as user:
        await user.type("+Srun\r")
        assert "is the file being read" in user.text
        assert user.app.in_dialog
    assert len(gputui.open(path)) == 20


async def test_open_resets_the_view_and_new_returns_to_the_live_history(feed, tmp_path):
    (tmp_path / "runs").mkdir()
    save(wandering_timeline(20), tmp_path / "runs/first.gpd")
    async with running(feed) as user:
        await user.type("zhOru\r\r")
        await user.see("FILE  first.gpd")
        assert (user.state.preferences.view, user.panels.histograms) == ("standard", False)
        feed.send_rows(5)
        await user.press("N")
        assert ("● LIVE" in user.text, len(user.state.timeline)) == (True, 405)
        await user.press("N")
        assert "This clears 6m44s of history" in user.text
        await user.press("d")
        feed.send_rows(2)
        await user.settle()
        assert len(user.state.timeline) == 2


@pytest.mark.parametrize(
    "spell",
    [
        str,
        lambda p: shlex.quote(str(p)) + " ",
        lambda p: p.as_uri(),
        lambda p: str(p).replace(" ", "\\ "),
    ],
)
async def test_a_dropped_file_opens_and_keeps_the_display_options(feed, tmp_path, spell):
    path = save(wandering_timeline(20), tmp_path / "my run.gpd")
    async with running(feed) as user:
        await user.press("z", "h")
        await user.paste(spell(path))
        await user.see("FILE  my run.gpd")
        assert (user.state.preferences.view, user.panels.histograms) == ("graph", True)


async def test_what_cannot_be_opened_leaves_the_screen_as_it_was(feed, tmp_path):
    (tmp_path / "theirs.gpd").write_bytes(b"\1\2\3" * 99)
    async with running(feed) as user:
        for text in ("just some words", "two\n\nparagraphs", "file://[run.gpd"):
            await user.paste(text)
            assert "not a file on this machine" in user.text
        await user.paste("theirs.gpd")
        await user.see("GPUProfiler")
        assert "● LIVE" in user.text


async def test_a_recording_is_offered_the_monitors_own_interval(feed, tmp_path):
    feed.sampler.options = Options(0.25)
    async with running(feed) as user:
        await user.type("Rtake\r")
        assert feed.orders == [Plan(str(tmp_path / "take.gpd"), 0.25, 600)]


async def test_a_recording_shows_progress_fits_the_view_and_takes_later_labels(feed, tmp_path):
    path = tmp_path / "take.gpd"
    async with running(feed) as user:
        await user.type("Rtake\t50ms\r")
        assert "choose from 100ms to 1h" in user.text
        await user.press("ctrl+u")
        await user.type("1s\t2m\r")
        assert feed.orders == [Plan(str(path), 1.0, 120.0)]
        progress = Progress(str(path), START + 400, START + 430, 120, 31)
        feed.send_rows(31)
        feed.send(Update(progress=[progress]))
        await user.settle()
        assert all(it in user.text.splitlines()[0] for it in ("● REC", "0:30", "2:00", "take.gpd"))
        await user.press("R")
        assert feed.orders[-1] == "stop"
        save(wandering_timeline(431), path)
        feed.send(Update(progress=[Progress(**vars(progress) | {"stopped": True})]))
        await user.see("Recorded 30s")
        assert user.state.visible == (START + 400, START + 430)
        await user.press("left")
        await user.type("alate\r")
        assert [it.name for it in gputui.open(path).labels] == ["late"]
        assert user.state.preferences.record_duration == "2m"


async def test_rescued_data_is_offered_once(feed):
    async with running(feed) as user:
        assert rescue(user.state.live) is None
        await user.type("aspike\r")
        path = rescue(user.state.live)
    assert path.parent == rescue_folder()
    async with running(ScriptedFeed(wandering_timeline(5), 5)) as user:
        await user.see("Open the rescued data?")
        await user.press("o")
        await user.see("FILE")
        assert "spike" in user.text
    async with running(ScriptedFeed(wandering_timeline(5), 5)) as user:
        assert not user.app.in_dialog


async def test_registering_is_mentioned_once_on_a_desktop(monkeypatch):
    seen = []
    for display in ("", ":0", ":0"):
        monkeypatch.setenv("DISPLAY", display)
        async with running(wandering_timeline(5)) as user:
            seen.append("gputui register" in user.text)
    assert seen == [False, True, False]


@pytest.mark.parametrize(("key", "name"), [("S", "other"), ("R", "other"), ("R", "run")])
async def test_neither_saving_nor_recording_replaces_a_file_on_screen(tmp_path, key, name):
    shown, other = (save(wandering_timeline(20), tmp_path / f"{it}.gpd") for it in ("run", "other"))
    async with running(shown, overlay=as_source(other)) as user:
        await user.type(f"{key}{name}\r")
        assert re.search(r"(?s)the\W+file.+being.+read", user.text)


async def test_a_file_too_large_for_memory_leaves_the_monitor_running(feed, tmp_path, monkeypatch):
    def load(*_, **__):
        raise MemoryError

    monkeypatch.setattr("gputui.tui.documents.file.load", load)
    async with running(feed) as user:
        await user.paste(str(save(wandering_timeline(2), tmp_path / "huge.gpd")))
        await user.see(OUT_OF_MEMORY)
        assert "● LIVE" in user.text
