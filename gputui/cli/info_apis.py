"""The part of `gputui info --apis` that is about Vulkan and OpenCL."""

from collections.abc import Sequence
from typing import Any

from gputui.model.system import Gpu
from gputui.reports.description import Section
from gputui.sources.apis import Device, Probe
from gputui.text import count
from gputui.units import format_mib

_MIB = 2**20
_KINDS = {
    "cpu": "software: it runs on the CPU",
    "gpu": "GPU",
    **{kind: f"{kind} GPU" for kind in ("discrete", "integrated", "virtual")},
}


def api_sections(probe: Probe, gpus: Sequence[Gpu]) -> list[Section]:
    facts = [("Sees", count(len(probe.devices), "device"))] if probe.devices else []
    if probe.problem:
        facts.append(("Problem", probe.problem))
    if _is_software_only(probe):
        facts.append(("Warning", f"only software devices: {probe.api} programs run on the CPU"))
    if unseen := _unseen(probe, gpus):
        advice = f"its {probe.api} driver is not installed, or a variable or container hides it"
        facts.append(("Does not see", f"GPU {','.join(gpu.tag for gpu in unseen)}: {advice}"))
    devices = (
        Section(f"{probe.api} device {place}: {device.name}", _facts(device, gpus))
        for place, device in enumerate(probe.devices)
    )
    return [Section(probe.api, facts), *devices]


def api_document(probe: Probe, gpus: Sequence[Gpu]) -> dict[str, Any]:
    unseen = _unseen(probe, gpus)
    return {
        "problem": probe.problem,
        "software_only": _is_software_only(probe),
        "unseen_gpus": None if unseen is None else [gpu.index for gpu in unseen],
        "devices": [_device_document(device, device.among(gpus)) for device in probe.devices],
    }


def _is_software_only(probe: Probe) -> bool | None:
    return None if probe.problem else all(device.is_software for device in probe.devices)


def _unseen(probe: Probe, gpus: Sequence[Gpu]) -> list[Gpu] | None:
    """None where it cannot be told: the list is cut short, or a device has no address."""
    hardware = [(it, it.among(gpus)) for it in probe.devices if not it.is_software]
    if probe.problem or not all(gpu or device.bus_id for device, gpu in hardware):
        return None
    seen = {gpu.index for _, gpu in hardware if gpu}
    return [gpu for gpu in gpus if gpu.instance is None and gpu.index not in seen]


def _facts(device: Device, gpus: Sequence[Gpu]) -> list[tuple[str, str]]:
    gpu = device.among(gpus)
    facts = [
        ("Type", _KINDS.get(device.kind, device.kind)),
        ("Monitored as", gpu and f"GPU {gpu.tag}"),
        ("Platform", device.platform),
        ("API version", device.api_version),
        ("Driver", device.driver),
        ("UUID", device.uuid),
        ("Bus id", device.bus_id),
        ("Compute units", device.compute_units),
        *(
            ("Device memory" if heap.on_device else "Host memory", format_mib(heap.size / _MIB))
            for heap in device.heaps
        ),
        *((name, f"{value:,}") for name, value in device.limits.items()),
    ]
    return [(name, str(value)) for name, value in facts if value is not None]


def _device_document(device: Device, gpu: Gpu | None) -> dict[str, Any]:
    return {
        "name": device.name,
        "type": device.kind,
        "gpu": gpu.index if gpu else None,
        "instance": gpu.instance if gpu else None,
        "platform": device.platform,
        "api_version": device.api_version,
        "driver": device.driver,
        "uuid": device.uuid,
        "bus_id": device.bus_id,
        "compute_units": device.compute_units,
        "heaps": [
            {"size_mib": round(heap.size / _MIB), "device_local": heap.on_device}
            for heap in device.heaps
        ],
        "limits": device.limits,
    }
