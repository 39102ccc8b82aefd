"""Opens GPD files, and follows one that is still being written."""

from collections.abc import Sequence
from pathlib import Path

from gputui.errors import naming
from gputui.gpd.decoder import Decoder
from gputui.gpd.framing import Scanner
from gputui.gpd.locking import is_being_recorded
from gputui.gpd.overflow import Overflow
from gputui.model.timeline import Timeline
from gputui.units import format_clock

_READ_BYTES = 1 << 20
_REMEMBERED_BYTES = 256


class Reader:
    """Each host's timeline from one file, or from the parts of a rotated recording."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = list(paths)
        self.growing = False
        """Whether a recorder is writing the last file."""
        self._load()

    @property
    def timeline(self) -> Timeline:
        return self._decoder.timeline

    @property
    def hosts(self) -> dict[str, Timeline]:
        return self._decoder.hosts

    def catch_up(self, paths: Sequence[Path] | None = None) -> bool:
        """Read what has been written since. `timeline` may be a new object afterwards."""
        paths = list(paths or self.paths)
        if not paths[-1].is_file():
            return False
        same = paths == self.paths and self.growing == is_being_recorded(paths[-1])
        offset = self._offset
        with naming(paths[-1]):
            if same and self._read_on(paths[-1]):
                self._decoder.settle()
                return self._offset > offset
        self.paths = paths
        self._load()
        return True

    def _load(self) -> None:
        self._decoder = Decoder(overflow=Overflow())
        early_ends = []
        for path in self.paths:
            # `--keep` may have removed the oldest part since the parts were listed.
            if path is self.paths[-1] or path.exists():
                with naming(path):
                    early_ends += self._read_whole(path)
        with naming(self.paths[0]):
            self._decoder.name_unknown_gpus()
            self._decoder.settle()
        self.timeline.warnings += early_ends

    def _read_whole(self, path: Path) -> list[str]:
        """Returns a warning if the file ends early."""
        decoder = self._decoder
        self._scanner, self._offset, self._last_bytes = Scanner(), 0, b""
        decoder.finished, latest_before = False, decoder.latest
        # Asked first: a recorder that finished during the reading would pass for a killed one.
        self.growing = is_being_recorded(path)
        self._read_on(path)
        if self.growing:
            return []
        decoder.feed(self._scanner.feed(b"", last=True))
        if decoder.finished and not self._scanner.leftover:
            return []
        subject = path.name if len(self.paths) > 1 else "it"
        if decoder.latest is None and self.timeline.kernels:
            return [f"{subject} was cut short, so some of its kernels may be missing"]
        if decoder.latest is None or decoder.latest == latest_before:
            return [f"{subject} ends before its first sample"]
        last = format_clock(decoder.latest, 1, date=True)
        return [f"{subject} was cut short, or its recorder was killed; it is whole up to {last}"]

    def _read_on(self, path: Path) -> bool:
        """False if it is no longer the file that was read: it was repacked, or replaced."""
        with path.open("rb") as file:
            file.seek(self._offset - len(self._last_bytes))
            if file.read(len(self._last_bytes)) != self._last_bytes:
                return False
            while data := file.read(_READ_BYTES):
                self._offset += len(data)
                self._last_bytes = (self._last_bytes + data)[-_REMEMBERED_BYTES:]
                self._decoder.feed(self._scanner.feed(data))
        return True
