"""Files that one process writes while others read, rename or delete them."""

import errno
import os
import stat
import sys
from contextlib import suppress

_IS_WINDOWS = sys.platform == "win32"
REPLACES_OPEN_FILES = not _IS_WINDOWS
"""Whether a file that somebody has open can have another renamed over it."""

if sys.platform == "win32":
    from gputui.native.win32 import lock as _lock
    from gputui.native.win32 import open_shared

    def open_movable(path: str | os.PathLike[str], flags: int, mode: int = 0o666) -> int:
        return open_shared(path, flags)

    def copy_access(status: os.stat_result, descriptor: int) -> None:
        """A new file has the access rules of its folder, as the old one had."""

else:
    import fcntl

    def open_movable(path: str | os.PathLike[str], flags: int, mode: int = 0o666) -> int:
        return os.open(path, flags, mode)

    def copy_access(status: os.stat_result, descriptor: int) -> None:
        os.fchown(descriptor, status.st_uid, status.st_gid)
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))

    def _lock(descriptor: int, *, exclusive: bool) -> None:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)


def lock(descriptor: int, *, exclusive: bool) -> bool:
    """Until the file is closed. False if somebody else's lock is in the way."""
    try:
        _lock(descriptor, exclusive=exclusive)
    except BlockingIOError:
        return False
    except OSError:
        pass  # Some cluster file systems have no locks, and recording there must still work.
    return True


def remove_unless_open(path: os.PathLike[str]) -> None:
    """Windows keeps a file that a viewer or a virus scanner is reading."""
    with suppress(FileNotFoundError, *([] if REPLACES_OPEN_FILES else [PermissionError])):
        os.unlink(path)  # noqa: PTH108 (keeps `gputui.label` light)


def is_at(descriptor: int, path: os.PathLike[str]) -> bool:
    """Whether the open file still has that name. Windows may number one volume in two ways."""
    opened, named = os.fstat(descriptor), os.stat(path)  # noqa: PTH116
    return opened.st_ino == named.st_ino and (opened.st_dev == named.st_dev or _IS_WINDOWS)


def is_broken_pipe(error: OSError) -> bool:
    return error.errno == errno.EPIPE or (_IS_WINDOWS and error.errno == errno.EINVAL)
