"""The log for a bug report, which is kept only while GPUTUI_DEBUG_LOG names a file."""

import os
import sys
from collections.abc import Callable

from gputui.errors import cause
from gputui.version import __version__

VARIABLE = "GPUTUI_DEBUG_LOG"
MAX_BYTES = 4 << 20
_LONGEST_ENTRY = 8000
_write: Callable[[str], None] | None = None


def log(text: str, *, traceback: bool = False) -> None:
    """With `traceback`, the error that is being handled follows the text."""
    if _write:
        from traceback import format_exc

        _write(f"{text}\n{format_exc().rstrip()}" if traceback else text)


def start(process_name: str, mask: Callable[[str], str]) -> str | None:
    """Every entry goes through `mask`. Returns why there will be no log, if one was asked for."""
    global _write
    if not (path := os.environ.get(VARIABLE)):
        return None
    import logging
    import platform

    try:
        # Never waits: the name may be that of a pipe which nobody reads.
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NONBLOCK", 0)
        file = os.fdopen(os.open(path, flags, 0o600), "a", encoding="utf-8", errors="replace")
        if os.path.isfile(path):  # noqa: PTH113 (keeps `gputui label` light)
            os.chmod(path, 0o600)  # noqa: PTH101
    except OSError as error:
        return f"cannot write the debug log {path}: {cause(error)}"

    def has_room() -> bool:
        return os.fstat(file.fileno()).st_size < MAX_BYTES

    def write(text: str) -> None:
        if has_room():
            lines = mask(text[:_LONGEST_ENTRY]).splitlines()
            logger.debug(
                "\n    ".join(repr(it)[1:-1] if not it.isprintable() else it for it in lines)
            )

    handler, logger = logging.StreamHandler(file), logging.Logger("gputui")
    handler.setFormatter(logging.Formatter(f"%(asctime)s {process_name} %(process)d: %(message)s"))
    logger.addHandler(handler)
    logging.raiseExceptions = False  # A full disk must not print over the screen.
    _write = write
    log(f"gputui {__version__}, Python {sys.version.split()[0]}, {platform.platform()}")
    return None if has_room() else f"the debug log {path} is full; remove it"
