"""What was left out of a log, counted for one warning."""

from dataclasses import dataclass

from gputui.text import count, plain

_SHOWN = 48


def excerpt(text: str) -> str:
    text = plain(text.strip()[: _SHOWN + 1])
    return repr(text[:_SHOWN] + "..." * (len(text) > _SHOWN))


@dataclass
class Flaws:
    noun: str
    fate: str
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
        return [f"{count(self.amount, self.noun)} {self.fate} ({where})"] if self.amount else []
