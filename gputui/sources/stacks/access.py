"""Why a process's stacks cannot be read, and what would let them be."""

import os
import re
import sys
from contextlib import suppress

import psutil

from gputui.model.stacks import FAILED, REFUSED
from gputui.sources.files import UNREADABLE, procfs, read_number, read_text
from gputui.startup import ptracer
from gputui.text import plain

_PYTHON = re.compile(r"(?m)/(?:lib)?python[\d.]*[dmtu]*(?:\.so[\d.]*)?(?: \(deleted\))?$")
_REFUSAL = re.compile("permission denied|requires root|not permitted|access is denied", re.I)
_AS_ROOT = '`sudo "$(which gputui)" why {pid}`'


def _scope() -> int:
    return read_number(procfs() / "sys/kernel/yama/ptrace_scope") or 0


def grant_variables(sampler_pid: int) -> dict[str, str]:
    """For a command's environment, so that its Python processes let that sampler read them."""
    with suppress(OSError):
        if _scope() == 1:
            return {ptracer.VARIABLE: ptracer.identity(sampler_pid)}
    return {}


def may_be_python(pid: int) -> bool:
    """By what it has mapped, since programs embed Python, and rename themselves."""
    maps = read_text(procfs() / f"{pid}/maps")
    return not maps or bool(_PYTHON.search(maps))


def is_ours(pid: int) -> bool:
    """Root may read every process."""
    with suppress(psutil.Error, *UNREADABLE):
        if sys.platform == "win32":
            return psutil.Process(pid).username() == psutil.Process().username()
        return os.geteuid() in (0, psutil.Process(pid).uids().real)
    return False


def problem_of(pid: int, failure: str, *, is_wrapped: bool) -> tuple[str, str]:
    """Takes py-spy's words, and gives an `Inspection`'s problem and explanation."""
    if not _REFUSAL.search(failure):
        return FAILED, plain(failure[:200])
    return REFUSED, _refusal(pid, is_wrapped=is_wrapped)


def _refusal(pid: int, *, is_wrapped: bool) -> str:
    as_root, scope = _AS_ROOT.format(pid=pid), _scope()
    yama = f"kernel.yama.ptrace_scope is {scope}, which"
    if sys.platform == "win32":
        return "Windows refused to let it be read; run gputui as its user, or as an administrator"
    if sys.platform == "darwin":
        return f"macOS lets only root read a process; run {as_root}"
    if not is_ours(pid):
        return f"it is another user's; ask them to run `gputui why {pid}`, or run {as_root}"
    if scope >= 3:
        return f"{yama} lets nobody read a process until a boot with a lower value"
    if os.geteuid() == 0:
        return "root lacks CAP_SYS_PTRACE here; start the container with `--cap-add SYS_PTRACE`"
    if scope == 2:
        return f"{yama} lets only root read a process; run {as_root}"
    if scope == 1 and is_wrapped:
        return (
            f"{yama} needs the leave that gputui gives through PYTHONPATH; add to that variable "
            "without replacing it, and run Python without -I, -E or -S"
        )
    if scope == 1:
        return (
            f"{yama} closes a job that runs already; start it with `gputui why -- COMMAND`, "
            f"run {as_root}, or allow it with `sudo sysctl kernel.yama.ptrace_scope=0`"
        )
    return f"the system refused to let it be read, perhaps by SELinux or a sandbox; run {as_root}"
