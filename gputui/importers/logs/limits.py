"""What a log may hold. docs/importing.md lists the same figures."""

from gputui.errors import GputuiError

MAX_FILE_BYTES = 1 << 30
MAX_LINES = 10_000_000
MAX_STRAY_LINES = 250_000
MAX_LINE_LENGTH = 16_384
MAX_LEADING_LINES = 1000
"""How far down the header is looked for."""
MAX_COLUMNS = 512
MAX_GPUS = 256
MAX_LABELS = 100_000
MAX_VALUES = 250_000_000


def check_limit(amount: int, limit: int, what: str, remedy: str = "split the log") -> None:
    if amount > limit:
        raise GputuiError(f"it is past the limit of {limit:,} {what}; {remedy}")
