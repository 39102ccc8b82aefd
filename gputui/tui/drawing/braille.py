"""Lays series into cells of two by four braille dots."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.model.blocks import Times

BLANK = 0x2800
_LEFT, _RIGHT = (0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80)
ROW_BITS = tuple(left | right for left, right in zip(_LEFT, _RIGHT, strict=True))
_SPANS = np.array(
    [
        [sum(side[start:stop]) for start in range(5) for stop in range(5)]
        for side in (_LEFT, _RIGHT)
    ],
    np.uint8,
)
_NO_DOTS = 1 << 14
Bits = NDArray[np.uint8]
Dots = NDArray[np.int16]


class Raster(NamedTuple):
    bits: Bits
    """The dots of each cell."""
    owners: Dots
    """The series whose colour each cell takes."""


def lines(percent: Times, rows: int, thickness: Sequence[int]) -> Raster:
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
    # A cell has one colour. The thickest line gets it, and equals take turns along the row.
    turns = (np.arange(percent.shape[-1] // 2) // 2 + np.arange(len(thickness))[:, None]) % 2
    return _merged(_bits(top, bottom, rows), 2 * np.array(thickness)[:, None] + turns + 1)


def bands(low: Times, high: Times, rows: int) -> Raster:
    top, bottom = _levels(high, rows), _levels(low, rows)
    top[top == bottom] = _NO_DOTS
    return _merged(_bits(top, bottom, rows), np.ones((1, 1), np.intp))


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
    """By plot, series, row and column of cells."""
    firsts = np.arange(0, 4 * rows, 4, dtype=np.int16)[:, None]
    start = np.minimum(np.maximum(top[:, :, None] - firsts, 0), 4)
    stop = np.minimum(np.maximum(bottom[:, :, None] + 1 - firsts, 0), 4)
    spans = 5 * start + stop
    bits: Bits = _SPANS[0].take(spans[..., ::2]) | _SPANS[1].take(spans[..., 1::2])
    return bits


def _merged(bits: Bits, ranks: NDArray[np.intp]) -> Raster:
    """`ranks` is by series and column. Of equals, the first series wins."""
    count = bits.shape[1]
    claims = (ranks * count + np.arange(count)[::-1, None]).astype(np.int16)
    winners = np.maximum.reduce((bits > 0) * claims[:, None], axis=1)
    return Raster(np.bitwise_or.reduce(bits, axis=1), count - 1 - winners % count)
