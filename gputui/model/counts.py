"""Sparse series of work done, such as tokens, and the rates that follow from them."""

import numpy as np
from numpy.typing import NDArray

from gputui.model.blocks import HALF_TICK, SparseSeries, Times


class Counts(SparseSeries):
    """Each value is the work that was done since the point before, so any part stands alone."""

    is_of_intervals = True

    def at(self, times: Times, intervals: Times | None) -> NDArray[np.float64]:
        """What was counted in each interval. Missing before the first point and after the last."""
        starts = times - (0 if intervals is None else intervals)
        first, stop = (self.times.searchsorted(it + HALF_TICK) for it in (starts, times))
        if not len(times):
            return np.empty(0)
        sums = np.append(0, self.values[first[0] : stop[-1]].cumsum())
        found = sums[stop - first[0]] - sums[np.maximum(first - first[0], 0)]
        return np.where((stop > 0) & (first < len(self.times)), found, np.nan)

    def rates(self, starts: Times, ends: Times) -> NDArray[np.float64]:
        """A point's work is spread back to the point before, so that slow steps draw level."""
        if not len(ends):
            return np.empty(0)
        first, last = self.times.searchsorted((starts[0], ends[-1]))
        near = slice(max(0, first - 1), last + 1)
        times, sums = self.times[near], self.values[near].cumsum()
        starts, ends = (it.clip(times[0], times[-1]) for it in (starts, ends))
        done = np.interp(ends, times, sums) - np.interp(starts, times, sums)
        rates: NDArray[np.float64] = done / np.where(ends > starts, ends - starts, np.nan)
        return rates


class Rates(SparseSeries):
    """A view of counts, for each second. It is never stored."""

    is_of_intervals = True

    def __init__(self, counts: Counts) -> None:
        self.counts = counts

    @property
    def times(self) -> Times:
        return self.counts.times[1:]

    @property
    def values(self) -> NDArray[np.float64]:
        return self.counts.values[1:] / np.diff(self.counts.times)

    def at(self, times: Times, intervals: Times | None) -> NDArray[np.float64]:
        # Six digits, since the rest is only the rounding of times.
        rates = self.counts.rates(times - (0 if intervals is None else intervals), times)
        scale = 10 ** (5 - np.floor(np.log10(np.where(rates > 0, rates, 1))))
        rounded: NDArray[np.float64] = np.rint(rates * scale) / scale
        return rounded

    def trim(self, before: float) -> None:
        pass
