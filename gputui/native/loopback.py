"""A Unix socket's part, played by a port on 127.0.0.1 and a private file that holds its secret.

Any user can connect to the port, so a connection is heard only after it has sent the secret.
"""

import errno
import os
import socket
from collections.abc import Callable
from contextlib import suppress

from gputui.native.files import lock, open_movable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gputui.native.sockets import Serve

_LOOPBACK = "127.0.0.1"
_CONNECT_TIMEOUT_S = 0.1
_SECRET_TIMEOUT_S = 10.0


def connect(path: str, timeout: float) -> socket.socket:
    with open(path, "rb", buffering=0, opener=open_movable) as file:
        # Unlocked, it has outlived its listener, and the port may be somebody else's by now.
        if lock(file.fileno(), exclusive=False):
            raise ConnectionRefusedError(errno.ECONNREFUSED, "its listener has ended")
        port, secret = file.read().split()
    connection = socket.socket()
    try:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        connection.settimeout(max(timeout, _CONNECT_TIMEOUT_S))
        connection.connect((_LOOPBACK, int(port)))
        connection.sendall(secret)
        connection.settimeout(timeout)
    except OSError as error:
        connection.close()
        raise TimeoutError("its listener is busy") from error  # Not dead, so the file must stay.
    return connection


async def listen(path: str, serve: "Serve") -> Callable[[], None]:
    import asyncio
    import hmac

    secret = os.urandom(16).hex().encode()

    async def admit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        given = b""
        with suppress(OSError, EOFError, asyncio.TimeoutError):
            given = await asyncio.wait_for(reader.readexactly(len(secret)), _SECRET_TIMEOUT_S)
        if hmac.compare_digest(given, secret):
            await serve(reader, writer)
        else:
            writer.close()

    server = await asyncio.start_server(admit, _LOOPBACK, 0)
    try:
        descriptor = open_movable(path, os.O_RDWR | os.O_CREAT, 0o600)
        os.ftruncate(descriptor, 0)
        lock(descriptor, exclusive=True)
        os.write(descriptor, b"%d %s" % (server.sockets[0].getsockname()[1], secret))
    except OSError:
        server.close()
        raise

    def stop() -> None:
        server.close()
        os.close(descriptor)

    return stop
