"""Opens GPD files, and follows one that is still being written."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from gputui.errors import GputuiError, cause
from gputui.gpd.decoder import Decoder
from gputui.gpd.framing import Scanner
from gputui.gpd.locking import is_being_recorded
from gputui.model.timeline import Timeline
from gputui.units import format_clock

_READ_BYTES = 1 << 20


class Reader:
    """One timeline from one file, or from the parts of a rotated recording."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = list(paths)
        self._load()

    @property
    def timeline(self) -> Timeline:
        return self._decoder.timeline

    def catch_up(self, paths: Sequence[Path] | None = None) -> bool:
        """Read what has been written since. `timeline` may be a new object afterwards."""
        try:
            status = self.paths[-1].stat()
        except OSError:
            return False
        replaced = status.st_ino != self._inode or status.st_size < self._offset
        if replaced or (paths and list(paths) != self.paths):
            self.paths = list(paths or self.paths)
            self._load()
            return True
        if status.st_size == self._offset:
            return False
        self._read(self.paths[-1])
        self._decoder.settle()
        return True

    def _load(self) -> None:
        self._decoder = Decoder()
        cut_short = False
        for path in self.paths:
            self._scanner, self._offset, self._inode = Scanner(), 0, 0
            self._read(path)
            self.growing = is_being_recorded(path)
            if not self.growing:
                self._decoder.feed(self._scanner.feed(b"", last=True))
                cut_short |= not self._decoder.finished or bool(self._scanner.leftover)
        try:
            self._decoder.name_unknown_gpus()
            self._decoder.settle()
        except GputuiError as error:
            raise GputuiError(f"cannot open {self.paths[0]}: {error}") from error
        if cut_short:
            self.timeline.warnings.append(self._early_end())

    def _early_end(self) -> str:
        if not len(self.timeline):
            return "it ends before its first sample"
        last = format_clock(self.timeline.span.end, 1, date=True)
        return f"it was cut short, or its recorder was killed; it is whole up to {last}"

    def _read(self, path: Path) -> None:
        try:
            with path.open("rb") as file:
                self._read_on(file)
        except OSError as error:
            raise GputuiError(f"cannot read {path}: {cause(error)}") from error
        except GputuiError as error:
            raise GputuiError(f"cannot open {path}: {error}") from error

    def _read_on(self, file: BinaryIO) -> None:
        self._inode = os.fstat(file.fileno()).st_ino
        file.seek(self._offset)
        while data := file.read(_READ_BYTES):
            self._offset += len(data)
            self._decoder.feed(self._scanner.feed(data))
