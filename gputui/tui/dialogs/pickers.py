"""Lists under a line of text that narrows them: files, and commands."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import ClassVar, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import Input, OptionList, Static

from gputui.errors import GputuiError, cause
from gputui.gpd.files import existing_parts
from gputui.tui.actions import SERIES_PREFIX, Keymap, arrows_in_words
from gputui.tui.dialogs.basic import LIST_MOVES, Dialog, as_text
from gputui.tui.paths import typed_path
from gputui.units import format_clock, format_mib

T = TypeVar("T")
_MOST_READ, _MOST_LISTED = 20_000, 300
_NAME_CELLS = 38
_LIKELY = (".gpd", ".csv", ".log", ".txt", ".json", ".json.gz", ".ncu-rep", ".db", ".atp")


class FilteredList(Dialog[T]):
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = LIST_MOVES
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


class FilePicker(FilteredList[Path]):
    """Finds a file by typing its path, or by walking the folders."""

    def __init__(self, verb: str, folder: Path) -> None:
        super().__init__(verb, f"arrows choose  enter {verb.lower()}", "A name or a path")
        self._verb, self._folder = verb, folder.resolve()
        self._found: list[Path] = []

    def matching(self, typed: str) -> list[Text]:
        folder, start = self._split(typed)
        self.retitle(f"{self._verb} from {folder}")
        try:
            with os.scandir(folder) as listing:
                entries = [
                    entry
                    for entry in islice(listing, _MOST_READ)
                    if start.casefold() in entry.name.casefold()
                    and (not entry.name.startswith(".") or start.startswith("."))
                ]
                entries.sort(key=lambda entry: _rank(entry, start))
        except (OSError, ValueError) as error:
            self.complain(f"{folder}: {cause(error)}")
            entries = []
        self._found = [Path(entry) for entry in entries[:_MOST_LISTED]]
        if "..".startswith(start):
            self._found.insert(0 if start else len(self._found), folder / "..")
        return list(map(_describe, self._found))

    def choose(self, place: int | None) -> None:
        folder, start = self._split(self.input.value)
        path = folder / start if place is None else self._found[place]
        if os.path.isdir(path):  # noqa: PTH112 (it never raises)
            self._folder, self.input.value = path.resolve(), ""
            self.on_input_changed()
        elif place is None and not existing_parts(path):
            self.complain(f"There is no file {path}")
        else:
            # The name that a rotated recording was given stands for all its parts.
            self.finish(path)

    def _split(self, typed: str) -> tuple[Path, str]:
        """The folder to list, and the start of a name in it."""
        head, slash, start = typed.strip().rpartition("/")
        with suppress(GputuiError):
            if typed.lstrip().startswith("~"):
                return (typed_path(head), start) if slash else (typed_path(start), "")
        return self._folder / (head + slash), start


def _rank(entry: os.DirEntry[str], start: str) -> tuple[bool, int, str]:
    """The very name, then recordings, folders, logs and the rest."""
    name = entry.name.casefold()
    kind = 0 if name.endswith(_LIKELY[0]) else 1 if entry.is_dir() else 3 - name.endswith(_LIKELY)
    return entry.name != start, kind, name


def _describe(path: Path) -> Text:
    with suppress(OSError):
        if path.is_dir():
            return as_text(f"{path.name}/", "bold")
        name, status = as_text(path.name), path.stat()
        name.truncate(_NAME_CELLS, overflow="ellipsis", pad=True)
        when = format_clock(status.st_mtime, date=True)[:16]
        return name.append(f" {format_mib(status.st_size / 2**20):>9}  {when}", "dim")
    return as_text(path.name)


class CommandPalette(FilteredList[str]):
    """Every action, found by its name."""

    def __init__(self, keymap: Keymap) -> None:
        super().__init__("Commands", "enter run", "Type to search")
        self._keymap = keymap
        self._titles = {
            action.id: f"Show, embolden or hide: {action.title}"
            if action.id.startswith(SERIES_PREFIX)
            else action.title
            for action in keymap.actions.values()
            if action.id != "palette"
        }
        self._found: list[str] = []

    def matching(self, typed: str) -> list[Text]:
        words = typed.casefold().split()
        texts = {id_: f"{title} {id_}".casefold() for id_, title in self._titles.items()}
        self._found = [id_ for id_, text in texts.items() if all(word in text for word in words)]
        self._found.sort(key=lambda id_: not texts[id_].startswith(" ".join(words)))
        return [
            Text.assemble(
                (arrows_in_words(self._keymap.name(id_)).ljust(9), "bold"), self._titles[id_]
            )
            for id_ in self._found
        ]

    def choose(self, place: int | None) -> None:
        if place is not None:
            self.finish(self._found[place])
