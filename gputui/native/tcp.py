"""The kernel's own measure of a TCP connection. Any user may ask, and nothing is sent."""

import socket
import struct
import sys
from typing import NamedTuple

Endpoint = tuple[str, int]

_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST = 4, 20, 1
_INFO = 2
_ESTABLISHED = 1
_ANY_COOKIE = b"\xff" * 8
_HEADER = struct.Struct("=IHHII")
_ATTRIBUTE = struct.Struct("=HH")
_DIAG_MESSAGE_BYTES = 72
_TCP_INFO = struct.Struct("=B55xI8xI")
"""tcpi_state, tcpi_last_ack_recv in milliseconds, and tcpi_rtt in microseconds."""


class RoundTrip(NamedTuple):
    milliseconds: float
    """Smoothed over the last few acknowledgements."""
    age_s: float
    """Since the last of them."""


def round_trip(local: Endpoint, remote: Endpoint) -> RoundTrip | None:
    """None if there is no such connection, or this system does not tell."""
    try:
        return _parsed(_ask(_request(local, remote)))
    except (OSError, struct.error):
        return None


def _request(local: Endpoint, remote: Endpoint) -> bytes:
    family = socket.AF_INET6 if ":" in local[0] else socket.AF_INET
    body = struct.pack("=BBBxI", family, socket.IPPROTO_TCP, 1 << _INFO - 1, 1 << _ESTABLISHED)
    body += struct.pack("!HH", local[1], remote[1])
    for address, _ in (local, remote):
        body += socket.inet_pton(family, address.partition("%")[0]).ljust(16, b"\0")
    link = local[0].partition("%")[2]
    body += struct.pack("=I", socket.if_nametoindex(link) if link else 0) + _ANY_COOKIE
    return _HEADER.pack(_HEADER.size + len(body), _BY_FAMILY, _REQUEST, 0, 0) + body


def _ask(request: bytes) -> bytes:
    if sys.platform == "linux":
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(request)
            return kernel.recv(8192, socket.MSG_DONTWAIT)
    raise OSError


def _parsed(answer: bytes) -> RoundTrip | None:
    at = _HEADER.size + _DIAG_MESSAGE_BYTES
    while _HEADER.unpack_from(answer)[1] == _BY_FAMILY and at < len(answer):
        size, kind = _ATTRIBUTE.unpack_from(answer, at)
        if kind == _INFO:
            # Where the connection has gone, the kernel answers for the socket that listens.
            state, age_ms, microseconds = _TCP_INFO.unpack_from(answer, at + _ATTRIBUTE.size)
            is_measured = state == _ESTABLISHED and microseconds
            return RoundTrip(microseconds / 1000, age_ms / 1000) if is_measured else None
        at += max(_ATTRIBUTE.size, size + 3 & ~3)
    return None
