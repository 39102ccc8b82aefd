"""The `label` cell of the CSV: several names in one text, which no spreadsheet runs."""

import re
from collections.abc import Iterable

from gputui.model.annotations import MAX_LABEL_LENGTH
from gputui.text import plain

LABEL_SEPARATOR = " | "
_FORMULA = r"(?=[\s\"]*[-=+@'－＝＋＠])"
# Where the list separator is a semicolon, a spreadsheet starts a new cell after each.
_UNGUARDED = re.compile(f"(^|;){_FORMULA}")
_GUARDED = re.compile(f"(^|;)'{_FORMULA}")
_BARS = re.compile(r"(?<!\S)\|+(?!\S)")
_SEPARATOR = re.compile(r"(?<!\S)\|(?!\S)")


def label_cell(names: Iterable[str]) -> str:
    """An apostrophe goes before what could start a formula, and a lone bar gets a second."""
    distinct = dict.fromkeys(names)  # Each rank of a job may have sent the same one.
    return LABEL_SEPARATOR.join(_BARS.sub(r"\g<0>|", text_cell(name)) for name in distinct)


def text_cell(text: str) -> str:
    return _UNGUARDED.sub(r"\1'", plain(text))


def quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if any(mark in cell for mark in ',;"') else cell


def names_in(cell: str) -> list[str]:
    parts = (part.strip() for part in _SEPARATOR.split(plain(cell)))
    names = (_GUARDED.sub(r"\1", _BARS.sub(lambda bars: bars[0][1:], part)) for part in parts)
    return [name[:MAX_LABEL_LENGTH] for name in names if name]
