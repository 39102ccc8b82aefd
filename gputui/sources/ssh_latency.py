"""The round-trip time of the user's SSH connection, as the kernel measures it. Nothing is sent."""

import os
import re
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress

STALE_S = 10.0
"""The kernel measures only while data flow, so a silent connection's figure grows old."""
_ASK_TMUX_EVERY_S = 15.0
_TMUX_TIMEOUT_S = 10.0
_CONNECTION = re.compile(r"(?:SSH_CONNECTION=)?(\S+) (\d{1,5}) (\S+) (\d{1,5})")
_Endpoint = tuple[str, int]
_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST = 4, 20, 1
_INFO = 2
_ESTABLISHED = 1
_ANY_COOKIE = b"\xff" * 8
_HEADER = struct.Struct("=IHHII")
_ATTRIBUTE = struct.Struct("=HH")
_DIAG_MESSAGE_BYTES = 72
_TCP_INFO = struct.Struct("=B55xI8xI")
"""tcpi_state, tcpi_last_ack_recv in milliseconds, and tcpi_rtt in microseconds."""


class SshLatency:
    def __init__(self) -> None:
        self._connection = os.environ.get("SSH_CONNECTION", "")
        self._in_tmux = bool(self._connection and os.environ.get("TMUX"))
        self._asked_at = -_ASK_TMUX_EVERY_S

    def read(self) -> dict[str, float]:
        found = _CONNECTION.fullmatch(self._connection)
        trip = found and _round_trip_ms((found[3], int(found[4])), (found[1], int(found[2])))
        if not trip:
            self._follow_tmux()
            return {}
        milliseconds, age_s = trip
        return {"ssh_rtt_ms": milliseconds} if age_s < STALE_S else {}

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
                timeout=_TMUX_TIMEOUT_S,
                check=False,
            ).stdout.strip()


def _round_trip_ms(local: _Endpoint, remote: _Endpoint) -> tuple[float, float] | None:
    """Smoothed over the last few acknowledgements, and the seconds since the last of them.

    None if there is no such connection, or this system does not tell. Any user may ask.
    """
    if sys.platform == "linux":
        with (
            suppress(OSError, struct.error),
            socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel,
        ):
            kernel.send(_diag_request(local, remote))
            return _parsed(kernel.recv(8192, socket.MSG_DONTWAIT))
    return None


def _diag_request(local: _Endpoint, remote: _Endpoint) -> bytes:
    family = socket.AF_INET6 if ":" in local[0] else socket.AF_INET
    body = struct.pack("=BBBxI", family, socket.IPPROTO_TCP, 1 << _INFO - 1, 1 << _ESTABLISHED)
    body += struct.pack("!HH", local[1], remote[1])
    for address, _ in (local, remote):
        body += socket.inet_pton(family, address.partition("%")[0]).ljust(16, b"\0")
    link = local[0].partition("%")[2]
    body += struct.pack("=I", socket.if_nametoindex(link) if link else 0) + _ANY_COOKIE
    return _HEADER.pack(_HEADER.size + len(body), _BY_FAMILY, _REQUEST, 0, 0) + body


def _parsed(answer: bytes) -> tuple[float, float] | None:
    at = _HEADER.size + _DIAG_MESSAGE_BYTES
    while _HEADER.unpack_from(answer)[1] == _BY_FAMILY and at < len(answer):
        size, kind = _ATTRIBUTE.unpack_from(answer, at)
        if kind == _INFO:
            # Where the connection has gone, the kernel answers for the socket that listens.
            state, age_ms, microseconds = _TCP_INFO.unpack_from(answer, at + _ATTRIBUTE.size)
            is_measured = state == _ESTABLISHED and microseconds
            return (microseconds / 1000, age_ms / 1000) if is_measured else None
        at += max(_ATTRIBUTE.size, size + 3 & ~3)
    return None
