"""The host names that may reach `ssh`."""

import re

from gputui.errors import GputuiError
from gputui.gpd.frames.descriptions import MAX_HOSTS

# ssh puts the name into a ProxyCommand's shell line, so being one argument is not enough.
_NAME = re.compile(r"(?:\w[\w.-]*@)*(?:\w[\w.-]*|[\w.]*(?::[\w.]*){2,})", re.ASCII)
_LONGEST = 255


def checked_host(name: str) -> str:
    if len(name) > _LONGEST or not _NAME.fullmatch(name):
        raise GputuiError(
            f"{name[:40]!r} is not a host name; write it like node1 or user@node1, "
            "and put ports and options in ~/.ssh/config"
        )
    return name


def parse_hosts(text: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(checked_host(part.strip()) for part in text.split(",")))
    if len(names) > MAX_HOSTS:
        raise GputuiError(f"{len(names):,} hosts are past the limit of {MAX_HOSTS}; use Prometheus")
    return names
