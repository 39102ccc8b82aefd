"""What the user knows about a log, and the log does not say."""

from dataclasses import dataclass
from typing import Literal

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]


@dataclass(frozen=True)
class Hints:
    """Each field is an option of the same name. None leaves the matter to the log."""

    columns: tuple[str, ...] | None = None
    log_interval: float | None = None
    log_gpus: int | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None


NO_HINTS = Hints()
