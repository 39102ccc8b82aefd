"""A table as words, before it is set for the terminal, a page or the screen."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from gputui.analysis.verdicts import Diagnosis
from gputui.model.timeline import Span
from gputui.text import count

Cell = str | Diagnosis
_SAME_WITHIN = 0.005


@dataclass(frozen=True)
class Table:
    heading: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    numbers: Collection[int] = ()
    """The columns that are aligned right."""
    spans: Sequence[Span] = ()
    """The time that each row is about, if it is about any."""
    note: str = ""


def cell_texts(row: Iterable[Cell]) -> list[str]:
    return [cell if isinstance(cell, str) else cell.title for cell in row]


def left_out(number: int, noun: str) -> str:
    return f"And {count(number, noun)}; --json has them all." if number > 0 else ""


def relative_change(a: float | None, b: float | None) -> str:
    """As a share of `a`. Empty where that cannot be said."""
    if a is None or b is None or (b and not a):
        return ""
    change = b / a - 1 if a else 0
    return f"{change:+.0%}" if abs(change) > _SAME_WITHIN else "same"


def change_in_points(a: float | None, b: float | None) -> str:
    """Between two percentages. Empty where one is missing."""
    if a is None or b is None:
        return ""
    return f"{points:+} pt" if (points := round(b - a)) else "same"
