"""What stands between a log's rows: a loop's `date` lines, headers, the driver's complaints."""

import math
import re

from gputui.importers.logs.dates import days_since_epoch
from gputui.importers.logs.stamps import DAY_S, NO_STAMP, Base, Stamp, Stamps
from gputui.model.annotations import Event
from gputui.model.system import State
from gputui.text import plain

_DECORATION = ' \t,;"=-*#[]'
COMPLAINT = re.compile(
    "Unable to determine the device handle|NVIDIA-SMI has failed|Failed to initialize NVML"
    "|No devices were found"
)
_TWO_NUMBERS = re.compile(r"\d{5}[.,]\d+")
_DAY_ALONE = re.compile(
    r"([A-Za-z]{2,9},? )?(\d{1,4}([-/.])\w{1,3}\3\d{1,4}|[A-Za-z]{3,9} \d\d?,? \d{4}"
    r"|\d\d? [A-Za-z]{3,9} \d{4})"
)
_MAX_COMPLAINTS = 10_000
_LONGEST_COMPLAINT = 200


def complaint_event(time: float, text: str) -> Event:
    """Newer drivers call a GPU that fell off the bus an unknown error."""
    is_lost = re.search("device handle.*(GPU is lost|Unknown Error)", text)
    return Event(time, str(State.LOST) if is_lost else "nvidia-smi", text)


class Margins:
    def __init__(self, date_order: str | None) -> None:
        self.stamps = Stamps(date_order)
        self.dates: dict[int, Stamp] = {}
        """By line."""
        self.breaks: list[int] = []
        """The lines where a new run of nvidia-smi may begin."""
        self.complaints: dict[int, str] = {}
        self.first_day: tuple[int, str] | None = None
        """The first line with a date and no time, as `date /T` writes it."""
        self._day = ""
        self._undated: tuple[int, str] | None = None
        """The last line that gave only a time of day."""
        self._latest, self._days_on = -math.inf, 0

    def takes_complaint(self, number: int, line: str) -> bool:
        if not COMPLAINT.match(text := line.strip(_DECORATION)):
            return False
        if len(self.complaints) < _MAX_COMPLAINTS:
            self.complaints[number] = plain(text[:_LONGEST_COMPLAINT])
        return True

    def takes_date(self, number: int, line: str, last_row: int) -> bool:
        text = line.strip(_DECORATION)
        if _DAY_ALONE.fullmatch(text) and days_since_epoch(text.lower()):
            self._day, self.first_day = text, self.first_day or (number, text)
            self._latest, self._days_on = -math.inf, 0
            if self._undated and self._undated[0] > last_row:  # The time came first.
                self._note(self._undated[0], self._on_the_day(self._undated[1]))
            return True
        # In a column of times this is a spreadsheet's count of days; alone, it is a row.
        stamp = NO_STAMP if _TWO_NUMBERS.fullmatch(text) else self.stamps.read(text)
        if stamp[1] in (Base.NONE, Base.HOUR):
            return False
        if stamp[1] is Base.DAY:
            self._undated = number, text
            stamp = self._on_the_day(text) if self._day else stamp
        self._note(number, stamp)
        self.breaks.append(number)
        return True

    def first_midnight(self) -> float:
        """On the wall clock, or NaN. Only rows that lack a date ask, so only they can doubt it."""
        number, text = self.first_day or (0, "")
        midnight, base = self.stamps.read(f"{text} 00:00")
        self._place_doubt(number)
        return midnight if base is Base.LOCAL else math.nan

    def _on_the_day(self, time: str) -> Stamp:
        """One date may stand above the times of several days."""
        seconds, base = self.stamps.read(f"{self._day} {time}")
        self._days_on += seconds < self._latest - DAY_S / 12
        self._latest = seconds
        return seconds + self._days_on * DAY_S, base

    def _note(self, number: int, stamp: Stamp) -> None:
        self._place_doubt(number)
        self.dates[number] = stamp

    def _place_doubt(self, number: int) -> None:
        if self.stamps.order.doubt and not self.stamps.order.doubt_line:
            self.stamps.order.doubt_line = number
