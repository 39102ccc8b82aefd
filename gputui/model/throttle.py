"""The bits of the `throttle` metric. They are NVML's, and other sources map onto them."""

POWER_CAP, HARDWARE_SLOWDOWN, THERMAL, HARDWARE_THERMAL = 0x04, 0x08, 0x20, 0x40
POWER_BRAKE, BOARD_LIMIT, RELIABILITY = 0x80, 0x200, 0x400
THERMAL_BITS = THERMAL | HARDWARE_THERMAL
POWER_BITS = POWER_CAP | POWER_BRAKE

# Most serious first. Bit 0, "idle", is no limit on a job, so it has no entry.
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
HELD_DOWN = sum(bits for bits, _ in _REASONS)


def throttle_reasons(mask: float | None) -> list[str]:
    return [name for bits, name in _REASONS if int(mask or 0) & bits]
