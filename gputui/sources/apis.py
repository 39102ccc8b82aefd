"""What `vulkaninfo` and `clinfo` say. A driver that crashes or hangs takes only them with it."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import IO, NamedTuple

from gputui.errors import cause
from gputui.model.system import Gpu
from gputui.sources.pci import bus_id, bus_id_in

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_NUMBER = re.compile(r"(0x[0-9a-fA-F]{1,16}|0|[1-9][0-9]{0,19})(?!\S)")

_VULKAN_FIELD = re.compile(r"^\s*(\w+) +=[ ]+(.*?)\s*$", re.MULTILINE)
_VULKAN_KIND = re.compile(r"TYPE_(DISCRETE|INTEGRATED|VIRTUAL|CPU)")
_COMPUTE_UNITS = "shaderSMCount", "activeComputeUnitCount", "shaderCoreCount"
_VULKAN_LIMITS = (
    "maxComputeWorkGroupInvocations",
    "maxComputeSharedMemorySize",
    "subgroupSize",
    "maxMemoryAllocationSize",
    "maxStorageBufferRange",
    "maxImageDimension2D",
)
_CLINFO_LINE = re.compile(r"^\[[^\]/]*/ *(\d+|\*)\] +(CL_\w+) +([^<\s].*)$", re.MULTILINE)
"""A value in angle brackets is the error that the driver gave for it."""
_OPENCL_KIND = re.compile(r"TYPE_(CPU|GPU|ACCELERATOR)")
_OPENCL_LIMITS = (
    "CL_DEVICE_MAX_WORK_GROUP_SIZE",
    "CL_DEVICE_LOCAL_MEM_SIZE",
    "CL_DEVICE_MAX_MEM_ALLOC_SIZE",
    "CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE",
    "CL_DEVICE_IMAGE2D_MAX_WIDTH",
    "CL_DEVICE_MAX_CLOCK_FREQUENCY",
)
TIMEOUT_S = 30.0
_MOST_BYTES = 16 << 20


class Heap(NamedTuple):
    size: int
    """In bytes."""
    on_device: bool


@dataclass(frozen=True)
class Device:
    name: str
    kind: str
    """`discrete`, `integrated`, `virtual`, `gpu`, `accelerator`, `cpu` or `other`."""
    platform: str | None
    api_version: str | None
    driver: str | None
    uuid: str | None
    bus_id: str | None
    pci_id: str | None
    compute_units: int | None
    heaps: Sequence[Heap]
    limits: dict[str, int]
    """By the API's own names."""

    @property
    def is_software(self) -> bool:
        return self.kind == "cpu"

    def among(self, gpus: Sequence[Gpu]) -> Gpu | None:
        """By the most exact id that tells. A name is no id: a machine has eight of one."""
        cards = [gpu for gpu in gpus if gpu.instance is None]
        by_uuid = [gpu for gpu in gpus if self.uuid and uuid_in(gpu.uuid) == self.uuid]
        if self.bus_id:
            others = [gpu for gpu in cards if bus_id_in(gpu.bus_id) == self.bus_id]
        else:
            others = [gpu for gpu in cards if (gpu.pci_id or "").lower() == self.pci_id]
        found = by_uuid or others
        return found[0] if len(found) == 1 and not self.is_software else None


def uuid_in(text: str | None) -> str | None:
    found = _UUID.search((text or "").lower())
    return found[0] if found and found[0].strip("0-") else None


def number(text: str | None) -> int | None:
    """None too for the error that a tool prints in a value's place."""
    found = _NUMBER.match(text or "")
    return int(found[1], 0) if found else None


def numbers(fields: dict[str, str], names: Sequence[str]) -> dict[str, int]:
    return {name: value for name in names if (value := number(fields.get(name))) is not None}


def read_vulkaninfo(text: str) -> list[Device]:
    """Its text: the JSON has no memory heaps, and takes a run for each device."""
    listed = text.partition("Device Properties and Extensions")[2]
    return list(map(_vulkan_device, re.split(r"^GPU\d+:$", listed, flags=re.MULTILINE)[1:]))


def _vulkan_device(text: str) -> Device:
    # A layered driver repeats some, further down.
    fields = dict(reversed(_VULKAN_FIELD.findall(text)))
    kind = _VULKAN_KIND.search(fields.get("deviceType", ""))
    version = re.search(r"\d+\.\d+\.\d+", fields.get("apiVersion", ""))
    driver = f"{fields.get('driverName', '')} {fields.get('driverInfo', '')}".strip()
    ids = list(numbers(fields, ("vendorID", "deviceID")).values())
    place = (number(fields.get(f"pci{part}")) for part in ("Domain", "Bus", "Device", "Function"))
    return Device(
        name=fields.get("deviceName", "unnamed"),
        kind=kind[1].lower() if kind else "other",
        platform=None,
        api_version=version[0] if version else None,
        driver=driver or fields.get("driverVersion"),
        uuid=uuid_in(fields.get("deviceUUID")),
        bus_id=bus_id(*place),
        pci_id="{:04x}:{:04x}".format(*ids) if len(ids) == 2 else None,
        compute_units=next(iter(numbers(fields, _COMPUTE_UNITS).values()), None),
        heaps=_vulkan_heaps(text),
        limits=numbers(fields, _VULKAN_LIMITS),
    )


def _vulkan_heaps(text: str) -> list[Heap]:
    return [
        Heap(size, "HEAP_DEVICE_LOCAL" in part)
        for part in re.split(r"memoryHeaps\[\d+\]", text.partition("memoryTypes")[0])[1:]
        if (size := number(dict(_VULKAN_FIELD.findall(part)).get("size"))) is not None
    ]


def read_clinfo(text: str) -> list[Device]:
    """`--raw`, which unlike JSON is in every version. Two platforms may have the same tag."""
    devices: list[dict[str, str]] = []
    platform: dict[str, str] = {}
    current = "*"
    for place, name, value in _CLINFO_LINE.findall(text):
        if place not in ("*", current):
            devices.append(dict(platform))
        (platform if place == "*" else devices[-1])[name] = value.strip()
        current = place
    return list(map(_opencl_device, devices))


def _opencl_device(fields: dict[str, str]) -> Device:
    kind = _OPENCL_KIND.search(fields.get("CL_DEVICE_TYPE", ""))
    version = re.search(r"\d+\.\d+", fields.get("CL_DEVICE_VERSION", ""))
    memory = number(fields.get("CL_DEVICE_GLOBAL_MEM_SIZE"))
    on_device = fields.get("CL_DEVICE_HOST_UNIFIED_MEMORY") != "CL_TRUE"
    return Device(
        name=fields.get("CL_DEVICE_BOARD_NAME_AMD") or fields.get("CL_DEVICE_NAME", "unnamed"),
        kind=kind[1].lower() if kind else "other",
        platform=fields.get("CL_PLATFORM_NAME"),
        api_version=version[0] if version else None,
        driver=fields.get("CL_DRIVER_VERSION"),
        uuid=uuid_in(fields.get("CL_DEVICE_UUID_KHR")),
        bus_id=_opencl_bus_id(fields),
        pci_id=None,
        compute_units=number(fields.get("CL_DEVICE_MAX_COMPUTE_UNITS")),
        heaps=[] if memory is None else [Heap(memory, on_device)],
        limits=numbers(fields, _OPENCL_LIMITS),
    )


def _opencl_bus_id(fields: dict[str, str]) -> str | None:
    for name in ("CL_DEVICE_PCI_BUS_INFO_KHR", "CL_DEVICE_TOPOLOGY_AMD"):
        if found := bus_id_in(fields.get(name)):
            return found
    domain, bus, slot = (
        number(fields.get(f"CL_DEVICE_PCI_{part}_ID_NV")) for part in ("DOMAIN", "BUS", "SLOT")
    )
    return None if slot is None else bus_id(domain or 0, bus, slot >> 3, slot & 7)


class Probe(NamedTuple):
    api: str
    devices: list[Device]
    problem: str | None = None
    """Why there are none, or may be more."""


def probe_apis() -> list[Probe]:
    with ThreadPoolExecutor() as pool:
        vulkan = pool.submit(_probe, "Vulkan", "vulkaninfo", "vulkan-tools", read_vulkaninfo)
        opencl = pool.submit(_probe, "OpenCL", "clinfo --raw", "clinfo", read_clinfo)
        return [vulkan.result(), opencl.result()]


def _probe(api: str, command: str, package: str, read: Callable[[str], list[Device]]) -> Probe:
    tool, *arguments = command.split()
    if not (program := shutil.which(tool)):
        return Probe(api, [], f"{tool} is not installed; install the package {package}")
    try:
        # Files, since a pipe's end never comes while a process is stuck in a driver.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            failure = _run([program, *arguments], output, errors)
            devices, last_line = read(_text(output)), _text(errors).strip().splitlines()[-1:]
    except OSError as error:
        return Probe(api, [], f"cannot run {tool}: {cause(error)}")
    if failure:
        said = "".join(f" ({line[-200:]})" for line in last_line)
        return Probe(api, devices, f"{tool} {failure}{said}; a driver is missing or broken")
    return Probe(api, devices, None if devices else f"no {api} driver has a device")


def _run(command: list[str], output: IO[bytes], errors: IO[bytes]) -> str | None:
    """How it failed, if it did."""
    # With a display, vulkaninfo opens a window on it, and gives up altogether if it cannot.
    displays = "DISPLAY", "WAYLAND_DISPLAY"
    environment = {name: value for name, value in os.environ.items() if name not in displays}
    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, env=environment
    )
    try:
        status = process.wait(TIMEOUT_S)
    except subprocess.TimeoutExpired:
        process.kill()  # And no waiting for it, which could be for ever.
        return f"did not finish in {TIMEOUT_S:g} s"
    return f"crashed with signal {-status}" if status < 0 else "failed" if status else None


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(_MOST_BYTES).decode(errors="replace").replace("\r\n", "\n")
