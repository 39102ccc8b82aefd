"""The address of a Prometheus, as the user gave it."""

import ipaddress
from urllib.parse import quote, urlsplit

from gputui.errors import GputuiError

TOKEN_VARIABLE = "GPUTUI_PROMETHEUS_TOKEN"
_PASTED_ENDINGS = "/graph", "/query", "/api/v1"


def base_url(text: str) -> str:
    """With its scheme and any path prefix, and without what a browser's address bar adds."""
    text = text.strip()
    advice = "write it like http://prometheus:9090"
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise GputuiError(f"the Prometheus address is not a URL; {advice}") from None
    if "@" in parts.netloc:
        raise GputuiError(
            f"a password in a URL is open to other users; put a bearer token in {TOKEN_VARIABLE}"
        )
    if not valid or not parts.netloc.isprintable() or " " in parts.netloc:
        raise GputuiError(f"{text[:80]!r} is not an HTTP address; {advice}")
    path = parts.path.rstrip("/")
    for ending in _PASTED_ENDINGS:
        path = path.removesuffix(ending)
    return f"{parts.scheme}://{parts.netloc}{quote(path, safe='/%:@', errors='replace')}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
