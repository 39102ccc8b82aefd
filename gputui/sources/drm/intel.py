"""The files of i915 and xe. They have no figure for load or memory."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from gputui.model import throttle
from gputui.sources.drm.sensors import (
    Rate,
    Reader,
    Sensors,
    constant,
    find_hwmon,
    highest,
    labelled,
    number,
)
from gputui.sources.files import read_number, read_text
from gputui.sources.pci import read_uevent

_AWAKE = "the share of time that the GPU was awake; its load may be lower"
_PACKAGE_ONLY = "that of the GPU chip, without the rest of the card"
_INTEGRATED_AT = "0000:00:02."
"""Its virtual functions are there too."""
_MOST_IDLE_MS_PER_S = 1500
"""A counter is read a moment before the clock is, so a true rate can be above 1000."""
_MOST_MICROWATTS = 2000e6
_ENERGY_WRAPS_IN_S = 240.0
"""At 1 kW. The kernel notices a wrap of the hardware's counter only if it is read in time."""
_REASONS = {
    "pl1": throttle.POWER_CAP,
    "pl2": throttle.POWER_CAP,
    "pl4": throttle.POWER_CAP,
    "thermal": throttle.THERMAL,
    "ratl": throttle.THERMAL,
    "prochot": throttle.HARDWARE_THERMAL,
    "vr_thermalert": throttle.HARDWARE_THERMAL,
    "vr_tdc": throttle.BOARD_LIMIT,
}


def is_integrated(card: Path, _driver: str) -> bool:
    return read_uevent(card / "device").get("PCI_SLOT_NAME", "").startswith(_INTEGRATED_AT)


def find_sensors(card: Path, driver: str) -> Sensors:
    sensors = Sensors(is_integrated(card, driver))
    (_add_xe if driver == "xe" else _add_i915)(sensors, card)
    _add_hwmon(sensors, find_hwmon(card / "device", driver))
    sensors.missing |= dict.fromkeys(
        ("pcie_link_gen", "pcie_link_width"), "what Intel's drivers report is not the real link"
    )
    if sensors.integrated:
        sensors.details["Memory"] = "the GPU shares the host's RAM"
        sensors.missing |= dict.fromkeys(
            ("power_w", "power_limit_w", "temp_c"), "an integrated GPU has no sensors of its own"
        )
    return sensors


def _add_i915(sensors: Sensors, card: Path) -> None:
    gt = card / "gt/gt0"
    for folder in (gt, card / "power"):
        # With idle states switched off the counter stands still, which would read as full load.
        if read_number(folder / "rc6_enable") != 0:
            sensors.add("gpu_util_pct", _awake([folder / "rc6_residency_ms"]), _AWAKE)
    for path in (card / "gt_act_freq_mhz", gt / "rps_act_freq_mhz"):
        sensors.add("sm_clock_mhz", number(path))
    sensors.limits["sm_clock_max_mhz"] = constant(card / "gt_RP0_freq_mhz")
    sensors.add("throttle", _reasons(gt / "throttle_reason_status", "throttle_reason_"))


def _add_xe(sensors: Sensors, card: Path) -> None:
    every = sorted(card.glob("device/tile*/gt*"))
    if not (renderers := [gt for gt in every if not read_text(gt / "gtidle/name").endswith("-mc")]):
        return
    idle = [gt / "gtidle/idle_residency_ms" for gt in renderers]
    sensors.add("gpu_util_pct", _awake(idle), _AWAKE)
    clock = renderers[0] / "freq0"
    sensors.add("sm_clock_mhz", number(clock / "act_freq"))
    sensors.add("sm_clock_mhz", number(clock / "cur_freq"), "the clock that the driver asks for")
    sensors.limits["sm_clock_max_mhz"] = constant(clock / "rp0_freq")
    sensors.add("throttle", _reasons(clock / "throttle/status", "reason_"))


def _add_hwmon(sensors: Sensors, hwmon: Path) -> None:
    # The card's counter is absent on some kernels, and stays at 0 on others.
    for name, estimate in (("energy1_input", None), ("energy2_input", _PACKAGE_ONLY)):
        if (hwmon / name).exists() and read_number(hwmon / name) != 0:
            rate = Rate(hwmon / name, most=_MOST_MICROWATTS, longest_s=_ENERGY_WRAPS_IN_S)
            sensors.add("power_w", partial(_watts, rate), estimate)
    for name in ("power1_max", "power1_cap", "power2_max", "power2_cap"):
        if constant(hwmon / name):
            sensors.add("power_limit_w", number(hwmon / name, 1e6))
    temperature = labelled(hwmon, "temp", "pkg") or hwmon / "temp1_input"
    sensors.add("temp_c", number(temperature, 1000))
    sensors.limits["temp_slowdown_c"] = constant(labelled(hwmon, "temp", "pkg", "crit"), 1000)
    sensors.add("fan_rpm", highest(hwmon.glob("fan*_input")))


def _watts(microjoules: Rate) -> float | None:
    """A card that is awake draws something, so a counter that stands still tells nothing."""
    return rate / 1e6 if (rate := microjoules()) else None


def _awake(idle_counters: Sequence[Path]) -> Reader | None:
    """The mean over tiles."""
    rates = [Rate(path, most=_MOST_IDLE_MS_PER_S, wraps_at=2**32) for path in idle_counters]

    def read() -> float | None:
        idle = [ms for rate in rates if (ms := rate()) is not None]
        return max(0, 100 - sum(idle) / len(idle) / 10) if len(idle) == len(rates) else None

    return read if all(path.exists() for path in idle_counters) else None


def _reasons(status: Path, prefix: str) -> Reader | None:
    def read() -> float | None:
        if (held_down := read_number(status)) != 1:
            return 0 if held_down == 0 else None
        bits = {b for name, b in _REASONS.items() if read_number(status.with_name(prefix + name))}
        return sum(bits) or throttle.HARDWARE_SLOWDOWN

    return read if status.exists() else None
