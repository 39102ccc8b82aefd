"""Describes the host, once."""

import os
import platform
import re
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil

from gputui import __version__
from gputui.model.system import Gpu
from gputui.sources.roots import UNREADABLE, procfs, read_text, sysfs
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
    with suppress(*UNREADABLE):
        details["RAM"] = format_mib(psutil.virtual_memory().total / 2**20)
    return {name: value for name, value in details.items() if value}


def numbering_note(gpus: Sequence[Gpu]) -> dict[str, str]:
    """Says so where GPU 0 may not be cuda:0."""
    models = {gpu.name for gpu in gpus if gpu.uuid and gpu.instance is None}
    if gpus and "CUDA_VISIBLE_DEVICES" in os.environ:
        why = "CUDA_VISIBLE_DEVICES is set"
    elif len(models) > 1 and os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        why = "CUDA puts the fastest first"
    else:
        return {}
    return {"GPU numbers": f"as in nvidia-smi; a program's cuda:N may differ, since {why}"}


def _os_name() -> str:
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        return platform.system()
