"""Prometheus's HTTP query API."""

import gzip
import json
import os
import ssl
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException, HTTPMessage
from typing import IO, Any, NamedTuple, TypeVar
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from gputui import __version__
from gputui.errors import GputuiError, cause
from gputui.prometheus.address import TOKEN_VARIABLE, base_url, is_loopback
from gputui.prometheus.dialects import Labels
from gputui.text import plain

PATIENCE_S = 60.0
_AT_ONCE = 4
_MOST_BYTES = 256 << 20
_LIMIT_WORDS = "too many samples", "exceeded maximum resolution", "exceeds the limit"

T = TypeVar("T")
R = TypeVar("R")


class Reading(NamedTuple):
    labels: Labels
    value: float


class Track(NamedTuple):
    labels: Labels
    times: list[float]
    values: list[float]


class TooMuch(GputuiError):
    """The query is over one of the server's limits. A shorter range may pass."""


class Client:
    def __init__(self, url: str) -> None:
        self.url = base_url(url)
        self.warnings: dict[str, None] = {}
        """What the server has said of its answers, such as that they are partial."""
        self._headers = {"User-Agent": f"gputui/{__version__}", "Accept-Encoding": "gzip"}
        if token := os.environ.get(TOKEN_VARIABLE, "").strip():
            if not (token.isascii() and token.isprintable()):
                raise GputuiError(f"{TOKEN_VARIABLE} must be one line of ASCII; copy it again")
            self._headers["Authorization"] = f"Bearer {token}"
        local = is_loopback(urlsplit(self.url).hostname or "")
        if local:  # Compression would only cost time.
            del self._headers["Accept-Encoding"]
        self._opener = build_opener(_SameServer(), ProxyHandler({} if local else None))

    def instant(self, query: str, at: float | None = None) -> list[Reading]:
        """By default, at the present by the server's clock."""
        return self._ask(_reading, "query", query, {} if at is None else {"time": at})

    def samples(self, selector: str, end: float) -> list[Track]:
        """As they were scraped. The selector ends in a window."""
        return self._ask(_track, "query", selector, {"time": end})

    def steps(self, query: str, start: float, end: float, step: float) -> list[Track]:
        return self._ask(_track, "query_range", query, {"start": start, "end": end, "step": step})

    def _ask(
        self, parse: Callable[[Any], R], route: str, query: str, times: dict[str, float]
    ) -> list[R]:
        fields = {"query": query} | {name: f"{value:.3f}" for name, value in times.items()}
        status, body = self._get(f"{self.url}/api/v1/{route}?{urlencode(fields)}")
        try:
            answer = json.loads(body)
            if answer["status"] == "success":
                self.warnings |= dict.fromkeys(map(_brief, answer.get("warnings") or ()))
                return [parse(series) for series in answer["data"]["result"] or ()]
            reason = _brief(answer["error"])
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise self._not_an_answer(status) from None
        if any(words in reason for words in _LIMIT_WORDS):
            raise TooMuch(f"{self.url} refused a query as too large: {reason}")
        raise GputuiError(f"{self.url} refused a query: {reason}")

    def _get(self, url: str) -> tuple[int, bytes]:
        try:
            try:
                response = self._opener.open(Request(url, None, self._headers), None, PATIENCE_S)
            except HTTPError as refusal:
                response = refusal
            with response:
                self._check_admitted(response.status)
                packed = response.headers.get("Content-Encoding") == "gzip"
                body = _read(gzip.GzipFile(fileobj=response) if packed else response)
        except (OSError, HTTPException, EOFError, ValueError, zlib.error) as error:
            raise GputuiError(f"cannot read from {self.url}: {_explain(error)}") from error
        return response.status, body

    def _check_admitted(self, status: int) -> None:
        if status not in (401, 403):
            return
        if "Authorization" in self._headers:
            raise GputuiError(f"{self.url} refused the token in {TOKEN_VARIABLE} (HTTP {status})")
        raise GputuiError(f"{self.url} wants a bearer token; put it in {TOKEN_VARIABLE}")

    def _not_an_answer(self, status: int) -> GputuiError:
        if status >= 500 or status == 429:
            return GputuiError(f"{self.url} cannot answer now (HTTP {status}); try again later")
        return GputuiError(
            f"{self.url} does not answer as Prometheus does (HTTP {status}); "
            "give the address of the server itself, with its path prefix if it has one"
        )


def in_parallel(ask: Callable[[T], R], questions: Iterable[T]) -> list[R]:
    pool = ThreadPoolExecutor(_AT_ONCE, "prometheus")
    try:
        return list(pool.map(ask, questions))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class _SameServer(HTTPRedirectHandler):
    """Neither the token nor the query may go to an address that the user did not name."""

    def redirect_request(
        self, req: Request, fp: IO[bytes], code: int, msg: str, headers: HTTPMessage, newurl: str
    ) -> Request | None:
        old, new = urlsplit(req.full_url), urlsplit(newurl)
        if old[:2] != new[:2]:
            fp.close()
            raise GputuiError(
                f"{old.scheme}://{old.netloc} redirects to {_brief(f'{new.scheme}://{new.netloc}')}"
                f"; name that address if you trust it, or set {TOKEN_VARIABLE} if it is a login"
            )
        return super().redirect_request(req, fp, code, msg, headers, newurl)


def _read(source: IO[bytes] | gzip.GzipFile) -> bytes:
    body = bytearray()
    while piece := source.read(1 << 20):
        body += piece
        if len(body) > _MOST_BYTES:
            raise TooMuch(f"an answer from Prometheus is over {_MOST_BYTES >> 20} MiB")
    return bytes(body)


def _reading(series: Any) -> Reading:
    return Reading(_labels(series), float(series["value"][1]))


def _track(series: Any) -> Track:
    times, values = zip(*series["values"], strict=True)
    return Track(_labels(series), list(map(float, times)), list(map(float, values)))


def _labels(series: Any) -> Labels:
    labels: Labels = series["metric"]
    "".join(labels.values())  # Raises unless all are text.
    return labels


def _brief(text: object) -> str:
    return plain(str(text))[:200]


def _explain(error: BaseException) -> str:
    reason = error.reason if isinstance(error, URLError) else error
    if isinstance(reason, ssl.SSLCertVerificationError):
        return f"{reason.verify_message}; name its authority's certificate in SSL_CERT_FILE"
    if isinstance(reason, TimeoutError):
        return f"no answer in {PATIENCE_S:.0f}s; try again, or choose a shorter range"
    what = cause(reason) if isinstance(reason, OSError) else _brief(reason)
    return f"{what}; check the address, and that Prometheus is running"
