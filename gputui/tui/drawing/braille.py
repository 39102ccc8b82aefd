"""Lays series into cells of two by four braille dots."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.model.blocks import Times

BLANK = 0x2800
_LEFT, _RIGHT = (0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80)
ROW_BITS = tuple(left | right for left, right in zip(_LEFT, _RIGHT, strict=True))
_TOP_DOTS = np.array([[sum(side[:n]) for n in range(5)] for side in (_LEFT, _RIGHT)], np.uint8)
_NO_DOTS = 1 << 14
Bits = NDArray[np.uint8]
Dots = NDArray[np.int16]


class Raster(NamedTuple):
    bits: Bits
    """The dots of each cell."""
    owners: NDArray[np.intp]
    """The series whose colour each cell takes."""


def lines(percent: Times, rows: int, thickness: Sequence[int]) -> Raster:
    """`percent` has a row for each series, and two values for each column of cells."""
    level, missing = _levels(percent, rows), np.isnan(percent)
    top, bottom = level.copy(), level.copy()
    # Each point reaches halfway to its neighbours, so that steps are joined and gaps are not.
    step = np.where(missing[:, 1:] | missing[:, :-1], 0, level[:, 1:] - level[:, :-1])
    half = (step / 2).astype(np.int16)
    for side, reach in ((np.s_[:, :-1], level[:, :-1] + half), (np.s_[:, 1:], level[:, 1:] - half)):
        np.minimum(top[side], reach, out=top[side])
        np.maximum(bottom[side], reach, out=bottom[side])
    top[missing], bottom[missing] = _NO_DOTS, -_NO_DOTS
    for series, dots in enumerate(thickness):
        if dots > 1:
            _thicken(top[series], bottom[series], dots, 4 * rows)
    top[missing] = _NO_DOTS
    return _merged(_bits(top, bottom, rows), thickness)


def bands(low: Times, high: Times, rows: int) -> Raster:
    top, bottom = _levels(high, rows), _levels(low, rows)
    top[np.isnan(high) | (top == bottom)] = _NO_DOTS
    bits = _bits(top, bottom, rows)
    return Raster(np.bitwise_or.reduce(bits), (bits > 0).argmax(axis=0))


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
    firsts = np.arange(0, 4 * rows, 4, dtype=np.int16)[:, None]
    start = np.minimum(np.maximum(top[:, None] - firsts, 0), 4)
    stop = np.minimum(np.maximum(bottom[:, None] + 1 - firsts, 0), 4)
    left, right = (
        dots[stop[..., side::2]] & ~dots[start[..., side::2]] for side, dots in enumerate(_TOP_DOTS)
    )
    bits: Bits = left | right
    return bits


def _merged(bits: Bits, thickness: Sequence[int]) -> Raster:
    """A cell has one colour. The thickest line gets it, and equals take turns along the row."""
    count, _, columns = bits.shape
    turns = (np.arange(columns) // 2 + np.arange(count)[:, None]) % 2
    rank = 2 * np.array(thickness)[:, None] + turns
    return Raster(np.bitwise_or.reduce(bits), ((bits > 0) * rank[:, None]).argmax(axis=0))
