"""The box that every dialog is, and those that are answered by choosing or by filling in."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import ClassVar, NamedTuple, TypeVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Input, OptionList, Static

from gputui.errors import GputuiError
from gputui.text import plain

T = TypeVar("T")
_MOVES = {"up": "cursor_up", "down": "cursor_down", "pageup": "page_up", "pagedown": "page_down"}
LIST_MOVES: list[BindingType] = [
    Binding(key, f"move('{action}')", priority=True) for key, action in _MOVES.items()
]
"""Keys that reach a dialog's list, through its `action_move`, while an input has the focus."""


def as_text(outside: str, style: str = "") -> Text:
    """Never markup, and nothing that a terminal would obey."""
    return Text(plain(outside), style)


class Dialog(ModalScreen[T | None]):
    """A titled box over the main screen, which escape closes."""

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


class Question(Dialog[str]):
    """The first answer has the focus, so it must be a safe one. Each initial is a key."""

    AUTO_FOCUS = "Button"
    BINDINGS: ClassVar[list[BindingType]] = [
        ("left", "app.focus_previous"),
        ("right", "app.focus_next"),
    ]

    def __init__(self, title: str, text: str, answers: Sequence[str]) -> None:
        super().__init__(title, "  ".join(f"{it[0].lower()} {it.lower()}" for it in answers))
        self._text, self._answers = text, answers

    def content(self) -> ComposeResult:
        yield Static(as_text(self._text))
        with Horizontal(classes="buttons"):
            for answer in self._answers:
                yield Button(answer, name=answer, compact=True)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.finish(event.button.name)

    def on_key(self, event: events.Key) -> None:
        for answer in self._answers:
            if event.key.lower() == answer[0].lower():
                self.finish(answer)


class Menu(Dialog[str]):
    AUTO_FOCUS = "OptionList"

    def __init__(self, title: str, options: Sequence[str], current: str | None = None) -> None:
        super().__init__(title, "enter choose")
        self._options, self._current = options, current

    def content(self) -> ComposeResult:
        menu = OptionList(*map(as_text, self._options), compact=True)
        menu.highlighted = (
            self._options.index(self._current) if self._current in self._options else 0
        )
        yield menu

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.finish(self._options[event.option_index])


class Checklist(Dialog[set[str]]):
    AUTO_FOCUS = "OptionList"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "accept", priority=True),
        ("space", "tick"),
        ("a", "tick_all"),
    ]
    DEFAULT_CSS = "Checklist OptionList { max-height: 75vh; }"

    def __init__(self, title: str, names: Mapping[str, str], ticked: Collection[str]) -> None:
        super().__init__(title, "space tick  a all or none  enter apply")
        self._names, self._ticked = names, set(ticked)
        self._list = OptionList(*map(as_text, names.values()), compact=True)

    def content(self) -> ComposeResult:
        yield self._list
        yield Static(id="problem")
        with Horizontal(classes="buttons"):
            yield Button("Apply", compact=True)

    def on_mount(self) -> None:
        self._show_ticks()

    def on_option_list_option_selected(self) -> None:
        self.action_tick()

    def on_button_pressed(self) -> None:
        self.action_accept()

    def action_tick(self) -> None:
        self._ticked ^= {list(self._names)[self._list.highlighted or 0]}
        self._show_ticks()

    def action_tick_all(self) -> None:
        self._ticked = set() if len(self._ticked) == len(self._names) else set(self._names)
        self._show_ticks()

    def action_accept(self) -> None:
        if self._ticked:
            self.finish(self._ticked)
        else:
            self.complain("Tick at least one")

    def _show_ticks(self) -> None:
        for place, (key, name) in enumerate(self._names.items()):
            tick = "x" if key in self._ticked else " "
            self._list.replace_option_prompt_at_index(place, as_text(f"[{tick}] {name}"))


class Field(NamedTuple):
    name: str
    value: str
    switches: str = ""
    """What it does, if it is a switch. Then its value is empty for off."""


class Switch(Static, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [("enter", "screen.accept"), ("space", "flip")]
    DEFAULT_CSS = "Switch { width: auto; &:focus { color: $primary; text-style: bold underline; } }"

    def __init__(self, value: str, meaning: str) -> None:
        super().__init__(classes="field")
        self.value, self._meaning = value, meaning

    def render(self) -> Text:
        return Text(f"[{self.value or ' '}] {self._meaning}")

    def on_click(self) -> None:
        self.action_flip()

    def action_flip(self) -> None:
        self.value = "" if self.value else "x"
        self.refresh()


class Form(Dialog[T]):
    """Enter accepts its fields, or says what is wrong and keeps what was typed."""

    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [
        ("up", "app.focus_previous"),
        ("down", "app.focus_next"),
    ]
    DEFAULT_CSS = "Form .name { width: 11; }"

    def __init__(
        self,
        title: str,
        fields: Sequence[Field],
        accept: Callable[[list[str]], T],
        verb: str,
        *,
        note: str = "",
    ) -> None:
        """`accept` turns the values into the result, or raises `GputuiError`."""
        super().__init__(title, f"enter {verb.lower()}" + "  tab next" * (len(fields) > 1))
        self._fields, self._accept, self._verb, self._note = fields, accept, verb, note

    def content(self) -> ComposeResult:
        for name, value, switches in self._fields:
            with Horizontal(classes="row"):
                yield Static(name, classes="name")
                if switches:
                    yield Switch(value, switches)
                else:
                    yield Input(plain(value), compact=True, max_length=4096, classes="field")
        if self._note:
            yield Static(as_text(self._note), classes="note")
        yield Static(id="problem")
        with Horizontal(classes="buttons"):
            yield Button(self._verb, id="accept", compact=True)
            yield Button("Cancel", compact=True)

    def on_input_submitted(self) -> None:
        self.action_accept()

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button.id == "accept":
            self.action_accept()
        else:
            self.finish(None)

    def action_accept(self) -> None:
        values = [it.value for it in self.query(".field") if isinstance(it, Input | Switch)]
        try:
            self.finish(self._accept(values))
        except GputuiError as error:
            self.complain(str(error))
