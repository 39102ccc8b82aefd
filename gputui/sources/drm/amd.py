"""The files of amdgpu, with its binary table, and the few that radeon has."""

import re
import struct
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gputui.model import throttle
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
from gputui.sources.files import read_number, read_text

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


class Table(NamedTuple):
    """`gpu_metrics`, which alone says why the clocks are held down.

    A field that this version or chip lacks is None.
    """

    temp_c: float | None = None
    hotspot_c: float | None = None
    memory_c: float | None = None
    busy_pct: float | None = None
    power_w: float | None = None
    throttlers: float | None = None
    """The bits that mean the same on every chip."""


class _Field(NamedTuple):
    offset: int
    kind: str = "H"
    per: int = 1


def _discrete(temps: int, busy: int, power: int) -> dict[str, _Field]:
    offsets = temps, temps + 2, temps + 4, busy, power
    return dict(zip(Table._fields, map(_Field, offsets), strict=False))


def _apu(temp: int, busy: int, power: int) -> dict[str, _Field]:
    """These are the usual units. Some firmware has others."""
    return {
        "temp_c": _Field(temp, per=100),
        "busy_pct": _Field(busy, per=100),
        "power_w": _Field(power, per=1000),
    }


_INSTINCT = {
    "hotspot_c": _Field(4),
    "memory_c": _Field(6),
    "power_w": _Field(10),
    "busy_pct": _Field(12),
}
_LAYOUTS = {
    (1, 0): _discrete(16, 28, 34),
    (1, 1): _discrete(4, 16, 22),
    (1, 2): _discrete(4, 16, 22),
    (1, 3): _discrete(4, 16, 22) | {"throttlers": _Field(112, "Q")},
    (1, 4): _INSTINCT,
    (1, 5): _INSTINCT,
    (2, 0): _apu(16, 40, 44),
    (2, 1): _apu(4, 28, 40),
    **{(2, minor): _apu(4, 28, 40) | {"throttlers": _Field(120, "Q")} for minor in (2, 3, 4)},
    (3, 0): {
        "temp_c": _Field(4, per=100),
        "busy_pct": _Field(42),
        "power_w": _Field(112, "I", 1000),
    },
}


def read_table(path: Path) -> Table:
    try:
        blob = path.read_bytes()
        size, major, minor = struct.unpack_from("<HBB", blob)
    except (OSError, struct.error):
        return Table()
    blob = blob[:size]
    values = {}
    for name, (offset, kind, per) in _LAYOUTS.get((major, minor), {}).items():
        width = struct.calcsize(kind)
        raw = blob[offset : offset + width]
        if len(raw) == width and raw != b"\xff" * width:
            value = int.from_bytes(raw, "little")
            values[name] = value if per == 1 else value / per
    return Table(**values)


def is_integrated(card: Path, driver: str) -> bool:
    """Only an APU has a north bridge. Labels can be read without waking anything."""
    return labelled(find_hwmon(card / "device", driver), "in", "vddnb") is not None


def find_sensors(card: Path, driver: str) -> Sensors:
    device = card / "device"
    hwmon = find_hwmon(device, driver)
    sensors = Sensors(is_integrated(card, driver))
    _add_load_and_memory(sensors, device)
    _add_hwmon(sensors, hwmon)
    _add_levels(sensors, device)
    _add_table(sensors, device / "gpu_metrics", hwmon)
    if driver == "radeon":
        sensors.missing["gpu_util_pct"] = "the radeon driver has no figure for load"
    sensors.details["VBIOS"] = read_text(device / "vbios_version")
    sensors.limits["mem_shared_max_mib"] = constant(device / "mem_info_gtt_total", MIB)
    if sensors.integrated:
        sensors.details["Memory"] = "set aside from RAM; what does not fit is shared memory"
    return sensors


def _add_load_and_memory(sensors: Sensors, device: Path) -> None:
    sensors.add("gpu_util_pct", number(device / "gpu_busy_percent"))
    sensors.add("mem_util_pct", number(device / "mem_busy_percent"))
    sensors.add("mem_used_mib", number(device / "mem_info_vram_used", MIB))
    sensors.add("mem_total_mib", number(device / "mem_info_vram_total", MIB))
    sensors.add("mem_shared_mib", number(device / "mem_info_gtt_used", MIB))
    if video := number(device / "vcn_busy_percent"):
        sensors.add("dec_util_pct", video, "that of the video engine, which also encodes")
        sensors.missing["enc_util_pct"] = "counted in dec_util_pct"


def _add_hwmon(sensors: Sensors, hwmon: Path) -> None:
    power = either((hwmon / "power1_average", hwmon / "power1_input"), 1e6)
    sensors.add("power_w", power, _WITH_CPU if sensors.integrated else None)
    if constant(hwmon / "power1_cap") != 0:
        sensors.add("power_limit_w", number(hwmon / "power1_cap", 1e6))
    # Instinct cards have no sensor at the edge of the die.
    main = "temp1" if (hwmon / "temp1_input").exists() else "temp2"
    sensors.add("temp_c", number(hwmon / f"{main}_input", 1000))
    sensors.limits["temp_slowdown_c"] = constant(hwmon / f"{main}_crit", 1000)
    sensors.limits["temp_memory_max_c"] = constant(labelled(hwmon, "temp", "mem", "crit"), 1000)
    sensors.add("temp_hotspot_c", number(labelled(hwmon, "temp", "junction"), 1000))
    sensors.add("fan_pct", number(hwmon / "pwm1", (constant(hwmon / "pwm1_max") or 255) / 100))
    sensors.add("fan_rpm", number(hwmon / "fan1_input"))
    sensors.add("sm_clock_mhz", number(hwmon / "freq1_input", 1e6))
    sensors.add("mem_clock_mhz", number(hwmon / "freq2_input", 1e6))


def _add_levels(sensors: Sensors, device: Path) -> None:
    """These files list the steps that a clock or link can take, and star the one in use."""
    # `current_link_speed` tells of the link to a switch on the card, so it is not used.
    for metric, limit, name, pattern in (
        ("sm_clock_mhz", "sm_clock_max_mhz", "sclk", r"(\d+)mhz"),
        ("mem_clock_mhz", "mem_clock_max_mhz", "mclk", r"(\d+)mhz"),
        ("pcie_link_gen", "pcie_link_gen_max", "pcie", r"(\d+\.\d)gt/s"),
        ("pcie_link_width", "pcie_link_width_max", "pcie", r"x(\d+)"),
    ):
        path = device / f"pp_dpm_{name}"
        steps = _dpm_levels(path, pattern)
        sensors.limits[limit] = max(steps, default=None)
        if any(steps.values()) or is_silent(path):
            sensors.add(metric, partial(_starred, path, pattern))
    generation, lanes = (sensors.limits[f"pcie_link_{it}_max"] for it in ("gen", "width"))
    if generation and lanes:
        sensors.details["PCIe"] = f"gen {generation:.0f} x{lanes:.0f}"


def _dpm_levels(path: Path, pattern: str) -> dict[float, bool]:
    """Each step, and whether it is in use."""
    levels: dict[float, bool] = {}
    for text, rest in re.findall(f"{pattern}(.*)", read_text(path).lower()):
        level = _GENERATIONS.get(float(text)) if "." in text else int(text)
        if level is not None:
            levels[level] = levels.get(level, False) or "*" in rest
    return levels


def _starred(path: Path, pattern: str) -> float | None:
    return next((level for level, in_use in _dpm_levels(path, pattern).items() if in_use), None)


def _add_table(sensors: Sensors, path: Path, hwmon: Path) -> None:
    """The text files are better, where they exist."""

    def field(name: str) -> Reader | None:
        return None if getattr(table, name) is None else lambda: getattr(read_table(path), name)

    table = read_table(path)
    estimate = _FROM_TABLE if sensors.integrated else None
    sensors.add("gpu_util_pct", field("busy_pct"), estimate)
    sensors.add("power_w", field("power_w"), estimate)
    sensors.add("temp_c", field("temp_c"))
    if table.throttlers is None and not is_silent(path):
        sensors.missing["throttle"] = "this chip has no flags that gputui can read"
        return
    limits = {
        label: constant(labelled(hwmon, "temp", label, "crit"), 1000) for label in _HEAT_FLAGS
    }
    sensors.add("throttle", partial(_throttle, path, limits))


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


def read_health(device: Path) -> dict[str, float]:
    """Only cards with ECC memory have RAS counters."""
    values: dict[str, float] = {}
    blocks = "\n".join(map(read_text, (device / "ras").glob("*_err_count")))
    for id_, name in ("ecc_corrected", "ce"), ("ecc_uncorrected", "ue"):
        if counts := re.findall(rf"^{name}: (\d{{1,19}})$", blocks, re.MULTILINE):
            values[id_] = sum(map(int, counts))
    if (pages := device / "ras/gpu_vram_bad_pages").exists():
        # A line is `page : size : flag`: reserved, pending, or failed to be reserved.
        flags = re.findall(r": ([RPF])$", read_text(pages), re.MULTILINE)
        values["retired_pages"] = flags.count("R")
        values |= {"retirement_pending": "P" in flags, "retirement_failed": "F" in flags}
    if (replays := read_number(device / "pcie_replay_count")) is not None:
        values["pcie_replays"] = replays
    if memory := constant(labelled(find_hwmon(device, "amdgpu"), "temp", "mem"), 1000):
        values["temp_memory_c"] = memory
    return values
