"""What Linux knows of NVIDIA's GPUs without their library, which wakes them."""

import re
from pathlib import Path

from gputui.sources.roots import procfs, read_text, sysfs


def nvidia_devices() -> list[Path]:
    return sorted((sysfs() / "bus/pci/drivers/nvidia").glob("*:*:*.*"))


def never_suspends(device: Path) -> bool:
    """The kernel's count of time asleep may be from before this driver took the card."""
    power = read_text(procfs() / "driver/nvidia/gpus" / device.name / "power")
    return bool(re.search(r"Runtime D3 status:\s*(Disabled|Not supported)", power))


def is_jetson() -> bool:
    return "nvidia,tegra" in read_text(sysfs() / "firmware/devicetree/base/compatible")
