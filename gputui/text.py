"""Outside text made safe to store and to show, and words for numbers of things."""

import re
import unicodedata
from collections.abc import Iterable

# Controls move the cursor, and direction overrides reorder the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PLURALS = {"copy": "copies"}


def storable(text: str) -> str:
    """Replace the lone surrogates that undecodable arguments and paths arrive as."""
    return text.encode(errors="replace").decode()


def plain(text: str) -> str:
    """One line with nothing in it that a terminal would obey."""
    if text.isascii() and text.isprintable():
        return text
    composed = unicodedata.normalize("NFC", text)
    return _UNSAFE.sub(lambda match: " " if match[0] in "\t\n\r" else "?", composed)


def width(text: str) -> int:
    """The terminal cells that plain text takes."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text
        if unicodedata.category(char) not in ("Mn", "Me", "Cf")
    )


def count(number: int, noun: str) -> str:
    if number != 1:
        noun = _PLURALS.get(noun) or noun + ("es" if noun.endswith("s") else "s")
    return f"{number:,} {noun}"


def some_of(names: Iterable[str], most: int = 8) -> str:
    names = list(names)
    more = len(names) - most
    return ", ".join(names[:most]) + f" and {more:,} more" * (more > 0)
