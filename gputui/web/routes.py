"""The server's routes, all of which only read, and serving them."""

import errno
import gzip
import json
import logging
import socket
import threading
from collections.abc import Callable
from functools import cache
from http import HTTPStatus
from importlib.resources import files
from math import inf

from flask import Flask, Response, abort, request
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from gputui.analysis.ranges import last_seconds
from gputui.errors import OUT_OF_MEMORY, GputuiError, cause
from gputui.model.timeline import Span, Timeline
from gputui.reports.run import Run
from gputui.reports.status import Status
from gputui.web.access import Access
from gputui.web.dashboard import SCRIPTS, STYLES, View, dashboard_page, dashboard_state
from gputui.web.exposition import CONTENT_TYPE, exposition
from gputui.web.history import asked_points, asked_span, history_document
from gputui.web.page import chart_library, error_page
from gputui.web.privacy import for_page, without_arguments
from gputui.web.report_page import report_page
from gputui.web.served import Served

_HTML, _JSON = "text/html; charset=utf-8", "application/json"
_PACKED_FROM = 20_000
_MOST_CONNECTIONS = 500
_SEND_TOKEN = "send the token as a bearer token, or as the password of any user"
_LOG_IN = (
    "to log in, reload this page and give any user name, with the server's token as the password. "
    "Whoever started gputui serve has the token"
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(served: Served, access: Access) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.before_request(lambda: _refusal(access))
    app.after_request(_with_headers)
    app.register_error_handler(HTTPException, lambda e: _error(e.code or 500, e.name.lower()))
    app.register_error_handler(GputuiError, lambda error: _error(400, str(error)))
    app.register_error_handler(MemoryError, lambda _: _error(503, OUT_OF_MEMORY))
    is_guarded = access.token is not None

    def shared(kind: str, work_out: Callable[[], bytes], question: object = None) -> Response:
        packed = _takes_gzip()
        body = served.answer((request.path, question, packed), lambda: _packed(work_out(), packed))
        return _response(body, kind)

    @app.get("/")
    def front() -> Response:
        def page(timeline: Timeline) -> bytes:
            if served.growing:
                return _packed(dashboard_page(served.name), packed)
            run = Run(served.name, for_page(timeline, keeps_own=is_guarded))
            return _packed(report_page(run), packed)

        def needed(timeline: Timeline) -> Span:
            return last_seconds(timeline, 0 if served.growing else inf)

        packed = _takes_gzip()
        return _response(served.answer_within(("/", packed), needed, page), _HTML)

    @app.get("/gpu_metrics")
    def gpu_metrics() -> Response:
        def readings() -> bytes:
            document = Status(served.timeline, stalled=served.stalled).document()
            return _json(document if is_guarded else without_arguments(document))

        return shared(_JSON, readings)

    @app.get("/history")
    def history() -> Response:
        asked, packed = request.args.to_dict(), _takes_gzip()
        body = served.answer_within(
            (request.path, tuple(asked.items()), packed),
            lambda timeline: asked_span(timeline, asked),
            lambda timeline: _packed(_json(history_document(timeline, asked)), packed),
            asked_points(asked),
        )
        return _response(body, _JSON)

    @app.get("/metrics")
    def metrics() -> Response:
        return shared(CONTENT_TYPE, lambda: exposition(served.timeline, stalled=served.stalled))

    @app.get("/dashboard/state")
    def state() -> Response:
        view = View(*(request.args.get(name, "") for name in ("gpu", "last", "from", "to")))
        return shared(
            _JSON, lambda: _json(dashboard_state(served, view, keeps_own=is_guarded)), view
        )

    app.add_url_rule("/dashboard/<name>", view_func=_asset_response)
    return app


def _asset_response(name: str) -> Response:
    if name not in (*SCRIPTS, *STYLES):
        abort(404)
    kind = "text/css" if name in STYLES else "text/javascript"
    body = _asset(name, _takes_gzip())
    response = _response(body, f"{kind}; charset=utf-8")
    response.headers["Cache-Control"] = "private, no-cache"
    response.add_etag()
    response.make_conditional(request)
    return response


def _refusal(access: Access) -> Response | None:
    if not access.knows_host(request.headers.get("Host", "")):
        return _error(403, "this server answers only to localhost; use that name in the URL")
    # A browser asks for a user and a password, and sends the token as the second.
    given = request.authorization
    token = None if given is None else given.password if given.type == "basic" else given.token
    if access.admits(token):
        return None
    refusal = _error(401, _LOG_IN if _is_browser() else _SEND_TOKEN)
    refusal.headers["WWW-Authenticate"] = 'Basic realm="gputui"'
    refusal.headers.add("WWW-Authenticate", 'Bearer realm="gputui"')
    return refusal


def _with_headers(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _error(status: int, text: str) -> Response:
    if _is_browser():
        return Response(error_page(HTTPStatus(status).phrase, text), status, content_type=_HTML)
    return Response(_json({"error": text}), status, content_type=_JSON)


def _is_browser() -> bool:
    """One that is to show the answer. A script's requests take any type alike."""
    return request.accept_mimetypes.best_match(["application/json", "text/html"]) == "text/html"


def _json(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode() + b"\n"


def _takes_gzip() -> bool:
    return request.accept_encodings.quality("gzip") > 0


def _packed(body: bytes, accepted: bool) -> bytes:
    return gzip.compress(body, 3, mtime=0) if accepted and len(body) >= _PACKED_FROM else body


def _response(body: bytes, kind: str) -> Response:
    encoding = {"Content-Encoding": "gzip"} if body.startswith(b"\x1f\x8b") else {}
    return Response(body, headers={"Vary": "Accept-Encoding", **encoding}, content_type=kind)


@cache
def _asset(name: str, packed: bool) -> bytes:
    own = files(__package__).joinpath(name)
    return _packed(chart_library().encode() if name == "plotly.js" else own.read_bytes(), packed)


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
