"""Timestamps as seconds, and what those seconds count from."""

import math
import re
import time
from enum import IntEnum

from gputui.importers.logs.conventions import Convention
from gputui.importers.logs.dates import CERTAIN, days_since_epoch

DAY_S = 86400


class Base(IntEnum):
    NONE = 0
    UTC = 1
    LOCAL = 2
    """1970 on the wall clock."""
    DAY = 3
    """Midnight of a day that the log does not name."""
    HOUR = 4
    """Excel shows a time with a fraction as 16:38.8, and saves what it shows."""


Stamp = tuple[float, Base]
NO_STAMP: Stamp = (math.nan, Base.NONE)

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


class Stamps:
    def __init__(self, date_order: str | None) -> None:
        self.order = Convention("--date-order", date_order)
        self.unknown_zone: str | None = None
        self._minutes: dict[str, Stamp] = {}

    def read(self, text: str) -> Stamp:
        """Only the seconds are parsed for each row; the rest is looked up."""
        if len(text) > _LONGEST:
            return NO_STAMP
        if seconds := _SECONDS.search(text):
            start, base = self._minute(text[: seconds.start()] + text[seconds.end() :], text)
            return start + float(seconds[1].replace(",", ".")), base
        return self._without_seconds(text.strip()) or self._minute(text, text)

    def _without_seconds(self, text: str) -> Stamp | None:
        if parts := _FILE_NAME_STYLE.fullmatch(text):
            return self.read("{} {}:{}:{}".format(*parts.groups()))
        if parts := _UNIX.fullmatch(text):
            return float(f"{parts[1]}.{parts[2]}"), Base.UTC
        if parts := _MINUTES_ONLY.fullmatch(text):
            return int(parts[1]) * 60 + float(parts[2].replace(",", ".")), Base.HOUR
        if _SPREADSHEET_DAYS.fullmatch(text):
            return (float(text.replace(",", ".")) - _SPREADSHEET_1970) * DAY_S, Base.LOCAL
        return None

    def _minute(self, minute: str, whole: str) -> Stamp:
        if (known := self._minutes.get(minute)) is None:
            if len(self._minutes) > _MAX_REMEMBERED:
                self._minutes.clear()
            known = self._minutes[minute] = self._parse(" ".join(minute.lower().split()), whole)
        return known

    def _parse(self, text: str, whole: str) -> Stamp:
        if not (clock := _CLOCK.search(text)) or int(clock[1]) > (12 if clock[3] else 23):
            return NO_STAMP
        hour = int(clock[1]) % 12 + 12 * (clock[3] == "p") if clock[3] else int(clock[1])
        seconds = hour * 3600 + int(clock[2]) * 60
        zone, after = _zone_in(text[clock.end() :])
        if not (date := f"{text[: clock.start()]} {after}".strip()):
            return seconds, Base.DAY
        days = days_since_epoch(date)
        if (day := days[CERTAIN] if CERTAIN in days else self.order.choose(whole, days)) is None:
            return NO_STAMP
        if isinstance(zone, int):
            return day * DAY_S + seconds - zone, Base.UTC
        if zone and zone.upper() not in time.tzname:
            self.unknown_zone = zone.upper()
        return day * DAY_S + seconds, Base.LOCAL


def is_stamp(text: str) -> bool:
    return Stamps(None).read(text.strip(" \t[]"))[1] is not Base.NONE


def _zone_in(text: str) -> tuple[int | str | None, str]:
    """Its offset in seconds or else its name, and the text without it."""
    if offset := _OFFSET.match(text):
        seconds = int(offset[2]) * 3600 + int(offset[3] or 0) * 60
        return -seconds if offset[1] == "-" else seconds, _ZONE.sub("", text[offset.end() :])
    if name := _ZONE.search(text):
        hours = _ZONE_HOURS.get(name[1])
        return name[1] if hours is None else hours * 3600, _ZONE.sub("", text)
    return None, text
