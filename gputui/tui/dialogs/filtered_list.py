"""A list under a line of text that narrows it."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, OptionList, Static

from gputui.tui.dialogs.dialog import Dialog, T

_MOVES = {"up": "cursor_up", "down": "cursor_down", "pageup": "page_up", "pagedown": "page_down"}


class FilteredList(Dialog[T]):
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(key, f"move('{action}')", priority=True) for key, action in _MOVES.items()
    ]
    DEFAULT_CSS = """
    FilteredList #box OptionList { height: 60vh; text-wrap: nowrap; text-overflow: ellipsis; }
    """

    def __init__(self, title: str, keys: str, placeholder: str) -> None:
        super().__init__(title, keys)
        self.input = Input(placeholder=placeholder, compact=True, select_on_focus=False)
        self.list = OptionList(compact=True)
        self.list.can_focus = False

    def content(self) -> ComposeResult:
        yield self.input
        yield Static(id="problem")
        yield self.list

    def on_mount(self) -> None:
        self.on_input_changed()

    def on_input_changed(self) -> None:
        self.complain("")
        self.list.set_options(rows := self.matching(self.input.value))
        self.list.highlighted = 0 if rows else None

    def on_input_submitted(self) -> None:
        self.choose(self.list.highlighted)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.choose(event.option_index)

    async def action_move(self, action: str) -> None:
        await self.list.run_action(action)

    def matching(self, typed: str) -> Sequence[Text]:
        raise NotImplementedError

    def choose(self, place: int | None) -> None:
        raise NotImplementedError
