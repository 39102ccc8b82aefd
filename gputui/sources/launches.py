"""Whether a process and its child are parts of one launch, by what they run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import psutil

from gputui.model.processes import Process
from gputui.sources.process_table import Stat
from gputui.startup.exceptions import rank_in

_SHELL = re.compile(r"-?(?:(?:ba|da|z|k|mk|c|tc|fi|a)?sh|nu|xonsh|pwsh|powershell|cmd)(?:\.exe)?")
_PYTHON = re.compile(r"(?:pythonw?|pypy)[\d.]*t?(?:\.exe)?", re.IGNORECASE)
_PYTHON_RUNS = re.compile(r"(?:-[bBEIOPqsSuv]+\0|-[WX]\0?[^\0]+\0|-m\0?)*(-c|[^-\0][^\0]*)")
"""The script or module among Python's arguments. With `-i` or none, it gives a prompt."""
_SERVES_A_USER = re.compile(
    r"i(?:python|pykernel).*|jupyter.*|notebook|pydevconsole.*|spyder.*|supervisord|gputui", re.I
)
"""Python programs that are no part of what they start, however they are run."""
_WRAPS = re.compile(
    r"(?:timeout|time|nohup|env|flock|xargs|parallel|g?make|just|uvx?|poetry|pipenv|pdm|hatch|pixi"
    r"|conda|(?:micro)?mamba|srun|apptainer|singularity|nsys|ncu|rocprof.*|strace|pytest"
    r"|vllm|VLLM|sglang.*)(?:\.exe)?"
)
"""These are there only for what they start."""
_STARTS_RANKS = re.compile(
    r"torchrun|torch\.distributed\..*|accelerate.*|deepspeed.*|horovodrun|mpirun|mpiexec.*|orterun"
    r"|orted|prte.*|hydra_pmi_proxy|raylet"
)
"""These may give each child a session of its own, which otherwise marks a new launch."""


@dataclass(eq=False)
class Launched:
    process: Process
    stat: Stat
    arguments: Sequence[str]
    program: str
    owner: int | str | None
    rank: str | None = None


def is_one_launch(parent: Launched, child: Launched) -> bool:
    """Only if that is known: a job that is too large takes a signal to an editor or a desktop."""
    if parent.owner != child.owner:
        return False
    if child.program.startswith("ipykernel") and child.program != parent.program:
        return False
    executable = _file_name(parent.arguments[0])
    if _SHELL.fullmatch(executable):
        # Only a shell with job control, or `setsid`, puts a command in a process group of its own.
        # `timeout` moves itself there.
        is_moved = child.stat.group != parent.stat.group and child.program != "timeout"
        return not (is_moved or _is_interactive(parent.arguments[1:]))
    is_python = _PYTHON.fullmatch(executable)
    runs = _PYTHON_RUNS.match("\0".join(parent.arguments[1:])) if is_python else None
    program = _file_name(runs[1]) if runs else parent.program
    if _STARTS_RANKS.fullmatch(program):
        return True
    if child.stat.session != parent.stat.session and child.rank is None:
        return False
    if _WRAPS.fullmatch(program.partition(":")[0]):
        return True
    if not is_python:
        return program == child.program
    is_copy = child.stat.is_fork and child.arguments == parent.arguments
    if is_copy or "from multiprocessing." in (child.process.command or ""):
        return True
    if not runs or _SERVES_A_USER.fullmatch(program):
        return False
    # An installed program or a module may as well be an editor or a terminal.
    is_script = program == "-c" or program.endswith(".py")
    return is_script or program == child.program or child.stat.is_fork or child.rank is not None


def is_shell(process: Process) -> bool:
    return bool(_SHELL.fullmatch(_file_name((process.command or "").partition(" ")[0])))


def _file_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def _is_interactive(arguments: Sequence[str]) -> bool:
    """Of a shell: it was given neither a script nor a command."""
    words = [it for it in arguments if it]
    has_setup_file = words[:1] in (["--init-file"], ["--rcfile"])
    return all(word.startswith("-") for word in words[2 * has_setup_file :])


def rank_of(pid: int) -> str | None:
    return rank_in(psutil.Process(pid).environ())
