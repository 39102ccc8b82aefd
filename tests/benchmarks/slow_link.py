"""How long keys take to show on a link of 256 kbit/s with a round trip of 200 ms."""

import time

import numpy as np

from tests.support.shared import GPUTUI
from tests.support.terminal import Terminal

BYTES_A_SECOND, ROUND_TRIP_S = 256_000 / 8, 0.2
_FRAME_OVER_S = 0.06


class Link:
    """Everything is read at once, as by sshd, and then waits its turn on the wire."""

    def __init__(self, terminal):
        self._terminal, self.free_at = terminal, 0.0

    def carry(self, seconds):
        """Whether anything came."""
        came, deadline = False, time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._terminal.output = b""
            self._terminal.read(0.004, draw=False)
            if size := len(self._terminal.output):
                self.free_at = max(self.free_at, time.monotonic()) + size / BYTES_A_SECOND
                came = True
        return came

    def seconds_for(self, key):
        """Until the last byte of its answer has arrived."""
        pressed = time.monotonic()
        self._terminal.type(key)
        while not self.carry(0.004):
            assert time.monotonic() < pressed + 10, f"{key!r} changed nothing"
        while self.carry(_FRAME_OVER_S):
            pass
        taken = self.free_at - pressed + ROUND_TRIP_S
        self.carry(taken + 0.3)
        return taken


def measure(env):
    steps = {"pause or follow": "  ", "select a GPU": ("\x1b[B", "\x1b[A"), "zoom": "+-"}
    steps["help, and back"] = "?", "\x1b"
    with Terminal([GPUTUI], (200, 50), env) as terminal:
        (link := Link(terminal)).carry(30)
        for name, keys in steps.items():
            p50, worst = np.percentile([link.seconds_for(key) for key in keys * 5], (50, 100))
            print(f"Slow link, {name}: median {p50:.2f} s, slowest {worst:.2f} s", flush=True)
