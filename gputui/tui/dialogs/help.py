"""The keys as they are bound now, and what the mouse does."""

from gputui.formats.description import Section
from gputui.tui.actions import GROUPS
from gputui.tui.keymap import Keymap

_MOUSE = [
    ("click", "Put the cursor there; select a label or phase"),
    ("drag", "Select a range; move a label or one of its ends"),
    ("double click", "Next view; on a GPU's name, enlarge it"),
    ("right click", "Add a label; on a label, rename or remove it"),
    ("wheel", "Zoom around the pointer; with shift, scroll"),
    ("shift+drag", "In most terminals, select text to copy"),
]
_MARKS = [
    ("━━ under", "Phases, each with its verdict"),
    ("verdict?", "An estimate: this GPU gives no SM activity"),
    ("▼▼ under", "Clocks held down, and why"),
    ("× under", "A driver or recorder event"),
    ("faint band", "The lowest to highest reading in each column"),
]


def help_sections(keymap: Keymap) -> list[Section]:
    keys = [
        Section(title, [(" ".join(keymap.names(action.id)), action.title) for action in actions])
        for title, actions in GROUPS.items()
    ]
    return [*keys, Section("Mouse", _MOUSE), Section("On the graph", _MARKS)]
