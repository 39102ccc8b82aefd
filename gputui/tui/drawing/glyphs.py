"""Drawing finer than a cell: bars and sparklines, and the ASCII form of every glyph."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import repeat

from gputui.text import cell_width
from gputui.tui.drawing.canvas import role_code

_UP = " ▁▂▃▄▅▆▇█"
_LOOKALIKES = {
    "-": "─–−·┈╌",
    "=": "━╸▬▒",
    "|": "│┃▏▎┊╎╏▕",
    "+": "╭╮╰╯┌┐└┘┏┓┗┛┤├┬┴┼",
    "#": "█▉▊▋▌▐▇▆■",
    "%": "▓",
    "o": "▅▄",
    ".": "▃▂░",
    "_": "▁",
    "~": "…╍",
    "*": "●◆",
    ">": "▶→›▸",
    "<": "←",
    "^": "↑▲",
    "v": "↓▼▾",
    "!": "⚠",
    "x": "×✖",
    " ": "°▍",
}


def _steps(share: float, steps: int) -> int:
    """Anything above zero shows."""
    return min(steps, max(share > 0, round(share * steps)))


def bar(width: int, share: float, ink: str) -> tuple[str, str]:
    """Its characters and their inks."""
    return _bar(width, _steps(share, 2 * width), ink)


@lru_cache(maxsize=512)
def _bar(width: int, halves: int, ink: str) -> tuple[str, str]:
    whole, half = divmod(halves, 2)
    rest = width - whole - half
    inks = role_code(ink) * (whole + half) + role_code("border") * rest
    return "━" * whole + "╸" * half + "─" * rest, inks


def sparks(values: Iterable[float], scales: Iterable[float]) -> str:
    """Zero is the lowest block, and a missing value a blank. The top leaves rows apart."""
    pairs = zip(values, scales, strict=False)
    return "".join(
        [_UP[int(5 * v / top + 1.500001) if 0 <= v <= top else 6 * (v > 0)] for v, top in pairs]
    )


def sparkline(percent: Iterable[float]) -> str:
    return sparks(percent, repeat(100))


def upright_bars(shares: Sequence[float], height: int) -> list[str]:
    """Upright bars, a character each, as rows from the top."""
    sizes = [_steps(share, 8 * height) for share in shares]
    return [
        "".join(_UP[min(8, max(0, size - 8 * row))] for size in sizes)
        for row in reversed(range(height))
    ]


class _Table(dict[int, str]):
    def __missing__(self, code: int) -> str:
        return chr(code) if code < 128 else "?" * cell_width(chr(code))


_TABLE = _Table({ord(char): plain for plain, chars in _LOOKALIKES.items() for char in chars})


def to_ascii(text: str) -> str:
    """Lookalikes, for terminals without Unicode. As wide as the text was."""
    return text.translate(_TABLE)
