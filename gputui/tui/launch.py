"""Runs the screen on the real terminal, and leaves nothing behind."""

import gc
import math
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich.color import ColorSystem

from gputui.errors import GputuiError, cause
from gputui.formats.hints import Hints
from gputui.native import signals, terminal
from gputui.sampling.messages import Options
from gputui.text import count
from gputui.tui.documents.feed import Feed
from gputui.tui.documents.file import File
from gputui.tui.documents.live import Live
from gputui.tui.documents.rescue import rescue
from gputui.tui.drawing.palette import colour_system
from gputui.tui.first_frame import first_frame
from gputui.tui.lifeline import Lifeline
from gputui.tui.settings import Settings
from gputui.tui.themes import DEFAULT_THEME, Theme, load_theme
from gputui.tui.workbench import Message, Workbench
from gputui.units import parse_duration

if TYPE_CHECKING:
    from gputui.tui.app import GputuiApp
    from gputui.tui.documents.scraped import Scraped

_FIRST_SAMPLE_S = 0.4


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


def prepare(source: Feed | File, settings: Settings, choices: Choices) -> tuple[Workbench, Theme]:
    document = Live(source, _history(settings, choices)) if isinstance(source, Feed) else source
    bench = Workbench(document, settings, choices.scraped)
    bench.overlay, problem = choices.overlay, settings.problem
    try:
        theme = load_theme(choices.theme or settings.preferences.theme)
    except GputuiError as error:
        if choices.theme:
            raise
        theme, problem = load_theme(DEFAULT_THEME), f"{error}; using the default theme"
    bench.message = Message(problem, "danger") if problem else None
    if (wanted := choices.sampling.gpus) and not bench.fleet:
        if bench.live:
            bench.live.wait_for_sample(math.inf)
        bench.timeline.system.require_gpus(wanted)
        bench.hidden_gpus = {gpu.key for gpu in bench.gpus if gpu.index not in wanted}
    return bench, theme


def build_app(bench: Workbench, theme: Theme, settings: Settings, choices: Choices) -> "GputuiApp":
    _import_asyncio_lightly()
    from gputui.tui.app import GputuiApp

    return GputuiApp(
        bench,
        theme,
        start_live=lambda: Live(Feed(choices.sampling), _history(settings, choices)),
        ascii_only=choices.ascii_only,
        read_only=choices.read_only,
        hints=choices.hints,
    )


def run_screen(source: Feed | File, choices: Choices, say: Callable[[str], None]) -> int:
    """Returns the exit status."""
    settings = Settings()
    bench, theme = prepare(source, settings, choices)
    if bench.live:
        bench.live.wait_for_sample(_FIRST_SAMPLE_S)
    for number in signals.known("SIGTERM", "SIGHUP"):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    terminal.announce_colours()
    if colour_system() is ColorSystem.EIGHT_BIT:
        os.environ["TEXTUAL_COLOR_SYSTEM"] = "256"
    with first_frame(bench, theme, ascii_only=choices.ascii_only) as painter:
        app = build_app(bench, theme, settings, choices)
    app.screen_is_entered, app.painter = True, painter
    notes: list[str] = []
    lifeline = Lifeline(lambda: app.call_later(app.exit), lambda: _wind_up(app, settings, notes))
    gc.freeze()
    gc.enable()
    try:
        app.run()
    finally:
        lifeline.wind_up()
        terminal.wrap_lines_again()
    for note in notes:
        say(note)
    return lifeline.status or app.return_code or 0


def _import_asyncio_lightly() -> None:
    """It does without `ssl`, which would cost 3 MiB. A client of Prometheus can still import it."""
    if "ssl" not in sys.modules:
        sys.modules["ssl"] = None  # type: ignore[assignment]
        try:
            import asyncio  # noqa: F401
        finally:
            del sys.modules["ssl"]


def _history(settings: Settings, choices: Choices) -> float:
    return choices.history or parse_duration(settings.preferences.history)


def _wind_up(app: "GputuiApp", settings: Settings, notes: list[str]) -> None:
    bench = app.bench
    if live := bench.live:
        live.feed.close()
        if done := live.take_in().finished:
            recorded = f"Recorded {count(done.samples, 'sample')} to {done.path}"
            notes.append(f"gputui: {done.error}" if done.error else recorded)

    def keep_labels() -> None:
        for document in {bench.document, live or bench.document}:
            if not app.files.discards and (path := rescue(document)):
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
