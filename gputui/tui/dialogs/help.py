"""The keys as they are bound now, and what the mouse does."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from gputui.formats.description import Section
from gputui.model.metrics import SERIES
from gputui.model.system import ESTIMATE_MARK
from gputui.tui.actions import GROUPS, PAIRS, SERIES_PREFIX, Action
from gputui.tui.keymap import Keymap, arrows_in_words

_MOUSE = [
    ("click", "Put the cursor there; select a label or phase"),
    ("drag", "Select a range; move a label or one of its ends"),
    ("double click", "Next view; on a GPU's name, enlarge it"),
    ("right click", "Add a label; on a label, rename or remove it"),
    ("wheel", "Zoom around the pointer; with shift, scroll"),
    ("shift+drag", "In most terminals, select text to copy"),
]
_MARKS = [
    ("━━ under", "Phases; a live verdict trails by some seconds"),
    ("verdict?", "An estimate, from fewer counters than it needs"),
    ("verdict !", "A warning, which that GPU's pane spells out"),
    (f"{ESTIMATE_MARK}number", "An estimate; system information says how"),
    ("▸ command", "Part of the job that was recorded"),
    ("▼▼ under", "Clocks held down, and why"),
    ("× under", "A driver or recorder event"),
    ("faint band", "The lowest to highest reading in each column"),
]


def help_sections(keymap: Keymap, *, is_plain: bool) -> list[Section]:
    *others, (series_title, _) = GROUPS.items()
    keys = [Section(title, list(_rows(actions, keymap, is_plain))) for title, actions in others]
    series = Section(series_title, _series_rows(keymap))
    return [series, *keys, Section("Mouse", _MOUSE), Section("On the graph", _MARKS)]


def _rows(actions: Sequence[Action], keymap: Keymap, is_plain: bool) -> Iterator[tuple[str, str]]:
    seconds = {second for second, _ in PAIRS.values()}
    for action in actions:
        second, title = PAIRS.get(action.id, ("", action.title))
        if action.id not in seconds:
            pairs = zip_longest(keymap.names(action.id), keymap.names(second), fillvalue="")
            keys = "  ".join(" ".join(pair).strip() for pair in pairs)
            yield arrows_in_words(keys) if is_plain else keys, title


def _series_rows(keymap: Keymap) -> list[tuple[str, str]]:
    ids = list(SERIES)
    return [
        (
            " ".join(keymap.name(SERIES_PREFIX + id_) or "-" for id_ in ids[at : at + 4]),
            ", ".join(SERIES[id_].name for id_ in ids[at : at + 4]),
        )
        for at in range(0, len(ids), 4)
    ]
