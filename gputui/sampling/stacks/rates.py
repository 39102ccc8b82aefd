"""How often each process is sampled, within what the machine can spare."""

import os
import time
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

from gputui.sources.files import UNREADABLE
from gputui.sources.processes import cores_allowed

MAIN_HZ = 15.0
"""Each look takes about 12 ms of CPU, and a job that is short of CPU feels its neighbours."""
WORKERS_HZ = 8.0
"""Of all the other processes under one that uses a GPU."""
CLOSE_LOOK_S = 45.0
_SLOWEST_PACE = 1 / 16
_IDLE_WEIGHT = 0.05
_LEAST_CORES, _LEAST_SHARE, _MOST_CORES = 0.2, 0.02, 2.0
_USUAL_COST_S, _USUAL_WEIGHT = 0.015, 10


def pace_at(age: float) -> float:
    """1 at first, and then ever less: a short job needs many samples, and a long one has many."""
    return max(_SLOWEST_PACE, CLOSE_LOOK_S / max(age, CLOSE_LOOK_S))


class Demand(NamedTuple):
    is_main: bool
    family: Hashable
    """Others with the same one share a rate."""
    is_idle: bool
    pace: float


def intervals(demands: Sequence[Demand], affordable_hz: float) -> list[float]:
    weights = [_IDLE_WEIGHT if it.is_idle else 1.0 for it in demands]
    sums: defaultdict[Hashable, float] = defaultdict(float)
    for it, weight in zip(demands, weights, strict=True):
        sums[it.family] += 0 if it.is_main else weight
    rates = [
        it.pace * (MAIN_HZ if it.is_main else weight * WORKERS_HZ / max(1, sums[it.family]))
        for it, weight in zip(demands, weights, strict=True)
    ]
    allowed = affordable_hz * max((it.pace for it in demands), default=0)
    slowing = max(1.0, sum(rates) / allowed) if rates else 1.0
    return [round(slowing / rate, 3) for rate in rates]


def budget(allowed: float, spare: float) -> float:
    """In cores: half of those that nothing else uses, and a little even where there are none."""
    return min(_MOST_CORES, max(_LEAST_CORES, _LEAST_SHARE * allowed, spare / 2))


class Costs:
    """What a look costs here, which depends on the job's Python, and what there is to spend."""

    def __init__(self) -> None:
        self.looks = 0
        self._allowed = cores_allowed(psutil.Process()) or float(os.cpu_count() or 1)
        self._spent_before = self._spent = _children_s()
        self._at, self._idle = time.monotonic(), _idle_s()

    def affordable_hz(self, used_by_jobs: float) -> float:
        """Takes the cores that the watched processes have used since the last call."""
        now, spent, idle = time.monotonic(), _children_s(), _idle_s()
        spare = self._allowed - used_by_jobs
        if idle:  # A sandbox may count nothing.
            spare = min(spare, (idle - self._idle + spent - self._spent) / max(now - self._at, 0.1))
        self._at, self._spent, self._idle = now, spent, idle
        total = spent - self._spent_before + _USUAL_WEIGHT * _USUAL_COST_S
        each = total / (self.looks + _USUAL_WEIGHT) if spent else _USUAL_COST_S  # Not on Windows.
        return budget(self._allowed, spare) / each


def _children_s() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _idle_s() -> float:
    with suppress(psutil.Error, *UNREADABLE):
        times = psutil.cpu_times()
        return times.idle + getattr(times, "iowait", 0.0)
    return 0.0
