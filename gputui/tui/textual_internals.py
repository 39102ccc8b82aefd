"""All that relies on Textual's private names, which is why its version is pinned.

tests/tui/test_textual_internals.py fails when one of them is renamed, or no longer called.
"""

import codecs
import os
import select
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence

from rich.console import RenderableType
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.driver import Driver
from textual.filter import LineFilter, NoColor
from textual.geometry import Region
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget

from gputui.text import cell_width
from gputui.tui.drawing.modes import ENTER_SCREEN
from gputui.tui.drawing.painter import Palette, WidgetRow

_ESCAPE_WAIT_S = 0.12
"""Until the parser takes a lone escape for the key."""


class PaintedApp(App[None], inherit_bindings=False):
    """`Painter` writes to the terminal in Textual's place, which would send whole rows and screens.

    A canvas lies at the bottom, and any widget that Textual shows is painted over it.
    """

    def __init__(self) -> None:
        self.terminal: Driver | None = None
        self.screen_is_entered = True
        """By the first frame. Entering it again would clear it."""
        self.unread = b""
        """Input that was taken from the terminal before Textual ran."""
        self._colour_filters = [NoColor()] if self.palette.colourless else []
        super().__init__()

    @property
    def palette(self) -> Palette:
        raise NotImplementedError

    def claim_terminal(self) -> None:
        """At the last moment before Textual sets its modes, so that no key is echoed."""
        raise NotImplementedError

    def paint(self, widgets: Collection[WidgetRow], ending: str) -> None:
        raise NotImplementedError

    def repaint(self) -> None:
        raise NotImplementedError

    def crash(self, error: Exception) -> None:
        raise NotImplementedError

    def get_driver_class(self) -> type[Driver]:
        usual = super().get_driver_class()
        return shared_driver(
            self, usual if sys.platform == "win32" else _blocking_driver(self, usual)
        )

    def get_line_filters(self) -> Sequence[LineFilter]:
        return self._colour_filters

    def write(self, text: str) -> None:
        if self.terminal:
            self.terminal.write(text)

    def _handle_exception(self, error: Exception) -> None:
        if isinstance(error, MemoryError):  # The launcher says it in a line.
            self.crash(error)
        else:
            super()._handle_exception(error)

    def _display(self, screen: Screen[object], renderable: RenderableType | None) -> None:
        if renderable is not None and not self._batch_count and self.terminal:
            x, y = self.screen.outer_size.clamp_offset(self.cursor_position)
            rows = list(self._widget_rows())
            self.paint(rows, f"\x1b[{y + 1};{x + 1}H" * bool(rows))  # Input methods look there.

    def _widget_rows(self) -> Iterator[WidgetRow]:
        regions = [
            region.intersection(clip)
            for screen in self.screen_stack
            for widget, (region, clip) in screen._compositor.visible_widgets.items()
            if self._hides_canvas(widget)
        ]
        for y, strip in enumerate(self.screen._compositor.render_strips() if regions else ()):
            for x, right in _joined(it.column_span for it in regions if it.y <= y < it.bottom):
                row = strip.crop(x, right)
                # Textual counts some characters narrower than a terminal does.
                right = max(right, x + cell_width(row.text))
                yield WidgetRow(y, x, right, row.render(self.console))

    def _hides_canvas(self, widget: Widget) -> bool:
        if isinstance(widget, Screen):
            return widget is not self.screen_stack[0] and widget.styles.background.a > 0
        return not isinstance(widget, CanvasWidget)


class CanvasWidget(Widget):
    """Holds the canvas's place. Textual sees it blank."""

    ALLOW_SELECT = False

    def render_lines(self, crop: Region) -> list[Strip]:
        return [Strip.blank(crop.width)] * crop.height


def _joined(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for x, right in sorted(spans):
        if joined and x <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(right, joined[-1][1])
        else:
            joined.append((x, right))
    return joined


def shared_driver(app: PaintedApp, base: type[Driver]) -> type[Driver]:
    """It shares the terminal with the first frame and the painter."""

    class Shared(base):  # type: ignore[valid-type,misc]
        def start_application_mode(self) -> None:
            was_left = not app.screen_is_entered
            app.claim_terminal()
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

    return Shared


def _blocking_driver(app: PaintedApp, base: type[Driver]) -> type[Driver]:
    """Textual's input thread wakes ten times a second, and its output thread at each frame."""

    class Blocking(base):  # type: ignore[valid-type,misc]
        _stopped, _stop = os.pipe()

        def write(self, data: str) -> None:
            rest = data.encode(errors="replace")
            while rest:
                rest = rest[os.write(2, rest) :]

        def run_input_thread(self) -> None:
            parser, decoder = XTermParser(), codecs.getincrementaldecoder("utf-8")("replace")
            data, app.unread, waits = app.unread, b"", 0
            while True:
                text, waits = (decoder.decode(data), 3) if data else ("", max(0, waits - 1))
                for event in (*(parser.feed(text) if text else ()), *parser.tick()):
                    self.process_message(event)
                timeout = _ESCAPE_WAIT_S if waits else None
                ready = select.select([self.fileno, self._stopped], [], [], timeout)[0]
                if self._stopped in ready:
                    os.read(self._stopped, 1)
                    return
                if not (data := os.read(self.fileno, 4096) if ready else b"") and ready:
                    return

        def disable_input(self) -> None:
            if self._key_thread and self._key_thread.is_alive():
                os.write(self._stop, b"x")
            super().disable_input()

    return Blocking
