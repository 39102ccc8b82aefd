"""The actions that all views share, and which key does what. Footer, help and palette use it."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from gputui.errors import GputuiError
from gputui.model.catalogue import BUILT_IN

SERIES_PREFIX = "series_"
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
_SHORT = {"backspace": "bksp", "escape": "esc", "pageup": "pgup", "pagedown": "pgdn"}


class Action(NamedTuple):
    id: str
    """Its name in the settings file."""
    keys: str
    title: str
    hint: str = ""
    """Its word in the footer."""
    pair: tuple[str, str] | None = None
    """The action that the footer and the help show with it, and a title for both."""


Groups = Mapping[str, Sequence[Action]]
"""By their titles in the help."""
_FIRST: Groups = {
    "Time": (
        Action("pause", "space", "Pause, or follow; play a file", "pause"),
        Action("zoom_in", "+ =", "Zoom in", "zoom", pair=("zoom_out", "Zoom in, out")),
        Action("zoom_out", "-", "Zoom out"),
        Action("zoom_all", "0", "Show everything", "all"),
        Action(
            "cursor_left",
            "left",
            "Move the cursor back",
            "cursor",
            pair=("cursor_right", "Move the cursor; the view pans with it"),
        ),
        Action("cursor_right", "right", "Move the cursor on"),
        Action(
            "select_left",
            ", shift+left",
            "Select backwards",
            pair=("select_right", "Select a range, and measure it"),
        ),
        Action("select_right", ". shift+right", "Select forwards"),
        Action("page_back", "pageup", "Scroll back", pair=("page_on", "Scroll back, on")),
        Action("page_on", "pagedown", "Scroll on"),
        Action("go_start", "home", "Go to the start", pair=("go_end", "Go to the start, the end")),
        Action("go_end", "end", "Go to the end"),
        Action("go_to", ":", "Go to a typed time", "go to"),
        Action("past_jobs", "U", "List past jobs, and go to one", "past jobs"),
        Action("enter", "enter", "Zoom to the selection, or enlarge the GPU", "enlarge"),
        Action("back", "escape", "Clear selection, cursor and panels", "back"),
        Action("slower", "<", "Play slower", "speed", pair=("faster", "Play slower, faster")),
        Action("faster", ">", "Play faster"),
        Action("axis", "T", "Clock time or elapsed time"),
    ),
    "Look": (
        Action("view", "z", "View: standard, graph only, a graph per resource", "view"),
        Action("inspector", "v", "Value inspector", "values"),
        Action("histograms", "h", "Histograms", "histograms"),
        Action(
            "histograms_wider",
            "[",
            "Widen the histograms",
            "width",
            pair=("histograms_narrower", "Widen, narrow the histograms"),
        ),
        Action("histograms_narrower", "]", "Narrow the histograms"),
        Action("legend", "l", "Legend", "legend"),
        Action("weight", "b", "Line weight", "weight"),
        Action("dark", "D", "Dark or light", "dark"),
        Action("theme", "ctrl+t", "Choose a theme"),
    ),
}
_LAST: Groups = {
    "Labels": (
        Action("add_label", "a", "Label now, the cursor or the selection", "label"),
        Action("label_phase", "A", "Turn the phase at the cursor into a label"),
        Action("labels", "L", "List, rename, move and remove labels", "labels"),
        Action("undo", "u", "Undo a change to the labels"),
    ),
    "Files": (
        Action("record", "R", "Start or stop a recording", "record"),
        Action("save", "S", "Save the visible range", "save"),
        Action("export", "E", "Export as CSV, JSON Lines or a trace", "export"),
        Action("open", "O", "Open a file", "open"),
        Action("new", "N", "New: monitor this machine", "new"),
        Action("overlay", "V", "Overlay another run, or remove it"),
        Action("demo", "ctrl+d", "Play the demo", "demo"),
    ),
    "Program": (
        Action("help", "? f1", "Help", "help"),
        Action("palette", "ctrl+p", "Command palette", "commands"),
        Action("repaint", "ctrl+l", "Draw the whole screen again"),
        Action("suspend", "ctrl+z", "Suspend to the shell; a recording goes on"),
        Action("quit", "q", "Quit", "quit"),
    ),
    "Series: normal, bold, hidden": tuple(
        Action(SERIES_PREFIX + series.id, series.key, series.metrics[0].name)
        if len(series.metrics) == 1
        else Action(SERIES_PREFIX + series.id, series.key, f"{series.name} traffic")
        for series in BUILT_IN.series.values()
    ),
}


def action_groups(of_views: Iterable[Groups]) -> Groups:
    return dict(item for groups in (_FIRST, *of_views, _LAST) for item in groups.items())


_SHORT |= {name: arrow for arrow, name in _ARROWS.items()}


def arrows_in_words(keys: str) -> str:
    """For a plain screen, where they may be drawn as <, >, ^ and v, which are other keys."""
    return re.sub("[←→↑↓]+", lambda found: "/".join(_ARROWS[it] for it in found[0]), keys)


class Keymap:
    """A key is a character, or Textual's name for a key that has none."""

    def __init__(self, groups: Groups) -> None:
        self.groups = groups
        self.actions = {action.id: action for group in groups.values() for action in group}
        self._bound = {key: a.id for a in self.actions.values() for key in a.keys.split()}
        self._remapped: set[str] = set()
        self.names = cache(self._names)

    def remap(self, action: str, given: object) -> None:
        """The keys take the place of the action's own, and leave whatever they did by default."""
        if action not in self.actions:
            raise GputuiError("there is no such action; docs/settings.md lists them")
        keys = [str(key) for key in (given if isinstance(given, list) else [given])]
        for key in keys:
            if key in _RESERVED:
                raise GputuiError(f"{key} {_RESERVED[key]}")
            is_character = len(key) == 1 and key.isprintable() and key != " "
            if not (is_character or _NAMED.fullmatch(key)):
                raise GputuiError(f"{key!r} is not a key; write it like x, X, f5 or ctrl+x")
            if (holder := self._bound.get(key)) in self._remapped and holder != action:
                raise GputuiError(f"{key} is given to {holder} too")
        kept = {key: id_ for key, id_ in self._bound.items() if id_ != action}
        self._bound = kept | dict.fromkeys(keys, action)
        self._remapped.add(action)
        self.names.cache_clear()

    def with_own(self, groups: Groups, kept: Collection[str]) -> "Keymap":
        """For a view whose own keys go first. Of the other actions, only those kept have keys."""
        shared = {
            title: found
            for title, group in self.groups.items()
            if (found := [action for action in group if action.id in kept])
        }
        keymap = Keymap({**groups, **shared})
        keymap._bound = {key: id_ for key, id_ in self._bound.items() if id_ in kept}
        keymap._bound |= Keymap(groups)._bound
        return keymap

    def action(self, key: str) -> str | None:
        return self._bound.get(key)

    def _names(self, action: str) -> list[str]:
        """The action's keys, as they are shown."""
        keys = (key.rpartition("+") for key, id_ in self._bound.items() if id_ == action)
        return [modifier + plus + _SHORT.get(key, key) for modifier, plus, key in keys]

    def name(self, action: str) -> str:
        return next(iter(self.names(action)), "")
