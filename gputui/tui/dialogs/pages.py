"""Titled lists of facts to read and scroll, and the help, which is one."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import ClassVar

from rich.console import Group
from rich.table import Table
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Static

from gputui.model.catalogue import BUILT_IN
from gputui.model.system import ESTIMATE_MARK
from gputui.reports.description import Section
from gputui.tui.actions import SERIES_PREFIX, Action, Keymap, arrows_in_words
from gputui.tui.dialogs.basic import Dialog, as_text

_COLUMN_WIDTH = 66
_MOUSE = [
    ("click", "Put the cursor there; select a label or phase"),
    ("drag", "Select a range; move a label or one of its ends"),
    ("double click", "Next view; on a GPU's name, enlarge it"),
    ("right click", "Add a label; on a label, rename or remove it"),
    ("wheel", "Zoom around the pointer; with shift, scroll"),
    ("shift+drag", "In most terminals, select text to copy"),
]
_TASKS = (
    ("explain", "Learn why a job is slow"),
    ("processes", "Look into a job, or kill it"),
    ("gpu_previous", "See another GPU's graph"),
    ("cursor_left", "Look back in time"),
    ("add_label", "Mark this moment"),
    ("save", "Keep what is on screen"),
    ("record", "Record from now on"),
    ("dismiss", "Dismiss a fault"),
    ("default_view", "Get the default view back"),
    ("palette", "Find any action by name"),
)
_STATES = [
    ("free", "No job has it. A desktop does not count"),
    ("held idle 3h", "A job keeps it, and has not used it for so long"),
    ("host-bound", "A verdict, which says what limits the job"),
    ("verdict?", "An estimate, from fewer counters than it needs"),
    ("hollow load", "Busy, but nearly all of its SMs have no work"),
    ("changing", "The last sample is unlike those before"),
    (f"{ESTIMATE_MARK}number", "An estimate; system information says how"),
]
_MARKS = [
    ("█ ░", "SM activity, and the busy time that it leaves unused"),
    (": above", "The lowest to highest reading in a column"),
    ("┈", "The overlaid run"),
    ("━━ under", "Phases; in mixed ones, the cursor names each"),
    ("▼▼ under", "Clocks held down, and why"),
    ("× under", "A driver or recorder event"),
]


class Page(Dialog[None]):
    AUTO_FOCUS = "VerticalScroll"
    BINDINGS: ClassVar[list[BindingType]] = [("q,enter,question_mark,i,W", "cancel")]
    DEFAULT_CSS = """
    Page #box { width: 100; }
    Page VerticalScroll { height: auto; max-height: 88vh; }
    Page Horizontal { height: auto; }
    Page Static { width: 1fr; padding-right: 1; }
    """

    def __init__(self, title: str, sections: Sequence[Section], *, columns: bool = False) -> None:
        super().__init__(title, "arrows scroll", wide=columns)
        self._sections, self._columns = sections, columns

    def content(self) -> ComposeResult:
        count = 2 if self._columns and self.app.size.width >= 2 * _COLUMN_WIDTH else 1
        total, done = sum(len(facts) + 2 for _, facts in self._sections), 0
        columns: list[list[Section]] = [[] for _ in range(count)]
        for section in self._sections:
            rows = len(section.facts) + 2
            columns[(done + rows // 2) * count // total].append(section)
            done += rows
        with VerticalScroll(), Horizontal():
            for sections in columns:
                yield Static(self._laid_out(sections))

    def _laid_out(self, sections: Sequence[Section]) -> Group:
        accent = self.app.current_theme.primary
        parts: list[object] = []
        for title, facts in sections:
            table = Table.grid(padding=(0, 2))
            table.add_column(
                style=accent, min_width=12 * self._columns, max_width=24, overflow="fold"
            )
            table.add_column(overflow="fold")
            for name, text in facts:
                table.add_row(as_text(name), as_text(text))
            parts += "", as_text(title, "bold"), table
        return Group(*parts[1:])  # type: ignore[arg-type]


def help_sections(keymap: Keymap, *, is_plain: bool) -> list[Section]:
    *others, (series_title, _) = keymap.groups.items()
    keys = [Section(title, list(_rows(actions, keymap, is_plain))) for title, actions in others]
    series = Section(series_title, _series_rows(keymap))
    tasks = [
        (arrows_in_words(key) if is_plain else key, text)
        for id_, text in _TASKS
        if (key := _keys_of(keymap, id_))
    ]
    first = Section("To do this", tasks), Section("A GPU's state", _STATES)
    return [*first, *keys, series, Section("Mouse", _MOUSE), Section("On the graph", _MARKS)]


def _keys_of(keymap: Keymap, id_: str) -> str:
    second, _ = keymap.actions[id_].pair or ("", "")
    return f"{keymap.name(id_)} {keymap.name(second)}".strip()


def _rows(actions: Sequence[Action], keymap: Keymap, is_plain: bool) -> Iterator[tuple[str, str]]:
    seconds = {action.pair[0] for action in actions if action.pair}
    for action in actions:
        second, title = action.pair or ("", action.title)
        if action.id not in seconds:
            pairs = zip_longest(keymap.names(action.id), keymap.names(second), fillvalue="")
            keys = "  ".join(" ".join(pair).strip() for pair in pairs)
            yield arrows_in_words(keys) if is_plain else keys, title


def _series_rows(keymap: Keymap) -> list[tuple[str, str]]:
    ids = list(BUILT_IN.series)
    return [
        (
            " ".join(keymap.name(SERIES_PREFIX + id_) or "-" for id_ in ids[at : at + 4]),
            ", ".join(BUILT_IN.series[id_].name for id_ in ids[at : at + 4]),
        )
        for at in range(0, len(ids), 4)
    ]
