"""Finds where a load changes for good, and passes over jitter and quick repetition."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gputui.model.blocks import Times, Values

SHORTEST_PHASE_S = 2.0
LEAST_CHANGE = 10.0
"""In percentage points, of the lane that changes most."""
STANDARD_ERRORS = 3.0
LONGEST_CYCLE_S = 10.0
"""Work and waiting that alternate faster than this are one phase."""
MOST_PHASES = 1000
_SWINGS = 5
Rows = NDArray[np.intp]


def find_boundaries(shape: Values, load: Values, interval: float) -> Rows:
    """The first column of each phase, and then the number of columns."""
    count = shape.shape[1]
    window = max(2, round(SHORTEST_PHASE_S / interval))
    shape = shape[np.ptp(shape, axis=1) >= LEAST_CHANGE]
    if count < 2 * window or not len(shape):
        return np.array([0, count])
    stretches = _Stretches(shape, interval)
    edges = np.concatenate([[0], stretches.steps(window), [count]])
    edges = _joined(edges, stretches.contrast)
    edges = _without_cycles(edges, load, max(LONGEST_CYCLE_S / interval, 10))
    edges = _joined(edges, stretches.contrast)
    while len(edges) > MOST_PHASES + 1:
        cost = stretches.contrast(edges) * np.minimum(np.diff(edges)[1:], np.diff(edges)[:-1])
        surplus = len(edges) - MOST_PHASES - 1
        edges = _without_weakest(edges, cost, cost <= np.partition(cost, surplus)[surplus])
    return edges


class _Stretches:
    """Running sums, from which any stretch's mean and spread follow at once."""

    def __init__(self, shape: Values, interval: float) -> None:
        self._sums, self._squares = _running(shape), _running(shape * shape)
        # The driver smooths some readings, so samples within a second are not independent.
        self._independent = min(1.0, interval)

    def steps(self, window: int) -> Rows:
        """Where the windows before and after differ more than anywhere near."""
        means = ((self._sums[:, window:] - self._sums[:, :-window]) / window).astype(np.float32)
        jumps = np.abs(means[:, window:] - means[:, :-window]).max(axis=0)
        # The slope breaks ties, so that a plateau has one peak.
        jumps = jumps - np.arange(len(jumps)) * 1e-9
        padded = np.pad(jumps, window - 1)
        near = np.maximum.reduce([padded[n : n + len(jumps)] for n in range(2 * window - 1)])
        return np.flatnonzero((jumps >= LEAST_CHANGE * 0.8) & (jumps == near)) + window

    def contrast(self, edges: Rows) -> Times:
        """For each inner edge, the change across it. Below 1, it is no boundary."""
        sizes = np.diff(edges)
        means = np.diff(self._sums[:, edges]) / sizes
        variances = np.maximum(np.diff(self._squares[:, edges]) / sizes - means * means, 0)
        scarcity = (1 / sizes[1:] + 1 / sizes[:-1]) / self._independent
        error = np.sqrt(np.maximum(variances[:, 1:], variances[:, :-1]) * scarcity)
        needed = np.maximum(LEAST_CHANGE, STANDARD_ERRORS * error)
        contrast: Times = (np.abs(np.diff(means)) / needed).max(axis=0)
        return contrast


def _running(lanes: Values) -> Times:
    sums = np.zeros((len(lanes), lanes.shape[1] + 1))
    np.cumsum(lanes, axis=1, dtype=np.float64, out=sums[:, 1:])
    return sums


def _joined(edges: Rows, contrast: Callable[[Rows], Times]) -> Rows:
    while len(edges) > 2 and (weak := (strength := contrast(edges)) < 1).any():
        edges = _without_weakest(edges, strength, weak)
    return edges


def _without_weakest(edges: Rows, strength: Times, weak: NDArray[np.bool_]) -> Rows:
    """Never two neighbours at once, since dropping one changes the strength of the other."""
    padded = np.pad(strength, 1, constant_values=np.inf)
    lowest = weak & (strength <= padded[:-2]) & (strength <= padded[2:])
    lowest[1::2] &= ~lowest[:-1:2] if len(lowest) > 1 else True
    lowest[2::2] &= ~lowest[1:-1:2]
    return np.delete(edges, np.flatnonzero(lowest) + 1)


def _without_cycles(edges: Rows, load: Values, cycle: float) -> Rows:
    """Drops the edges within a quick run of swings, up and down, in the load."""
    inner = edges[1:-1]
    if len(inner) < _SWINGS:
        return edges
    levels = sliding_window_view(np.add.reduceat(load, edges[:-1]) / np.diff(edges), _SWINGS + 1)
    travelled, extent = np.abs(np.diff(levels)).sum(axis=1), np.ptp(levels, axis=1)
    quick = inner[_SWINGS - 1 :] - inner[: 1 - _SWINGS] <= cycle * (_SWINGS - 1) / 2
    restless = quick & (extent >= LEAST_CHANGE) & (travelled >= 0.7 * _SWINGS * extent)
    # The first and last swing of a run stay, as the edges of the one phase that it becomes.
    within = np.convolve(restless, [0, *[1] * (_SWINGS - 2), 0]) > 0
    return np.delete(edges, np.flatnonzero(within) + 1)
