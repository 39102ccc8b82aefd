"""Textual's terminal driver, made to share the screen with `Painter` and to rest between keys."""

import codecs
import os
import select
import sys
from typing import TYPE_CHECKING

from textual._xterm_parser import XTermParser
from textual.driver import Driver

from gputui.tui.first_frame import ENTER_SCREEN

if TYPE_CHECKING:
    from gputui.tui.app import GputuiApp

_ESCAPE_WAIT_S = 0.12
"""Until the parser takes a lone escape for the key."""


def driver_for(app: "GputuiApp", base: type[Driver]) -> type[Driver]:
    class Shared(base):  # type: ignore[valid-type,misc]
        def start_application_mode(self) -> None:
            was_left = not app.screen_is_entered
            super().start_application_mode()
            app.terminal = self
            if was_left:  # Back from the shell, to an empty screen.
                app.call_later(app.repaint)

        def write(self, data: str) -> None:
            if app.screen_is_entered and data == ENTER_SCREEN:
                app.screen_is_entered = False
            else:
                super().write(data)

        def stop_application_mode(self) -> None:
            app.terminal = None
            super().stop_application_mode()

    return Shared if sys.platform == "win32" else _resting(Shared)


def _resting(base: type[Driver]) -> type[Driver]:
    """Textual's own thread wakes ten times a second, which is a tenth of the monitor's CPU."""

    class Resting(base):  # type: ignore[valid-type,misc]
        _stopped, _stop = os.pipe()

        def run_input_thread(self) -> None:
            parser, decoder = XTermParser(), codecs.getincrementaldecoder("utf-8")("replace")
            waits = 0
            while True:
                patience = _ESCAPE_WAIT_S if waits else None
                ready = select.select([self.fileno, self._stopped], [], [], patience)[0]
                if self._stopped in ready:
                    os.read(self._stopped, 1)
                    return
                if ready and not (data := os.read(self.fileno, 4096)):
                    return
                text, waits = (decoder.decode(data), 3) if ready else ("", waits - 1)
                for event in (*(parser.feed(text) if text else ()), *parser.tick()):
                    self.process_message(event)

        def disable_input(self) -> None:
            if self._key_thread and self._key_thread.is_alive():
                os.write(self._stop, b"x")
            super().disable_input()

    return Resting
