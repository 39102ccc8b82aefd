"""Bytes, in any portions, as lines of text."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

import webencodings

from gputui.errors import GputuiError
from gputui.importers.logs.limits import MAX_LINE_LENGTH

_COLOUR = re.compile("\x1b\\[[0-9;?]{0,20}[A-Za-z]")


class LineTooLong(GputuiError):
    pass


class Lines:
    """Iterating gives batches of whole lines. What followed the last line end is then `rest`."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._texts, _ = webencodings.iter_decode(chunks, "utf-8")
        self.rest = ""

    def __iter__(self) -> Iterator[list[str]]:
        after_return = False
        for text in self._texts:
            # A power cut leaves NULs where the last writes should be.
            if not (text := text.replace("\0", "")):
                continue
            fresh = text.removeprefix("\n") if after_return else text
            after_return = text.endswith("\r")
            *whole, self.rest = _tidied(self.rest + fresh).split("\n")
            if max(map(len, (*whole, self.rest))) > MAX_LINE_LENGTH:
                yield list(takewhile(lambda line: len(line) <= MAX_LINE_LENGTH, whole))
                raise LineTooLong(
                    f"a line is past the limit of {MAX_LINE_LENGTH:,} characters; remove it"
                )
            yield whole


def _tidied(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    # Files that were joined with `cat` each bring their byte-order mark.
    return text.replace("\ufeff", "")
