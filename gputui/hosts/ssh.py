"""The `ssh` command, and the script that it gives to the far side's `sh`."""

from gputui.hosts.names import checked_host

FIRST_PINGS = 5
"""Answered before the sampler starts, while the far side has nothing else to do."""
_FAR_PATIENCE_S = 60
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
_SMI_FIELDS = (
    "timestamp,index,uuid,name,pci.bus_id,driver_version,utilization.gpu,utilization.memory,"
    "memory.used,memory.total,power.draw,enforced.power.limit,temperature.gpu,fan.speed,"
    "clocks.sm,clocks.mem,clocks.max.sm,clocks_throttle_reasons.active"
)


def ssh_command(host: str) -> list[str]:
    settings = (word for setting in _SETTINGS for word in ("-o", setting))
    # The script comes on stdin, since the login shell may be one that quotes differently.
    return ["ssh", "-T", "-x", "-a", *settings, "--", checked_host(host), "exec sh"]


def far_script(mark: str, interval: float, *, gpm: bool, try_gputui: bool) -> str:
    """Lines that begin with `mark` are the script's own; the rest is a profile's chatter.

    Each line sent after `ready` is answered on stderr with the time. When they end or stop
    coming, the sampler is killed. The braces make `sh` read all of it before it runs any.
    """
    milliseconds = round(interval * 1000)
    relay = f"gputui record --relayed -o - -i {milliseconds}ms" + " --no-gpm" * (not gpm)
    smi = f"nvidia-smi --query-gpu={_SMI_FIELDS} --format=csv -lms {milliseconds}"
    return f"""{{
PATH="$PATH:$HOME/.local/bin:/usr/local/bin:/usr/lib/wsl/lib"
has() {{ command -v "$1" >/dev/null 2>&1; }}
limit=; timeout 9 true 2>/dev/null && limit="timeout {_FAR_PATIENCE_S}"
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
