"""A file as text, lines and cells, unpacked if it is gzipped; and what could not be read in it."""

import csv
import gzip
import io
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path

import webencodings

from gputui.errors import GputuiError
from gputui.importers import limits
from gputui.importers.limits import check_limit
from gputui.text import count, plain

GZIP = b"\x1f\x8b"
_CHUNK_BYTES = 1 << 18
_SHOWN = 48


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

    def texts(self) -> Iterator[str]:
        """In portions of any size, with every line end as a newline."""
        line_ends = io.IncrementalNewlineDecoder(None, translate=True)
        for text in webencodings.iter_decode(self._chunks(), "utf-8")[0]:
            # A power cut leaves NULs, and files that were joined each bring a byte-order mark.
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

    def _chunks(self) -> Iterator[bytes]:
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
