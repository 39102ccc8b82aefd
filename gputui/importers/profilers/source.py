"""A file being imported: its text, unpacked if need be, and the place that reading has reached."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import webencodings

from gputui.errors import GputuiError
from gputui.importers.logs.flaws import Flaws, excerpt
from gputui.importers.profilers import limits
from gputui.importers.profilers.limits import check_limit
from gputui.importers.profilers.numerals import Numerals

_GZIP = b"\x1f\x8b"
_DIGIT = re.compile(r"\d")
_CHUNK_BYTES = 1 << 18


class Source:
    def __init__(self, path: Path, numerals: Numerals) -> None:
        self.path, self.numerals = path, numerals
        self.line = 0
        self.is_line_open = False
        """The line just given is the last, and has no line end."""
        self.is_cut = False
        self.flaws = Flaws("line", "could not be read")
        self.bad_values = Flaws("value", "could not be read")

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

    def skip(self, text: str) -> None:
        """Count the current line as unreadable."""
        self.flaws.add(self.line, excerpt(text))
        if self.flaws.amount > limits.MAX_BAD_ENTRIES:
            raise GputuiError(
                f"it is past the limit of {limits.MAX_BAD_ENTRIES:,} entries that cannot be read"
                f" (first at {self.flaws.first})"
            )

    def value(self, cell: str) -> float | None:
        """A counter's. Words such as `no data` are missing; what looks like a number is counted."""
        value = self.numerals.number(cell, self.line)
        if value is None and _DIGIT.search(cell) and not cell.startswith("0x"):
            self.bad_values.add(self.line, excerpt(cell))
        return value

    def texts(self) -> Iterator[str]:
        """In portions of any size, with every line end as a newline."""
        line_ends = io.IncrementalNewlineDecoder(None, translate=True)
        for text in webencodings.iter_decode(self._chunks(), "utf-8")[0]:
            # A power cut leaves NULs, and files that were joined each bring a byte-order mark.
            text = text.replace("\0", "").replace("\ufeff", "")
            yield line_ends.decode(text.replace("\xa0", " "))
        yield line_ends.decode("", final=True)

    def lines(self) -> Iterator[str]:
        """Those that are not empty."""
        done, rest, self.is_line_open = 0, "", False
        for text in self.texts():
            *whole, rest = (rest + text).split("\n")
            check_limit(len(rest), limits.MAX_LINE_LENGTH, "characters in a line")
            check_limit(done + len(whole), limits.MAX_LINES, "lines")
            for self.line, line in enumerate(whole, done + 1):
                if line:
                    yield line
            done += len(whole)
        if rest:
            self.line, self.is_line_open = done + 1, True
            yield rest

    def _chunks(self) -> Iterator[bytes]:
        size, done = self.path.stat().st_size, 0
        with gzip.open(self.path) if self.magic.startswith(_GZIP) else self.path.open("rb") as file:
            try:
                while chunk := file.read1(_CHUNK_BYTES):
                    done += len(chunk)
                    if done > max(limits.FREE_BYTES, limits.MAX_EXPANSION * size):
                        raise GputuiError(
                            f"it unpacks past the limit of {limits.MAX_EXPANSION} times its size;"
                            " if you trust it, unpack it first"
                        )
                    check_limit(done, limits.MAX_BYTES, "bytes")
                    yield chunk
            except EOFError:
                self.is_cut = True
            except (gzip.BadGzipFile, zlib.error) as error:
                raise GputuiError("its gzip data is damaged; copy it again") from error
