"""One character for each cell's text, and one for each colour role, so that a row is a string."""

import unicodedata
from functools import cache, lru_cache

from rich.cells import get_character_cell_size

from gputui.text import plain

SECOND_HALF = "\0"
"""Follows a wide character."""
_FIRST_ALIAS, _MOST_ALIASES = "\U00100000", 4096
"""A letter with combining marks goes by a character of the last private plane."""
_aliases: dict[str, str] = {}
_spellings = {ord(SECOND_HALF): ""}
_roles = [""]
"""By their codes, none of which is null."""


@lru_cache(maxsize=1024)
def cells(text: str) -> str:
    """Any text, made plain, with a character for each cell that it takes."""
    text = plain(text)
    if text.isascii():
        return text
    found: list[str] = []
    for char in text:
        if size := cell_size(char):
            found += (char if char < _FIRST_ALIAS else "?", SECOND_HALF)[:size]
        # Terminals disagree about the width that joiners and variation selectors lead to.
        elif found and unicodedata.category(char) == "Mn" and char < "\ufe00":
            found[-2 if found[-1] == SECOND_HALF else -1] += char
    return "".join(cell if len(cell) == 1 else _alias(cell) for cell in found)


def cell_size(char: str) -> int:
    """Rich gives the spacing marks of Indic scripts no cell, and terminals give them one."""
    if unicodedata.category(char) == "Mc":
        return 1
    return 0 if char == "\xad" else get_character_cell_size(char)


def spelled(row: str) -> str:
    """Cells as a terminal takes them."""
    return row.translate(_spellings) if len(_spellings) > 1 else row.replace(SECOND_HALF, "")


@cache
def role_code(role: str) -> str:
    _roles.append(role)
    return chr(len(_roles) - 1)


def role_of(code: str) -> str:
    return _roles[ord(code)]


def _alias(cluster: str) -> str:
    """Once they have run out, the marks are left off."""
    if cluster not in _aliases and len(_aliases) < _MOST_ALIASES:
        _aliases[cluster] = alias = chr(ord(_FIRST_ALIAS) + len(_aliases))
        _spellings[ord(alias)] = cluster
    return _aliases.get(cluster, cluster[0])
