"""Describes the host: its hardware, OS and hypervisor, and how programs number its GPUs."""

import os
import platform
import re
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import psutil

from gputui.model.system import CONTAINER, NUMBERING, Gpu
from gputui.native import registry
from gputui.native.processes import output_of
from gputui.sources.files import UNREADABLE, procfs, read_text, sysfs
from gputui.sources.remoting import describe_remoting
from gputui.text import storable
from gputui.units import format_mib
from gputui.version import __version__

_HARDWARE = r"HKLM\HARDWARE\DESCRIPTION\System"
_FIRST_BUILD_OF_11 = 22000
_BY_FIRMWARE = {  # Clouds come first, since their firmware may name what they are built on too.
    r"^Amazon EC2": "AWS Nitro",
    r"Google Compute Engine": "KVM (Google Compute Engine)",
    r"Nutanix.* AHV": "Nutanix AHV",
    r"VMware": "VMware",
    r"Microsoft Corporation Virtual Machine": "Hyper-V",
    r"\bXen\b": "Xen",
    r"VirtualBox|innotek": "VirtualBox",
    r"Parallels": "Parallels",
    r"Apple Virtualization": "Apple Virtualization",
    r"\bKVM\b|OpenStack|KubeVirt|oVirt|RHEV": "KVM",
    r"QEMU|Bochs": "QEMU",
    r"BHYVE": "bhyve",
}
# KVM comes first: it offers Hyper-V's clock as well, where it is set up for Windows guests.
_BY_KERNEL = {"kvm": "KVM", "xen": "Xen", "hyperv": "Hyper-V", "vmware": "VMware"}
_GENERIC = ("", "QEMU")
_WINDOWS_AGENTS = re.compile(
    r"VMware Tools|QEMU guest agent|VirtualBox Guest Additions|Nutanix Guest Tools|Parallels Tools"
    r"|(?:XenServer|Citrix|Citrix Hypervisor|XCP-ng)(?: Windows)?"
    r" (?:VM Tools|PV Tools|Management Agent)",
    re.IGNORECASE,
)
_XEN_TOOLS = "xe-guest-utilities"
_VERSION = re.compile(r"\d+(?:\.\d+)+")
VERSION_TIMEOUT_S = 1.0

_LINUX_AGENTS = (
    # With its hypervisors: Ubuntu's images come with VMware's tools, which do nothing under others.
    # Then its program, and the commands that may tell its version.
    ("VMware Tools", "VMware", "vmtoolsd", "vmware-toolbox-cmd -v"),
    ("QEMU guest agent", "KVM|QEMU|AHV", "qemu-ga", "qemu-ga --version"),
    ("VirtualBox Guest Additions", "VirtualBox", "VBoxService", "VBoxService --version"),
    ("Xen guest tools", "Xen", "xe-daemon", f"dpkg-query -W {_XEN_TOOLS}", f"rpm -q {_XEN_TOOLS}"),
)

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_OTHER_VARIABLES = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"


def describe_machine() -> dict[str, str]:
    firmware, programs = _firmware(), _windows_programs()
    cpu = registry.values(rf"{_HARDWARE}\CentralProcessor\0").get("ProcessorNameString")
    details = {
        "Machine": firmware,
        **_virtualisation(firmware, programs),
        CONTAINER: _container(),
        "OS": _os_name(),
        "Kernel": f"{platform.version() if registry.EXISTS else platform.release()}"
        f" {platform.machine()}",
        "CPU": cpu.strip() if cpu else _cpuinfo("model name"),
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


def _cpuinfo(name: str) -> str:
    found = re.search(rf"^{name}\s*: (.*)", read_text(procfs() / "cpuinfo"), re.MULTILINE)
    return found[1] if found else ""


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


def _virtualisation(firmware: str, programs: Mapping[str, str]) -> dict[str, str]:
    """`firmware` is the maker and model. `programs` are Windows' installed ones, with versions."""
    hypervisor = _hypervisor(firmware)
    if hypervisor is None:
        # Without the processor's word, an unknown hypervisor looks the same as none.
        kind = "physical" if _cpuinfo("flags") else "no known hypervisor" if firmware else ""
        return {"Machine type": kind}
    agents = _windows_agents(programs) if registry.EXISTS else _linux_agents(hypervisor)
    return {
        "Machine type": "virtual",
        "Hypervisor": hypervisor or "unknown",
        "Guest agent": ", ".join(agents) or "none found",
    }


def _hypervisor(firmware: str) -> str | None:
    """None on a physical machine, and empty under one that does not say its name."""
    if "microsoft" in read_text(procfs() / "sys/kernel/osrelease").lower():
        return "Hyper-V (WSL)"
    is_xen_host = "control_d" in read_text(procfs() / "xen/capabilities")
    if is_xen_host or re.search(r"^Amazon EC2 .*\.metal", firmware):
        return None
    named = next((name for sign, name in _BY_FIRMWARE.items() if re.search(sign, firmware)), "")
    if named not in _GENERIC:
        return named
    is_guest = "hypervisor" in _cpuinfo("flags").split()  # Only x86 has flags.
    return _kernels_hypervisor() or named or ("" if is_guest else None)


def _kernels_hypervisor() -> str | None:
    signs = (
        "hypervisor/type",
        "firmware/devicetree/base/hypervisor/compatible",
        "devices/system/clocksource/clocksource0/available_clocksource",
    )
    said = " ".join(read_text(sysfs() / sign) for sign in signs)
    return next((name for sign, name in _BY_KERNEL.items() if sign in said), None)


def _container() -> str:
    root = procfs() / "self/root"
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        return "Kubernetes"
    if "APPTAINER_CONTAINER" in os.environ or "SINGULARITY_CONTAINER" in os.environ:
        return "Apptainer"
    markers = {".dockerenv": "Docker", "run/.containerenv": "Podman"}
    return next((name for file, name in markers.items() if os.path.lexists(root / file)), "")


def _linux_agents(hypervisor: str) -> list[str]:
    found = [
        f"{name} {next(filter(None, map(_version, commands)), '')}".strip()
        for name, hypervisors, program, *commands in _LINUX_AGENTS
        if re.search(hypervisors, hypervisor) and _installed(program)
    ]
    if os.path.lexists(sysfs() / "bus/vmbus/drivers/hv_utils"):
        found.append(f"Hyper-V integration services of Linux {platform.release()}")
    return found


def _installed(program: str) -> str | None:
    return shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))


def _version(command: str) -> str:
    program, *arguments = command.split()
    said = output_of(_installed(program) or program, *arguments, timeout=VERSION_TIMEOUT_S)
    found = _VERSION.search((said or b"").decode("latin-1"))
    return found[0] if found else ""


def _windows_agents(programs: Mapping[str, str]) -> list[str]:
    found = {
        agent[0]: version
        for name, version in programs.items()
        if (agent := _WINDOWS_AGENTS.search(name))
    }
    told = registry.values(r"HKLM\SOFTWARE\Microsoft\Virtual Machine\Auto")
    if version := told.get("IntegrationServicesVersion"):
        found["Hyper-V integration services"] = version
    return [f"{name} {version}".strip() for name, version in found.items()]


def numbering_details(gpus: Sequence[Gpu]) -> dict[str, str]:
    nvidia = [gpu for gpu in gpus if gpu.is_nvidia]
    names = [_VISIBLE] * bool(nvidia) + [*_OTHER_VARIABLES] * (len(nvidia) < len(gpus))
    details = {name: _shown(os.environ[name]) for name in names if name in os.environ}
    if note := nvidia and _cuda_note(nvidia):
        details[NUMBERING] = note
    return details


def _shown(value: str) -> str:
    """UUIDs may be cut short, and then `--anonymize` would not know them."""
    entries = ("a UUID" if _is_uuid(entry) else entry for entry in value[:1000].split(","))
    return ",".join(entries) or "empty"


def _cuda_note(gpus: Sequence[Gpu]) -> str | None:
    by_bus = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    if (visible := os.environ.get(_VISIBLE)) is None:
        models = {gpu.name for gpu in gpus if gpu.uuid and gpu.instance is None}
        if len(models) < 2 or by_bus:
            return None
        return "as in nvidia-smi; a program's cuda:N may differ, since CUDA puts the fastest first"
    if visible.strip() in ("", "-1"):
        return f"as in nvidia-smi; {_VISIBLE} hides them all from programs"
    # CUDA does not count a GPU that it may not open, and MIG has rules of its own.
    countable = by_bus and all(gpu.uuid and gpu.instance is None for gpu in gpus)
    found = [_named(entry.strip(), gpus, by_index=countable) for entry in visible.split(",")]
    if not all(found):
        return f"as in nvidia-smi; a program's cuda:N may differ, since {_VISIBLE} is set"
    pairs = (f"cuda:{place} is GPU {gpu.tag}" for place, gpu in enumerate(filter(None, found)))
    return f"as in nvidia-smi; by {_VISIBLE}, {', '.join(pairs)}"


def _named(entry: str, gpus: Sequence[Gpu], *, by_index: bool) -> Gpu | None:
    if _is_uuid(entry):
        matches = [gpu for gpu in gpus if (gpu.uuid or "").startswith(entry)]
    else:
        matches = [gpu for gpu in gpus if by_index and str(gpu.index) == entry]
    return matches[0] if len(matches) == 1 else None


def _is_uuid(entry: str) -> bool:
    return entry.strip().startswith(("GPU-", "MIG-"))
