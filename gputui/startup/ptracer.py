"""Lets gputui's sampler read this process's stacks where Yama's `ptrace_scope` is 1.

There a process may be read only by its ancestors, and by one process that it names, with that
one's descendants. The name is not inherited, so each child has to give it again.
"""

# ruff: noqa: PTH123 (importing pathlib or contextlib would show in the job)

import os
import sys

VARIABLE = "GPUTUI_PTRACER"
_PR_SET_PTRACER = 0x59616D61


def identity(pid: int) -> str:
    """With its start, so that nothing is granted to a later process that has the PID."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        return f"{pid}:{int(file.read().rpartition(b') ')[2].split()[19])}"


def install() -> None:
    if sys.platform != "linux":
        return
    wanted, loaded = os.environ[VARIABLE], set(sys.modules)
    try:
        import ctypes
    finally:  # Or the job could not import a `struct.py` or `types.py` of its own.
        for name in sys.modules.keys() - loaded:
            if "ctypes" not in name:
                del sys.modules[name]
    pid, prctl = int(wanted.partition(":")[0]), ctypes.CDLL(None).prctl
    prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]

    def grant() -> None:
        try:
            if identity(pid) == wanted:
                prctl(_PR_SET_PTRACER, pid, 0, 0, 0)
        except Exception:
            pass

    grant()
    os.register_at_fork(after_in_child=grant)
