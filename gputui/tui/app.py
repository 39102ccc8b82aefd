"""The Textual application: it passes keys and the mouse to the session, and shows its dialogs."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import TypeVar

from textual import events
from textual.app import ComposeResult, SuspendNotSupported
from textual.screen import Screen
from textual.theme import Theme as TextualTheme
from textual.worker import WorkerError

from gputui.native import terminal
from gputui.tui.bare_terminal import BareTerminal
from gputui.tui.drawing.painter import Palette, WidgetRow
from gputui.tui.input import Keyboard, Mouse, Typed
from gputui.tui.session import Session
from gputui.tui.textual_internals import PaintedApp

T = TypeVar("T")


class GputuiApp(PaintedApp, inherit_bindings=False):
    """The session's `Frontend`, from when it is laid out."""

    TITLE = "gputui"
    ENABLE_COMMAND_PALETTE = False  # It is opened through the keymap, like all else.
    ALLOW_SELECT = False

    def __init__(self, session: Session, bare: BareTerminal) -> None:
        self.session, self._bare = session, bare
        super().__init__()
        self.unread = bare.unread
        self.animation_level = "none"
        self.keyboard = Keyboard(self, self._handle_key)
        self._early: list[events.Event] | None = []
        """Input waits here until the first layout, before which a click would hit nothing."""
        self.theme_dialogs()

    def compose(self) -> ComposeResult:
        yield Mouse(self.session, self.session.main.gestures)

    def on_mount(self) -> None:
        self.call_after_refresh(self.call_later, self._take_over)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Resize):
            self.session.resize(*event.size)
        if self._early is not None and isinstance(event, events.InputEvent | events.Paste):
            self._early.append(event)
        elif not isinstance(event, Typed) or event.is_forwarded:
            await super().on_event(event)
        elif isinstance(event, events.Key) and event.key == "ctrl+c":
            self.session.exit()
        else:
            self.keyboard.waiting.put_nowait(event)

    @property
    def palette(self) -> Palette:
        return self.session.palette

    def claim_terminal(self) -> None:
        self._bare.modes.hand_over()

    def paint(self, widgets: Collection[WidgetRow], ending: str) -> None:
        self.session.paint(widgets, ending)

    def repaint(self) -> None:
        self.session.repaint()

    def crash(self, error: Exception) -> None:
        self.session.crash(error)

    @property
    def in_dialog(self) -> bool:
        return len(self.screen_stack) > 1

    def after_input(self, callback: Callable[[], None]) -> None:
        self.call_later(callback)

    async def ask(self, dialog: Screen[T]) -> T:
        try:
            answer: T = await self.run_worker(self.push_screen_wait(dialog)).wait()
        except WorkerError as error:  # The application is ending, and says why.
            raise asyncio.CancelledError from error
        return answer

    def stop_job(self) -> None:
        with suppress(SuspendNotSupported), self.suspend():
            terminal.stop_job()

    def theme_dialogs(self) -> None:
        shade, own = self.palette.colour, self.session.colour_theme
        roles = "accent", "danger", "text", "muted", "background", "surface", "selection"
        colours = {role: shade(role).get_truecolor().hex for role in roles}
        theme = TextualTheme(
            f"gputui-{own.name}",
            primary=colours["accent"],
            accent=colours["accent"],
            error=colours["danger"],
            foreground=colours["text"],
            background=colours["background"],
            surface=colours["surface"],
            panel=colours["selection"],
            dark=own.dark,
            variables={"text-muted": colours["muted"]},
        )
        self.register_theme(theme)
        self.theme = theme.name

    async def _take_over(self) -> None:
        self._bare.hand_over(self)
        self.run_worker(self.keyboard.run)  # type: ignore[arg-type]
        early, self._early = self._early or [], None
        for event in early:
            event.time = self._bare.unread_at or event.time  # A label marks its key's moment.
            await self.on_event(event)

    async def _handle_key(self, event: Typed) -> bool:
        if self.in_dialog:
            await super().on_event(event)
            return True
        session = self.session
        if isinstance(event, events.Paste):
            session.clear_message()
            return session.attempt(partial(session.controls.files.open_dropped, event.text))
        is_typed = event.is_printable and event.key != "space" and "+" not in event.key
        is_shifted = event.is_printable and event.key.startswith("shift+")
        names = [event.key] * (not is_typed) + [str(event.character)] * (is_typed or is_shifted)
        return session.press(event.time, *names)
