"""Drawing finer than a cell: lines in two by four braille dots, bars, and their ASCII forms."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.model.blocks import Times
from gputui.text import cell_width
from gputui.tui.drawing.canvas import role_code

BLANK = 0x2800
_LEFT, _RIGHT = (0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80)
ROW_BITS = tuple(left | right for left, right in zip(_LEFT, _RIGHT, strict=True))
_NO_DOTS = 1 << 14
Bits = NDArray[np.uint8]
Dots = NDArray[np.int16]
_UP = " ▁▂▃▄▅▆▇█"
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


class Raster(NamedTuple):
    bits: Bits
    """The dots of each cell, by plot, row and column."""
    owners: Dots
    """The series whose colour each cell takes."""


def braille_lines(percent: Times, rows: int, thickness: Sequence[int]) -> Raster:
    """`percent` is by plot, series and dot column. A cell has two of those."""
    level, missing = _levels(percent, rows), np.isnan(percent)
    top, bottom = level.copy(), level.copy()
    # Each point reaches halfway to its neighbours, so that steps are joined and gaps are not.
    before, after = np.s_[..., :-1], np.s_[..., 1:]
    step = np.where(missing[after] | missing[before], 0, level[after] - level[before])
    half = (step / 2).astype(np.int16)
    for side, reach in ((before, level[before] + half), (after, level[after] - half)):
        np.minimum(top[side], reach, out=top[side])
        np.maximum(bottom[side], reach, out=bottom[side])
    top[missing], bottom[missing] = _NO_DOTS, -_NO_DOTS
    for series, dots in enumerate(thickness):
        if dots > 1:
            _thicken(top[:, series].T, bottom[:, series].T, dots, 4 * rows)
    top[missing] = _NO_DOTS
    return _merged(_bits(top, bottom, rows), _claims(tuple(thickness), percent.shape[-1] // 2))


def braille_bands(low: Times, high: Times, rows: int) -> Raster:
    top, bottom = _levels(high, rows), _levels(low, rows)
    top[top == bottom] = _NO_DOTS
    claims = 0xFF - np.arange(low.shape[1], dtype=np.int16)
    return _merged(_bits(top, bottom, rows), claims[:, None])


def _levels(percent: Times, rows: int) -> Dots:
    """Dots from the top."""
    share = np.fmin(np.fmax(percent, 0), 100) / 100
    return np.rint((1 - share) * (4 * rows - 1)).astype(np.int16)


def _thicken(top: Dots, bottom: Dots, dots: int, height: int) -> None:
    for _ in range((dots + 1) // 3):
        top[1:], bottom[1:] = np.minimum(top[1:], top[:-1]), np.maximum(bottom[1:], bottom[:-1])
    # A line along an edge grows inwards, so that it is as thick there as anywhere.
    top[:] = np.minimum(top - (dots - 1) // 2, height - dots)
    bottom[:] = np.maximum(bottom + dots // 2, dots - 1)


def _bits(top: Dots, bottom: Dots, rows: int) -> Bits:
    """By plot, series, column and row of cells."""
    below, above = _reaches(rows)
    dots = below.take(top, 0, mode="clip") & above.take(bottom + 1, 0, mode="clip")
    bits: Bits = dots[..., ::2, 0, :] | dots[..., 1::2, 1, :]
    return bits


@lru_cache(maxsize=16)
def _reaches(rows: int) -> tuple[Bits, Bits]:
    """By level, side and row of cells: the dots from that level down, and those above it."""
    is_below = np.arange(4 * rows + 1)[:, None] <= np.arange(4 * rows)
    sides = np.array([_LEFT, _RIGHT])[:, None]
    below = (is_below.reshape(-1, 1, rows, 4) * sides).sum(axis=-1).astype(np.uint8)
    return below, below ^ below[0]


def _merged(bits: Bits, claims: Dots) -> Raster:
    """The highest claim wins a cell. Its low byte counts the series down from 255."""
    winners = np.maximum.reduce((bits > 0) * claims[..., None], axis=1)
    owners = np.minimum(~winners & 0xFF, bits.shape[1] - 1)
    merged = np.bitwise_or.reduce(bits, axis=1)
    return Raster(merged.swapaxes(1, 2), owners.swapaxes(1, 2))


@lru_cache(maxsize=16)
def _claims(thickness: tuple[int, ...], columns: int) -> Dots:
    """A cell has one colour. The thickest line gets it, and equals take turns along the row."""
    series = np.arange(len(thickness))[:, None]
    ranks = 2 * np.array(thickness)[:, None] + (np.arange(columns) // 2 + series) % 2
    claims: Dots = (ranks << 8 | 0xFF - series).astype(np.int16)
    return claims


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


def sparkline(values: Iterable[float], scale: float) -> str:
    """Zero is the lowest block, and a missing value a blank. The top leaves rows apart."""
    per_step = 5 / scale
    return "".join(
        [_UP[int(v * per_step + 1.5)] if 0 <= v <= scale else _UP[6 * (v > 0)] for v in values]
    )


def upright_bars(shares: Sequence[float], height: int) -> list[str]:
    """Upright bars, a character each, as rows from the top."""
    sizes = [_steps(share, 8 * height) for share in shares]
    return [
        "".join(_UP[min(8, max(0, size - 8 * row))] for size in sizes)
        for row in reversed(range(height))
    ]


def _braille_lookalike(bits: int) -> str:
    rows = [row for row, mask in enumerate(ROW_BITS) if bits & mask]
    if bits.bit_count() > 4:
        return "#"
    if not rows or rows[-1] - rows[0] > 1:
        return "|" if rows else " "
    return "=" if bits.bit_count() == 4 else "'-._"[(rows[0] + rows[-1]) // 2]


class _Table(dict[int, str]):
    def __missing__(self, code: int) -> str:
        return chr(code) if code < 128 else "?" * cell_width(chr(code))


_TABLE = _Table({ord(char): plain for plain, chars in _LOOKALIKES.items() for char in chars})
_TABLE |= {BLANK + bits: _braille_lookalike(bits) for bits in range(256)}


def to_ascii(text: str) -> str:
    """Lookalikes, for terminals without Unicode. As wide as the text was."""
    return text.translate(_TABLE)
