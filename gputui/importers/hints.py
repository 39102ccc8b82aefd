"""What the user knows about a log, and the log does not say."""

from dataclasses import dataclass
from typing import Literal, get_args

from gputui.errors import GputuiError

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]
SHORTEST_INTERVAL_S, LONGEST_INTERVAL_S = 0.001, 86400.0


@dataclass(frozen=True)
class Hints:
    """Each field is an option of the same name. None leaves the matter to the log."""

    columns: tuple[str, ...] | None = None
    log_interval: float | None = None
    log_gpus: int | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None

    def __post_init__(self) -> None:
        interval = self.log_interval
        if interval is not None and not SHORTEST_INTERVAL_S <= interval <= LONGEST_INTERVAL_S:
            raise GputuiError("a log's interval must be from 1ms to 1 day")
        if self.log_gpus is not None and self.log_gpus < 1:
            raise GputuiError("a log's number of GPUs must be 1 or more")
        if self.date_order not in (None, *get_args(DateOrder)):
            raise GputuiError(f"the date order is dmy, mdy or ymd, not {self.date_order!r}")
        if self.decimal not in (None, *get_args(DecimalMark)):
            raise GputuiError(f"the decimal mark is point or comma, not {self.decimal!r}")


NO_HINTS = Hints()
