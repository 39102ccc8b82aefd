"""A file as text, lines and cells; numbers as any locale writes them; and what cannot be read."""

import csv
import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar

import webencodings

from gputui.errors import GputuiError
from gputui.importers import limits
from gputui.importers.limits import check_limit
from gputui.text import count, plain

GZIP = b"\x1f\x8b"
_CHUNK_BYTES = 1 << 18
_SHOWN = 48

T = TypeVar("T")

LONGEST_NUMBER = 48
LARGEST = 1e30
"""A 32-bit float holds it."""
GROUPING = "' \u2019\u00a0\u2009\u202f"
"""What may stand between thousands, whichever the decimal mark."""
# India groups the higher digits in twos.
_WRITTEN = {
    mark: (
        re.compile(
            rf"[-+]?(?=[{point}]?\d)(\d*|[1-9]\d{{0,2}}([{apart}]\d{{2,3}})*[{apart}]\d{{3}})"
            rf"([{point}]\d*)?([eE][-+]?\d{{1,3}})?",
            re.ASCII,
        ),
        str.maketrans(point, ".", apart),
    )
    for mark, point, apart in (("point", ".", "," + GROUPING), ("comma", ",", "." + GROUPING))
}
_MISSING = re.compile(
    r"[-–]*|\[.*\]|#?n/?a( \(.*\))?|nan|null|none|<na>|err!"
    r"|not (supported|available|found)|unknown error"
)
_HOLE = re.compile(r"(?<=[^\0\r\n])\0{8,}(?=[^\0\r\n])")
"""It has swallowed the end of a line."""
_POINTED = re.compile(r"[0-9]+\.[0-9]{1,2}")


class NotALog(GputuiError):
    """Its text, if any, is advice in case the file is a log after all."""


class LineTooLong(GputuiError):
    pass


class TextFile:
    """A log or a profile being read, and the line that reading has reached."""

    def __init__(self, path: Path, *, is_log: bool = False) -> None:
        self.path, self.line = path, 0
        self._max_bytes, self._max_lines, self._remedy = (
            (limits.MAX_LOG_BYTES, limits.MAX_LOG_LINES, limits.SPLIT_LOG)
            if is_log
            else (limits.MAX_PROFILE_BYTES, limits.MAX_PROFILE_LINES, limits.PROFILE_LESS)
        )
        self.rest = ""
        """What followed the last line end, once that is reached."""
        self.is_cut = False

    @cached_property
    def magic(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(16)

    @cached_property
    def head(self) -> str:
        head = ""
        for text in self.texts():
            if len(head := head + text) >= limits.HEAD_CHARACTERS:
                break
        return head[: limits.HEAD_CHARACTERS]

    def texts(self) -> Iterator[str]:
        """In portions of any size, with every line end as a newline."""
        line_ends = io.IncrementalNewlineDecoder(None, translate=True)
        for text in webencodings.iter_decode(self.chunks(), "utf-8")[0]:
            # A power cut leaves NULs, and files that were joined each bring a byte-order mark.
            text = _HOLE.sub("\n", text) if 0 < text.count("\0") < len(text) else text
            text = text.replace("\0", "").replace("\ufeff", "").replace("\xa0", " ")
            yield line_ends.decode(text)
        yield line_ends.decode("", final=True)

    def batches(self, max_length: int) -> Iterator[list[str]]:
        """Of whole lines."""
        done, rest, self.rest = 0, "", ""
        for text in self.texts():
            *whole, rest = (rest + text).split("\n")
            check_limit(done := done + len(whole), self._max_lines, "lines", self._remedy)
            if max(map(len, (*whole, rest))) > max_length:
                yield list(takewhile(lambda line: len(line) <= max_length, whole))
                raise LineTooLong(
                    f"it is past the limit of {max_length:,} characters in a line; remove that line"
                )
            yield whole
        self.rest = rest

    def lines(self) -> Iterator[str]:
        """Those that are not empty."""
        self.line = 0
        for batch in self.batches(limits.MAX_PROFILE_LINE_LENGTH):
            for line in batch:
                self.line += 1
                if line:
                    yield line
        if self.rest:
            self.line += 1
            yield self.rest

    def chunks(self) -> Iterator[bytes]:
        size, done = self.path.stat().st_size, 0
        with gzip.open(self.path) if self.magic.startswith(GZIP) else self.path.open("rb") as file:
            try:
                while chunk := file.read1(_CHUNK_BYTES):
                    done += len(chunk)
                    if done > max(limits.FREE_BYTES, limits.MAX_EXPANSION * size):
                        raise GputuiError(
                            f"it unpacks past the limit of {limits.MAX_EXPANSION} times its size;"
                            " if you trust it, unpack it first"
                        )
                    check_limit(max(size, done), self._max_bytes, "bytes", self._remedy)
                    yield chunk
            except EOFError:
                self.is_cut = True
            except (gzip.BadGzipFile, zlib.error) as error:
                raise GputuiError("its gzip data is damaged; copy it again") from error


def csv_cells(line: str, delimiter: str) -> list[str]:
    """A line at a time, so that a stray quote cannot swallow the rows below. Empty if malformed."""
    try:
        return next(csv.reader((line,), delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []


def excerpt(text: str) -> str:
    text = plain(text.strip()[: _SHOWN + 1])
    return repr(text[:_SHOWN] + "..." * (len(text) > _SHOWN))


@dataclass
class Count:
    """Faults of one kind, counted for one warning."""

    noun: str
    outcome: str
    amount: int = 0
    line: int = 0
    example: str = ""

    def add(self, line: int, example: str = "", amount: int = 1) -> None:
        if not self.amount or line < self.line:
            self.line, self.example = line, example
        self.amount += amount

    @property
    def first(self) -> str:
        return f"line {self.line}" + (f": {self.example}" if self.example else "")

    @property
    def warnings(self) -> list[str]:
        where = f"first at {self.first}" if self.amount > 1 else self.first
        return [f"{count(self.amount, self.noun)} {self.outcome} ({where})"] if self.amount else []


def parse_number(text: str) -> dict[str, float]:
    """Its value for each decimal mark that it can be read with."""
    if len(text) > LONGEST_NUMBER:
        return {}
    # Most cells take one of these two shortcuts.
    if _POINTED.fullmatch(text):
        return {"point": float(text)}
    if text.isascii() and text.isdecimal():
        return dict.fromkeys(_WRITTEN, float(text))
    return {
        mark: float(text.translate(to_python))
        for mark, (pattern, to_python) in _WRITTEN.items()
        if pattern.fullmatch(text)
    }


def tidy(cell: str) -> str:
    return (cell if cell.isascii() else unicodedata.normalize("NFKC", cell)).strip().lower()


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(tidy(cell)) is not None


class ReadAgain(Exception):
    """The file has given away what an option would have said, and another was assumed before."""

    def __init__(self, hint: str, choice: str) -> None:
        self.hint: dict[str, Any] = {hint: choice}


class Ambiguity:
    """A decimal mark or date order. `13/02` settles `01/02`, even when it comes later."""

    def __init__(self, hint: str, given: str | None) -> None:
        self._hint, self._given = hint, given
        self._possible: list[str] | None = None
        self._assumed: set[str] = set()
        self._choices: list[str] = []
        self.example = ""
        """The first text that could be read in several ways."""

    def choose(self, text: str, readings: Mapping[str, T]) -> T | None:
        """`readings` holds what the text means under each choice that allows it."""
        if self._given or not readings:
            return readings.get(self._given or "")
        known = readings if self._possible is None else self._possible
        self._possible = [choice for choice in known if choice in readings]
        choice = next(iter(self._possible or readings))
        if len(set(readings.values())) > 1:
            self._assumed.add(choice)
            if not self.example:
                self.example, self._choices = text.strip(), list(readings)
        return readings[choice]

    def is_settled_as(self, choice: str) -> bool:
        return self._given == choice or self._possible == [choice]

    def settle(self, file: TextFile, usual: str | None = None) -> None:
        """At the file's end. `usual` is the choice to take where that gives no clue."""
        possible = self._possible or []
        settled = [usual] if usual in possible else possible
        if not self.example or (len(settled) == 1 and self._assumed == set(settled)):
            return
        if len(settled) == 1:
            raise ReadAgain(self._hint, settled[0])
        word = re.compile(rf"(?<![\d:]){re.escape(max(self.example.split(), key=len))}(?!\d)", re.I)
        place = (file.line for line in file.lines() if word.search(line))
        options = (f"--{self._hint.replace('_', '-')} {it}" for it in possible or self._choices)
        raise GputuiError(
            f"line {next(place, 1)}: {self.example!r} can be read in more than one way;"
            f" say which with {' or '.join(options)}"
        )
