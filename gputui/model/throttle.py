"""When a GPU counts as throttled, and the bits of the `throttle` metric.

The bits are NVML's, and other sources map onto them.
"""

from collections.abc import Mapping
from math import nan
from typing import Any

from gputui.model.system import Gpu

IDLE, POWER_CAP, HARDWARE_SLOWDOWN, THERMAL, HARDWARE_THERMAL = 0x01, 0x04, 0x08, 0x20, 0x40
POWER_BRAKE, BOARD_LIMIT, RELIABILITY = 0x80, 0x200, 0x400
THERMAL_BITS = THERMAL | HARDWARE_THERMAL
POWER_BITS = POWER_CAP | POWER_BRAKE
_HARDWARE_BITS = HARDWARE_SLOWDOWN | HARDWARE_THERMAL | POWER_BRAKE

# Most serious first. "Idle" is no limit on a job, so it has no entry.
_REASONS = (
    (THERMAL_BITS, "thermal"),
    (POWER_BRAKE, "power brake"),
    (HARDWARE_SLOWDOWN, "hardware slowdown"),
    (POWER_CAP, "power cap"),
    (BOARD_LIMIT, "board limit"),
    (RELIABILITY, "reliability"),
    (0x02, "clock setting"),
    (0x10, "sync boost"),
    (0x100, "display clock"),
)
HELD_DOWN = sum(bits for bits, _ in _REASONS) - BOARD_LIMIT - RELIABILITY
"""Those two only say where a healthy card's boost ends."""

LOADED_FROM = 50
"""Under a lighter load a card lowers its clock by choice, and may still flag a reason."""
WORKING_FROM = 5
"""Takes its place for the hardware's own brakes, which no card applies to save power."""
CLOCK_LOST_FROM = 0.05
"""The driver also flags a cap that costs only a step or two of the clock."""

SLOWDOWN_LIMITS = {
    "temp_max_operating_c": "slows down at",
    "temp_slowdown_c": "hardware slowdown at",
}
"""The words for a GPU's temperature limits, in the order in which they are reached."""


def throttle_reasons(mask: float | None) -> list[str]:
    """The bits in words. Whether they cost anything is for `throttled_by` to say."""
    return [name for bits, name in _REASONS if int(mask or 0) & bits]


def throttled_by(values: Mapping[str, float], gpu: Gpu) -> list[str]:
    """Why one reading counts as throttled, most serious first. Empty if it does not."""
    return throttle_reasons(throttled_bits(values, gpu.limits.get("sm_clock_max_mhz") or nan))


def throttled_bits(values: Mapping[str, float], top: float) -> int:
    """Of one reading, given the highest clock."""
    busy, active = values.get("gpu_util_pct", nan), values.get("sm_active_pct", nan)
    load, clock = max(busy, active) if busy == busy else active, values.get("sm_clock_mhz", nan)
    return int(costly_bits(int(values.get("throttle", 0)), load, clock, top))


def costly_bits(bits: Any, load: Any, clock: Any, top: float) -> Any:
    """The reasons that took clock from a working GPU, for numbers or for arrays of them.

    Where the load, the clock or its maximum is NaN, the driver's word stands in for it.
    """
    idle = (load < WORKING_FROM) | ((load != load) & (bits & IDLE > 0))
    light = (load < LOADED_FROM) & (bits & _HARDWARE_BITS == 0)
    harmless = idle | light | (clock > top * (1 - CLOCK_LOST_FROM))
    return (bits & HELD_DOWN) * (1 - harmless)


def first_slowdown(gpu: Gpu) -> tuple[str, float] | None:
    """The lowest temperature that is known to slow it down, after the words for that limit."""
    known = (
        (words, gpu.limits[key]) for key, words in SLOWDOWN_LIMITS.items() if key in gpu.limits
    )
    return next(known, None)
