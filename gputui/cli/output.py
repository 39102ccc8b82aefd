"""Messages for a person at a shell. They go to stderr, and results to stdout."""

import sys
import time
from contextlib import suppress

from gputui.text import plain


def say(message: str) -> None:
    # The terminal may be gone, which must not stop a recording from being finished.
    with suppress(OSError):
        if sys.stderr:  # It is None after `2>&-`, and `print` would then write to stdout.
            print(plain(message), file=sys.stderr, flush=True)


def say_dated(message: str) -> None:
    """For a daemon's log, which is read long after."""
    say(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}")
