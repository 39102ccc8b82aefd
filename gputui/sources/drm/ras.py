"""The error counters that amdgpu keeps in sysfs, for cards with ECC memory."""

import re
from pathlib import Path

from gputui.sources.drm.sensors import constant, find_hwmon, labelled
from gputui.sources.files import read_number, read_text


def read_health(device: Path) -> dict[str, float]:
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
