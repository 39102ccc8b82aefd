"""Keys and the mouse, on their way to the actions and gestures."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial

from textual import events, on
from textual.app import App
from textual.message_pump import MessagePump

from gputui.tui.drawing.canvas import NOWHERE
from gputui.tui.textual_internals import CanvasWidget
from gputui.tui.ui import ANYWHERE, Gestures, Pointer, Ui
from gputui.tui.widgets.frame import Target

Typed = events.Key | events.Paste
_TIMEOUT_S = 0.5
_LEFT, _RIGHT = 1, 3


class Keyboard:
    """Keeps keys in order. Over a slow link they come in bursts, faster than a dialog opens."""

    def __init__(self, app: App[None], handle: Callable[[Typed], Awaitable[bool]]) -> None:
        """`handle` says whether what it did may open, close or change a dialog."""
        self._app, self._handle = app, handle
        self.waiting: asyncio.Queue[Typed] = asyncio.Queue()

    async def run(self) -> None:
        await self.settle()  # A key may have asked for a dialog already.
        while True:
            if await self._handle(await self.waiting.get()):
                await self.settle()
            self.waiting.task_done()

    async def settle(self) -> None:
        """Until messages have bubbled up, and what they led to has the focus."""
        seen = None
        while seen != (now := (self._app.screen, self._app.focused)):
            seen = now
            for _ in range(2):
                for node in (self._app.focused or self._app.screen).ancestors_with_self:
                    await _drain(node)


async def _drain(node: MessagePump) -> None:
    done = asyncio.Event()
    # A widget that is being removed drops its messages.
    if node.call_later(done.set):
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(done.wait(), _TIMEOUT_S)


class Mouse(CanvasWidget):
    """Finds what the pointer is on in the frame, and runs that kind of target's gesture."""

    def __init__(self, ui: Ui, gestures: Callable[[], Mapping[str, Gestures]]) -> None:
        super().__init__()
        self._ui, self._gestures = ui, gestures
        self._pressed: Pointer | None = None
        self._first_click: Pointer | None = None
        self._is_dragging = False

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._ui.key_time, self._is_dragging = time.monotonic(), False
        self._pressed = self._pointer(event) if event.button == _LEFT else None

    def on_mouse_move(self, event: events.MouseMove) -> None:
        pressed = self._pressed
        if pressed and event.button == _LEFT and (self._is_dragging or event.x != pressed.x):
            self._is_dragging = True
            self._run(lambda it: it.drag, pressed._replace(x=event.x))

    def on_mouse_up(self, event: events.MouseUp) -> None:
        if self._pressed and self._is_dragging:
            self._run(lambda it: it.drop, self._pressed._replace(x=event.x))

    def on_click(self, event: events.Click) -> None:
        was_dragging, self._pressed, self._is_dragging = self._is_dragging, None, False
        if was_dragging:
            return
        self._ui.clear_message()
        if event.chain % 2 == 0 and event.button == _LEFT and self._first_click:
            self._run(lambda it: it.double_click, self._first_click)
        else:
            self._first_click = self._pointer(event)
            self._run(lambda it: it.click, self._first_click)

    @on(events.MouseScrollUp)
    @on(events.MouseScrollDown)
    @on(events.MouseScrollLeft)
    @on(events.MouseScrollRight)
    def turn_wheel(self, event: events.MouseEvent) -> None:
        event.stop()
        self._ui.key_time = event.time
        steps = -1 if isinstance(event, events.MouseScrollUp | events.MouseScrollLeft) else 1
        is_across = event.shift or isinstance(
            event, events.MouseScrollLeft | events.MouseScrollRight
        )
        self._run(
            lambda it: it.wheel, self._pointer(event)._replace(steps=steps, is_sideways=is_across)
        )

    def _pointer(self, event: events.MouseEvent) -> Pointer:
        target = self._ui.frame.target_at(event.x, event.y) or Target(NOWHERE, ANYWHERE)
        return Pointer(target, event.x, event.x, is_secondary=event.button == _RIGHT)

    def _run(
        self, pick: Callable[[Gestures], Callable[[Pointer], object] | None], pointer: Pointer
    ) -> None:
        gestures = self._gestures()
        if gesture := pick(gestures.get(pointer.target.kind, Gestures())) or pick(
            gestures[ANYWHERE]
        ):
            self._ui.attempt(partial(gesture, pointer))
