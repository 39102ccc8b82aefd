"""A few fields. Enter accepts them, or says what is wrong and keeps what was typed."""

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.widgets import Button, Input, Static

from gputui.errors import GputuiError
from gputui.text import plain
from gputui.tui.dialogs.dialog import Dialog, T, as_text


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
