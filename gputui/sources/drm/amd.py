"""The files of amdgpu, and the few that radeon has."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from gputui.model import throttle
from gputui.sources.drm.gpu_metrics import read_table
from gputui.sources.drm.sensors import (
    MIB,
    Reader,
    Sensors,
    constant,
    either,
    find_hwmon,
    is_silent,
    labelled,
    number,
)
from gputui.sources.roots import read_text

_GENERATIONS = {2.5: 1, 5.0: 2, 8.0: 3, 16.0: 4, 32.0: 5, 64.0: 6}
"""By GT/s."""
_WITH_CPU = "that of the whole chip, with its CPU cores"
_FROM_TABLE = "from a firmware table whose units vary"
_THROTTLERS = (
    (0xFF, throttle.POWER_CAP),
    (0xFF << 16, throttle.BOARD_LIMIT),  # Current.
    (0xFFFF << 32, throttle.THERMAL),
    (0x3 << 56, throttle.RELIABILITY),
)
_HEAT_FLAGS = {"mem": (34, "memory_c"), "edge": (35, "temp_c"), "junction": (36, "hotspot_c")}
_NEAR_LIMIT_C = 10
_LOADED_FROM_PCT = 5


def is_integrated(card: Path, driver: str) -> bool:
    """Only an APU has a north bridge. Labels can be read without waking anything."""
    return labelled(find_hwmon(card / "device", driver), "in", "vddnb") is not None


def find_sensors(card: Path, driver: str) -> Sensors:
    device = card / "device"
    hwmon = find_hwmon(device, driver)
    sensors = Sensors(integrated=is_integrated(card, driver))
    _offer_load_and_memory(sensors, device)
    _offer_hwmon(sensors, hwmon)
    _offer_levels(sensors, device)
    _offer_table(sensors, device / "gpu_metrics", hwmon)
    if driver == "radeon":
        sensors.missing["gpu_util_pct"] = "the radeon driver has no figure for load"
    sensors.details["VBIOS"] = read_text(device / "vbios_version")
    sensors.limits["mem_shared_max_mib"] = constant(device / "mem_info_gtt_total", MIB)
    if sensors.integrated:
        sensors.details["Memory"] = "set aside from RAM; what does not fit is shared memory"
    return sensors


def _offer_load_and_memory(sensors: Sensors, device: Path) -> None:
    sensors.offer("gpu_util_pct", number(device / "gpu_busy_percent"))
    sensors.offer("mem_util_pct", number(device / "mem_busy_percent"))
    sensors.offer("mem_used_mib", number(device / "mem_info_vram_used", MIB))
    sensors.offer("mem_total_mib", number(device / "mem_info_vram_total", MIB))
    sensors.offer("mem_shared_mib", number(device / "mem_info_gtt_used", MIB))
    if video := number(device / "vcn_busy_percent"):
        sensors.offer("dec_util_pct", video, "that of the video engine, which also encodes")
        sensors.missing["enc_util_pct"] = "counted in dec_util_pct"


def _offer_hwmon(sensors: Sensors, hwmon: Path) -> None:
    power = either((hwmon / "power1_average", hwmon / "power1_input"), 1e6)
    sensors.offer("power_w", power, _WITH_CPU if sensors.integrated else None)
    if constant(hwmon / "power1_cap") != 0:
        sensors.offer("power_limit_w", number(hwmon / "power1_cap", 1e6))
    # Instinct cards have no sensor at the edge of the die.
    main = "temp1" if (hwmon / "temp1_input").exists() else "temp2"
    sensors.offer("temp_c", number(hwmon / f"{main}_input", 1000))
    sensors.limits["temp_slowdown_c"] = constant(hwmon / f"{main}_crit", 1000)
    sensors.offer("temp_hotspot_c", number(labelled(hwmon, "temp", "junction"), 1000))
    sensors.offer("fan_pct", number(hwmon / "pwm1", (constant(hwmon / "pwm1_max") or 255) / 100))
    sensors.offer("fan_rpm", number(hwmon / "fan1_input"))
    sensors.offer("sm_clock_mhz", number(hwmon / "freq1_input", 1e6))
    sensors.offer("mem_clock_mhz", number(hwmon / "freq2_input", 1e6))


def _offer_levels(sensors: Sensors, device: Path) -> None:
    """These files list the steps that a clock or link can take, and star the one in use."""
    # `current_link_speed` tells of the link to a switch on the card, so it is not used.
    for metric, limit, name, pattern in (
        ("sm_clock_mhz", "sm_clock_max_mhz", "sclk", r"(\d+)mhz"),
        ("mem_clock_mhz", "mem_clock_max_mhz", "mclk", r"(\d+)mhz"),
        ("pcie_link_gen", "pcie_link_gen_max", "pcie", r"(\d+\.\d)gt/s"),
        ("pcie_link_width", "pcie_link_width_max", "pcie", r"x(\d+)"),
    ):
        levels = partial(_levels, path := device / f"pp_dpm_{name}", pattern)
        steps = levels()
        sensors.limits[limit] = max(steps, default=None)
        if any(steps.values()) or is_silent(path):
            sensors.offer(metric, partial(_starred, levels))
    generation, lanes = (sensors.limits[f"pcie_link_{it}_max"] for it in ("gen", "width"))
    if generation and lanes:
        sensors.details["PCIe"] = f"gen {generation:.0f} x{lanes:.0f}"


def _levels(path: Path, pattern: str) -> dict[float, bool]:
    """Each step, and whether it is in use."""
    levels: dict[float, bool] = {}
    for text, rest in re.findall(f"{pattern}(.*)", read_text(path).lower()):
        level = _GENERATIONS.get(float(text)) if "." in text else int(text)
        if level is not None:
            levels[level] = levels.get(level, False) or "*" in rest
    return levels


def _starred(levels: partial[dict[float, bool]]) -> float | None:
    return next((level for level, in_use in levels().items() if in_use), None)


def _offer_table(sensors: Sensors, path: Path, hwmon: Path) -> None:
    """The text files are better, where they exist."""

    def field(name: str) -> Reader | None:
        return None if getattr(table, name) is None else lambda: getattr(read_table(path), name)

    table = read_table(path)
    doubt = _FROM_TABLE if sensors.integrated else None
    sensors.offer("gpu_util_pct", field("busy_pct"), doubt)
    sensors.offer("power_w", field("power_w"), doubt)
    sensors.offer("temp_c", field("temp_c"))
    if table.throttlers is None and not is_silent(path):
        sensors.missing["throttle"] = "this chip has no flags that gputui can read"
        return
    limits = {
        label: constant(labelled(hwmon, "temp", label, "crit"), 1000) for label in _HEAT_FLAGS
    }
    sensors.offer("throttle", partial(_throttle, path, limits))


def _throttle(path: Path, limits: Mapping[str, float | None]) -> float | None:
    """Firmware also raises flags on a cool or idle card, where they hold nothing down."""
    table = read_table(path)
    if table.throttlers is None:
        return None
    if table.busy_pct is not None and table.busy_pct < _LOADED_FROM_PCT:
        return 0
    flags = int(table.throttlers)
    for label, (bit, name) in _HEAT_FLAGS.items():
        limit, now = limits[label], getattr(table, name)
        if limit and now is not None and now < limit - _NEAR_LIMIT_C:
            flags &= ~(1 << bit)
    return sum(ours for theirs, ours in _THROTTLERS if flags & theirs)
