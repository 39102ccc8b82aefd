"""Who may read from the server."""

import hmac
import os
import re
import socket
from dataclasses import dataclass, field
from pathlib import Path

from gputui.errors import GputuiError, cause
from gputui.prometheus.client import is_loopback

TOKEN_VARIABLE = "GPUTUI_SERVE_TOKEN"
_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]{16,1000}")
_HOST_HEADER = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([^:\[\]]+))(?::\d+)?")
_MAKE_ONE = "make one with `openssl rand -hex 16`"


@dataclass(frozen=True)
class Access:
    bind: str
    """As it was typed."""
    address: str
    token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not (self.token or is_loopback(self.address)):
            raise GputuiError(
                f"other machines can reach {self.bind}, so it needs a token in {TOKEN_VARIABLE} "
                f"or --token-file; {_MAKE_ONE}"
            )

    def knows_host(self, header: str) -> bool:
        """A web page can point a name of its own at 127.0.0.1, but it has to send that name."""
        if not is_loopback(self.address):
            return True
        parts = _HOST_HEADER.fullmatch(header)
        name = (parts[1] or parts[2]).lower() if parts else ""
        return is_loopback(name) or name == self.bind.lower()

    def admits(self, token: str | None) -> bool:
        offered = (token or "").encode(errors="replace")
        return self.token is None or hmac.compare_digest(offered, self.token.encode())


def address_of(bind: str) -> str:
    try:
        found = socket.getaddrinfo(bind.strip("[]"), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise GputuiError(
            f"{bind[:40]!r} is not an address; write --bind like 127.0.0.1, with --port apart"
        ) from error
    return str(min(found, key=lambda entry: entry[0] != socket.AF_INET)[4][0])


def read_token(path: Path | None) -> str | None:
    """From the file, else from the environment. A command line is open to other users."""
    if path is None:
        if not (text := os.environ.get(TOKEN_VARIABLE)):
            return None
    else:
        try:
            with path.open(encoding="ascii", errors="replace") as file:
                text = file.read(2000)
        except OSError as error:
            raise GputuiError(f"cannot read the token in {path}: {cause(error)}") from error
    if not _TOKEN.fullmatch(text.strip()):
        raise GputuiError(
            f"the token in {path or TOKEN_VARIABLE} must be 16 or more letters and digits; "
            f"{_MAKE_ONE}"
        )
    return text.strip()
