"""Files that one process writes while others read, rename or delete them."""

import errno
import os
import stat
import sys
from contextlib import suppress

_IS_WINDOWS = sys.platform == "win32"
REPLACES_OPEN_FILES = not _IS_WINDOWS
"""Whether a file that somebody has open can have another renamed over it."""
PRIVATE = 0o600
"""A recording holds other people's command lines, so no umask opens a new one to others."""

if sys.platform == "win32":
    from gputui.native.win32 import lock as _lock
    from gputui.native.win32 import open_shared

    def open_movable(path: str | os.PathLike[str], flags: int, mode: int = PRIVATE) -> int:
        return open_shared(path, flags)

    def copy_access(source: os.PathLike[str], descriptor: int) -> None:
        """A new file has the access rules of its folder, as the old one had."""

    def make_private(descriptor: int) -> None:
        """Its folder's access rules decide."""

else:
    import fcntl

    def open_movable(path: str | os.PathLike[str], flags: int, mode: int = PRIVATE) -> int:
        return os.open(path, flags, mode)

    def copy_access(source: os.PathLike[str], descriptor: int) -> None:
        """Owner, group, ACL and mode. The mode comes last, so that a failure opens nothing."""
        status = os.stat(source)  # noqa: PTH116
        os.fchown(descriptor, status.st_uid, status.st_gid)
        if sys.platform == "linux":
            for name in ("system.posix_acl_access", "system.nfs4_acl"):
                try:
                    acl = os.getxattr(source, name)
                except OSError:
                    with suppress(OSError):  # One that came from the folder.
                        os.removexattr(descriptor, name)
                else:
                    os.setxattr(descriptor, name, acl)
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))

    def make_private(descriptor: int) -> None:
        with suppress(PermissionError):  # It is somebody else's.
            os.fchmod(descriptor, PRIVATE)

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
