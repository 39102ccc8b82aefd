"""Messages for a person at a shell. They go to stderr, and results to stdout."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress

from gputui.errors import OUT_OF_MEMORY, GputuiError, cause
from gputui.text import plain


def say(message: str) -> None:
    # The terminal may be gone, which must not stop a recording from being finished.
    with suppress(OSError):
        if sys.stderr:  # It is None after `2>&-`, and `print` would then write to stdout.
            print(plain(message), file=sys.stderr, flush=True)


def say_dated(message: str) -> None:
    """For a daemon's log, which is read long after."""
    say(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}")


def exit_with(command: Callable[[], int | None]) -> None:
    """Runs it and exits with its status, after a line on any failure that is no bug."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="replace")
    status: int | None = 1
    try:
        status = command()
    except GputuiError as error:
        say(f"gputui: {error}")
    except OSError as error:
        say(f"gputui: {error.filename or 'cannot go on'}: {cause(error)}")
    except (MemoryError, ImportError) as error:
        # Under a limit on address space, the loader may be the first to run out.
        if isinstance(error, ImportError) and "failed to map segment" not in str(error):
            raise
        say(f"gputui: {OUT_OF_MEMORY}")
    except KeyboardInterrupt:
        status = 130
    except Exception:
        from gputui import debug

        debug.log("unexpected error", traceback=True)
        raise
    sys.exit(status)
