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
from typing import TypeVar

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


class LineTooLong(GputuiError):
    pass


class TextFile:
    def __init__(self, path: Path, max_bytes: int, remedy: str) -> None:
        self.path, self._max_bytes, self._remedy = path, max_bytes, remedy
        self.rest = ""
        """What followed the last line end, once `batches` is exhausted."""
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
            yield line_ends.decode(text.replace("\0", "").replace("\ufeff", ""))
        yield line_ends.decode("", final=True)

    def batches(self, max_lines: int, max_length: int) -> Iterator[list[str]]:
        """Of whole lines."""
        done, self.rest = 0, ""
        for text in self.texts():
            *whole, self.rest = (self.rest + text).split("\n")
            check_limit(done := done + len(whole), max_lines, "lines", self._remedy)
            if max(map(len, (*whole, self.rest))) > max_length:
                yield list(takewhile(lambda line: len(line) <= max_length, whole))
                raise LineTooLong(
                    f"it is past the limit of {max_length:,} characters in a line; remove that line"
                )
            yield whole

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


class Ambiguity:
    """A decimal mark or date order. `13/02` settles `01/02`, even when it comes later."""

    def __init__(self, option: str, given: str | None) -> None:
        self._option, self._given = option, given
        self._possible: list[str] | None = None
        self._assumed: set[str] = set()
        self._choices: list[str] = []
        self.example: str | None = None
        """The first text that could be read in several ways."""
        self.line = 0
        """Where that text is."""

    def choose(self, text: str, readings: Mapping[str, T]) -> T | None:
        """`readings` holds what the text means under each choice that allows it."""
        if self._given or not readings:
            return readings.get(self._given or "")
        known = readings if self._possible is None else self._possible
        self._possible = [choice for choice in known if choice in readings]
        choice = next(iter(self._possible or readings))
        if len(set(readings.values())) > 1:
            self._assumed.add(choice)
            if self.example is None:
                self.example, self._choices = text, list(readings)
        return readings[choice]

    def locate(self, line: int) -> None:
        """Call after each line, so that the message can name that of the example."""
        if self.example and not self.line:
            self.line = line

    def is_settled_as(self, choice: str) -> bool:
        return self._given == choice or self._possible == [choice]

    def correction(self, usual: str | None = None) -> str | None:
        """The choice to read the file again with, if another was assumed on the way."""
        if self.example is None:
            return None
        possible = self._possible or []
        settled = [usual] if usual in possible else possible
        if len(settled) != 1:
            options = " or ".join(f"{self._option} {c}" for c in possible or self._choices)
            raise GputuiError(
                f"line {self.line}: {self.example.strip()!r} can be read in more than one way;"
                f" say which with {options}"
            )
        return None if self._assumed == set(settled) else settled[0]
