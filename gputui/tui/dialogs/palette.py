"""Every action, found by its name."""

from rich.text import Text

from gputui.tui.actions import GROUPS, SERIES_PREFIX
from gputui.tui.dialogs.filtered_list import FilteredList
from gputui.tui.keymap import Keymap, arrows_in_words


class Palette(FilteredList[str]):
    def __init__(self, keymap: Keymap) -> None:
        super().__init__("Commands", "enter run", "Type to search")
        self._keymap = keymap
        self._titles = {
            action.id: f"Show, embolden or hide: {action.title}"
            if action.id.startswith(SERIES_PREFIX)
            else action.title
            for group in GROUPS.values()
            for action in group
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
