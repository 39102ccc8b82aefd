"""Opens whatever was given as FILE, recognising it by content."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gputui.errors import GputuiError, cause
from gputui.formats.hints import NO_HINTS, Hints
from gputui.gpd.framing import MAGIC, holds_frames
from gputui.gpd.parts import existing_parts
from gputui.gpd.reader import Reader
from gputui.model.timeline import Timeline

_HEAD_BYTES = 1 << 16


@dataclass
class Loaded:
    given: Sequence[Path]
    timeline: Timeline
    reader: Reader | None = None
    """Only GPD has one."""

    @property
    def name(self) -> str:
        more = len(self.given) - 1
        return self.given[0].name + (f" and {more} more" if more else "")

    def catch_up(self) -> bool:
        """Take in what a recorder has written since, in this file or in new parts."""
        if self.reader is None or not self.reader.catch_up(_expand(self.given)):
            return False
        self.timeline = self.reader.timeline
        return True


def load(*given: Path, hints: Hints = NO_HINTS) -> Loaded:
    paths = _expand(given)
    for path in paths:
        head = _head(path)
        if not holds_frames(head):
            raise _foreign(path, head)
    reader = Reader(paths)
    return Loaded(given, reader.timeline, reader)


def _expand(given: Sequence[Path]) -> list[Path]:
    """The name that a rotated recording was given, or its folder, stands for all its parts."""
    paths = []
    for path in given:
        try:
            if path.is_dir():
                paths += sorted(path.glob("*.gpd")) or [path]
            else:
                paths += [path] if path.exists() else existing_parts(path).values() or [path]
        except OSError as error:
            raise GputuiError(f"cannot open {path}: {cause(error)}") from error
    return list(dict.fromkeys(paths))


def _head(path: Path) -> bytes:
    try:
        if path.is_dir():
            raise GputuiError(f"cannot open {path}: it is a folder with no .gpd files in it")
        if path.exists() and not path.is_file():
            raise GputuiError(f"cannot open {path}: it is a pipe or device; save it to a file")
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError as error:
        raise GputuiError(f"cannot open {path}: {cause(error)}") from error
    if not head:
        raise GputuiError(f"cannot open {path}: the file is empty")
    if MAGIC.startswith(head):
        raise GputuiError(f"cannot open {path}: the recording is cut off before its first frame")
    return head


def _foreign(path: Path, head: bytes) -> GputuiError:
    problem = "it is not a gputui recording"
    if path.suffix.lower() == ".gpd":
        problem += "; if GPUProfiler wrote it, its format is closed, and gputui cannot read it"
    return GputuiError(f"cannot open {path}: {problem}")
