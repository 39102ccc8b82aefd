"""Signals, of which Windows has only a few."""

import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


def known(*names: str) -> tuple[signal.Signals, ...]:
    """Those of them that this system has. SIGBREAK is Windows' ctrl+break."""
    return tuple(signal.Signals[name] for name in names if name in signal.Signals.__members__)


ENDING = known("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
"""Those on which a recorder finishes its file and ends."""

if sys.platform == "win32":
    SENDABLE = {"Kill": signal.SIGTERM}

    def unblock_all() -> None:
        """None can be blocked."""

    def handle_in_loop(loop: "AbstractEventLoop", number: int, react: Callable[[], None]) -> None:
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(react))

else:
    SENDABLE = {"Terminate": signal.SIGTERM, "Interrupt": signal.SIGINT, "Kill": signal.SIGKILL}
    """What can be sent to any process, by its effect."""

    def unblock_all() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def handle_in_loop(loop: "AbstractEventLoop", number: int, react: Callable[[], None]) -> None:
        loop.add_signal_handler(number, react)
