"""What a profile may hold. docs/profilers.md lists the same figures."""

from gputui.importers.logs import limits as log_limits

HEAD_CHARACTERS = 1 << 18
"""How far into a file its format is looked for."""
MAX_BYTES = 4 << 30
"""Once unpacked."""
MAX_EXPANSION = 500
FREE_BYTES = 16 << 20
"""What gzip may unpack to, however small the file."""
MAX_LINE_LENGTH = 4 << 20
"""Also of one event in JSON."""
MAX_LINES = 30_000_000
MAX_BAD_ENTRIES = 100_000
MAX_LAUNCHES = 10_000_000
MAX_OPERATIONS = 1_000_000
MAX_COUNTED_LAUNCHES = 500_000
MAX_COUNTER_VALUES = 10_000_000
MAX_MARKERS = 100_000
MAX_GPUS = 256
CONVERSION_S = 600


def check_limit(amount: int, limit: int, what: str) -> None:
    log_limits.check_limit(amount, limit, what, "profile a shorter stretch")
