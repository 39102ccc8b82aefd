"""Describes the host, once."""

import os
import platform
import re
import time
from contextlib import suppress

import psutil

from gputui import __version__
from gputui.sources.roots import procfs, read_text, sysfs
from gputui.units import format_mib


def describe_machine() -> dict[str, str]:
    dmi = sysfs() / "class/dmi/id"
    model = re.search(r"^model name\s*: (.*)", read_text(procfs() / "cpuinfo"), re.MULTILINE)
    details = {
        "Machine": f"{read_text(dmi / 'sys_vendor')} {read_text(dmi / 'product_name')}".strip(),
        "OS": _os_name(),
        "Kernel": f"{platform.release()} {platform.machine()}",
        "CPU": model[1] if model else "",
        "CPU threads": str(os.cpu_count() or ""),
        "RAM": "",
        "Time zone": time.strftime("%Z %z"),
        "Recorder": f"gputui {__version__}",
    }
    with suppress(OSError, KeyError):
        details["RAM"] = format_mib(psutil.virtual_memory().total / 2**20)
    return {name: value for name, value in details.items() if value}


def _os_name() -> str:
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        return platform.system()
