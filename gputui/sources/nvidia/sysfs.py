"""What Linux knows of NVIDIA's GPUs without their library, which wakes them."""

from pathlib import Path

from gputui.sources.roots import read_text, sysfs


def nvidia_devices() -> list[Path]:
    return sorted((sysfs() / "bus/pci/drivers/nvidia").glob("*:*:*.*"))


def is_jetson() -> bool:
    return "nvidia,tegra" in read_text(sysfs() / "firmware/devicetree/base/compatible")
