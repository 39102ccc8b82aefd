"""Which key does what."""

import re
from functools import cache

from gputui.errors import GputuiError
from gputui.tui.actions import ACTIONS

_NAMED = re.compile(
    r"ctrl\+[a-z]|((ctrl|shift|ctrl\+shift)\+)?"
    r"(f[1-9]|f1[0-2]|up|down|left|right|home|end|pageup|pagedown|insert|delete|tab)"
    r"|space|enter|escape|backspace"
)
_RESERVED = {
    "ctrl+c": "always quits",
    "ctrl+m": "arrives as enter",
    "ctrl+i": "arrives as tab",
    "ctrl+h": "arrives as backspace",
}
_ARROWS = {"←": "left", "→": "right", "↑": "up", "↓": "down"}
_SHORT = {"escape": "esc", "pageup": "pgup", "pagedown": "pgdn"}
_SHORT |= {name: arrow for arrow, name in _ARROWS.items()}


def arrows_in_words(keys: str) -> str:
    """For a plain screen, where they may be drawn as <, >, ^ and v, which are other keys."""
    return re.sub("[←→↑↓]+", lambda found: "/".join(_ARROWS[it] for it in found[0]), keys)


class Keymap:
    """A key is a character, or Textual's name for a key that has none."""

    def __init__(self) -> None:
        self._actions = {key: a.id for a in ACTIONS.values() for key in a.keys.split()}
        self._remapped: set[str] = set()
        self.names = cache(self._names)

    def remap(self, action: str, given: object) -> None:
        """The keys take the place of the action's own, and leave whatever they did by default."""
        if action not in ACTIONS:
            raise GputuiError("there is no such action; docs/settings.md lists them")
        keys = [str(key) for key in (given if isinstance(given, list) else [given])]
        for key in keys:
            if key in _RESERVED:
                raise GputuiError(f"{key} {_RESERVED[key]}")
            is_character = len(key) == 1 and key.isprintable() and key != " "
            if not (is_character or _NAMED.fullmatch(key)):
                raise GputuiError(f"{key!r} is not a key; write it like x, X, f5 or ctrl+x")
            if (holder := self._actions.get(key)) in self._remapped and holder != action:
                raise GputuiError(f"{key} is given to {holder} too")
        kept = {key: id_ for key, id_ in self._actions.items() if id_ != action}
        self._actions = kept | dict.fromkeys(keys, action)
        self._remapped.add(action)
        self.names.cache_clear()

    def action(self, key: str) -> str | None:
        return self._actions.get(key)

    def _names(self, action: str) -> list[str]:
        """The action's keys, as they are shown."""
        keys = (key.rpartition("+") for key, id_ in self._actions.items() if id_ == action)
        return [modifier + plus + _SHORT.get(key, key) for modifier, plus, key in keys]

    def name(self, action: str) -> str:
        return next(iter(self.names(action)), "")
