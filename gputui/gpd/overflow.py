"""Keeps a long recording's packed samples on disk until they are asked for.

They are copied, since the recording itself may be repacked or rotated away while it is open.
"""

import threading
import weakref
from array import array
from collections.abc import Sequence
from itertools import accumulate
from typing import IO, Protocol

HELD_BYTES = 48 << 20


class Chunks(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, place: int, /) -> bytes: ...


class Overflow:
    def __init__(self) -> None:
        self._held = self._written = 0
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def keep(self, chunks: Sequence[bytes]) -> Chunks:
        """In memory at first, and wherever the temporary folder has no room."""
        sizes = list(map(len, chunks))
        if self._held >= HELD_BYTES:
            try:
                return _Stored(self, self._append(b"".join(chunks)), sizes)
            except OSError:
                pass
        self._held += sum(sizes)
        return chunks

    def read(self, start: int, stop: int) -> bytes:
        assert self._file
        with self._lock:
            self._file.seek(start)
            return self._file.read(stop - start)

    def _append(self, data: bytes) -> int:
        with self._lock:
            if not self._file:
                from tempfile import TemporaryFile

                self._file = TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            start = self._file.seek(self._written)
            if self._file.write(data) < len(data):
                raise OSError("the disk is full")
            self._written += len(data)
            return start


class _Stored:
    __slots__ = ("_edges", "_overflow")

    def __init__(self, overflow: Overflow, start: int, sizes: Sequence[int]) -> None:
        self._overflow, self._edges = overflow, array("q", accumulate(sizes, initial=start))

    def __len__(self) -> int:
        return len(self._edges) - 1

    def __getitem__(self, place: int) -> bytes:
        return self._overflow.read(self._edges[place], self._edges[place + 1])
