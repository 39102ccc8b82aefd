"""Which readings cannot be true. Whatever their source, they become missing, with the reason.

The rules use only operators that floats and arrays share, since the sampler has no numpy.
`Checker` applies them to live samples, and `checked_blocks` to stored ones.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from gputui.model.annotations import Event
from gputui.model.catalogue import BUILT_IN
from gputui.model.samples import Readings
from gputui.model.system import HOST, Gpu

IMPLAUSIBLE = "implausible"
"""The kind of event."""
STUCK, RAN_OVER = 1, 2
"""Its codes for broken activity counters, whose earlier readings were wrong too."""

Read = Callable[[str], Any]
"""A device's value of a metric, or an array of them. NaN is missing."""
Memory = dict[str, Any]
_Fault = tuple[tuple[str, ...], str, int | None]

_HIGHEST_BY_UNIT = {
    "%": 105,  # Busy time and the clock are read moments apart.
    "W": 5000,
    "°C": 150,
    "MHz": 40_000,
    "MiB": 2**24,
    "MiB/s": 2_000_000,
    "rpm": 50_000,
    "fps": 100_000,
    "ms": 3_600_000,
    "": 2**31,
}
_RANGES = {metric.id: (0, _HIGHEST_BY_UNIT[metric.unit]) for metric in BUILT_IN.values()} | {
    "fan_pct": (0, 200),  # NVML documents that it may pass 100.
    "power_limit_w": (1, 5000),
    "sm_clock_mhz": (0, 10_000),
    "pcie_link_gen": (0, 10),
    "pcie_link_width": (0, 32),
    "nvlink_rx_mib_s": (0, 20_000_000),
    "nvlink_tx_mib_s": (0, 20_000_000),
    "ram_used_mib": (0, 2**28),
    "ram_total_mib": (0, 2**28),
}
_LAPTOP_RANGES = _RANGES | {"power_w": (0, 400)}
"""Laptops often give no limit, and some drivers read 590 or 750 W on them."""
_LAG_S = 2.0
"""Power is a mean of the last second, and load of the driver's last period, so both trail."""
DISTRUST_S = 600.0
"""Before and after counters ran over. One glitch must not cost a week its readings."""
ACTIVITY = BUILT_IN.group("activity")


def in_range(metric: str, value: Any, ranges: Mapping[str, tuple[int, int]] = _RANGES) -> Any:
    lowest, highest = ranges[metric]
    return (value >= lowest) & (value <= highest)


class DeviceCheck:
    """What the rules know and remember of one device. It takes samples in order of time."""

    def __init__(self, gpu: Gpu | None) -> None:
        self.time: Any = 0.0
        self.interval = 0.0
        self.memory: Memory = {}
        self.describe(gpu)

    def describe(self, gpu: Gpu | None) -> None:
        self.averaged = gpu.averaged if gpu else frozenset()
        self.ranges = _LAPTOP_RANGES if gpu is not None and "Laptop" in gpu.name else _RANGES

    def in_range(self, metric: str, value: Any) -> Any:
        return in_range(metric, value, self.ranges)

    def range_reason(self, metric: str, value: float) -> str:
        lowest, highest = self.ranges[metric]
        return f"{_reading(metric, value)}, outside {lowest:,} to {_amount(metric, highest)}"

    def ever(self, holds: Any) -> bool:
        return bool(holds)

    def last_time(self, name: str, holds: Any) -> Any:
        """When the condition of that name last held, up to each sample."""
        if holds:
            self.memory[name] = self.time
        return self.memory.get(name, -math.inf)

    def age(self) -> Any:
        """The seconds since the first sample. A phase may have ended just before that."""
        return self.time - self.memory.setdefault("began", self.time)

    def is_past_lag(self, moment: Any) -> Any:
        return self.time - moment > max(_LAG_S, 1.5 * self.interval)


class Rule(NamedTuple):
    """Readings that contradict each other."""

    metrics: tuple[str, ...]
    """Those that go missing. Without the first, the rule does not apply."""
    is_broken: Callable[[DeviceCheck, Read], Any]
    reason: Callable[[Read], str]
    code: int | None = None


def _over_limit(metric: str, limit_metric: str, factor: float, slack: float) -> Rule:
    def is_broken(check: DeviceCheck, read: Read) -> Any:
        limit = read(limit_metric)
        return (limit >= 1) & (read(metric) > factor * limit + slack)

    def reason(read: Read) -> str:
        limit = _amount(metric, read(limit_metric))
        return f"{_reading(metric, read(metric))}, far over the limit of {limit}"

    return Rule((metric,), is_broken, reason)


# Cards overshoot their limit for moments, and a processor's graphics count the package's power.
_POWER = _over_limit("power_w", "power_limit_w", 2, 50)


def _draws_nothing(check: DeviceCheck, read: Read) -> Any:
    return (read("power_w") == 0) & (read("gpu_util_pct") >= 10)


def _counters_run_over(check: DeviceCheck, read: Read) -> Any:
    """They share a clock, so all are as far off around that time, even where they stay in range."""
    active = read("sm_active_pct")
    over = active > check.ranges["sm_active_pct"][1]
    if "gpu_util_pct" in check.averaged:  # A glimpse of load can miss all the work.
        fitted = check.last_time("fitted", (active <= _most_active(read)) | (check.age() == 0))
        over |= (active > _most_active(read)) & check.is_past_lag(fitted)
    return check.time - check.last_time("over", over) < DISTRUST_S


def _most_active(read: Read) -> Any:
    return 1.5 * read("gpu_util_pct") + 10


def _beside_load(metric: str, read: Read) -> str:
    load = read("gpu_util_pct")
    return _reading(metric, read(metric)) + (f" at a load of {load:.0f}%" if load >= 0 else "")


def _run_over_reason(read: Read) -> str:
    return f"{_beside_load('sm_active_pct', read)}, so the activity counters are wrong"


def _counters_are_stuck(check: DeviceCheck, read: Read) -> Any:
    """Once other readings have shown that, no zero counts until the counters move again."""
    active, age = read("sm_active_pct"), check.age()
    moved = check.last_time("moved", active > 0)
    if not check.ever(still := active == 0):
        return False
    dram = read("dram_bw_pct")
    # Copies within the GPU's memory draw much power, and need no SM.
    proof = _works_hard(check, read) & check.is_past_lag(check.last_time("copied", dram >= 40))
    if "gpu_util_pct" in check.averaged:
        # A load that only trails cannot stay full for half a second.
        proof &= (age > _LAG_S) | ((age > 0.4) & (read("gpu_util_pct") >= 90))
    if "mem_util_pct" in check.averaged:
        traffic = check.last_time("traffic", (dram > 0) | (age == 0))
        proof |= (dram == 0) & check.is_past_lag(traffic) & (read("mem_util_pct") >= 5)
    return still & (check.last_time("stuck", proof & still & check.is_past_lag(moved)) > moved)


def counters_are_in_doubt(values: Mapping[str, float]) -> bool:
    """They will be shown to be broken, if a few more seconds read the same."""
    read = _reader(values)
    if read("sm_active_pct") != 0:
        return bool(read("sm_active_pct") > _most_active(read))
    if read("dram_bw_pct") == 0 and read("mem_util_pct") >= 5:
        return True
    return not read("dram_bw_pct") >= 40 and bool(_works_hard(DeviceCheck(None), read))


def _works_hard(check: DeviceCheck, read: Read) -> Any:
    power, limit = read("power_w"), read("power_limit_w")
    # A card that idles, or copies from the host, may draw half of a lowered limit.
    high = (limit >= 1) & ((power >= 0.9 * limit) | (power >= limit / 2 + 100)) & (power > 50)
    high |= (limit != limit) & (power >= 450)
    if not check.ever(high):
        return high
    doubtful = (read("gpu_util_pct") < 50) | _POWER.is_broken(check, read)
    return high & check.in_range("power_w", power) & (doubtful ^ True)  # `not`, for arrays too


def _stuck_reason(read: Read) -> str:
    power = f" at {_amount('power_w', read('power_w'))}" if read("power_w") >= 0 else ""
    return f"SM activity read 0%{power}, so the activity counters are stuck"


RULES = (
    _POWER,
    _over_limit("mem_used_mib", "mem_total_mib", 1.1, 64),
    _over_limit("ram_used_mib", "ram_total_mib", 1.1, 64),
    Rule(("power_w",), _draws_nothing, partial(_beside_load, "power_w")),
    Rule(ACTIVITY, _counters_run_over, _run_over_reason, RAN_OVER),
    Rule(ACTIVITY, _counters_are_stuck, _stuck_reason, STUCK),
)


class Checker:
    """Of one machine's samples, as they come."""

    def __init__(self) -> None:
        self._checks = {HOST: DeviceCheck(None)}
        self._told: set[tuple[str, str, int | None]] = set()

    def describe(self, gpus: Iterable[Gpu]) -> None:
        """Readings of other GPUs are passed over."""
        for gpu in gpus:
            self._checks.setdefault(gpu.key, DeviceCheck(gpu)).describe(gpu)

    def checked(
        self, readings: Readings, time: float, interval: float
    ) -> tuple[Readings, list[Event]]:
        """The readings that can be true, and an event for a metric's first one that cannot."""
        kept, events = dict(readings), []
        for device, values in readings.items():
            if (check := self._checks.get(device)) is None:
                continue
            check.time, check.interval = time, interval
            for metrics, reason, code in _faults(check, values):
                kept[device] = {m: value for m, value in kept[device].items() if m not in metrics}
                if (device, metrics[0], code) not in self._told:
                    self._told.add((device, metrics[0], code))
                    gpu = None if device == HOST else device
                    events.append(Event(time, IMPLAUSIBLE, told(reason), gpu, code))
        return kept, events


def _reader(values: Mapping[str, float]) -> Read:
    return lambda metric: values.get(metric, math.nan)


def _faults(check: DeviceCheck, values: Mapping[str, float]) -> Iterator[_Fault]:
    read, gone = _reader(values), set[str]()
    for rule in RULES:
        if rule.metrics[0] in values and rule.is_broken(check, read):
            gone.update(rule.metrics)
            yield rule.metrics, rule.reason(read), rule.code
    for metric, value in values.items():
        bounds = check.ranges.get(metric)
        if bounds and not bounds[0] <= value <= bounds[1] and metric not in gone:
            yield (metric,), check.range_reason(metric, value), None


def told(reason: str) -> str:
    return f"{reason}; such readings are taken as missing"


def _reading(metric: str, value: float) -> str:
    return f"{BUILT_IN[metric].name} read {_amount(metric, value)}"


def _amount(metric: str, value: float) -> str:
    unit = BUILT_IN[metric].unit
    number = f"{value:,.0f}" if 10 <= abs(value) < 1e15 else f"{value:.3g}"
    return number + (unit if unit in ("", "%", "°C") else f" {unit}")
