"""A titled box over the main screen, which escape closes."""

from typing import ClassVar, TypeVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from gputui.text import plain

T = TypeVar("T")


def as_text(outside: str, style: str = "") -> Text:
    """Never markup, and nothing that a terminal would obey."""
    return Text(plain(outside), style)


class Dialog(ModalScreen[T | None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape", "cancel")]
    # What has the focus is reversed or underlined, so that it shows without colour too.
    DEFAULT_CSS = """
    Dialog {
        align: center middle;
        background: transparent;
        #box {
            width: 72; max-width: 100%; height: auto; max-height: 100%; padding: 0 1;
            background: $surface; border: round $primary;
            border-title-style: bold; border-subtitle-color: $text-muted;
        }
        &.wide #box { width: 150; }
        * { scrollbar-size-vertical: 1; scrollbar-size-horizontal: 0; }
        .note { color: $text-muted; }
        #problem { color: $error; text-style: bold; display: none; }
        .row { height: 1; }
        .buttons { height: 1; margin-top: 1; align-horizontal: right; }
        Button { margin-left: 2; min-width: 8; background: $panel; }
        Button:focus { background: $surface; color: $primary; text-style: bold reverse; }
        Input { width: 1fr; background: $background; }
        Input:focus { background: $background; background-tint: $background 0%; }
        Input > .input--cursor { color: $foreground; background: $background; text-style: reverse; }
        Input > .input--selection { background: $panel; text-style: underline; }
        OptionList, OptionList:focus, DataTable, DataTable:focus {
            height: auto; background: $surface; background-tint: $surface 0%;
        }
        OptionList > .option-list--option-highlighted,
        OptionList:focus > .option-list--option-highlighted {
            color: $background; background: $primary; text-style: bold;
        }
        OptionList:nocolor > .option-list--option-highlighted { text-style: bold underline; }
        DataTable > .datatable--cursor, DataTable:focus > .datatable--cursor {
            color: $primary; background: $surface; text-style: reverse;
        }
        DataTable > .datatable--header, DataTable:focus > .datatable--header {
            background-tint: $surface 0%; background: $surface; color: $text-muted;
        }
    }
    """

    def __init__(self, title: str, keys: str = "", *, wide: bool = False) -> None:
        super().__init__(classes="wide" * wide)
        self._box = Vertical(id="box")
        self._box.border_subtitle = Content("  ".join(filter(None, (keys, "esc close"))))
        self.retitle(title)

    def compose(self) -> ComposeResult:
        with self._box:
            yield from self.content()

    def content(self) -> ComposeResult:
        yield from ()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if isinstance(event.widget, Input):
            event.widget.cursor_blink = False

    def retitle(self, title: str) -> None:
        self._box.border_title = Content(plain(title))

    def complain(self, text: str) -> None:
        problem = self.query_one("#problem", Static)
        problem.update(as_text(text))
        problem.display = bool(text)

    def finish(self, result: T | None) -> None:
        """A second click or key may arrive before the first has closed it."""
        if self.is_active:
            self.dismiss(result)

    def action_cancel(self) -> None:
        self.finish(None)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self and event.chain == 1:
            self.finish(None)
