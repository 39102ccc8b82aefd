"""Dialogs that are answered by choosing."""

from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Button, OptionList, Static

from gputui.tui.dialogs.dialog import Dialog, as_text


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
