"""Describes the host, once."""

import os
import platform
import re
import time
from contextlib import suppress

import psutil

from gputui.native import registry
from gputui.sources.remoting import describe_remoting
from gputui.sources.roots import UNREADABLE, procfs, read_text, sysfs
from gputui.sources.virtualisation import describe_virtualisation
from gputui.text import storable
from gputui.units import format_mib
from gputui.version import __version__

_HARDWARE = r"HKLM\HARDWARE\DESCRIPTION\System"
_FIRST_BUILD_OF_11 = 22000


def describe_machine() -> dict[str, str]:
    firmware, programs = _firmware(), _windows_programs()
    details = {
        "Machine": firmware,
        **describe_virtualisation(firmware, programs),
        "OS": _os_name(),
        "Kernel": f"{platform.version() if registry.EXISTS else platform.release()}"
        f" {platform.machine()}",
        "CPU": _cpu_model(),
        "CPU threads": str(os.cpu_count() or ""),
        "RAM": "",
        **describe_remoting(programs),
        "Time zone": time.strftime("%Z %z"),
        "Recorder": f"gputui {__version__}",
    }
    with suppress(*UNREADABLE):
        details["RAM"] = format_mib(psutil.virtual_memory().total / 2**20)
    return {name: storable(value) for name, value in details.items() if value}


def _firmware() -> str:
    dmi, bios = sysfs() / "class/dmi/id", registry.values(rf"{_HARDWARE}\BIOS")
    maker = bios.get("SystemManufacturer") or read_text(dmi / "sys_vendor")
    return f"{maker} {bios.get('SystemProductName') or read_text(dmi / 'product_name')}".strip()


def _cpu_model() -> str:
    if name := registry.values(rf"{_HARDWARE}\CentralProcessor\0").get("ProcessorNameString"):
        return name.strip()
    model = re.search(r"^model name\s*: (.*)", read_text(procfs() / "cpuinfo"), re.MULTILINE)
    return model[1] if model else ""


def _os_name() -> str:
    if windows := registry.values(r"HKLM\SOFTWARE\Microsoft\Windows NT\CurrentVersion"):
        name = f"{windows.get('ProductName', 'Windows')} {windows.get('DisplayVersion', '')}"
        # Windows 11 still calls itself 10 there.
        is_11 = int(windows.get("CurrentBuild") or 0) >= _FIRST_BUILD_OF_11
        return (name.replace("Windows 10", "Windows 11") if is_11 else name).strip()
    if mac := platform.system() == "Darwin" and platform.mac_ver()[0]:
        return f"macOS {mac}"
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        return platform.system()


def _windows_programs() -> dict[str, str]:
    """Versions by name. Only those of guest agents and remoting servers are ever stored."""
    lists = (
        rf"HKLM\SOFTWARE{view}\Microsoft\Windows\CurrentVersion\Uninstall"
        for view in ("", r"\WOW6432Node")
    )
    entries = (registry.values(key) for path in lists for key in registry.subkeys(path))
    return {
        it["DisplayName"]: it.get("DisplayVersion", "") for it in entries if "DisplayName" in it
    }
