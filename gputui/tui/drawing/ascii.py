"""Lookalikes, for terminals without Unicode."""

from gputui.tui.drawing.braille import BLANK, ROW_BITS
from gputui.tui.drawing.cells import cell_size

_LOOKALIKES = {
    "-": "─–−·",
    "=": "━╸",
    "|": "│┃▏▎┊",
    "+": "╭╮╰╯┌┐└┘┤├┬┴",
    "#": "█▉▊▋▌▐▇▆",
    "o": "▅▄",
    ".": "▃▂",
    "_": "▁",
    "~": "…",
    "*": "●◆",
    ">": "▶→›▸",
    "<": "←",
    "^": "↑▲",
    "v": "↓▼",
    "x": "×✖",
    " ": "°▍",
}


def _braille_lookalike(bits: int) -> str:
    rows = [row for row, mask in enumerate(ROW_BITS) if bits & mask]
    if bits.bit_count() > 4:
        return "#"
    if not rows or rows[-1] - rows[0] > 1:
        return "|" if rows else " "
    return "=" if bits.bit_count() == 4 else "'-._"[(rows[0] + rows[-1]) // 2]


class _Table(dict[int, str]):
    def __missing__(self, code: int) -> str:
        return chr(code) if code < 128 else "?" * cell_size(chr(code))


_TABLE = _Table({ord(char): plain for plain, chars in _LOOKALIKES.items() for char in chars})
_TABLE |= {BLANK + bits: _braille_lookalike(bits) for bits in range(256)}


def to_ascii(text: str) -> str:
    """As wide as the text was."""
    return text.translate(_TABLE)
