"""Keeps what was worked out from finished parts. It may be deleted, damaged or locked at any time.

Whatever goes wrong with it costs only the time to work things out again.
"""

import math
import os
import sqlite3
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgpack

from gputui.folders import cache_folder
from gputui.history.places import INDEX_NAME, host_name
from gputui.native.files import PRIVATE
from gputui.version import __version__

_LOCK_TIMEOUT_S, _WRITE_EVERY_S, _RETRY_S = 0.3, 1.0, 5.0
_SCHEMA = (
    "PRAGMA auto_vacuum = FULL",
    "PRAGMA secure_delete = ON",
    "PRAGMA synchronous = OFF",
    "PRAGMA journal_mode = MEMORY",
    "CREATE TABLE IF NOT EXISTS summaries (kind, path, checksum, data, PRIMARY KEY (kind, path))",
)


def own_index() -> Path:
    """Hosts that share a home folder have one each, since locks may not reach across them."""
    return cache_folder() / f"index-{host_name()}.sqlite"


class Index:
    """Of one kind of summary. Use it in a `with`, on one thread.

    A history has an index among its parts, which only the owner of the folder writes. Anything else
    goes into the user's own, which nobody else can read.
    """

    def __init__(self, kind: str, history: Path | None = None, *, is_kept: bool = True) -> None:
        self._kind = kind
        shared = [history / INDEX_NAME] if history else []
        is_owner = history and os.access(history, os.W_OK) and _is_mine(history)
        self._paths = (shared if is_owner else [*shared, own_index()]) if is_kept else []
        self._open: dict[Path, sqlite3.Connection] = {}
        self._failed_at: dict[Path, float] = {}
        self._unwritten: list[tuple[str, bytes, int, bytes]] = []
        self._written_at, self._is_pruned = time.monotonic(), False

    def __enter__(self) -> "Index":
        return self

    def __exit__(self, *_: object) -> None:
        self._write()
        for connection in self._open.values():
            connection.close()

    def get(self, path: Path, source: object) -> Any:
        """What was put for that part from the same `source`, or None."""
        query = "SELECT checksum, data FROM summaries WHERE kind = ? AND path = ?"
        for index in self._paths:
            try:
                if connection := self._reading(index):
                    match connection.execute(query, (self._kind, _key(path))).fetchone():
                        case (checksum, bytes(data)) if checksum == self._checksum(source, data):
                            return msgpack.unpackb(data, strict_map_key=False)
            except (sqlite3.Error, MemoryError, UnicodeError):
                self._give_up(index)
        return None

    def put(self, path: Path, source: object, value: Any) -> Any:
        """Returns the value as `get` will, with lists for tuples."""
        data = msgpack.packb(value, unicode_errors="replace")
        self._unwritten.append((self._kind, _key(path), self._checksum(source, data), data))
        if time.monotonic() - self._written_at > _WRITE_EVERY_S:
            self._write()
        return msgpack.unpackb(data, strict_map_key=False)

    def prune(self) -> None:
        """Forget the parts that have been deleted, as any write does."""
        with suppress(sqlite3.Error, OSError, MemoryError, UnicodeError):
            for index in filter(Path.exists, self._paths[-1:]):
                self._insert(index, ())

    def _checksum(self, source: object, data: bytes) -> int:
        return zlib.crc32(data, zlib.crc32(repr((__version__, self._kind, source)).encode()))

    def _reading(self, index: Path) -> sqlite3.Connection | None:
        if index not in self._open and not self._has_just_failed(index):
            address = f"{index.absolute().as_uri()}?mode=ro"
            self._open[index] = sqlite3.connect(address, _LOCK_TIMEOUT_S, uri=True)
        return self._open.get(index)

    def _give_up(self, index: Path) -> None:
        """For a while, so that a lock is not waited for at each part."""
        self._failed_at[index] = time.monotonic()
        if connection := self._open.pop(index, None):
            connection.close()

    def _has_just_failed(self, index: Path) -> bool:
        return time.monotonic() - self._failed_at.get(index, -math.inf) < _RETRY_S

    def _write(self) -> None:
        rows, self._unwritten, self._written_at = self._unwritten, [], time.monotonic()
        for index in self._paths[-1:] * 2 if rows else ():
            try:
                self._insert(index, rows)
            except (sqlite3.Error, OSError, MemoryError, UnicodeError) as error:
                if isinstance(error, OSError) or "locked" in str(error):
                    self._written_at += _RETRY_S
                    return
                with suppress(OSError):  # It is damaged, so the second try starts afresh.
                    index.unlink()
            else:
                return

    def _insert(self, index: Path, rows: Iterable[tuple[str, bytes, int, bytes]]) -> None:
        index.parent.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):  # Closing a file that SQLite has open would drop its lock.
            os.close(os.open(index, os.O_WRONLY | os.O_CREAT | os.O_EXCL, PRIVATE))
        connection = sqlite3.connect(index, _LOCK_TIMEOUT_S)
        try:
            for statement in _SCHEMA:
                connection.execute(statement)
            paths = () if self._is_pruned else connection.execute("SELECT path FROM summaries")
            gone = [it for it in set(paths) if not _exists(it[0])]
            with connection:
                connection.executemany("DELETE FROM summaries WHERE path = ?", gone)
                connection.executemany("REPLACE INTO summaries VALUES (?, ?, ?, ?)", rows)
            self._is_pruned = True
        finally:
            connection.close()


def _key(path: Path) -> bytes:
    return os.fsencode(path.absolute())


def _exists(key: object) -> bool:
    return isinstance(key, bytes) and os.path.lexists(key)


def _is_mine(path: Path) -> bool:
    """Root, reading a user's history, must leave no file there that its owner cannot replace."""
    return not hasattr(os, "getuid") or path.stat().st_uid == os.getuid()
