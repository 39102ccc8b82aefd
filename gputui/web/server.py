"""Runs the routes behind waitress."""

import errno
import logging
import socket
import threading

from waitress.server import create_server

from gputui.errors import GputuiError, cause
from gputui.web.access import Access
from gputui.web.routes import create_app
from gputui.web.served import Served

_MOST_CONNECTIONS = 500


def listen(access: Access, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in access.address else socket.AF_INET
    try:
        return socket.create_server((access.address, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise GputuiError(f"port {port} is in use; choose another with --port") from error
        reason = cause(error).partition(" (")[0]
        raise GputuiError(
            f"cannot listen on {access.bind} port {port}: {reason}; choose another --bind or --port"
        ) from error


def url_of(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    return f"http://[{address}]:{port}/" if ":" in address else f"http://{address}:{port}/"


def start_serving(listener: socket.socket, served: Served, access: Access) -> None:
    """On threads that end with the program."""
    # It warns whenever a request has to wait for a thread, as is normal with many dashboards.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = create_server(
        create_app(served, access),
        sockets=[listener],
        ident="gputui",
        connection_limit=_MOST_CONNECTIONS,
        channel_timeout=30,
        max_request_header_size=1 << 15,
        max_request_body_size=1 << 10,
        asyncore_use_poll=True,
        log_socket_errors=False,
    )
    threading.Thread(target=server.run, name="web", daemon=True).start()
