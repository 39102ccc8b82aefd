"""Prometheus's HTTP query API, and its address as the user gave it."""

import base64
import gzip
import ipaddress
import json
import os
import re
import ssl
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException, HTTPMessage
from typing import IO, Any, NamedTuple, TypeVar
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from gputui.errors import GputuiError, cause
from gputui.prometheus.dialects import Labels
from gputui.text import plain
from gputui.version import __version__

TOKEN_VARIABLE = "GPUTUI_PROMETHEUS_TOKEN"
USER_VARIABLE, PASSWORD_VARIABLE = "GPUTUI_PROMETHEUS_USER", "GPUTUI_PROMETHEUS_PASSWORD"
TENANT_VARIABLE = "GPUTUI_PROMETHEUS_TENANT"
HOW_TO_LOG_IN = (
    f"put a bearer token in {TOKEN_VARIABLE}, or a login in {USER_VARIABLE} and {PASSWORD_VARIABLE}"
)
_PASTED_ENDINGS = "/graph", "/query", "/api/v1"
TIMEOUT_S = 60.0
_AT_ONCE = 4
_MOST_BYTES = 256 << 20
_OVER_LIMIT = re.compile(
    "too many samples|exceeded maximum resolution|exceeds the limit"  # Prometheus, Mimir
    "|the query exceeded the|exceeded (samples|chunks|series) limit"  # Mimir, Thanos
    "|cannot (select|process) more than|too many points|not enough memory for"  # VictoriaMetrics
)
_TENANT = "X-Scope-OrgID"
_BRIEF = 200

T = TypeVar("T")
R = TypeVar("R")


def base_url(text: str) -> str:
    """With its scheme and any path prefix, and without what a browser's address bar adds."""
    text = text.strip()
    if "@" in text:  # Anywhere: a slash in a password would make its end a path.
        raise GputuiError(
            f"a password in a URL is open to other users; {HOW_TO_LOG_IN} (an @ in a path is %40)"
        )
    advice = "write it like http://prometheus:9090"
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise GputuiError(f"the Prometheus address is not a URL; {advice}") from None
    if not valid or not parts.netloc.isprintable() or " " in parts.netloc:
        raise GputuiError(f"{text[:80]!r} is not an HTTP address; {advice}")
    path = parts.path.rstrip("/")
    for ending in _PASTED_ENDINGS:
        path = path.removesuffix(ending)
    return f"{parts.scheme}://{parts.netloc}{quote(path, safe='/%:', errors='replace')}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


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
        self._headers, self._secrets = _login()
        self._headers["User-Agent"] = f"gputui/{__version__}"
        local = is_loopback(urlsplit(self.url).hostname or "")
        if not local:  # On this machine, compression would only cost time.
            self._headers["Accept-Encoding"] = "gzip"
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
                said = map(self._masked, answer.get("warnings") or ())
                self.warnings |= dict.fromkeys(map(_brief, said))
                return [parse(series) for series in answer["data"]["result"] or ()]
            reason = self._masked(answer["error"])
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise self._not_an_answer(status) from None
        # VictoriaMetrics repeats the whole query before it gives the cause.
        if limit := _OVER_LIMIT.search(reason):
            reason = reason[limit.start() if len(reason) > _BRIEF else 0 :][:_BRIEF]
            raise TooMuch(f"{self.url} refused a query as too large: {_brief(reason)}")
        raise GputuiError(f"{self.url} refused a query: {_brief(reason)}")

    def _masked(self, said: object) -> str:
        """A gateway may quote the request's headers."""
        text = str(said)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def _get(self, url: str) -> tuple[int, bytes]:
        try:
            try:
                response = self._opener.open(Request(url, None, self._headers), None, TIMEOUT_S)
            except HTTPError as refusal:
                response = refusal
            with response:
                packed = response.headers.get("Content-Encoding") == "gzip"
                body = _read(gzip.GzipFile(fileobj=response) if packed else response)
        except (OSError, HTTPException, EOFError, ValueError, zlib.error) as error:
            raise GputuiError(f"cannot read from {self.url}: {_explain(error)}") from error
        self._check_admitted(response.status, body)
        return response.status, body

    def _check_admitted(self, status: int, body: bytes) -> None:
        if status not in (401, 403):
            return
        if b"no org id" in body and _TENANT not in self._headers:
            raise GputuiError(f"{self.url} wants a tenant ({_TENANT}); put it in {TENANT_VARIABLE}")
        if not (sent := self._headers.get("Authorization")):
            raise GputuiError(f"{self.url} wants credentials (HTTP {status}); {HOW_TO_LOG_IN}")
        refused = f"the token in {TOKEN_VARIABLE}"
        if sent.startswith("Basic"):
            refused = f"the login in {USER_VARIABLE} and {PASSWORD_VARIABLE}"
        if _TENANT in self._headers:
            refused += f", or the tenant in {TENANT_VARIABLE}"
        raise GputuiError(f"{self.url} refused {refused} (HTTP {status})")

    def _not_an_answer(self, status: int) -> GputuiError:
        if status >= 500 or status == 429:
            return GputuiError(f"{self.url} cannot answer now (HTTP {status}); try again later")
        return GputuiError(
            f"{self.url} does not answer as Prometheus does (HTTP {status}); "
            "give the address of the server itself, with its path prefix if it has one"
        )


def _login() -> tuple[dict[str, str], list[str]]:
    """The headers that the environment asks for, and the secrets in them."""
    token, tenant = _header_value(TOKEN_VARIABLE), _header_value(TENANT_VARIABLE)
    user = os.environ.get(USER_VARIABLE, "").strip()
    password = os.environ.get(PASSWORD_VARIABLE, "").rstrip("\r\n")
    headers = {_TENANT: tenant} if tenant else {}
    if not (user or password):
        return (headers | {"Authorization": f"Bearer {token}"}, [token]) if token else (headers, [])
    if token:
        raise GputuiError(f"both a token and a login are set; unset {TOKEN_VARIABLE} or the login")
    if not user or ":" in user:
        raise GputuiError(
            f"{USER_VARIABLE} must hold the user's name alone, and {PASSWORD_VARIABLE} the password"
        )
    pair = base64.b64encode(os.fsencode(f"{user}:{password}")).decode()
    return headers | {"Authorization": f"Basic {pair}"}, list(filter(None, (pair, password)))


def _header_value(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise GputuiError(f"{variable} must be one line of ASCII; copy it again")
    return value


def in_parallel(ask: Callable[[T], R], questions: Iterable[T]) -> list[R]:
    pool = ThreadPoolExecutor(_AT_ONCE, "prometheus")
    try:
        return list(pool.map(ask, questions))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class _SameServer(HTTPRedirectHandler):
    """Neither credentials nor the query may go to an address that the user did not name."""

    def redirect_request(
        self, req: Request, fp: IO[bytes], code: int, msg: str, headers: HTTPMessage, newurl: str
    ) -> Request | None:
        old, new = urlsplit(req.full_url), urlsplit(newurl)
        if old[:2] != new[:2]:
            fp.close()
            raise GputuiError(
                f"{old.scheme}://{old.netloc} redirects to {_brief(f'{new.scheme}://{new.netloc}')}"
                f"; name that address if you trust it, or if it is a login, {HOW_TO_LOG_IN}"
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
    """Its start and its end, where the cause usually is."""
    said, half = plain(str(text)), _BRIEF // 2
    return said if len(said) <= _BRIEF else f"{said[:half]} ... {said[-half:]}"


def _explain(error: BaseException) -> str:
    reason = error.reason if isinstance(error, URLError) else error
    if isinstance(reason, ssl.SSLCertVerificationError):
        return f"{reason.verify_message}; name its authority's certificate in SSL_CERT_FILE"
    if isinstance(reason, TimeoutError):
        return f"no answer in {TIMEOUT_S:.0f}s; try again, or choose a shorter range"
    what = cause(reason) if isinstance(reason, OSError) else _brief(reason)
    return f"{what}; check the address, and that Prometheus is running"
