"""What stands between a log's rows: a loop's `date` lines, headers, the driver's complaints."""

import re

from gputui.formats.logs.stamps import NO_STAMP, Base, Stamp, Stamps
from gputui.text import plain

_DECORATION = ' \t,;"=-*#[]'
COMPLAINT = re.compile(
    "Unable to determine the device handle|NVIDIA-SMI has failed|Failed to initialize NVML"
    "|No devices were found"
)
_TWO_NUMBERS = re.compile(r"\d{5}[.,]\d+")
_MAX_COMPLAINTS = 10_000
_LONGEST_COMPLAINT = 200


class Margins:
    def __init__(self, date_order: str | None) -> None:
        self.stamps = Stamps(date_order)
        self.dates: dict[int, Stamp] = {}
        """By line."""
        self.breaks: list[int] = []
        """The lines where a new run of nvidia-smi may begin."""
        self.complaints: dict[int, str] = {}

    def takes_complaint(self, number: int, line: str) -> bool:
        if not COMPLAINT.match(text := line.strip(_DECORATION)):
            return False
        if len(self.complaints) < _MAX_COMPLAINTS:
            self.complaints[number] = plain(text[:_LONGEST_COMPLAINT])
        return True

    def takes_date(self, number: int, line: str) -> bool:
        text = line.strip(_DECORATION)
        # In a column of times this is a spreadsheet's count of days; alone, it is a row.
        stamp = NO_STAMP if _TWO_NUMBERS.fullmatch(text) else self.stamps.read(text)
        if stamp[1] in (Base.NONE, Base.HOUR):
            return False
        if self.stamps.order.doubt and not self.stamps.order.doubt_line:
            self.stamps.order.doubt_line = number
        self.dates[number] = stamp
        self.breaks.append(number)
        return True
