"""What the screen needs of a terminal, and its quickest start, for a bare `gputui`."""

import gc
import os

from gputui.cli.output import say
from gputui.native.terminal import locale_is_utf8

_PLAIN_TERMINALS = ("linux", "vt", "ansi", "cons")


def watch_this_machine() -> int:
    """As `monitor` does without options, but without click. Returns the exit status."""
    prepare_imports()
    from gputui.control.protocol import Options
    from gputui.live.feed import Feed

    feed = Feed(sampling := Options(role="monitor"))
    try:
        from gputui.importers.hints import NO_HINTS
        from gputui.tui.launch import Choices, run_screen

        return run_screen(feed, Choices(sampling, NO_HINTS, ascii_only=lacks_unicode()), say)
    finally:
        feed.close()


def prepare_imports() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()  # Until the screen runs: imports make many objects and no garbage.


def has_terminal() -> bool:
    return all(map(os.isatty, (0, 1, 2))) and os.environ.get("TERM") != "dumb"


def lacks_unicode() -> bool:
    """Python's own encoding says UTF-8 for the C locale, so the variables are asked."""
    if os.environ.get("TERM", "").startswith(_PLAIN_TERMINALS):
        return True
    # Python sets LC_CTYPE to this for itself and its children, where the locale is C or missing.
    own = None if os.environ.get("LC_CTYPE") == "C.UTF-8" else os.environ.get("LC_CTYPE")
    if not (name := os.environ.get("LC_ALL") or own or os.environ.get("LANG")):
        return False  # As in most containers, whose terminal is a modern one all the same.
    return not locale_is_utf8(name)
