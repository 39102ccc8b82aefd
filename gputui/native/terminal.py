"""The terminal's modes, and how a program learns that it has gone."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


def write(text: str) -> None:
    """At once, and whoever has captured `sys.stderr`."""
    assert sys.__stderr__
    sys.__stderr__.write(text)
    sys.__stderr__.flush()


if sys.platform == "win32":
    import atexit
    import queue
    import threading

    from gputui.native import win32

    _OBEYS_ESCAPES, _KEYS_AS_ESCAPES = 0x5, 0x200
    _CTRL_C, _CTRL_BREAK = 0, 1
    _HANGUP = 1
    _output_modes: dict[int, int] = {}
    """As they were found. Escapes are written to the last, so they are put back only at exit."""

    def announce_colours() -> None:
        """Every console that can run the screen has them all, and no variable says so."""
        if "TERM" not in os.environ:
            os.environ.setdefault("COLORTERM", "truecolor")

    def locale_is_utf8(name: str) -> bool:
        """Python writes UTF-16 to a console, whatever the locale."""
        return True

    @contextmanager
    def raw() -> Iterator[None]:
        before = win32.console_mode(0)
        try:
            win32.set_console_mode(0, _KEYS_AS_ESCAPES)
            _obey_escapes(2)
            yield
        finally:
            win32.set_console_mode(0, before)

    def stop_job() -> None:
        """There is no job control."""

    def wrap_lines_again() -> None:
        with suppress(OSError):
            os.write(2, b"\x1b[?7h")

    def wait_for_input() -> None:
        """A console cannot say without being read, so there may always be some."""

    def read_input() -> bytes:
        """Its events are left to Textual."""
        return b""

    def wait_until_writable(descriptor: int) -> None:
        """The write itself waits."""

    def takes_progress(descriptor: int) -> bool:
        with suppress(OSError):
            _obey_escapes(descriptor)
            return True
        return False

    def _obey_escapes(descriptor: int) -> None:
        mode = _output_modes.setdefault(descriptor, win32.console_mode(descriptor))
        win32.set_console_mode(descriptor, mode | _OBEYS_ESCAPES)

    @atexit.register
    def _restore_output_modes() -> None:
        for descriptor, mode in _output_modes.items():
            with suppress(OSError):  # It may have been closed.
                win32.set_console_mode(descriptor, mode)

    class TerminalGuard:
        def __init__(self) -> None:
            self._mode = win32.console_mode(0)
            self._endings: queue.SimpleQueue[int] = queue.SimpleQueue()
            win32.on_console_event(self._react)

        def wait_for_ending(self) -> int:
            return self._endings.get()

        def restore(self, final_output: str) -> None:
            with suppress(OSError):
                win32.set_console_mode(0, self._mode)
                os.write(2, final_output.encode())
            _restore_output_modes()

        def _react(self, event: int) -> bool:
            if event in (_CTRL_C, _CTRL_BREAK):
                self._endings.put(signal.SIGINT)
            else:
                self._endings.put(_HANGUP)
                threading.Event().wait()  # For the five seconds that Windows allows.
            return True

else:
    import locale
    import select
    import termios
    import time

    _ENDING = signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGQUIT
    _ASK_EVERY_S = 1.0
    _SIGNAL_ARRIVES_S = 0.05
    """A shell wakes a job to kill it, and another thread may be the one that gets the signal."""

    def announce_colours() -> None:
        """Its variables say what a terminal has."""

    def locale_is_utf8(name: str) -> bool:
        try:
            locale.setlocale(locale.LC_CTYPE, name)
        except locale.Error:
            return False
        return locale.nl_langinfo(locale.CODESET) == "UTF-8"

    @contextmanager
    def raw() -> Iterator[None]:
        """Once this job is in front, since until then the modes are the shell's own."""
        import tty

        _wait_until_in_front()
        if not os.isatty(0):  # It was killed there, and is about to end.
            yield
            return
        attributes = termios.tcgetattr(0)
        try:
            tty.setraw(0, termios.TCSANOW)
            yield
        finally:
            with suppress(termios.error):  # It may have gone.
                termios.tcsetattr(0, termios.TCSANOW, attributes)

    def stop_job() -> None:
        """As ctrl+z does: with any wrapper, and not at all where no shell could continue it."""
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        _signal_job(signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, handler)
        _wait_until_in_front()

    def _wait_until_in_front() -> None:
        while _is_in_background(0):
            _signal_job(signal.SIGTTOU)

    def _signal_job(number: int) -> None:
        os.killpg(os.getpgrp(), number)
        time.sleep(_SIGNAL_ARRIVES_S)

    def wrap_lines_again() -> None:
        """Textual has seen to that, as it does not on Windows."""

    def wait_for_input() -> None:
        """It stays unread."""
        select.select([0], [], [])

    def read_input() -> bytes:
        """What is waiting. It may be nothing, as from a terminal that has gone."""
        with suppress(OSError):
            if select.select([0], [], [], 0)[0]:
                return os.read(0, 4096)
        return b""

    def wait_until_writable(descriptor: int) -> None:
        """It may have been left non-blocking."""
        select.select([], [descriptor], [])

    def takes_progress(descriptor: int) -> bool:
        """Whether it is a terminal that takes output now, with this job in front."""
        if _is_in_background(descriptor):
            return False
        return os.isatty(descriptor) and bool(select.select([], [descriptor], [], 0)[1])

    def _is_in_background(descriptor: int) -> bool:
        with suppress(OSError):
            return os.tcgetpgrp(descriptor) != os.getpgrp()
        return False

    def _detach() -> None:
        for descriptor in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)

    class TerminalGuard:
        """Takes over the signals that end a program, and remembers the terminal's modes."""

        def __init__(self) -> None:
            self._signals, self._signalled = os.pipe()
            self._attributes = termios.tcgetattr(0)
            for number in _ENDING:
                signal.signal(number, self._note)

        def wait_for_ending(self) -> int:
            """The signal's number. A lost terminal counts as SIGHUP."""
            if not self._is_lost():
                return os.read(self._signals, 1)[0]
            _detach()  # Textual would spin on the dead terminal, or die of it.
            return signal.SIGHUP

        def restore(self, final_output: str) -> None:
            """Without waiting: it may be a terminal that has stopped reading."""
            with suppress(OSError, termios.error):
                termios.tcsetattr(0, termios.TCSANOW, self._attributes)
                termios.tcflush(0, termios.TCOFLUSH)
                terminal = os.open(os.ttyname(0), os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
                os.write(terminal, final_output.encode())

        def _note(self, number: int, _: object) -> None:
            if _is_in_background(0):  # Touching the shell's terminal would stop this job again.
                signal.signal(signal.SIGCONT, lambda *_: None)
                _detach()
            os.write(self._signalled, bytes([number]))

        def _is_lost(self) -> bool:
            """Waits for that, or for a signal."""
            if sys.platform == "darwin":  # Its `poll` calls every terminal invalid.
                while os.isatty(0) and not select.select([self._signals], [], [], _ASK_EVERY_S)[0]:
                    pass
                return not os.isatty(0)
            poll = select.poll()
            poll.register(0, select.POLLHUP)
            poll.register(self._signals, select.POLLIN)
            return 0 in dict(poll.poll())
