"""The date in a timestamp, as nvidia-smi, `date`, PowerShell and spreadsheets write it."""

import re
from datetime import date

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("thu", "fri", "sat", "sun", "mon", "tue", "wed")
"""From that of the epoch."""
_FILLERS = re.compile("t|at|st|nd|rd|th|(mon|tue|wed|thu|fri|sat|sun)[a-z]*|[年月日년월일]")
_TOKENS = re.compile(r"[0-9]+|[^\W0-9_]+")
_ORDERS = ("dmy", "mdy", "ymd")
_EPOCH = date(1970, 1, 1)
_LAST_YEAR = 2242
CERTAIN = ""
"""In place of an order, for a date that can be read in only one."""


def days_since_epoch(text: str) -> dict[str, int]:
    """For each order of day, month and year in which the lower-case text is a date."""
    tokens = [token for token in _TOKENS.findall(text) if not _FILLERS.fullmatch(token)]
    if len(tokens) == 1 and len(digits := tokens[0]) == 8:
        tokens = [digits[:4], digits[4:6], digits[6:]]
    if len(tokens) != 3:
        return {}
    numbers = [token for token in tokens if token.isascii() and token.isdecimal()]
    months = [str(_MONTHS.index(token[:3]) + 1) for token in tokens if token[:3] in _MONTHS]
    if len(numbers) == 2 and months:
        return _certain(_day([numbers[0], *months, numbers[1]], _order_of_ends(numbers[0])))
    if len(numbers) != 3:
        return {}
    # No locale writes the month first with points.
    if len(numbers[0]) == 4 or re.search(r"\d\. ?\d+\.", text):
        return _certain(_day(numbers, _order_of_ends(numbers[0])))
    days = {order: day for order in _ORDERS if (day := _day(numbers, order)) is not None}
    # `Mon 02/03/2026` names the weekday of only one reading.
    named = {order: day for order, day in days.items() if _WEEKDAYS[day % 7] in text}
    return named or days


def _order_of_ends(first: str) -> str:
    return "ymd" if len(first) == 4 else "dmy"


def _certain(day: int | None) -> dict[str, int]:
    return {} if day is None else {CERTAIN: day}


def _day(numbers: list[str], order: str) -> int | None:
    year, month, day = (numbers[order.index(part)] for part in "ymd")
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        return None
    try:
        found = date(int(year) + 2000 * (len(year) == 2), int(month), int(day))
    except ValueError:
        return None
    return (found - _EPOCH).days if _EPOCH.year <= found.year <= _LAST_YEAR else None
