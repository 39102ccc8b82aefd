"""The terminal until somebody touches it. A monitor that is only looked at never loads Textual."""

import asyncio
import shutil
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from gputui.native import signals, terminal
from gputui.tui.session import Frontend, Session
from gputui.tui.ui import in_background

if TYPE_CHECKING:
    from textual.screen import Screen

T = TypeVar("T")


class Unattended:
    """A `Frontend` that reads nothing: what is typed or clicked waits for its successor."""

    in_dialog = False

    def __init__(self, session: Session) -> None:
        self._session, self._loop = session, asyncio.get_running_loop()
        self._is_over = asyncio.Event()
        self._successor: asyncio.Future[Frontend] = self._loop.create_future()
        self.touched_at: float | None = None
        """When the input came that is waiting, by the monotonic clock."""
        self.was_stopped = False
        """The shell has had the terminal meanwhile."""

    async def wait(self) -> None:
        """For input, for anything else that takes Textual, or for the session's end."""
        handlers = {
            "SIGWINCH": self._resize,
            "SIGTSTP": self.action_suspend_process,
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

    def action_suspend_process(self) -> None:
        self._is_over.set()
        self._successor.add_done_callback(lambda _: self._session.suspend())

    def exit(self) -> None:
        self._is_over.set()

    async def _listen(self) -> None:
        await in_background(terminal.wait_for_input)
        self.touched_at = time.monotonic()
        self._is_over.set()

    def _resize(self) -> None:
        self._session.resize(*shutil.get_terminal_size())

    def _resume(self) -> None:
        self.was_stopped = True
        self._is_over.set()
