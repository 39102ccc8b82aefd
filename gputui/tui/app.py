"""The Textual application: it joins keys, mouse and samples to the main screen, and draws it."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.screen import Screen
from textual.theme import Theme as TextualTheme
from textual.timer import Timer

from gputui.errors import OUT_OF_MEMORY, GputuiError
from gputui.importers.hints import NO_HINTS, Hints
from gputui.tui.controls import Controls
from gputui.tui.controls.alerts import Alerts
from gputui.tui.documents.document import Document
from gputui.tui.documents.live import Live
from gputui.tui.drawing.canvas import Canvas
from gputui.tui.drawing.painter import Palette, colour_system
from gputui.tui.input import Keyboard, Mouse, Typed
from gputui.tui.settings import Theme
from gputui.tui.state import Message
from gputui.tui.textual_internals import PaintedApp
from gputui.tui.views import MainScreen

T = TypeVar("T")
_MESSAGE_S, _READ_CHARS_PER_S = 4.0, 15
_BATCH_S = 0.4
"""Hosts answer at different moments, and one frame does for all that came within this."""


class GputuiApp(PaintedApp, inherit_bindings=False):
    """It is the `Ui` of the controls and views."""

    TITLE = "gputui"
    ENABLE_COMMAND_PALETTE = False  # It is opened through the keymap, like all else.
    ALLOW_SELECT = False

    def __init__(
        self,
        main: MainScreen,
        theme: Theme,
        *,
        start_live: Callable[[], Live],
        ascii_only: bool = False,
        read_only: bool = False,
        hints: Hints = NO_HINTS,
    ) -> None:
        super().__init__(Palette(theme, colour_system()), ascii_only=ascii_only)
        self.animation_level = "none"
        self.main, self.state, self.read_only = main, main.state, read_only
        self.colour_theme, self.key_time = theme, 0.0
        self._is_plain = ascii_only or self.palette.colourless
        self.frame = main.draw(0, 0, colourless=self._is_plain)
        self.controls = Controls(self, self.state, start_live, hints)
        self.alerts = Alerts(self, self.state)
        self.keyboard, self._mouse = Keyboard(self, self._handle_key), Mouse(self, main.gestures)
        self._draw_is_due = self._is_batching = False
        self._message_timer: Timer | None = None
        self._theme_dialogs()

    def compose(self) -> ComposeResult:
        yield self._mouse

    def on_mount(self) -> None:
        self._event_loop, self._own_context = asyncio.get_running_loop(), copy_context()
        self.run_worker(self.keyboard.run())
        self.main.start(self.controls)
        self.listen()
        self.alerts.start()
        self.attempt(self.controls.files.start)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Resize) and not self.painter.fits(*event.size):
            self.painter.forget()
        if not isinstance(event, Typed) or event.is_forwarded:
            await super().on_event(event)
        elif isinstance(event, events.Key) and event.key == "ctrl+c":
            self.exit()
        else:
            self.keyboard.waiting.put_nowait(event)

    def listen(self) -> None:
        """To the live monitor's sampler."""
        if self.state.live:
            self.state.live.feed.wake = self._wake
            self._wake()

    def do(self, action: str) -> bool:
        """Whether it goes on in a dialog."""
        return self.attempt(self.main.actions()[action])

    def ask(self, dialog: Screen[T]) -> Awaitable[T]:
        return self.push_screen_wait(dialog)

    def open_document(self, document: Document) -> None:
        self.main.open(document)

    def reset_views(self) -> None:
        self.main.reset()

    def attempt(self, work: Callable[[], object]) -> bool:
        """Its errors become messages. Returns whether it is asynchronous, and so goes on."""
        with self._reporting():
            if inspect.isawaitable(rest := work()):
                self.run_worker(self._finish(rest))
                return True
        return False

    def say(self, text: str, ink: str = "accent") -> None:
        """Until the next key or, unless it is an error, for as long as it takes to read."""
        self.state.message = Message(text, ink)
        if self._message_timer:
            self._message_timer.stop()
        if ink != "danger":
            self._message_timer = self.set_timer(
                _MESSAGE_S + len(text) / _READ_CHARS_PER_S, self.clear_message
            )
        self.redraw()

    def clear_message(self) -> None:
        self.state.message = None
        self.redraw()

    def redraw(self) -> None:
        """Once, after whatever input is already waiting."""
        if not self._draw_is_due:
            self._draw_is_due = self.call_later(self._draw)

    def repaint(self) -> None:
        """Every cell, not only those that changed."""
        self.painter.forget()
        self.redraw()

    def set_theme(self, theme: Theme) -> None:
        self.colour_theme, self.state.preferences.theme = theme, theme.name
        self.palette = Palette(theme, colour_system())
        self._theme_dialogs()
        self.repaint()

    @property
    def in_dialog(self) -> bool:
        return len(self.screen_stack) > 1

    def current_canvas(self) -> Canvas | None:
        if not (self._mouse.is_mounted and (size := self._mouse.size)):
            return None
        if self.frame.canvas.area[2:] != size:
            self.frame = self.main.draw(*size, colourless=self._is_plain)
        return self.frame.canvas

    def _wake(self) -> None:
        """May be called on any thread."""
        if self.is_running:
            with suppress(RuntimeError):  # The loop has just closed.
                self._event_loop.call_soon_threadsafe(self._receive, context=self._own_context)

    def _receive(self) -> None:
        """Not as a message, whose way through Textual costs a tenth as much as the frame."""
        try:
            if self.is_running and self.controls.recorder.receive():
                self._draw_samples()
            self.alerts.note_samples()
        except Exception as error:
            self.crash(error)

    def _draw_samples(self) -> None:
        if not (self.state.live and self.state.live.recording.is_remote):
            self._advance()
        elif not self._is_batching:
            self._is_batching = True
            self.set_timer(_BATCH_S, self._draw_batched)

    def _draw_batched(self) -> None:
        self._is_batching = False
        self._advance()

    def _advance(self) -> None:
        """Whatever else changes the screen asks for a whole frame, or is in a dialog."""
        if self._draw_is_due or self.in_dialog or self.state.document.pager:
            self._draw()
        else:
            self.frame = self.main.advance(self.frame)
            self.paint()

    def _draw(self) -> None:
        self._draw_is_due = False
        self.controls.paging.check()
        size = self._mouse.size if self._mouse.is_mounted else (0, 0)
        self.frame = self.main.draw(*size, colourless=self._is_plain)
        self.paint()

    async def _handle_key(self, event: Typed) -> bool:
        if self.in_dialog:
            await super().on_event(event)
            return True
        self.clear_message()
        if isinstance(event, events.Paste):
            return self.attempt(partial(self.controls.files.open_dropped, event.text))
        self.key_time = event.time
        is_typed = event.is_printable and event.key != "space" and "+" not in event.key
        keymap = self.main.shown.keymap
        action = keymap.action(str(event.character) if is_typed else event.key)
        if action is None and event.is_printable and event.key.startswith("shift+"):
            action = keymap.action(str(event.character))
        return action is not None and self.do(action)

    async def _finish(self, rest: Awaitable[Any]) -> None:
        with self._reporting():
            await rest

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except GputuiError as error:
            self.say(str(error), "danger")
        except MemoryError:
            self.say(OUT_OF_MEMORY, "danger")
        self.redraw()

    def _theme_dialogs(self) -> None:
        shade = self.palette.colour
        roles = "accent", "danger", "text", "muted", "background", "surface", "selection"
        colours = {role: shade(role).get_truecolor().hex for role in roles}
        theme = TextualTheme(
            f"gputui-{self.colour_theme.name}",
            primary=colours["accent"],
            accent=colours["accent"],
            error=colours["danger"],
            foreground=colours["text"],
            background=colours["background"],
            surface=colours["surface"],
            panel=colours["selection"],
            dark=self.colour_theme.dark,
            variables={"text-muted": colours["muted"]},
        )
        self.register_theme(theme)
        self.theme = theme.name
