"""Ends the program in good order on a signal or a lost terminal, even if the screen is stuck."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from gputui.native.terminal import Watch
from gputui.tui.first_frame import LEAVE_SCREEN

_PATIENCE_S = 2.0
_LEAVE_MODES = (
    "\x1b[?1000l\x1b[?1003l\x1b[?1015l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?2048l\x1b[<u"
)


class Lifeline:
    def __init__(self, leave: Callable[[], object], wind_up: Callable[[], None]) -> None:
        """`leave` asks the screen to close. `wind_up` saves what must be saved, and runs once."""
        self._leave, self._wind_up = leave, wind_up
        self._once = threading.Lock()
        self._terminal = Watch()
        self.status = 0
        threading.Thread(target=self._watch, name="lifeline", daemon=True).start()

    def wind_up(self) -> None:
        """Whoever comes second waits until the process ends."""
        self._once.acquire()
        self._wind_up()

    def _watch(self) -> None:
        self.status = 128 + self._terminal.wait_for_ending()
        with suppress(RuntimeError):
            self._leave()
        time.sleep(_PATIENCE_S)
        try:
            self.wind_up()
        finally:
            self._terminal.restore(_LEAVE_MODES + LEAVE_SCREEN)
            os._exit(self.status)
