"""Asks Slurm's own commands, as any user may, and in the ways that cost its controller least."""

import os
import platform
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

from gputui.model.jobs import Job
from gputui.model.processes import Workload
from gputui.sources.files import procfs, read_text
from gputui.sources.secrets import masked_text
from gputui.text import plain

SWITCH = "GPUTUI_SLURM"
_TIMEOUT_S, _LONGEST_NAME = 15.0, 200
_CONFIGURATIONS = (
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/run/slurm/conf/slurm.conf",
)
_HOLDING = "RUNNING", "SUSPENDED", "STOPPED", "CONFIGURING", "COMPLETING", "SIGNALING", "RESIZING"
_STEP = re.compile(r"slurmstepd: \[(\d+)\.")
_GPUS = re.compile(r"(?:^|,)gpu(?::[^:,(]+|:\(null\))?:(\d+)(?:\(IDX:([\d,-]*)\))?(?=[,(]|$)")
_DETAIL = re.compile(r"(?m)^ +Nodes=(\S+) CPU_IDs=([\d,-]*) Mem=(\d+) GRES=(\S*)$")


class NoAnswer(Exception):
    pass


class Node(NamedTuple):
    gpus: int
    used: frozenset[int]


class Told(NamedTuple):
    job: Job
    state: str

    @property
    def holds(self) -> bool:
        return self.state in _HOLDING


class Share(NamedTuple):
    """A job's part of one node."""

    gpus: frozenset[int] = frozenset()
    cores: float | None = None
    ram_mib: int | None = None


def is_set_up() -> bool:
    """Without a configuration, the commands would search the network for one."""
    if sys.platform != "linux" or os.environ.get(SWITCH) == "0" or not shutil.which("sinfo"):
        return False
    named = os.environ.get("SLURM_CONF")
    return any(map(os.path.exists, [named] if named else _CONFIGURATIONS)) or any(
        _name(pid) == "slurmd" for pid in _pids()
    )


class Steps:
    """The jobs that have a step on this machine, which costs the controller nothing to know."""

    def __init__(self) -> None:
        self._others: set[str] = set()
        """The PIDs that are none of Slurm's, and need no second look."""

    def read(self) -> frozenset[str]:
        self._others &= (pids := {*_pids()})
        self._others |= {it for it in pids - self._others if not _name(it).startswith("slurm")}
        titles = (read_text(procfs() / pid / "cmdline") for pid in pids - self._others)
        return frozenset(step[1] for step in map(_STEP.match, titles) if step)


def _pids() -> list[str]:
    with suppress(OSError):
        names = os.listdir(procfs())  # noqa: PTH208 (paths would cost ten times as much)
        return [name for name in names if name.isdecimal()]
    return []


def _name(pid: str) -> str:
    return read_text(procfs() / pid / "comm")


def node_name() -> str:
    names = os.environ.get("SLURMD_NODENAME") or _run("scontrol", "show", "aliases")
    return next(iter(names.split()), platform.node().partition(".")[0])


def read_node(name: str) -> Node:
    """`scontrol show node` would fetch every node of the cluster."""
    text = _run("sinfo", "-haN", f"--nodes={name}", "--Format=Gres:2000,GresUsed:2000")
    configured, used, *_ = *text.split(), "", ""
    return Node(sum(int(count) for count, _ in _GPUS.findall(configured)), _indices(used))


def jobs_on(name: str) -> list[str]:
    """The costly one: the controller sends every job of the cluster."""
    listed = _run("squeue", "-ha", f"--nodelist={name}", "--states=R,S,ST,CF,CG", "--format=%A")
    return [id_ for id_ in listed.split() if id_.isdecimal()]


def read_job(id_: str) -> Told | None:
    """None if it is forgotten, or private. Its name comes last, since that may hold anything."""
    text = _run("squeue", "-ha", f"--jobs={id_}", "--states=all", "--format=%A|%u|%S|%T|%j")
    if not (found := re.search(rf"(?m)^{id_}\|([^|\n]*)\|([^|\n]*)\|(\w+)\|(.*)", text)):
        return None
    user, started, state, name = found.groups()
    name = None if name == "wrap" else masked_text(plain(name[:_LONGEST_NAME]))
    start = float(started) if started.isdecimal() else None
    return Told(Job(id_, plain(user), name, workload=Workload("slurm", id_), started=start), state)


def read_share(id_: str, node: str) -> Share:
    """The id of an array also lists its other tasks. A line that its user has forged voids all."""
    records = re.split(r"(?m)^(?=JobId=)", _run("scontrol", "--details", "show", "job", id_))
    own = (it for it in records if it.startswith(f"JobId={id_} "))
    lines = [line for it in own for line in _DETAIL.findall(it)[:64] if _includes(line[0], node)]
    if len(lines) != 1:
        return Share()
    ((_, cores, ram_mib, gres),) = lines
    return Share(_indices(gres), float(len(_numbers(cores))) or None, int(ram_mib) or None)


def _includes(hosts: str, node: str) -> bool:
    if "[" not in hosts:
        return node in hosts.split(",")
    return node in _run("scontrol", "show", "hostnames", "--", hosts).split()


def _indices(gres: str) -> frozenset[int]:
    return frozenset(it for _, listed in _GPUS.findall(gres) for it in _numbers(listed))


def _numbers(text: str) -> list[int]:
    ranges = re.findall(r"(\d{1,6})(?:-(\d{1,6}))?", text)
    return [n for first, last in ranges for n in range(int(first), int(last or first) + 1)]


def _run(*command: str) -> str:
    """The user's own defaults for these commands would filter the answer, or reword it."""
    own = "SINFO_", "SQUEUE_", "SCONTROL_", "SLURM_CLUSTERS", "SLURM_BITSTR_LEN"
    environment = {name: it for name, it in os.environ.items() if not name.startswith(own)}
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=environment | {"SLURM_TIME_FORMAT": "%s"},
            timeout=_TIMEOUT_S,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NoAnswer(f"{command[0]}: {error}") from error
    if done.returncode and b"Invalid job id" not in done.stderr:
        raise NoAnswer(f"{command[0]}: {done.stderr.decode(errors='replace')[-200:]}")
    return done.stdout.decode(errors="replace")
