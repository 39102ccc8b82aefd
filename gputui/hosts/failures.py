"""Why a host gives no readings, and what to do about it."""

import re
from collections.abc import Sequence

from gputui.errors import GputuiError
from gputui.text import plain

_LONGEST_QUOTE = 160
_REFUSALS = {
    "IDENTIFICATION HAS CHANGED|host key for .* has changed|REVOKED HOST KEY": (
        "its host key has changed; run `ssh {host}`, and check the new key before you trust it"
    ),
    "Host key verification failed": (
        "its host key is not known; run `ssh {host}` once, and check the key"
    ),
    r"Permission denied \(|Too many authentication failures": (
        "it refused the login, and gputui never asks for a password; "
        "load your key with `ssh-add`, or install one with `ssh-copy-id {host}`"
    ),
}
_MISHAPS = {
    "Could not resolve hostname": "its name is not known; check the spelling, or ~/.ssh/config",
    "Connection refused": "it refused the connection; check that sshd runs there, and its port",
    "timed out|No route to host|Network is unreachable": (
        "it cannot be reached; check that it is up, and your network or jump host"
    ),
}


class Refused(GputuiError):
    """Trying again soon would not help, and may get this machine banned."""


class SamplerEnded(GputuiError):
    """The connection held, and the program on the far side did not."""


def login_failure(host: str, complaints: Sequence[str]) -> GputuiError:
    said = "\n".join(complaints)
    for kind, known in ((Refused, _REFUSALS), (GputuiError, _MISHAPS)):
        for pattern, text in known.items():
            if re.search(pattern, said):
                return kind(text.format(host=host))
    return GputuiError(f"ssh ended{quoted(complaints)}; see whether `ssh {host} sh -c date` works")


def quoted(complaints: Sequence[str]) -> str:
    """The last one, to follow a clause."""
    return f" ({plain(complaints[-1][:_LONGEST_QUOTE])})" if complaints else ""
