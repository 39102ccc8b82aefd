"""The terminal until Textual is needed: for a dialog, the mouse, or any but the plainest keys."""

import asyncio
import shutil
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from gputui.native import signals, terminal
from gputui.tui.drawing.modes import Modes
from gputui.tui.session import Frontend, Session
from gputui.tui.ui import in_background

if TYPE_CHECKING:
    from textual.screen import Screen

T = TypeVar("T")
_KEYS = {
    **{bytes([code]): chr(code) for code in range(ord("!"), ord("~") + 1)},
    **{b" ": "space", b"\r": "enter", b"\x1b[A": "up", b"\x1b[B": "down"},
    **{b"\x1b[C": "right", b"\x1b[D": "left", b"\x1a": "ctrl+z"},
}
_CTRL_C = b"\x03"


class BareTerminal:
    """A `Frontend` that parses nothing. Input other than one of `_KEYS` goes to its successor."""

    in_dialog = False

    def __init__(self, session: Session, modes: Modes) -> None:
        self.modes = modes
        self._session, self._loop = session, asyncio.get_running_loop()
        self._is_over = asyncio.Event()
        self._successor: asyncio.Future[Frontend] = self._loop.create_future()
        self.unread, self.unread_at = b"", 0.0
        """The input that it could not handle, and when that came, by the monotonic clock."""

    async def wait(self) -> None:
        """Until Textual is needed, or the session has ended."""
        handlers = {
            "SIGWINCH": self._resize,
            "SIGTSTP": self.stop_job,
            "SIGCONT": self._resume,
        }
        for name, handler in handlers.items():
            for number in signals.known(name):
                self._loop.add_signal_handler(number, handler)
        self._resize()
        listening = self._loop.create_task(self._listen())
        await self._is_over.wait()
        listening.cancel()
        for number in signals.known(*handlers):
            self._loop.remove_signal_handler(number)

    def hand_over(self, successor: Frontend) -> None:
        self._session.frontend = successor
        self._successor.set_result(successor)
        if self._session.has_ended:
            successor.exit()

    def write(self, text: str) -> None:
        terminal.write(text)

    def after_input(self, callback: Callable[[], None]) -> None:
        self._loop.call_soon(callback)

    async def ask(self, dialog: "Screen[T]") -> T:
        self._is_over.set()
        return await (await asyncio.shield(self._successor)).ask(dialog)

    def theme_dialogs(self) -> None:
        """There are none yet."""

    def stop_job(self) -> None:
        self.modes.leave()
        terminal.stop_job()
        self._resume()

    def exit(self) -> None:
        self._is_over.set()

    async def _listen(self) -> None:
        try:
            while True:
                await in_background(terminal.wait_for_input)
                if self._is_over.is_set() or not self._take(terminal.read_input()):
                    break
            self._is_over.set()
        except Exception as error:
            self._session.crash(error)

    def _take(self, data: bytes) -> bool:
        """Whether it can go on."""
        if data in _KEYS:
            return not self._session.press(time.monotonic(), _KEYS[data])
        if data == _CTRL_C:
            self._session.exit()
        self.unread, self.unread_at = data, time.monotonic()
        return False

    def _resize(self) -> None:
        self._session.resize(*shutil.get_terminal_size())

    def _resume(self) -> None:
        self.modes.enter()
        self._resize()
        self._session.repaint()
