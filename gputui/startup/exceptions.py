"""Leaves word of the exception that ends a Python process, in a file that the wrapper reads.

Python keeps that exception in `sys.last_value`, so no hook is replaced and nothing is printed.
"""

import atexit
import os
import sys

MOST_CHARACTERS, MOST_FRAMES = 20000, 60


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
            if os.name == "nt" or os.fstat(descriptor).st_uid == os.getuid():
                os.write(descriptor, line)
            os.close(descriptor)
        except OSError:
            continue


def _described(error: BaseException) -> "dict[str, object]":
    import linecache
    import time

    frames, link = [], error.__traceback__
    while link:
        code, number = link.tb_frame.f_code, link.tb_lineno or 0
        source = linecache.getline(code.co_filename, number).strip()[:1000]
        frames.append((code.co_filename, number, code.co_name, source))
        link = link.tb_next
    kind = type(error)
    module = "" if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}."
    ranks = "RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "LOCAL_RANK"
    return {
        "pid": os.getpid(),
        "time": time.time(),
        "rank": next((os.environ[name] for name in ranks if name in os.environ), ""),
        "type": module + kind.__name__,
        "message": str(error)[:MOST_CHARACTERS],
        "frames": frames[:MOST_FRAMES] + frames[MOST_FRAMES:][-MOST_FRAMES:],
    }
