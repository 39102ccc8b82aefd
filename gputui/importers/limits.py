"""What a file may hold. docs/importing.md lists the same figures."""

from gputui.errors import GputuiError

MAX_EXPANSION = 500
FREE_BYTES = 16 << 20
"""What gzip may unpack to, however small the file."""
MAX_GPUS = 256

MAX_LOG_BYTES = 1 << 30
MAX_LOG_LINES = 10_000_000
MAX_LOG_LINE_LENGTH = 16_384
MAX_BAD_LINES = 250_000
MAX_LEADING_LINES = 1000
"""How far down a log's header is looked for."""
MAX_COLUMNS = 512
MAX_LABELS = 100_000
MAX_VALUES = 250_000_000

HEAD_CHARACTERS = 1 << 18
"""How far into a profile its format is looked for."""
MAX_PROFILE_BYTES = 4 << 30
MAX_PROFILE_LINES = 30_000_000
MAX_PROFILE_LINE_LENGTH = 4 << 20
"""Also of one event in JSON."""
MAX_BAD_ENTRIES = 100_000
MAX_LAUNCHES = 10_000_000
MAX_OPERATIONS = 1_000_000
MAX_COUNTED_LAUNCHES = 500_000
MAX_COUNTER_VALUES = 10_000_000
MAX_MARKERS = 100_000
CONVERSION_S = 600

SPLIT_LOG, PROFILE_LESS = "split the log", "profile a shorter stretch"


def check_limit(amount: int, limit: int, what: str, remedy: str = SPLIT_LOG) -> None:
    if amount > limit:
        raise GputuiError(f"it is past the limit of {limit:,} {what}; {remedy}")


def check_profile_limit(amount: int, limit: int, what: str) -> None:
    check_limit(amount, limit, what, PROFILE_LESS)
