"""The contract with Textual's private names: each exists, and each override is still called."""

import ast
import gc
import inspect
from pathlib import Path

import pytest
from textual.app import App
from textual.screen import Screen
from textual.widgets import Static

from gputui.tui import textual_internals
from gputui.tui.views.why.view import WhyView
from tests.support.timelines import wandering_timeline
from tests.tui.driving import ScriptedFeed, running


def private_names(path):
    """Those that it reads or imports, and does not define."""
    used, defined = set(), set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Attribute):
            (defined if isinstance(node.ctx, ast.Store) else used).add(node.attr)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("textual"):
            used.update(node.module.split("."))
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            (used if node.name in vars(App) else defined).add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
    return {it for it in used - defined if it.startswith("_") and not it.startswith("__")}


def test_one_module_has_them_all():
    own = Path(textual_internals.__file__)
    others = {"_replace", "_asdict", "_exit", "_undo"}  # Of named tuples, os, and our Document.
    found = {path: private_names(path) - others for path in own.parent.rglob("*.py")}
    assert {path: names for path, names in found.items() if names} == {
        own: {
            *("_display", "_batch_count", "_compositor", "_handle_exception"),
            *("_key_thread", "_xterm_parser"),
        }
    }


def test_the_input_thread_is_still_ours_to_replace():
    """test_launch.py types into a real terminal, but would pass with Textual's own thread too."""
    driver = pytest.importorskip("textual.drivers.linux_driver").LinuxDriver
    source = inspect.getsource(driver)
    assert callable(driver.run_input_thread)
    for use in ("self.run_input_thread()", "self._key_thread = Thread(", "self.fileno ="):
        assert use in source
    assert "self._key_thread.join()" in inspect.getsource(driver.disable_input)


async def test_textual_draws_only_through_the_painter():
    async with running(wandering_timeline(5)) as user:
        before = user.text
        user.app.refresh(layout=True)
        await user.settle()
        assert (user.terminal.unread, "GPU 0" in before) == ([], True)
        await user.press("S")
        assert "quit" not in "".join(user.terminal.unread)
        assert "Anonymize" in user.text


async def test_a_toast_is_painted_stays_over_new_frames_and_leaves_no_trace():
    async with running(wandering_timeline(5)) as user:
        before = user.text
        user.app.notify("The job has ended", timeout=600)
        await user.see("The job has ended")
        await user.press("z", "z", "z", "S")
        await user.see(lambda: all(it in user.text for it in ("The job has ended", "Anonymize")))
        await user.press("escape")
        user.app.clear_notifications()
        await user.see(lambda: user.text == before)


async def test_ordinary_widgets_and_screens_are_painted():
    async with running(wandering_timeline(5)) as user:
        before, side = user.text, Static("Beside the graph")
        side.styles.dock, side.styles.width, side.styles.height = "right", 20, 3
        await user.app.mount(side)
        await user.see("Beside the graph")
        await side.remove()
        await user.see(lambda: user.text == before)
        await user.app.push_screen(screen := Screen())
        await screen.mount(Static("Alone"))
        await user.see(lambda: user.text.strip() == "Alone")
        await user.app.pop_screen()
        await user.see(lambda: user.text == before)


async def test_an_error_in_a_sample_ends_the_program_as_any_other_does():
    feed = ScriptedFeed(wandering_timeline(5), 5)

    async def send_nonsense():
        async with running(feed) as user:
            feed.send("no update")
            await user.settle()

    with pytest.raises(AttributeError, match="frames"):
        await send_nonsense()


async def test_running_out_of_memory_ends_it_without_a_traceback(capsys):
    def allocate():
        raise MemoryError

    async def run_out():
        async with running(wandering_timeline(5)) as user:
            user.app.call_later(allocate)
            await user.see("what will never come")

    with pytest.raises(MemoryError):
        await run_out()
    assert "Traceback" not in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("method", ["draw", "actions"])
async def test_a_crash_fails_a_test_at_once(monkeypatch, method):
    """Keys that the ended application never takes were once waited for without end."""

    async def press_on():
        async with running(wandering_timeline(5)) as user:
            monkeypatch.setattr(WhyView, method, lambda *_: 1 / 0)
            await user.type("Wjj")
            await user.see("what will never come")

    with pytest.raises(Exception, match="division by zero"):
        await press_on()
    gc.collect()  # The warnings would otherwise fall on another test.
