"""Reduces any number of samples to a fixed number of columns, losing no spike and no gap."""

from typing import NamedTuple

import numpy as np

from gputui.model.blocks import Times, Values
from gputui.model.timeline import Span, Timeline


class Envelope(NamedTuple):
    """For each series and column. NaN where nothing was measured."""

    mean: Times
    low: Times
    high: Times


class Columns:
    """Equal steps of time across a span, and the samples that belong to each."""

    def __init__(self, timeline: Timeline, span: Span, count: int) -> None:
        edges = span.start + np.arange(count + 1) * (span.duration / count)
        edges[0] -= 0.0005
        edges[-1] += 0.0005
        bounds = timeline.times.searchsorted(edges, "right")
        # One sample past the span is included, since it stands for the span's last moments.
        self.rows = slice(int(bounds[0]), min(int(bounds[-1]) + 1, len(timeline)))
        self._count = count
        self._inside = int(bounds[-1] - bounds[0])
        self._weights = timeline.weights[self.rows]
        firsts, is_filled = bounds[:-1] - bounds[0], bounds[1:] > bounds[:-1]
        self._filled = is_filled.nonzero()[0]
        self._starts = firsts[self._filled]
        # A column with no sample of its own shows the next sample, if that one reaches back to it.
        empty = (~is_filled & (firsts < len(self._weights))).nonzero()[0]
        reach = (timeline.times[self.rows] - self._weights)[firsts[empty]]
        self._covered = empty[reach < edges[empty + 1]]
        self._covering = firsts[self._covered]

    def peaks(self, values: Values) -> Times:
        """Only the highs, of one series."""
        result = np.full(self._count, np.nan)
        if self._inside:
            result[self._filled] = np.fmax.reduceat(values[: self._inside], self._starts)
        result[self._covered] = values[self._covering]
        return result

    def reduce(self, values: Values) -> Envelope:
        """`values` has a row for each series, over `rows`."""
        result = np.full((3, len(values), self._count), np.nan)
        if self._inside:
            inside, weights = values[:, : self._inside], self._weights[: self._inside]
            if (missing := np.isnan(inside)).any():
                weights = np.where(missing, 0, weights)
                weighted = np.where(missing, 0, inside) * weights
            else:
                weighted = inside * weights
            totals = np.add.reduceat(weights, self._starts, axis=-1)
            sums = np.add.reduceat(weighted, self._starts, axis=1)
            result[0][:, self._filled] = sums / np.where(totals > 0, totals, np.nan)
            result[1][:, self._filled] = np.fmin.reduceat(inside, self._starts, axis=1)
            result[2][:, self._filled] = np.fmax.reduceat(inside, self._starts, axis=1)
        result[:, :, self._covered] = values[:, self._covering]
        return Envelope(*result)
