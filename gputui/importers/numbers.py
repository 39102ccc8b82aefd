"""Numbers as any locale writes them, and how a file settles what `1.234` means."""

import re
import unicodedata
from collections.abc import Mapping
from typing import TypeVar

from gputui.errors import GputuiError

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
    r"[-–]*|\[.*\]|#?n/?a|nan|null|none|<na>|err!|not (supported|available|found)|unknown error"
)
_POINTED = re.compile(r"[0-9]+\.[0-9]{1,2}")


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
