"""What actions and gestures are, and what they may ask of the application."""

import threading
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from gputui.tui.documents.document import Document
from gputui.tui.settings import Theme
from gputui.tui.widgets.frame import Frame, Target

if TYPE_CHECKING:
    from asyncio import TimerHandle

    from textual.screen import Screen

T = TypeVar("T")
Handler = Callable[[], object]
"""It may be asynchronous. A `GputuiError` that it raises becomes a message."""


class Pointer(NamedTuple):
    target: Target
    """What the button went down on, or the wheel is over."""
    x: int
    from_x: int = 0
    """Where a drag began."""
    is_secondary: bool = False
    steps: int = 0
    """Of the wheel: down and right are positive."""
    is_sideways: bool = False


class Gestures(NamedTuple):
    """What the mouse does on one kind of target. Those of `ANYWHERE` fill in for any left out."""

    click: Callable[[Pointer], object] | None = None
    double_click: Callable[[Pointer], object] | None = None
    drag: Callable[[Pointer], object] | None = None
    drop: Callable[[Pointer], object] | None = None
    wheel: Callable[[Pointer], object] | None = None


ANYWHERE = ""
WHEEL_ROWS = 3


class Ui(Protocol):
    read_only: bool
    colour_theme: Theme
    key_time: float
    """When the key that is being acted on was pressed, by the monotonic clock."""
    frame: Frame
    """The one on screen. Typed keys may have outrun it."""

    @property
    def in_dialog(self) -> bool: ...
    def ask(self, dialog: "Screen[T]") -> Awaitable[T]: ...
    def say(self, text: str, ink: str = "accent") -> None: ...
    def bell(self) -> None: ...
    def clear_message(self) -> None: ...
    def do(self, action: str) -> bool: ...
    def attempt(self, work: Handler) -> bool: ...
    def open_document(self, document: Document) -> None: ...
    def reset_views(self) -> None: ...
    def listen(self) -> None: ...
    def redraw(self) -> None: ...
    def repaint(self) -> None: ...
    def set_theme(self, theme: Theme) -> None: ...
    def set_timer(self, delay: float, callback: Callable[[], None]) -> "TimerHandle": ...
    def suspend(self) -> None: ...
    def exit(self) -> None: ...


def after(choices: Sequence[T], current: T) -> T:
    """In a circle. What is no choice is followed by the first."""
    return choices[(choices.index(current) + 1) % len(choices) if current in choices else 0]


async def in_background(work: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, it does not keep quitting waiting for a slow server."""
    import asyncio
    from concurrent.futures import Future

    result: Future[T] = Future()

    def run() -> None:
        result.set_running_or_notify_cancel()
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)
