"""The `ssh` command, the names and the script that it is given, and what its failures mean."""

import os
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from gputui.errors import GputuiError
from gputui.gpd.frames.descriptions import MAX_HOSTS
from gputui.native.processes import DETACHED
from gputui.text import plain

# ssh puts the name into a ProxyCommand's shell line, so being one argument is not enough.
_NAME = re.compile(r"(?:\w[\w.-]*@)*(?:\w[\w.-]*|[\w.]*(?::[\w.]*){2,})", re.ASCII)
_LONGEST_NAME = 255
FIRST_PINGS = 5
"""Answered before the sampler starts, while the remote side has nothing else to do."""
_REMOTE_TIMEOUT_S = 60
_SETTINGS = (
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ControlMaster=no",  # A master that exists is used, and none is left behind.
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "LogLevel=ERROR",
    "ConnectTimeout=15",
    "ServerAliveInterval=15",
)
_FIND_PROGRAMS = 'PATH="$PATH:$HOME/.local/bin:/usr/local/bin:/usr/lib/wsl/lib"'
_SMI_FIELDS = (
    "timestamp,index,uuid,name,pci.bus_id,driver_version,utilization.gpu,utilization.memory,"
    "memory.used,memory.total,power.draw,enforced.power.limit,temperature.gpu,fan.speed,"
    "clocks.sm,clocks.mem,clocks.max.sm,clocks_throttle_reasons.active"
)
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
_NETWORK_ERRORS = {
    "Could not resolve hostname": "its name is not known; check the spelling, or ~/.ssh/config",
    "Connection refused": "it refused the connection; check that sshd runs there, and its port",
    "timed out|No route to host|Network is unreachable": (
        "it cannot be reached; check that it is up, and your network or jump host"
    ),
}


class Refused(GputuiError):
    """Trying again soon would not help, and may get this machine banned."""


class SamplerEnded(GputuiError):
    """The connection held, and the program on the remote side did not."""


def login_failure(host: str, complaints: Sequence[str]) -> GputuiError:
    said = "\n".join(complaints)
    for kind, known in ((Refused, _REFUSALS), (GputuiError, _NETWORK_ERRORS)):
        for pattern, text in known.items():
            if re.search(pattern, said):
                return kind(text.format(host=host))
    return GputuiError(f"ssh ended{quoted(complaints)}; see whether `ssh {host} sh -c date` works")


def quoted(complaints: Sequence[str]) -> str:
    """The last one, to follow a clause."""
    return f" ({plain(complaints[-1][:_LONGEST_QUOTE])})" if complaints else ""


def checked_host(name: str) -> str:
    if len(name) > _LONGEST_NAME or not _NAME.fullmatch(name):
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


def ssh_command(host: str) -> list[str]:
    settings = (word for setting in _SETTINGS for word in ("-o", setting))
    # The script comes on stdin, since the login shell may be one that quotes differently.
    return ["ssh", "-T", "-x", "-a", *settings, "--", checked_host(host), "exec sh"]


def unattended() -> dict[str, Any]:
    """For `Popen`. BatchMode does not reach a jump host's ssh, but like this it cannot ask."""
    environment = {**os.environ, "SSH_ASKPASS_REQUIRE": "never", "SSH_ASKPASS": "false"}
    return {"env": environment, **DETACHED}


def remote_answer(host: str, command: str, timeout: float) -> bytes | None:
    """The last line that a command of gputui's own prints there. None if it fails."""
    script = f"{_FIND_PROGRAMS}; echo; exec {command} </dev/null\n".encode()
    options = {"input": script, "stderr": subprocess.DEVNULL, "timeout": timeout, **unattended()}
    with suppress(OSError, subprocess.SubprocessError):
        return bytes(subprocess.check_output(ssh_command(host), **options).splitlines()[-1])
    return None


def remote_script(
    mark: str, interval: float, *, gpm: bool, try_gputui: bool, stacks: Sequence[int] | None = None
) -> str:
    """Lines that begin with `mark` are the script's own; the rest is a profile's chatter.

    Each line sent after `ready` is answered on stderr with the time. When they end or stop
    coming, the sampler is killed. The braces make `sh` read all of it before it runs any.
    """
    milliseconds = round(interval * 1000)
    relay = f"gputui record --relayed -o - -i {milliseconds}ms" + " --no-gpm" * (not gpm)
    if stacks is not None:
        relay += " --stacks" + "".join(f" --stacks-of {pid:d}" for pid in stacks)
    smi = f"nvidia-smi --query-gpu={_SMI_FIELDS} --format=csv -lms {milliseconds}"
    return f"""{{
{_FIND_PROGRAMS}
has() {{ command -v "$1" >/dev/null 2>&1; }}
limit=; timeout 9 true 2>/dev/null && limit="timeout {_REMOTE_TIMEOUT_S}"
by_line=; has stdbuf && by_line="stdbuf -oL"
pong() {{ $limit sh -c 'read -r line && exec date "+{mark} %s.%N"' >&2; }}
echo "{mark} ready" >&2
{" && ".join(["pong"] * FIRST_PINGS)} || exit
exec 3<&0 </dev/null
(while pong; do :; done; kill $$ 2>/dev/null) <&3 >/dev/null &
exec 3<&-
if {"has gputui" if try_gputui else "false"}; then echo "{mark} gputui"; exec {relay}; fi
if has nvidia-smi; then echo "{mark} nvidia-smi"; exec env TZ=UTC LC_ALL=C $by_line {smi}; fi
echo "{mark} nothing"; exit
}}
"""
