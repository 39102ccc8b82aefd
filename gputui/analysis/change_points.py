"""Finds where a load changes for good, and passes over jitter and quick repetition."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gputui.analysis.diagnosis.readings import Mask
from gputui.model.blocks import Times, Values

WINDOW_S = 2.0
SHORTEST_PHASE_S = 2.5
LEAST_CHANGE = 10.0
"""In percentage points, of the channel that changes most."""
STANDARD_ERRORS = 4.5
LONGEST_CYCLE_S = 10.0
"""Work and waiting that alternate faster than this are one phase."""
SETTLED_S = 10.0
_MOST_COLUMNS = 30_000
_SWINGS = 4
Rows = NDArray[np.intp]


def find_boundaries(shape: Values, interval: float) -> Rows:
    """The first column of each phase, and then the number of columns."""
    count = shape.shape[1]
    shape = shape[np.ptp(shape, axis=1) >= LEAST_CHANGE]
    if count < 2 * _window(interval) or not len(shape):
        return np.array([0, count])
    if (size := 1 + count // _MOST_COLUMNS) > 1:
        return _found_in_steps(shape, interval, size)
    segments = _Segments(shape, interval)
    edges = segments.joined(np.concatenate([[0], _steps(shape, _window(interval)), [count]]))
    edges = _without_cycles(edges, segments.means(edges), max(LONGEST_CYCLE_S / interval, 10))
    while len(edges) > 2 and (brief := _sizes_beside(edges) * interval < SHORTEST_PHASE_S).any():
        edges = _without_weakest(edges, segments.contrast(edges), brief)
    return segments.joined(edges)


def _found_in_steps(shape: Values, interval: float, size: int) -> Rows:
    """A long run is searched in steps of several samples, and each boundary then placed exactly."""
    count = shape.shape[1]
    steps = shape[:, : count - count % size].reshape(len(shape), -1, size)
    coarse = np.einsum("...i->...", steps) / size
    edges = find_boundaries(coarse, interval * size)
    means = (np.add.reduceat(coarse, edges[:-1], axis=1) / np.diff(edges))[:, :, None]
    firsts = (edges[1:-1] - 1) * size
    around = shape[:, firsts[:, None] + np.arange(2 * size)]
    left, right = (np.abs(around - side).sum(axis=0) for side in (means[:, :-1], means[:, 1:]))
    return np.unique(np.concatenate([[0], firsts + (left <= right).sum(axis=1), [count]]))


def _window(interval: float) -> int:
    return max(2, round(WINDOW_S / interval))


def _steps(shape: Values, window: int) -> Rows:
    """Where the windows before and after differ more than anywhere near."""
    reach = window // 2
    # A median of three removes a hiccup of up to a second, and leaves a step where it is.
    padded = np.pad(shape, ((0, 0), (reach, reach)), mode="reflect")
    before, after = padded[:, : -2 * reach], padded[:, 2 * reach :]
    smooth = np.minimum(np.maximum(shape, np.minimum(before, after)), np.maximum(before, after))
    windows = smooth[:, window - 1 :].copy()
    for shift in range(window - 1):
        windows += smooth[:, shift : shift + windows.shape[1]]
    jumps = np.abs(windows[:, window:] - windows[:, :-window]).max(axis=0) / window
    # The slope breaks ties, so that a plateau has one peak.
    jumps = jumps - np.arange(len(jumps)) * 1e-9
    around = np.pad(jumps, window - 1)
    peaks = jumps >= LEAST_CHANGE * 0.8
    for shift in range(2 * window - 1):
        peaks &= jumps >= around[shift : shift + len(jumps)]
    return np.flatnonzero(peaks) + window


class _Segments:
    """Running sums, from which any segment's mean and spread follow at once."""

    def __init__(self, shape: Values, interval: float) -> None:
        self._sums = self._smooth_sums = _running(shape)
        # The driver smooths some readings, so samples within a second are not independent.
        self._independent = min(1.0, interval)
        if (size := round(1 / interval)) > 1:
            firsts = (np.arange(shape.shape[1]) - size // 2).clip(0, shape.shape[1] - size)
            shape = (
                self._sums.take(firsts + size, axis=1) - self._sums.take(firsts, axis=1)
            ) / size
            self._smooth_sums = _running(shape)
        self._squares = _running(shape * shape)

    def means(self, edges: Rows) -> Times:
        means: Times = np.diff(self._sums.take(edges, axis=1)) / np.diff(edges)
        return means

    def contrast(self, edges: Rows) -> Times:
        """For each inner edge, the change across it. Below 1, it is no boundary."""
        sizes, means = np.diff(edges), self.means(edges)
        # The second at either end may hold the change itself, which is no jitter.
        margin = round(1 / self._independent)
        margins = np.where(sizes >= 5 * margin, margin, 0)
        firsts, stops = edges[:-1] + margins, edges[1:] - margins
        sums, squares = (
            running.take(stops, axis=1) - running.take(firsts, axis=1)
            for running in (self._smooth_sums, self._squares)
        )
        scatter = (squares - sums * sums / (stops - firsts)) * (sizes / (stops - firsts))
        pooled = np.maximum(scatter[:, 1:] + scatter[:, :-1], 0)
        error = np.sqrt(pooled / (sizes[1:] * sizes[:-1] * self._independent))
        # A segment that outlasts a cycle has shown its own jitter, and is not held to the other's.
        own = np.maximum(scatter, 0) / (sizes * sizes * self._independent)
        settled = _sizes_beside(edges) * self._independent >= SETTLED_S
        error = np.where(settled, np.minimum(error, np.sqrt(own[:, 1:] + own[:, :-1])), error)
        # The briefer a segment, the further it must stand out.
        least = LEAST_CHANGE * (1 + 3 / (_sizes_beside(edges) * self._independent))
        needed = np.maximum(least, STANDARD_ERRORS * error)
        contrast: Times = (np.abs(np.diff(means)) / needed).max(axis=0)
        return contrast

    def joined(self, edges: Rows) -> Rows:
        while len(edges) > 2 and (weak := (strength := self.contrast(edges)) < 1).any():
            edges = _without_weakest(edges, strength, weak)
        return edges


def _running(channels: Values) -> Times:
    sums = np.zeros((len(channels), channels.shape[1] + 1))
    np.cumsum(channels, axis=1, dtype=np.float64, out=sums[:, 1:])
    return sums


def _sizes_beside(edges: Rows) -> Rows:
    """For each inner edge, the shorter of its two segments."""
    sizes = np.diff(edges)
    shorter: Rows = np.minimum(sizes[1:], sizes[:-1])
    return shorter


def _without_weakest(edges: Rows, strength: Times, weak: Mask) -> Rows:
    """Never two neighbours at once, since dropping one changes the strength of the other."""
    padded = np.concatenate([[np.inf], np.where(weak, strength, np.inf), [np.inf]])
    lowest = weak & (strength <= padded[:-2]) & (strength <= padded[2:])
    lowest[1::2] &= ~lowest[:-1:2]
    lowest[2::2] &= ~lowest[1:-1:2]
    return np.delete(edges, np.flatnonzero(lowest) + 1)


def _without_cycles(edges: Rows, means: Times, cycle: float) -> Rows:
    """Drops the edges within a quick run of swings, to and fro between the same two loads."""
    inner = edges[1:-1]
    if len(inner) < _SWINGS:
        return edges
    jumps = np.diff(means)
    jumps /= np.linalg.norm(jumps, axis=0)
    turns = sliding_window_view((jumps[:, 1:] * jumps[:, :-1]).sum(axis=0), _SWINGS - 1)
    same_line = (np.abs(turns) > 0.85).all(axis=1) & ((turns < 0).sum(axis=1) >= 2)
    quick = inner[_SWINGS - 1 :] - inner[: 1 - _SWINGS] <= cycle * (_SWINGS - 1) / 2
    # The first and last swing of a run stay, as the edges of the one phase that it becomes.
    within = np.convolve(same_line & quick, [0, *[1] * (_SWINGS - 2), 0]) > 0
    return np.delete(edges, np.flatnonzero(within) + 1)
