"""The terminal's modes while the screen runs without Textual, and the way out of all of them."""

from contextlib import ExitStack, suppress

from gputui.native import terminal

ENTER_SCREEN = "\x1b[?1049h"
_MODES = "\x1b[?25l\x1b[?7l\x1b[?1002h\x1b[?1006h\x1b[?2004h"
"""No cursor and no wrapping. Clicks, drags and pastes count as input, but not a passing pointer."""
_LEAVE_MOUSE = "\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1015l\x1b[?1006l"
LEAVE_ALL = (
    f"{_LEAVE_MOUSE}\x1b[?1004l\x1b[?2004l\x1b[?2048l\x1b[<u\x1b[0m\x1b[?7h\x1b[?1049l\x1b[?25h"
)
"""Textual's modes too."""


class Modes:
    """Raw input, the second screen and the mouse."""

    def __init__(self) -> None:
        self._raw: ExitStack | None = None

    def enter(self) -> None:
        """Again, too, after a shell has had the terminal."""
        self._leave("")
        self._raw = ExitStack()
        self._raw.enter_context(terminal.raw())
        terminal.write(ENTER_SCREEN + _MODES)

    def leave(self) -> None:
        self._leave(LEAVE_ALL)

    def hand_over(self) -> None:
        """To Textual. The screen stays entered."""
        self._leave(_LEAVE_MOUSE)

    def _leave(self, text: str) -> None:
        raw, self._raw = self._raw, None
        if raw:
            with raw, suppress(OSError):
                terminal.write(text)
