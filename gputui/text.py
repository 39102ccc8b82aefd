"""Outside text made safe to store, to show and to put in a spreadsheet; columns and plurals."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

LABEL_SEPARATOR = " | "
_FORMULA = r"(?=[\s\"]*[-=+@'－＝＋＠])"
# Where the list separator is a semicolon, a spreadsheet starts a new cell after each.
_UNGUARDED = re.compile(f"(^|;){_FORMULA}")
_GUARDED = re.compile(f"(^|;)'{_FORMULA}")
_BARS = re.compile(r"(?<!\S)\|+(?!\S)")
_SEPARATOR = re.compile(r"(?<!\S)\|(?!\S)")
# Controls move the cursor, and direction overrides reorder the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PLURALS = {"copy": "copies"}


def label_cell(names: Iterable[str]) -> str:
    """An apostrophe goes before what could start a formula, and a lone bar gets a second."""
    return LABEL_SEPARATOR.join(_BARS.sub(r"\g<0>|", text_cell(name)) for name in names)


def text_cell(text: str) -> str:
    return _UNGUARDED.sub(r"\1'", plain(text))


def quoted(cell: str) -> str:
    """As a CSV field. A semicolon is quoted too, since some spreadsheets split there."""
    field = io.StringIO()
    writer = csv.writer(field, quoting=csv.QUOTE_ALL if ";" in cell else csv.QUOTE_MINIMAL)
    writer.writerow([cell] if cell else [])
    return field.getvalue().removesuffix("\r\n")


def names_in(cell: str) -> list[str]:
    parts = (part.strip() for part in _SEPARATOR.split(plain(cell)))
    names = (_GUARDED.sub(r"\1", _BARS.sub(lambda bars: bars[0][1:], part)) for part in parts)
    return list(filter(None, names))


def storable(text: str) -> str:
    """Replace the lone surrogates that undecodable arguments and paths arrive as."""
    return text.encode(errors="replace").decode()


def plain(text: str) -> str:
    """One line with nothing in it that a terminal would obey."""
    if text.isascii() and text.isprintable():
        return text
    composed = unicodedata.normalize("NFC", text)
    return _UNSAFE.sub(lambda match: " " if match[0] in "\t\n\r" else "?", composed)


def cell_width(text: str) -> int:
    """The terminal cells that plain text takes."""
    if text.isascii():
        return len(text)
    from rich.cells import get_character_cell_size  # Not above: the sampler must not load Rich.

    # Terminals give a cell to the spacing marks of Indic scripts, and none to a soft hyphen.
    return sum(
        1 if unicodedata.category(char) == "Mc" else get_character_cell_size(char)
        for char in text.replace("\xad", "")
    )


def shortened(text: str, cells: int) -> str:
    if cell_width(text) <= cells:
        return text
    text = text[:cells]
    while cell_width(text) > cells - 3:
        text = text[:-1]
    return text + "..."


def aligned(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> list[str]:
    """Aligned lines of plain text. `right` names the columns that hold numbers."""
    # Rich takes 44 ms to import and 22 ms for 20 rows of 8 cells; this takes 0.2 ms.
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(cell_width, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            " " * (room - cell_width(cell)) + cell
            if place in right
            else cell + " " * (room - cell_width(cell))
            for place, (cell, room) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves a later `GPU` as it is."""
    return text[:1].upper() + text[1:]


def natural_key(name: str) -> str:
    """By which node2 comes before node10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name)


def count(number: int, noun: str) -> str:
    if number != 1:
        noun = _PLURALS.get(noun) or noun + ("es" if noun.endswith("s") else "s")
    return f"{number:,} {noun}"


def some_of(names: Iterable[str], most: int = 8) -> str:
    names = list(names)
    more = len(names) - most
    return ", ".join(names[:most]) + f" and {more:,} more" * (more > 0)
