"""The round-trip time of the SSH connection that the user came in by."""

import os
import re
import subprocess
import threading
import time
from contextlib import suppress

from gputui.native.tcp import round_trip

_STALE_S = 10.0
"""The kernel measures only while data flow, so a silent connection's figure grows old."""
_ASK_TMUX_EVERY_S = 15.0
_TMUX_PATIENCE_S = 10.0
_CONNECTION = re.compile(r"(?:SSH_CONNECTION=)?(\S+) (\d{1,5}) (\S+) (\d{1,5})")


class SshLatency:
    def __init__(self) -> None:
        self._connection = os.environ.get("SSH_CONNECTION", "")
        self._in_tmux = bool(self._connection and os.environ.get("TMUX"))
        self._asked_at = -_ASK_TMUX_EVERY_S

    def read(self) -> dict[str, float]:
        found = _CONNECTION.fullmatch(self._connection)
        trip = found and round_trip((found[3], int(found[4])), (found[1], int(found[2])))
        if not trip:
            self._follow_tmux()
        return {"ssh_rtt_ms": trip.milliseconds} if trip and trip.age_s < _STALE_S else {}

    def _follow_tmux(self) -> None:
        """A pane keeps the variable of the login that made it. tmux knows the latest one's."""
        if not self._in_tmux or time.monotonic() - self._asked_at < _ASK_TMUX_EVERY_S:
            return
        self._asked_at = time.monotonic()
        threading.Thread(target=self._ask_tmux, name="tmux", daemon=True).start()

    def _ask_tmux(self) -> None:
        with suppress(OSError, subprocess.TimeoutExpired):
            self._connection = subprocess.run(
                ["tmux", "show-environment", "SSH_CONNECTION"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="latin-1",
                timeout=_TMUX_PATIENCE_S,
                check=False,
            ).stdout.strip()
