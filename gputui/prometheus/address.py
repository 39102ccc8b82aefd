"""The address of a Prometheus, as the user gave it."""

import ipaddress
from urllib.parse import quote, urlsplit

from gputui.errors import GputuiError

TOKEN_VARIABLE = "GPUTUI_PROMETHEUS_TOKEN"
USER_VARIABLE, PASSWORD_VARIABLE = "GPUTUI_PROMETHEUS_USER", "GPUTUI_PROMETHEUS_PASSWORD"
TENANT_VARIABLE = "GPUTUI_PROMETHEUS_TENANT"
HOW_TO_LOG_IN = (
    f"put a bearer token in {TOKEN_VARIABLE}, or a login in {USER_VARIABLE} and {PASSWORD_VARIABLE}"
)
_PASTED_ENDINGS = "/graph", "/query", "/api/v1"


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
