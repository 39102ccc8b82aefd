"""Ways of writing that a log may or may not give away: its decimal mark, its order of dates."""

from collections.abc import Mapping
from typing import TypeVar

from gputui.errors import GputuiError

T = TypeVar("T")


class Convention:
    """`13/02` settles what `01/02` means, even when it comes later."""

    def __init__(self, option: str, given: str | None) -> None:
        self._option, self._given = option, given
        self._possible: list[str] | None = None
        self._assumed: set[str] = set()
        self._choices: list[str] = []
        self.doubt: str | None = None
        """The first text that could be read in several ways."""
        self.doubt_line = 0

    def choose(self, text: str, readings: Mapping[str, T]) -> T | None:
        """`readings` holds what the text means under each convention that allows it."""
        if self._given or not readings:
            return readings.get(self._given or "")
        known = readings if self._possible is None else self._possible
        self._possible = [choice for choice in known if choice in readings]
        choice = next(iter(self._possible or readings))
        if len(set(readings.values())) > 1:
            self._assumed.add(choice)
            if self.doubt is None:
                self.doubt, self._choices = text, list(readings)
        return readings[choice]

    def is_settled_as(self, choice: str) -> bool:
        return self._given == choice or self._possible == [choice]

    def correction(self, usual: str | None = None) -> str | None:
        """The convention to read the log again with, if another was assumed on the way."""
        if self.doubt is None:
            return None
        possible = self._possible or []
        settled = [usual] if usual in possible else possible
        if len(settled) != 1:
            options = " or ".join(f"{self._option} {c}" for c in possible or self._choices)
            raise GputuiError(
                f"line {self.doubt_line}: {self.doubt.strip()!r} can be read in more than one way;"
                f" say which with {options}"
            )
        return None if self._assumed == set(settled) else settled[0]
