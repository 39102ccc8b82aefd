"""Connections between one user's processes, found by a file in a private folder.

The file is a Unix socket. Python has none on Windows, where `loopback` stands in.
"""

import os
import socket
import stat
import sys
from collections.abc import Awaitable, Callable

TYPE_CHECKING = False  # `gputui label` must not pay for asyncio.
if TYPE_CHECKING:
    import asyncio

    Serve = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

if sys.platform == "win32":
    from gputui.native.loopback import connect, listen

    def default_folder() -> str:
        local = os.environ.get("LOCALAPPDATA") or os.path.expanduser(r"~\AppData\Local")  # noqa: PTH111
        return rf"{local}\gputui\run"

    def private_since(status: os.stat_result) -> float | None:
        """A user's profile is closed to others by its access rules, which `stat` does not show."""
        return status.st_mtime if stat.S_ISDIR(status.st_mode) else None

else:

    def default_folder() -> str:
        # Not XDG_RUNTIME_DIR or TMPDIR: those differ between cron, Slurm and a login, and the
        # first is removed at logout, while a daemon runs on.
        return f"/tmp/gputui-{os.getuid()}"

    def private_since(status: os.stat_result) -> float | None:
        """When it last changed. None unless it is a folder that only this user can enter."""
        mine = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()
        return status.st_ctime if mine and not status.st_mode & 0o077 else None

    def connect(path: str, timeout: float) -> socket.socket:
        """Raises `ConnectionRefusedError` if the listener has died and left its file."""
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(timeout)
        try:
            connection.connect(path)
        except OSError:
            connection.close()
            raise
        return connection

    async def listen(path: str, serve: "Serve") -> Callable[[], None]:
        """Returns what stops it. The file may be renamed."""
        import asyncio

        server = await asyncio.start_unix_server(serve, path)
        os.chmod(path, 0o600)  # noqa: PTH101 (keeps `gputui.label` light)
        return server.close


__all__ = ["connect", "default_folder", "listen", "private_since"]
