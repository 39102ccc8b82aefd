"""Leaves word of the exception that ends a Python process, in a file that the wrapper reads.

Python keeps that exception in `sys.last_value`, so no hook is replaced and nothing is printed.
Only built-in modules are used: importing another at exit can make Python forget to die of a ctrl+c.
"""

# ruff: noqa: PTH113, PTH116, PTH123

import atexit
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

MOST_CHARACTERS, MOST_FRAMES = 20000, 60
STARTED = time.time()


def rank_in(variables: "Mapping[str, str]") -> "str | None":
    """Of a process with that environment. It is here since this module can import no other."""
    names = ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "LOCAL_RANK"]
    if variables.get("SLURM_STEP_NUM_TASKS", "1") != "1":  # Slurm numbers a lone task too.
        names.append("SLURM_PROCID")
    ranks = (variables.get(name, "") for name in names)
    return next((it for it in ranks if it.isascii() and it.isdecimal() and len(it) <= 6), None)


def install() -> None:
    atexit.register(_leave_word, os.environ["GPUTUI_EXCEPTIONS"].split(os.pathsep))


def _leave_word(paths: "list[str]") -> None:
    error = getattr(sys, "last_value", None)
    if error is None or hasattr(sys, "ps1"):  # At a prompt, an exception ends nothing.
        return
    try:
        line = ascii(_described(error)).encode() + b"\n"
    except BaseException:
        return
    for path in paths:
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | getattr(os, "O_NOFOLLOW", 0))
            if sys.platform == "win32" or os.fstat(descriptor).st_uid == os.getuid():
                os.write(descriptor, line)
            os.close(descriptor)
        except OSError:
            continue


def _described(error: BaseException) -> "dict[str, object]":
    frames, link = [], error.__traceback__
    while link:
        code = link.tb_frame.f_code
        frames.append((code.co_filename, link.tb_lineno or 0, code.co_name))
        link = link.tb_next
    frames = frames[:MOST_FRAMES] + frames[MOST_FRAMES:][-MOST_FRAMES:]
    kind = type(error)
    module = "" if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}."
    return {
        "pid": os.getpid(),
        "time": time.time(),
        "rank": rank_in(os.environ) or "",
        "type": module + kind.__name__,
        "message": str(error)[:MOST_CHARACTERS],
        "frames": [(*frame, _source(*frame[:2])) for frame in frames],
    }


def _source(path: str, number: int) -> str:
    """Empty if the file has been edited since the start, as it often is under a long job."""
    try:
        if os.path.isfile(path) and os.stat(path).st_mtime <= STARTED + 1:
            with open(path, "rb") as file:
                line = next((it for at, it in enumerate(file, 1) if at == number), b"")
            return line.decode(errors="replace").strip()[:1000]
    except OSError:
        pass
    return ""
