"""A few fields. Enter accepts them, or says what is wrong and keeps what was typed."""

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Button, Checkbox, Input, Static

from gputui.errors import GputuiError
from gputui.text import plain
from gputui.tui.dialogs.dialog import Dialog, T, as_text


class Field(NamedTuple):
    name: str
    value: str
    is_switch: bool = False
    """Then its value is empty for off."""


class Switch(Checkbox):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "screen.accept")]
    DEFAULT_CSS = """
    Switch:focus > .toggle--label { color: $primary; background: $surface; text-style: reverse; }
    """

    def on_mount(self) -> None:
        self.watch(self, "value", self._spell_out)

    def _spell_out(self, value: bool) -> None:
        self.label = "yes" if value else "no (space switches)"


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
        for name, value, is_switch in self._fields:
            with Horizontal(classes="row"):
                yield Static(name, classes="name")
                if is_switch:
                    yield Switch("", bool(value), compact=True, classes="field")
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
        values = [
            field.value if isinstance(field, Input) else "on" * field.value
            for field in self.query(".field")
            if isinstance(field, Input | Switch)
        ]
        try:
            self.finish(self._accept(values))
        except GputuiError as error:
            self.complain(str(error))
