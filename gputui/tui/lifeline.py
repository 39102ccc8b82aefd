"""Ends the program in good order on a signal or a lost terminal, even if the screen is stuck."""

import os
import select
import signal
import termios
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from gputui.tui.first_frame import LEAVE_SCREEN

_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGQUIT)
_PATIENCE_S = 2.0
_LEAVE_MODES = (
    "\x1b[?1000l\x1b[?1003l\x1b[?1015l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?2048l\x1b[<u"
)


class Lifeline:
    def __init__(self, leave: Callable[[], object], wind_up: Callable[[], None]) -> None:
        """`leave` asks the screen to close. `wind_up` saves what must be saved, and runs once."""
        self._leave, self._wind_up = leave, wind_up
        self._once = threading.Lock()
        self._signals, self._signalled = os.pipe()
        self._attributes = termios.tcgetattr(0)
        self.status = 0
        for number in _SIGNALS:
            signal.signal(number, lambda number, _: os.write(self._signalled, bytes([number])))
        threading.Thread(target=self._watch, name="lifeline", daemon=True).start()

    def wind_up(self) -> None:
        """Whoever comes second waits until the process ends."""
        self._once.acquire()
        self._wind_up()

    def _watch(self) -> None:
        poll = select.poll()
        poll.register(0, select.POLLHUP)
        poll.register(self._signals, select.POLLIN)
        if 0 in dict(poll.poll()):
            self.status = 128 + signal.SIGHUP
            # Textual would spin on the dead terminal, or die of it.
            for descriptor in (0, 1, 2):
                os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        else:
            self.status = 128 + os.read(self._signals, 1)[0]
        with suppress(RuntimeError):
            self._leave()
        time.sleep(_PATIENCE_S)
        try:
            self.wind_up()
        finally:
            self._restore_terminal()
            os._exit(self.status)

    def _restore_terminal(self) -> None:
        """Without waiting: it may be a terminal that has stopped reading."""
        with suppress(OSError, termios.error):
            termios.tcsetattr(0, termios.TCSANOW, self._attributes)
            termios.tcflush(0, termios.TCOFLUSH)
            terminal = os.open(os.ttyname(0), os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
            os.write(terminal, (_LEAVE_MODES + LEAVE_SCREEN).encode())
