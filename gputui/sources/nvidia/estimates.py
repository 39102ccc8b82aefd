"""Load and the memory controller's load from GPM's means, which cost less than the buffer.

GPM's load is the driver's without the copy engines' work. On an H100 and an H200, the memory
controller's is in proportion to DRAM bandwidth until it reaches 100%. Neither is taken on trust:
GPM can be broken, and other cards may differ. An estimate stands only if the driver's buffer has
borne GPM out, and for work that could not hide a difference.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

SAME_POINTS = 2.0
_WHOLE_NUMBERS = 0.5
"""What the buffer's rounding may hide."""
_GLIMPSE_S = 0.1
_CHECK_EVERY_S = 30.0
"""Of time in which the glimpses did not show what was estimated."""
_ASK_EVERY_S = 10.0
_FULL_FROM_PCT = 95
_FAINTEST_SM = SAME_POINTS / 132
"""What that much load adds to SM activity, if it runs on one of an H100's SMs."""
_MOST_AHEAD = 25
"""A period and a little, in points of a second."""
_TELLING_FROM_PCT = 5
_COPIES = "pcie_rx_mib_s", "pcie_tx_mib_s", "nvlink_rx_mib_s", "nvlink_tx_mib_s"
_NEEDED = {"gpu_util_pct", "sm_active_pct", "dram_bw_pct", _COPIES[0]}
_COPIED_PER_POINT_MIB_S = 100
"""Of a slow link. An H100 in its own slot copies 440 to 490."""
_MOST_COPIES = 10
_DRAM_PER_POINT = 0.15
"""Copy engines also clear memory, and may have links that are not read. That shows only here."""
_BUSY_PER_DRAM = 1.28
_HARMLESS_DRAM = 12
_SATURATION_LASTS_S = 10.0


class Work(NamedTuple):
    """GPM's means of an interval, in percent of it."""

    kernels: float
    dram: float
    copies: float
    """At most."""


class WorkReader:
    """GPM's load costs 1.4 ms, and its other means next to nothing. So it is not asked for while
    SM activity says that the same work goes on, and the driver's current load says so too.

    SM activity alone would miss a hollow load, and the current load alone a rhythm.
    """

    def __init__(self, kernel_load: Callable[[], float | None]) -> None:
        self._kernel_load = kernel_load
        self._kernels = self._sm = 0.0
        self._age = _ASK_EVERY_S

    def read(self, readings: Mapping[str, float], span: float) -> Work | None:
        if not readings.keys() >= _NEEDED:
            return None
        self._age += span
        sm = readings["sm_active_pct"]
        if (kernels := self._evident(sm, readings["gpu_util_pct"])) is None:
            if (kernels := self._kernel_load()) is None:
                return None
            self._kernels, self._sm, self._age = kernels, sm, 0.0
        copied = sum([readings.get(it, 0.0) for it in _COPIES])
        return Work(kernels, readings["dram_bw_pct"], copied / _COPIED_PER_POINT_MIB_S)

    def _evident(self, sm: float, glimpse: float) -> float | None:
        if sm == 0:
            return 0.0  # Even the smallest kernels leave a trace there.
        if self._age >= _ASK_EVERY_S or not self._sm:
            return None
        if self._kernels < _FULL_FROM_PCT and abs(sm - self._sm) > _FAINTEST_SM:
            return None  # A hollow load could have filled the gaps between two glimpses.
        kernels = self._kernels * sm / self._sm
        is_same = max(abs(kernels - self._kernels), abs(kernels - glimpse)) <= SAME_POINTS
        return kernels if is_same else None


class Estimate(ABC):
    def __init__(self) -> None:
        self._sound_below = 0.0
        """The load up to which GPM's scale is known to be close enough."""
        self._agreed: Work | None = None
        """At the buffer's last reading, if that agreed."""
        self._unseen_s = 0.0

    def trusted(self, work: Work, glimpse: float, span: float) -> float | None:
        """None if the buffer must be read. `glimpse` is the driver's current reading.

        The buffer trails, so it is left only where it agrees, or work would fall between the two.
        """
        value, seen = self._value(work), _GLIMPSE_S / span
        is_seen = abs(value - glimpse) <= SAME_POINTS
        self._unseen_s += 0 if is_seen else span
        is_due = self._unseen_s > max(_CHECK_EVERY_S, 10 * span)
        if is_due or not self._agreed or value >= self._sound_below:
            return None
        if work.kernels == 0 < self._agreed.kernels:
            return None  # The counters may have stuck.
        is_possible = -SAME_POINTS <= value - glimpse * seen <= 100 * (1 - seen) + SAME_POINTS
        stands = is_possible and self._stands(work, self._agreed, is_seen=is_seen)
        return min(100, value) if stands else None

    def compare(self, work: Work, mean: float, *, is_settled: bool) -> None:
        """With the buffer's mean, which tells GPM's scale only once the work has settled."""
        off, self._unseen_s = abs(mean - self._value(work)), 0.0
        self._agreed = work if off <= SAME_POINTS else None
        if is_settled and self._agreed:
            reach = mean * (SAME_POINTS + _WHOLE_NUMBERS) / (off + _WHOLE_NUMBERS)
            self._sound_below = max(self._sound_below, reach)
        elif is_settled:
            self._sound_below = 0.0

    def without_lag(self, mean: float, work: Work, before: Work, lag: float) -> float:
        """The buffer's mean, which trails by that part of a span, corrected where GPM can tell."""
        return mean

    @abstractmethod
    def _value(self, work: Work) -> float: ...

    @abstractmethod
    def _stands(self, work: Work, agreed: Work, *, is_seen: bool) -> bool:
        """This work cannot hide a difference. `is_seen` says that the glimpse shows the same."""


class GpuLoad(Estimate):
    _ahead: tuple[Work | None, float] = None, 0.0
    """After which span GPM was how many points ahead of the buffer."""

    def _value(self, work: Work) -> float:
        return work.kernels

    def without_lag(self, mean: float, work: Work, before: Work, lag: float) -> float:
        """Load is never under the kernels'. What the buffer still owes is not counted again."""
        if work.kernels >= min(self._sound_below, 100 + SAME_POINTS):
            return mean
        after, ahead = self._ahead
        if after is not before:
            fall = before.kernels - work.kernels if work.copies <= SAME_POINTS else 0
            ahead = min(fall, 100 * lag)
        ahead = max(0, min(ahead, before.kernels, _MOST_AHEAD))
        value = max(work.kernels, mean - ahead)
        self._ahead = work, ahead + value - mean
        return min(100, value)

    def _stands(self, work: Work, agreed: Work, *, is_seen: bool) -> bool:
        if work.kernels >= 100 - SAME_POINTS:
            return True
        by_kernels = work.kernels if is_seen and work.kernels >= _TELLING_FROM_PCT else 0
        if _points(work.copies, max(0, work.dram - by_kernels)) <= SAME_POINTS:
            return True
        # More or less of the same work moves as much for each point of load.
        scale = work.kernels / agreed.kernels if agreed.kernels >= _TELLING_FROM_PCT else 1
        new = _points(work.copies - scale * agreed.copies, work.dram - scale * agreed.dram)
        return new <= SAME_POINTS and work.copies <= _MOST_COPIES


def _points(copies: float, dram: float) -> float:
    return abs(copies) + abs(dram) / _DRAM_PER_POINT


class MemoryLoad(Estimate):
    """It is too high by up to a sixth for the time in which the memory is saturated."""

    _since_saturated = _SATURATION_LASTS_S

    def trusted(self, work: Work, glimpse: float, span: float) -> float | None:
        self._since_saturated = 0 if glimpse >= 100 else self._since_saturated + span
        return super().trusted(work, glimpse, span)

    def _value(self, work: Work) -> float:
        return min(100, _BUSY_PER_DRAM * work.dram)

    def _stands(self, work: Work, agreed: Work, *, is_seen: bool) -> bool:
        if work.dram <= _HARMLESS_DRAM or (is_seen and work.kernels >= 100 - SAME_POINTS):
            return True
        is_intense = _BUSY_PER_DRAM * work.dram > work.kernels
        return not is_intense and self._since_saturated >= _SATURATION_LASTS_S
