"""Lays series into cells of two by four braille dots."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.model.blocks import Times

BLANK = 0x2800
_LEFT, _RIGHT = (0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80)
ROW_BITS = tuple(left | right for left, right in zip(_LEFT, _RIGHT, strict=True))
_NO_DOTS = 1 << 14
Bits = NDArray[np.uint8]
Dots = NDArray[np.int16]


class Raster(NamedTuple):
    bits: Bits
    """The dots of each cell, by plot, row and column."""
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
    return _merged(_bits(top, bottom, rows), _claims(tuple(thickness), percent.shape[-1] // 2))


def bands(low: Times, high: Times, rows: int) -> Raster:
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
