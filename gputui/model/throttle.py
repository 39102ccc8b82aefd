"""The bits of the `throttle` metric. They are NVML's, and other sources map onto them."""

THERMAL_BITS = 0x20 | 0x40
POWER_BITS = 0x04 | 0x80

# Most serious first. Bit 0, "idle", is no limit on a job, so it has no entry.
_REASONS = (
    (THERMAL_BITS, "thermal"),
    (0x80, "power brake"),
    (0x08, "hardware slowdown"),
    (0x04, "power cap"),
    (0x200, "board limit"),
    (0x400, "reliability"),
    (0x02, "clock setting"),
    (0x10, "sync boost"),
    (0x100, "display clock"),
)
HELD_DOWN = sum(bits for bits, _ in _REASONS)


def throttle_reasons(mask: float | None) -> list[str]:
    return [name for bits, name in _REASONS if int(mask or 0) & bits]
