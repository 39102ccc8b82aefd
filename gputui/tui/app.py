"""The Textual application: it joins keys, mouse and samples to the workbench, and draws it."""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import Context, copy_context
from functools import partial
from typing import Any

from rich.console import RenderableType
from textual import events
from textual.app import App, ComposeResult
from textual.driver import Driver
from textual.filter import LineFilter
from textual.screen import Screen
from textual.theme import Theme as TextualTheme
from textual.timer import Timer

from gputui.errors import GputuiError
from gputui.formats.hints import NO_HINTS, Hints
from gputui.tui import workbench
from gputui.tui.actions import SERIES_PREFIX
from gputui.tui.controls.files import Files
from gputui.tui.controls.fleet import Fleet
from gputui.tui.controls.kernels import Kernels
from gputui.tui.controls.labelling import Labelling
from gputui.tui.controls.looks import Looks
from gputui.tui.controls.mouse import Mouse
from gputui.tui.controls.navigation import Navigation
from gputui.tui.controls.pages import Pages
from gputui.tui.controls.recording import Recording
from gputui.tui.controls.saving import Saving
from gputui.tui.dashboard import Dashboard
from gputui.tui.documents.live import Live
from gputui.tui.drawing.painter import Cover, Painter
from gputui.tui.drawing.palette import Palette, colour_system
from gputui.tui.drawing.strips import AsciiOnly, Colourless
from gputui.tui.driver import driver_for
from gputui.tui.keyboard import Keyboard, Typed
from gputui.tui.themes import Theme

_MESSAGE_S, _READ_CHARS_PER_S = 4.0, 15
_GATHER_S = 0.4
"""Hosts answer at different moments, and one frame does for all that came within this."""


class GputuiApp(App[None], inherit_bindings=False):
    TITLE = "gputui"
    ENABLE_COMMAND_PALETTE = False  # It is opened through the keymap, like all else.
    ALLOW_SELECT = False

    def __init__(
        self,
        bench: workbench.Workbench,
        theme: Theme,
        *,
        start_live: Callable[[], Live],
        ascii_only: bool = False,
        read_only: bool = False,
        hints: Hints = NO_HINTS,
    ) -> None:
        self.terminal: Driver | None = None
        self._fallbacks: list[LineFilter] = [AsciiOnly()] if ascii_only else []
        self._fallbacks += [] if colour_system() else [Colourless()]
        self.screen_is_entered = False
        """By the first frame. Entering it again would clear it."""
        self.painter = Painter(ascii_only=ascii_only)
        super().__init__()
        self.animation_level = "none"
        self.bench, self.read_only, self.look = bench, read_only, theme
        self.key_time = 0.0
        """When the key that is being acted on was pressed, by the monotonic clock."""
        self.keyboard = Keyboard(self, self._take_typed)
        self.navigation, self.labelling, self.looks = Navigation(self), Labelling(self), Looks(self)
        self.files, self.recording = Files(self, start_live, hints), Recording(self)
        self._controls = [self.navigation, self.labelling, self.looks, self.files, self.recording]
        self.fleet, self.kernels, self.saving = Fleet(self), Kernels(self), Saving(self)
        self._controls += self.fleet, self.kernels, self.saving, Pages(self)
        self.dashboard = Dashboard(bench, self._palette(), Mouse(self), ascii_only=ascii_only)
        self._draw_is_due = self._is_gathering = False
        self._own_context = Context()
        self._message_timer: Timer | None = None
        self._theme_dialogs()

    def compose(self) -> ComposeResult:
        yield self.dashboard

    def on_mount(self) -> None:
        self._own_context = copy_context()
        self.run_worker(self.keyboard.run())
        self.run_worker(self.fleet.keep_fresh())
        self.recording.listen()
        self.attempt(self.files.begin)

    def get_driver_class(self) -> type[Driver]:
        return driver_for(self, super().get_driver_class())

    def get_line_filters(self) -> Sequence[LineFilter]:
        return self._fallbacks

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Resize) and not self.painter.fits(*event.size):
            self.painter.forget()
        if not isinstance(event, Typed) or event.is_forwarded:
            await super().on_event(event)
        elif isinstance(event, events.Key) and event.key == "ctrl+c":
            self.exit()
        else:
            self.keyboard.waiting.put_nowait(event)

    def stir(self) -> None:
        """May be called on any thread."""
        if self._loop and self.is_running:
            with suppress(RuntimeError):  # The loop has just closed.
                self._loop.call_soon_threadsafe(self._take_in, context=self._own_context)

    def _take_in(self) -> None:
        """Not as a message, whose way through Textual costs a tenth as much as the frame."""
        try:
            if self.is_running and self.recording.take_in():
                self._draw_samples()
        except Exception as error:
            self._handle_exception(error)

    def _draw_samples(self) -> None:
        if not (self.bench.live and self.bench.live.is_remote):
            self._draw()
        elif not self._is_gathering:
            self._is_gathering = True
            self.set_timer(_GATHER_S, self._draw_gathered)

    def do(self, action: str) -> bool:
        """Whether it goes on in a dialog."""
        if other := self.fleet.instead_of(action):
            return self.attempt(other)
        if action.startswith(SERIES_PREFIX):
            return self.attempt(partial(self.looks.cycle, action.removeprefix(SERIES_PREFIX)))
        return self.attempt(
            next(getattr(it, action) for it in self._controls if hasattr(it, action))
        )

    def attempt(self, work: Callable[[], object]) -> bool:
        """Its errors become messages. Returns whether it is asynchronous, and so goes on."""
        with self._reporting():
            if inspect.isawaitable(rest := work()):
                self.run_worker(self._finish(rest))
                return True
        return False

    def say(self, text: str, ink: str = "accent") -> None:
        """Until the next key or, unless it is an error, for as long as it takes to read."""
        self.bench.message = workbench.Message(text, ink)
        if self._message_timer:
            self._message_timer.stop()
        if ink != "danger":
            self._message_timer = self.set_timer(
                _MESSAGE_S + len(text) / _READ_CHARS_PER_S, self.hush
            )
        self.redraw()

    def hush(self) -> None:
        self.bench.message = None
        self.redraw()

    def redraw(self) -> None:
        """Once, after whatever input is already waiting."""
        if not self._draw_is_due:
            self._draw_is_due = self.call_later(self._draw)

    def repaint(self) -> None:
        """Every cell, not only those that changed."""
        self.painter.forget()
        self.redraw()

    def wear(self, theme: Theme) -> None:
        self.look, self.bench.preferences.theme = theme, theme.name
        self.dashboard.palette = self._palette()
        self._theme_dialogs()
        self.repaint()

    @property
    def in_dialog(self) -> bool:
        return len(self.screen_stack) > 1

    def _draw_gathered(self) -> None:
        self._is_gathering = False
        self._draw()

    def _draw(self) -> None:
        self._draw_is_due = False
        self.dashboard.draw()
        if self.terminal:
            self._paint()
        else:
            self.dashboard.refresh()

    def _display(self, screen: Screen[object], renderable: RenderableType | None) -> None:
        """Textual would send the whole screen, several times, to open or close a dialog."""
        if renderable is None or self._batch_count or not self.terminal:
            return
        if self.in_dialog:
            from gputui.tui.dialogs.covers import covers_of

            x, y = self.screen.outer_size.clamp_offset(self.cursor_position)
            self._paint(covers_of(self), f"\x1b[{y + 1};{x + 1}H")  # Input methods look there.
        else:
            self._paint({})

    def _paint(self, covers: Mapping[int, Cover] | None = None, ending: str = "") -> None:
        dashboard = self.dashboard
        if not (self.terminal and dashboard.is_mounted and dashboard.size):
            return
        if text := self.painter.paint(dashboard.canvas, dashboard.palette, covers):
            self.terminal.write(text + ending)

    async def _take_typed(self, event: Typed) -> bool:
        if self.in_dialog:
            await super().on_event(event)
            return True
        self.hush()
        if isinstance(event, events.Paste):
            return self.attempt(partial(self.files.open_dropped, event.text))
        self.key_time = event.time
        is_typed = event.is_printable and event.key != "space" and "+" not in event.key
        action = self.bench.keymap.action(str(event.character) if is_typed else event.key)
        if action is None and event.is_printable and event.key.startswith("shift+"):
            action = self.bench.keymap.action(str(event.character))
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
        self.redraw()

    def _palette(self) -> Palette:
        return Palette(self.look, colour_system())

    def _theme_dialogs(self) -> None:
        shade = self.dashboard.palette.colour
        roles = "accent", "danger", "text", "muted", "background", "surface", "selection"
        colours = {role: shade(role).get_truecolor().hex for role in roles}
        theme = TextualTheme(
            f"gputui-{self.look.name}",
            primary=colours["accent"],
            accent=colours["accent"],
            error=colours["danger"],
            foreground=colours["text"],
            background=colours["background"],
            surface=colours["surface"],
            panel=colours["selection"],
            dark=self.look.dark,
            variables={"text-muted": colours["muted"]},
        )
        self.register_theme(theme)
        self.theme = theme.name
