"""Keeps the main screen up to date, and runs what actions and gestures ask for."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from gputui.errors import OUT_OF_MEMORY, GputuiError
from gputui.importers.hints import NO_HINTS, Hints
from gputui.tui.controls import Controls
from gputui.tui.controls.alerts import Alerts
from gputui.tui.documents.document import Document
from gputui.tui.documents.live import Live
from gputui.tui.drawing.painter import Painter, Palette, WidgetRow, colour_system
from gputui.tui.settings import Theme
from gputui.tui.state import Message
from gputui.tui.views import MainScreen

if TYPE_CHECKING:
    from textual.screen import Screen

T = TypeVar("T")
_MESSAGE_S, _READ_CHARS_PER_S = 4.0, 15
_BATCH_S = 0.4
"""Hosts answer at different moments, and one frame does for all that came within this."""


class Frontend(Protocol):
    """Whoever has the terminal: `BareTerminal` at first, and Textual once it is needed."""

    @property
    def in_dialog(self) -> bool: ...
    def write(self, text: str) -> None: ...
    def after_input(self, callback: Callable[[], None]) -> None: ...
    async def ask(self, dialog: "Screen[T]") -> T: ...
    def theme_dialogs(self) -> None: ...
    def stop_job(self) -> None: ...
    def exit(self) -> None: ...


class Session:
    """It is the `Ui` of the controls and views."""

    frontend: Frontend

    def __init__(
        self,
        main: MainScreen,
        theme: Theme,
        painter: Painter,
        *,
        start_live: Callable[[], Live],
        read_only: bool = False,
        hints: Hints = NO_HINTS,
    ) -> None:
        self.main, self.state, self.read_only = main, main.state, read_only
        self.colour_theme, self.palette = theme, Palette(theme, colour_system())
        self.key_time, self.has_ended = 0.0, False
        self.error: Exception | None = None
        """What ended it, to be raised once the terminal is restored."""
        self._painter, self._size = painter, painter.size
        self._is_plain = painter.ascii_only or self.palette.colourless
        self.frame = main.draw(*self._size, colourless=self._is_plain)
        self.controls = Controls(self, self.state, start_live, hints)
        self.alerts = Alerts(self, self.state)
        self._draw_is_due = self._is_batching = False
        self._message_timer: asyncio.TimerHandle | None = None
        self._tasks: set[asyncio.Future[Any]] = set()

    def start(self, frontend: Frontend) -> None:
        self.frontend, self._loop = frontend, asyncio.get_running_loop()
        self.main.start(self.controls)
        self.listen()
        self.alerts.start()
        self.attempt(self.controls.files.start)

    def exit(self) -> None:
        self.has_ended = True
        for task in self._tasks:
            task.cancel()
        self.frontend.exit()

    def crash(self, error: Exception) -> None:
        self.error = self.error or error
        self.exit()

    def listen(self) -> None:
        """To the live monitor's sampler."""
        if self.state.live:
            self.state.live.feed.wake = wake = partial(self.call_from_thread, self._receive)
            wake()

    def call_from_thread(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # The loop has just closed.
            self._loop.call_soon_threadsafe(self._run, callback)

    def set_timer(self, delay: float, callback: Callable[[], None]) -> asyncio.TimerHandle:
        return self._loop.call_later(delay, self._run, callback)

    def press(self, moment: float, *names: str) -> bool:
        """A key, by the first of its names that means something. As `do`."""
        self.clear_message()
        self.key_time = moment
        action = next(filter(None, map(self.main.shown.keymap.action, names)), None)
        return action is not None and self.do(action)

    def do(self, action: str) -> bool:
        """Whether it goes on in a dialog."""
        return self.attempt(self.main.actions()[action])

    def attempt(self, work: Callable[[], object]) -> bool:
        """Its errors become messages. Returns whether it is asynchronous, and so goes on."""
        with self._reporting():
            if inspect.isawaitable(rest := work()):
                # Never in Textual's context, so that every dialog can be made before it runs.
                self._tasks.add(task := Context().run(asyncio.ensure_future, rest))
                task.add_done_callback(self._finish)
                return True
        return False

    @property
    def in_dialog(self) -> bool:
        return self.frontend.in_dialog

    def ask(self, dialog: "Screen[T]") -> Awaitable[T]:
        return self.frontend.ask(dialog)

    def suspend(self) -> None:
        self.frontend.stop_job()

    def bell(self) -> None:
        self.frontend.write("\a")

    def open_document(self, document: Document) -> None:
        self.main.open(document)

    def reset_views(self) -> None:
        self.main.reset()

    def say(self, text: str, ink: str = "accent") -> None:
        """Until the next key or, unless it is an error, for as long as it takes to read."""
        self.state.message = Message(text, ink)
        if self._message_timer:
            self._message_timer.cancel()
        if ink != "danger":
            self._message_timer = self.set_timer(
                _MESSAGE_S + len(text) / _READ_CHARS_PER_S, self.clear_message
            )
        self.redraw()

    def clear_message(self) -> None:
        self.state.message = None
        self.redraw()

    def set_theme(self, theme: Theme) -> None:
        self.colour_theme, self.state.preferences.theme = theme, theme.name
        self.palette = Palette(theme, colour_system())
        self.frontend.theme_dialogs()
        self.repaint()

    def resize(self, width: int, height: int) -> None:
        if self._size != (width, height):
            self._size = width, height
            self.repaint()

    def redraw(self) -> None:
        """Once, after whatever input is already waiting."""
        if not self._draw_is_due:
            self._draw_is_due = True
            self.frontend.after_input(partial(self._run, self._draw))

    def repaint(self) -> None:
        """Every cell, not only those that changed."""
        self._painter.forget()
        self.redraw()

    def paint(self, widgets: Collection[WidgetRow] | None = None, ending: str = "") -> None:
        """The frame, under Textual's widgets. Without `widgets`, they stay as they are."""
        if self.frame.canvas.area[2:] != self._size:
            self.frame = self.main.draw(*self._size, colourless=self._is_plain)
        if text := self._painter.paint(self.frame.canvas, self.palette, widgets):
            self.frontend.write(text + ending)

    def _run(self, callback: Callable[[], object]) -> None:
        """The event loop would only log an error, and carry on."""
        try:
            if not self.has_ended:
                callback()
        except Exception as error:
            self.crash(error)

    def _finish(self, task: asyncio.Future[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            self._run(partial(self.attempt, task.result))

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except GputuiError as error:
            self.say(str(error), "danger")
        except MemoryError:
            self.say(OUT_OF_MEMORY, "danger")
        self.redraw()

    def _receive(self) -> None:
        if self.controls.recorder.receive():
            if not (self.state.live and self.state.live.recording.is_remote):
                self._advance()
            elif not self._is_batching:
                self._is_batching = True
                self.set_timer(_BATCH_S, self._advance)
        self.alerts.note_samples()

    def _advance(self) -> None:
        """Whatever else changes the screen asks for a whole frame, or is in a dialog."""
        self._is_batching = False
        if self._draw_is_due or self.in_dialog or self.state.document.pager:
            self._draw()
        else:
            self.frame = self.main.advance(self.frame)
            self.paint()

    def _draw(self) -> None:
        self._draw_is_due = False
        self.controls.paging.check()
        self.frame = self.main.draw(*self._size, colourless=self._is_plain)
        self.paint()
