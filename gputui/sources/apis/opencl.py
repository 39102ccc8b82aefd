"""Reads `clinfo --raw`, which unlike its JSON is in every version."""

import re

from gputui.sources.apis.devices import Device, Heap, bus_id, bus_id_in, number, numbers, uuid_in

_LINE = re.compile(r"^\[[^\]/]*/ *(\d+|\*)\] +(CL_\w+) +([^<\s].*)$", re.MULTILINE)
"""A value in angle brackets is the error that the driver gave for it."""
_KIND = re.compile(r"TYPE_(CPU|GPU|ACCELERATOR)")
_LIMITS = (
    "CL_DEVICE_MAX_WORK_GROUP_SIZE",
    "CL_DEVICE_LOCAL_MEM_SIZE",
    "CL_DEVICE_MAX_MEM_ALLOC_SIZE",
    "CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE",
    "CL_DEVICE_IMAGE2D_MAX_WIDTH",
    "CL_DEVICE_MAX_CLOCK_FREQUENCY",
)


def read_clinfo(text: str) -> list[Device]:
    """In order, since two platforms may have the same tag."""
    devices: list[dict[str, str]] = []
    platform: dict[str, str] = {}
    current = "*"
    for place, name, value in _LINE.findall(text):
        if place not in ("*", current):
            devices.append(dict(platform))
        (platform if place == "*" else devices[-1])[name] = value.strip()
        current = place
    return list(map(_device, devices))


def _device(fields: dict[str, str]) -> Device:
    kind = _KIND.search(fields.get("CL_DEVICE_TYPE", ""))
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
        bus_id=_bus_id(fields),
        pci_id=None,
        compute_units=number(fields.get("CL_DEVICE_MAX_COMPUTE_UNITS")),
        heaps=[] if memory is None else [Heap(memory, on_device)],
        limits=numbers(fields, _LIMITS),
    )


def _bus_id(fields: dict[str, str]) -> str | None:
    for name in ("CL_DEVICE_PCI_BUS_INFO_KHR", "CL_DEVICE_TOPOLOGY_AMD"):
        if found := bus_id_in(fields.get(name)):
            return found
    domain, bus, slot = (
        number(fields.get(f"CL_DEVICE_PCI_{part}_ID_NV")) for part in ("DOMAIN", "BUS", "SLOT")
    )
    return None if slot is None else bus_id(domain or 0, bus, slot >> 3, slot & 7)
