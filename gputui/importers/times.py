"""Timestamps as nvidia-smi, `date`, PowerShell and spreadsheets write them.

dateutil does not serve here: it reads `13/02` day first even when told otherwise, so it cannot say
which orders are possible, and it fills in what a date lacks. It is also five times as slow.
"""

import math
import re
import time
from datetime import datetime
from enum import IntEnum
from functools import lru_cache

from gputui.importers.text import Ambiguity

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("thu", "fri", "sat", "sun", "mon", "tue", "wed")
"""From that of the epoch."""
_FILLERS = re.compile("t|at|st|nd|rd|th|(mon|tue|wed|thu|fri|sat|sun)[a-z]*|[年月日년월일]")
_TOKENS = re.compile(r"[0-9]+|[^\W0-9_]+")
NAIVE_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001
_LAST_YEAR = 2242
_CERTAIN = ""
"""In place of an order, for a date that can be read in only one."""

DAY_S = 86400

_LONGEST = 64
_MAX_REMEMBERED = 50_000
_SECONDS = re.compile(r"(?<=\d:\d\d):([0-5]\d(?:[.,]\d+)?)")
_CLOCK = re.compile(r"(?<![\d:])(\d\d?):([0-5]\d)(?![\d:]) ?(?:([ap])\.?m\b\.?)?")
_OFFSET = re.compile(r" ?(?:utc|gmt)?([-+])([01]\d):?([0-5]\d)?(?!\d)")
_ZONE = re.compile(r"(?<![a-z])(z|utc|msk|(?!sat|oct|sept)[a-z]{2,3}t)(?![a-z])")
_MINUTES_ONLY = re.compile(r"([0-5]?\d):([0-5]\d[.,]\d+)")
_FILE_NAME_STYLE = re.compile(r"(\d{4}-?\d\d-?\d\d)[-_T ]?(\d\d)[-_.]?(\d\d)[-_.]?(\d\d)")
_UNIX = re.compile(r"([1-3]\d{9})[.,]?(\d*)")
_SPREADSHEET_DAYS = re.compile(r"[4-6]\d{4}[.,]\d{3,}")
_SPREADSHEET_1970 = 25569
# CST and IST each name several zones, so they are not here.
_ZONE_HOURS = {
    **{"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2},
    **{"eet": 2, "eest": 3, "msk": 3, "hkt": 8, "sgt": 8, "jst": 9, "kst": 9},
    **{"aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13, "edt": -4, "est": -5, "cdt": -5},
    **{"mdt": -6, "mst": -7, "pdt": -7, "pst": -8},
}


@lru_cache(1024)
def days_since_epoch(text: str) -> dict[str, int]:
    """For each order of day, month and year in which the lower-case text is a date."""
    tokens = [token for token in _TOKENS.findall(text) if not _FILLERS.fullmatch(token)]
    if len(tokens) == 1 and len(digits := tokens[0]) == 8:
        tokens = [digits[:4], digits[4:6], digits[6:]]
    numbers = [token for token in tokens if token.isascii() and token.isdecimal()]
    months = [str(_MONTHS.index(token[:3]) + 1) for token in tokens if token[:3] in _MONTHS]
    if len(tokens) != 3 or len(numbers) + len(months[:1]) != 3:
        return {}
    numbers[1:1] = months
    # No locale writes the month first with points.
    if months or len(numbers[0]) == 4 or re.search(r"\d\. ?\d+\.", text):
        day = _day(numbers, "ymd" if len(numbers[0]) == 4 else "dmy")
        return {} if day is None else {_CERTAIN: day}
    days = {it: day for it in ("dmy", "mdy", "ymd") if (day := _day(numbers, it)) is not None}
    # `Mon 02/03/2026` names the weekday of only one reading.
    return {order: day for order, day in days.items() if _WEEKDAYS[day % 7] in text} or days


def _day(numbers: list[str], order: str) -> int | None:
    year, month, day = (numbers[order.index(part)] for part in "ymd")
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        return None
    try:
        found = datetime(int(year) + 2000 * (len(year) == 2), int(month), int(day))  # noqa: DTZ001
    except ValueError:
        return None
    return (found - NAIVE_EPOCH).days if NAIVE_EPOCH.year <= found.year <= _LAST_YEAR else None


class Base(IntEnum):
    NONE = 0
    UTC = 1
    LOCAL = 2
    """1970 on the wall clock."""
    DAY = 3
    """Midnight of a day that the log does not name."""
    HOUR = 4
    """Excel shows a time with a fraction as 16:38.8, and saves what it shows."""


Timestamp = tuple[float, Base]
NO_TIMESTAMP: Timestamp = (math.nan, Base.NONE)


class TimestampParser:
    def __init__(self, date_order: str | None) -> None:
        self.order = Ambiguity("date_order", date_order)
        self.unknown_zone: str | None = None
        self._minute = lru_cache(_MAX_REMEMBERED)(self._parse)

    def read(self, text: str) -> Timestamp:
        """Only the seconds are parsed for each row; the rest is looked up."""
        if len(text) > _LONGEST:
            return NO_TIMESTAMP
        if seconds := _SECONDS.search(text):
            start, base = self._minute(text[: seconds.start()] + text[seconds.end() :])
            return start + float(seconds[1].replace(",", ".")), base
        return self._without_seconds(text.strip()) or self._minute(text)

    def _without_seconds(self, text: str) -> Timestamp | None:
        if parts := _FILE_NAME_STYLE.fullmatch(text):
            return self.read("{} {}:{}:{}".format(*parts.groups()))
        if parts := _UNIX.fullmatch(text):
            return float(f"{parts[1]}.{parts[2]}"), Base.UTC
        if parts := _MINUTES_ONLY.fullmatch(text):
            return int(parts[1]) * 60 + float(parts[2].replace(",", ".")), Base.HOUR
        if _SPREADSHEET_DAYS.fullmatch(text):
            return (float(text.replace(",", ".")) - _SPREADSHEET_1970) * DAY_S, Base.LOCAL
        return None

    def _parse(self, written: str) -> Timestamp:
        text = " ".join(written.lower().split())
        if not (clock := _CLOCK.search(text)) or int(clock[1]) > (12 if clock[3] else 23):
            return NO_TIMESTAMP
        hour = int(clock[1]) % 12 + 12 * (clock[3] == "p") if clock[3] else int(clock[1])
        seconds = hour * 3600 + int(clock[2]) * 60
        zone, after = _zone_in(text[clock.end() :])
        if not (date := f"{text[: clock.start()]} {after}".strip()):
            return seconds, Base.DAY
        days = days_since_epoch(date)
        if (day := days[_CERTAIN] if _CERTAIN in days else self.order.choose(date, days)) is None:
            return NO_TIMESTAMP
        if isinstance(zone, int):
            return day * DAY_S + seconds - zone, Base.UTC
        if zone and zone.upper() not in time.tzname:
            self.unknown_zone = zone.upper()
        return day * DAY_S + seconds, Base.LOCAL


def is_timestamp(text: str) -> bool:
    return TimestampParser(None).read(text.strip(" \t[]"))[1] is not Base.NONE


def _zone_in(text: str) -> tuple[int | str | None, str]:
    """Its offset in seconds or else its name, and the text without it."""
    if offset := _OFFSET.match(text):
        seconds = int(offset[2]) * 3600 + int(offset[3] or 0) * 60
        return -seconds if offset[1] == "-" else seconds, _ZONE.sub("", text[offset.end() :])
    if name := _ZONE.search(text):
        hours = _ZONE_HOURS.get(name[1])
        return name[1] if hours is None else hours * 3600, _ZONE.sub("", text)
    return None, text
