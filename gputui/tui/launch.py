"""Runs the screen on the real terminal, and leaves nothing behind."""

import gc
import math
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich.color import ColorSystem

from gputui.analysis.jobs import EVERY_JOB, JobFilter
from gputui.control.protocol import Options
from gputui.errors import GputuiError, cause
from gputui.history.places import find_history
from gputui.importers.hints import Hints
from gputui.live.feed import Feed
from gputui.native import terminal
from gputui.native.terminal import TerminalGuard
from gputui.text import count
from gputui.tui.documents.document import rescue
from gputui.tui.documents.file import File
from gputui.tui.documents.live import Live
from gputui.tui.drawing.modes import LEAVE_ALL, Modes
from gputui.tui.drawing.painter import Painter, Palette, colour_system
from gputui.tui.settings import DEFAULT_THEME, Settings, Theme, load_theme
from gputui.tui.state import Message, ScreenState
from gputui.tui.views import ACTION_GROUPS, MainScreen, create_views

if TYPE_CHECKING:
    from gputui.tui.documents.scraped import Scraped
    from gputui.tui.session import Session

_FIRST_SAMPLE_S = 0.4
_GRACE_S = 2.0
_GC_AFTER_OBJECTS = 5000
"""More than a frame holds. With Python's own 700, each frame would be searched for garbage."""


@dataclass(frozen=True)
class Choices:
    """From the command line. None leaves it to the settings."""

    sampling: Options
    hints: Hints
    history: float | None = None
    theme: str | None = None
    overlay: File | None = None
    ascii_only: bool = False
    read_only: bool = False
    scraped: "Scraped | None" = None
    only: JobFilter = EVERY_JOB


def prepare(source: Feed | File, settings: Settings, choices: Choices) -> tuple[MainScreen, Theme]:
    document = _live(source, settings, choices) if isinstance(source, Feed) else source
    state = ScreenState(document, settings, choices.scraped)
    state.only = choices.only
    main = MainScreen(state, create_views())
    state.set_overlay(choices.overlay)
    problem = settings.problem
    try:
        theme = load_theme(choices.theme or settings.preferences.theme)
    except GputuiError as error:
        if choices.theme:
            raise
        theme, problem = load_theme(DEFAULT_THEME), f"{error}; using the default theme"
    state.message = Message(problem, "danger") if problem else None
    if (wanted := choices.sampling.gpus) and not state.opened:
        if state.live:
            state.live.wait_for_sample(math.inf)
        state.timeline.system.require_gpus(wanted)
        state.hidden_gpus = {gpu.key for gpu in state.gpus if gpu.index not in wanted}
    return main, theme


def build_session(
    main: MainScreen, theme: Theme, painter: Painter, settings: Settings, choices: Choices
) -> "Session":
    _import_asyncio_lightly()
    from gputui.tui.session import Session

    return Session(
        main,
        theme,
        painter,
        start_live=lambda: _live(Feed(choices.sampling), settings, choices),
        read_only=choices.read_only,
        hints=choices.hints,
    )


def run_screen(source: Feed | File, choices: Choices, say: Callable[[str], None]) -> int:
    """Returns the exit status."""
    settings = Settings(ACTION_GROUPS)
    main, theme = prepare(source, settings, choices)
    if main.state.live:
        main.state.live.wait_for_sample(_FIRST_SAMPLE_S)
    terminal.announce_colours()
    if colour_system() is ColorSystem.EIGHT_BIT:
        os.environ["TEXTUAL_COLOR_SYSTEM"] = "256"
    painter, modes, notes = Painter(ascii_only=choices.ascii_only), Modes(), list[str]()
    guard = ShutdownGuard(lambda: _clean_up(main.state, settings, notes))
    try:
        modes.enter()
        _draw_first_frame(main, theme, painter)
        session = build_session(main, theme, painter, settings, choices)
        import asyncio

        status = asyncio.run(_run(session, modes, guard))
    finally:
        modes.leave()
    terminal.wrap_lines_again()
    for note in notes:
        say(note)
    if session.error:
        raise session.error
    return status


async def _run(session: "Session", modes: Modes, guard: "ShutdownGuard") -> int:
    """Textual takes a quarter of the memory, so a live monitor does without it while it can."""
    from gputui.tui.bare_terminal import BareTerminal

    session.start(bare := BareTerminal(session, modes))
    guard.leave = lambda: session.call_from_thread(session.exit)
    try:
        if session.state.live and not guard.status:
            _imports_are_done()
            await bare.wait()
        if session.has_ended or guard.status:
            return guard.status
        gc.disable()
        from gputui.tui.app import GputuiApp

        app = GputuiApp(session, bare)
        _imports_are_done()
        await app.run_async()
        return guard.status or app.return_code or 0
    finally:
        session.has_ended = True
        guard.clean_up()


def _imports_are_done() -> None:
    gc.freeze()
    gc.set_threshold(_GC_AFTER_OBJECTS)
    gc.enable()


def _import_asyncio_lightly() -> None:
    """It does without `ssl`, which would cost 3 MiB. A client of Prometheus can still import it."""
    if "ssl" not in sys.modules:
        sys.modules["ssl"] = None  # type: ignore[assignment]
        try:
            import asyncio  # noqa: F401
        finally:
            del sys.modules["ssl"]


def _live(feed: Feed, settings: Settings, choices: Choices) -> Live:
    seconds = choices.history or settings.preferences.history_s
    place = None if choices.sampling.hosts else find_history()
    return Live(feed, seconds, place, read_only=choices.read_only)


def _clean_up(state: ScreenState, settings: Settings, notes: list[str]) -> None:
    if live := state.live:
        live.feed.close()
        if done := live.receive().finished:
            recorded = f"Recorded {count(done.samples, 'sample')} to {done.path}"
            notes.append(f"gputui: {done.error}" if done.error else recorded)

    def keep_labels() -> None:
        for document in {state.document, live or state.document}:
            if not state.discards and (path := rescue(document)):
                notes.append(f"Labels were not saved, so their data is kept in {path}")

    for step in (keep_labels, settings.save):
        try:
            step()
        except GputuiError as error:
            notes.append(f"gputui: {error}")
        except OSError as error:
            notes.append(
                f"gputui: cannot write {os.fsdecode(error.filename or '')}: {cause(error)}"
            )


def _draw_first_frame(main: MainScreen, theme: Theme, painter: Painter) -> None:
    """Before the imports that only later frames need."""
    palette, size = Palette(theme, colour_system()), shutil.get_terminal_size()
    frame = main.draw(*size, colourless=painter.ascii_only or palette.colourless)
    terminal.write(painter.paint(frame.canvas, palette))


class ShutdownGuard:
    """Ends the program in good order on a signal or a lost terminal, even with a stuck screen."""

    def __init__(self, clean_up: Callable[[], None]) -> None:
        """`clean_up` saves what must be saved, and runs once."""
        self._clean_up = clean_up
        self.leave: Callable[[], object] = lambda: None
        """Asks the screen to close."""
        self._once = threading.Lock()
        self._terminal = TerminalGuard()
        self.status = 0
        threading.Thread(target=self._watch, name="shutdown", daemon=True).start()

    def clean_up(self) -> None:
        """Whoever comes second waits until the process ends."""
        self._once.acquire()
        self._clean_up()

    def _watch(self) -> None:
        self.status = 128 + self._terminal.wait_for_ending()
        self.leave()
        time.sleep(_GRACE_S)
        from gputui.exporters.saving import remove_unfinished

        try:
            self.clean_up()
        finally:
            self._terminal.restore(LEAVE_ALL)
            remove_unfinished()
            os._exit(self.status)
