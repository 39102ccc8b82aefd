"""A program in a pseudo-terminal, and the screen that its output draws."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time
from contextlib import suppress

import psutil
import pyte

TIMEOUT_S = 40
_KEYBOARD_PROTOCOL = re.compile(rb"\x1b\[(?:[<>]\d*u|\?\d+\$p)")  # pyte would print their tails


class Terminal:
    def __init__(self, command, size=(80, 24), env=None, cwd=None):
        self.master, self.slave = os.openpty()
        self.screen = pyte.Screen(size[0] or 80, size[1] or 24)
        self._stream = pyte.ByteStream(self.screen)
        self.output = b""
        self._set_size(*size)
        self.attributes_before = termios.tcgetattr(self.slave)
        usual = {"TERM": "xterm-256color", "COLORTERM": "truecolor", "LANG": "C.UTF-8"}
        unset = dict.fromkeys(("COLUMNS", "LINES", "LC_ALL", "LC_CTYPE"))
        variables = {**os.environ, **unset, **usual, **(env or {})}
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            cwd=cwd,
            env={name: value for name, value in variables.items() if value is not None},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.family():
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()
        self.hang_up()
        os.close(self.slave)

    @property
    def text(self):
        rows = (self.screen.buffer[y] for y in range(self.screen.lines))
        return "\n".join("".join(row[x].data for x in range(self.screen.columns)) for row in rows)

    def family(self):
        if self.process.poll() is not None:
            return []
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def type(self, text):
        os.write(self.master, text.encode())

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        self._set_size(columns, rows)

    def read(self, seconds, *, draw=True):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if select.select([self.master] * (self.master is not None), [], [], left)[0]:
                self.output += (data := os.read(self.master, 1 << 16))
                if draw:
                    self._stream.feed(_KEYBOARD_PROTOCOL.sub(b"", data))

    def wait_for(self, wanted):
        """A pattern on the screen, or a condition."""
        check = wanted if callable(wanted) else lambda: re.search(wanted, self.text)
        deadline = time.monotonic() + TIMEOUT_S
        while not (found := check()):
            assert time.monotonic() < deadline, f"waited in vain for {wanted}:\n{self.text}"
            self.read(0.03)
        return found

    def wait_for_exit(self):
        self.wait_for(lambda: self.process.poll() is not None)
        self.read(0.1)
        return self.process.returncode

    def hang_up(self):
        if self.master is not None:
            os.close(self.master)
            self.master = None

    def _set_size(self, columns, rows):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
