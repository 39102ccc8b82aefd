"""Tells the user's own code from libraries, and quotes the lines at which threads stand."""

import re
import stat
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import psutil

from gputui.model.stacks import Frame, installed_path
from gputui.sources.files import UNREADABLE, procfs
from gputui.sources.secrets import masked_variable
from gputui.text import plain

_LONGEST_PATH, _LONGEST_TEXT = 300, 160
_LARGEST_FILE = 4 << 20
_REMEMBERED_FRAMES = 8192
_START_ERROR_S = 2.0
"""A process's start is known only to about a second."""
_GENERATED = re.compile(
    r"<(?!ipython-input|stdin).*|.*/(?:\.cache|torchinductor_[^/]*)/.*|.*/bin/[\w-]+"
)
"""Made by a library or an installer, though it lies outside their folders."""
_LITERAL = re.compile(r"""(["'])((?:\\.|(?!\1).)*)|(#\s*)(.*)""")


def is_own(file: str) -> bool:
    return not (installed_path(file) or _GENERATED.fullmatch(file))


def masked_source(line: str) -> str:
    """As a command is, but only in strings and comments: `token = logits.argmax()` is no secret."""
    line, end = line[: 4 * _LONGEST_TEXT], 0
    parts: list[str] = []
    while found := _LITERAL.search(line, end):
        group = 2 if found[1] else 4
        start = found.start(group)
        parts += line[end:start], found[group] and masked_variable(line[:start], found[group])
        parts.append(line[found.end() : (end := found.end() + 1)])
    return plain("".join([*parts, line[end:]]).strip())[:_LONGEST_TEXT]


class FrameReader:
    """For the processes of one job, which share their files."""

    def __init__(self, started: float | None) -> None:
        self._edited_by = (started or 0) + _START_ERROR_S
        self._frames: dict[tuple[str, int, str], Frame] = {}

    def frame(self, pid: int, place: tuple[str, int, str]) -> Frame:
        if known := self._frames.get(place):
            return known
        if len(self._frames) >= _REMEMBERED_FRAMES:
            self._frames.clear()
        file, line, function = place
        text = self._lines(pid, file)[line - 1 : line] if line > 0 else None
        source = masked_source(text[0].decode(errors="replace")) if text else None
        path, name = plain(file[-_LONGEST_PATH:]), plain(function[:_LONGEST_TEXT])
        return self._frames.setdefault(place, Frame(path, line, name, is_own(file), source or None))

    def _lines(self, pid: int, file: str) -> list[bytes]:
        """Nothing of a file that was edited after the job began, since its lines may have moved.

        The job says what the file is called, so only a plain file of Python's is opened.
        """
        with suppress(psutil.Error, *UNREADABLE):
            path = Path(psutil.Process(pid).cwd(), file)
            if sys.platform == "linux":  # It may be in a container.
                path = Path(f"{procfs()}/{pid}/root{path}")
            about = path.stat()
            is_source = path.resolve().suffix == ".py" and stat.S_ISREG(about.st_mode)
            if is_source and about.st_size <= _LARGEST_FILE and about.st_mtime <= self._edited_by:
                return _lines_of(path, about.st_mtime)
        return []


@lru_cache(maxsize=8)
def _lines_of(path: Path, _edited: float) -> list[bytes]:
    return path.read_bytes().splitlines()
