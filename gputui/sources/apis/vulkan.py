"""Reads `vulkaninfo`'s text. Its JSON has no memory heaps, and takes a run for each device."""

import re

from gputui.sources.apis.devices import Device, Heap, bus_id, number, numbers, uuid_in

_FIELD = re.compile(r"^\s*(\w+) +=[ ]+(.*?)\s*$", re.MULTILINE)
_KIND = re.compile(r"TYPE_(DISCRETE|INTEGRATED|VIRTUAL|CPU)")
_COMPUTE_UNITS = "shaderSMCount", "activeComputeUnitCount", "shaderCoreCount"
_LIMITS = (
    "maxComputeWorkGroupInvocations",
    "maxComputeSharedMemorySize",
    "subgroupSize",
    "maxMemoryAllocationSize",
    "maxStorageBufferRange",
    "maxImageDimension2D",
)


def read_vulkaninfo(text: str) -> list[Device]:
    listed = text.partition("Device Properties and Extensions")[2]
    return list(map(_device, re.split(r"^GPU\d+:$", listed, flags=re.MULTILINE)[1:]))


def _device(text: str) -> Device:
    fields = dict(reversed(_FIELD.findall(text)))  # A layered driver repeats some, further down.
    kind = _KIND.search(fields.get("deviceType", ""))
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
        heaps=_heaps(text),
        limits=numbers(fields, _LIMITS),
    )


def _heaps(text: str) -> list[Heap]:
    return [
        Heap(size, "HEAP_DEVICE_LOCAL" in part)
        for part in re.split(r"memoryHeaps\[\d+\]", text.partition("memoryTypes")[0])[1:]
        if (size := number(dict(_FIELD.findall(part)).get("size"))) is not None
    ]
