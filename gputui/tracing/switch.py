"""The file through which the recorder tells every traced process whether to trace."""

import mmap
import time
from enum import IntEnum
from pathlib import Path

_ON, _ENDED, _SWITCHED_AT, _WORDS = 0, 1, 7, 8
_LABEL_BYTES = 1024


class Tally(IntEnum):
    """Kept in the file too, where they outlast a sampler that crashes. The values are places."""

    KERNELS = 2
    COPIES = 3
    DROPPED = 4
    LABELS_DROPPED = 5
    PROCESSES = 6


class Switch:
    """The layout is `struct control` in c/switch.c."""

    def __init__(self, folder: Path) -> None:
        with (folder / "control").open("r+b") as file:
            shared = memoryview(mmap.mmap(file.fileno(), 0))
        self._words = shared[: 8 * _WORDS].cast("Q")
        self.label = bytes(shared[8 * _WORDS :]).rstrip(b"\0").decode()
        """Tracing follows the labels of this name, if there is one."""

    @classmethod
    def create(cls, folder: Path, *, on: bool, label: str = "") -> "Switch":
        content = bytes(8 * _WORDS) + label.encode().ljust(_LABEL_BYTES, b"\0")
        (folder / "control").write_bytes(content)
        switch = cls(folder)
        switch.on = on
        return switch

    @property
    def on(self) -> bool:
        return bool(self._words[_ON])

    @on.setter
    def on(self, on: bool) -> None:
        self._words[_SWITCHED_AT] = time.monotonic_ns()
        self._words[_ON] = on

    @property
    def switched_at_ns(self) -> int:
        return self._words[_SWITCHED_AT]

    def end(self) -> None:
        """A program that outlives its recording goes on at full speed."""
        self._words[_ENDED] = 1

    def __getitem__(self, tally: Tally) -> int:
        return self._words[tally]

    def __setitem__(self, tally: Tally, value: int) -> None:
        self._words[tally] = value
