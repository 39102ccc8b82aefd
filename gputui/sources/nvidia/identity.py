"""What seldom changes about a GPU: its names, its limits, and a virtual GPU's type and licence."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pynvml as nvml

from gputui.model.system import DRIVER_MODEL, GUESTS, NVIDIA, Gpu
from gputui.sources.files import read_number, sysfs
from gputui.sources.nvidia.calls import MIB, Handle, attempt, field_values
from gputui.sources.pci import bus_id_in

# Usable MiB/s of one lane in one direction, by PCIe generation.
_LANE_MIB_S = {1: 238, 2: 477, 3: 939, 4: 1878, 5: 3756, 6: 7213}
_DRIVER_MODELS = {0: "WDDM", 1: "TCC", 2: "MCDM"}
_MODES = {1: "passed through", 2: "vGPU guest", 3: "vGPU host", 4: "vSGA host"}
_GUEST, _HOST = 2, 3
_EXPIRY_IS_VALID = 2


def identify(handle: Handle, index: int, instance: int | None = None) -> Gpu:
    uuid = attempt(nvml.nvmlDeviceGetUUID, handle)
    name = attempt(nvml.nvmlDeviceGetName, handle) or "NVIDIA GPU"
    unnamed = Gpu.unidentified(index, instance)
    if instance is not None:
        return replace(unnamed, key=uuid or unnamed.key, uuid=uuid, name=name, vendor=NVIDIA)
    bus_id = attempt(lambda: nvml.nvmlDeviceGetPciInfo(handle).busId)
    generation = attempt(nvml.nvmlDeviceGetMaxPcieLinkGeneration, handle)
    lanes = attempt(nvml.nvmlDeviceGetMaxPcieLinkWidth, handle)
    threshold = partial(attempt, nvml.nvmlDeviceGetTemperatureThreshold, handle)
    limits = {
        "sm_clock_max_mhz": attempt(nvml.nvmlDeviceGetMaxClockInfo, handle, nvml.NVML_CLOCK_SM),
        "mem_clock_max_mhz": attempt(nvml.nvmlDeviceGetMaxClockInfo, handle, nvml.NVML_CLOCK_MEM),
        "temp_slowdown_c": threshold(nvml.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN),
        # The driver lowers the clocks from here, before the hardware does.
        "temp_max_operating_c": threshold(nvml.NVML_TEMPERATURE_THRESHOLD_GPU_MAX),
        "temp_memory_max_c": threshold(nvml.NVML_TEMPERATURE_THRESHOLD_MEM_MAX),
        "power_default_limit_w": attempt(
            lambda: nvml.nvmlDeviceGetPowerManagementDefaultLimit(handle) / 1000
        ),
        "nvlink_max_mib_s": _nvlink_capacity(handle),
        "pcie_max_mib_s": _LANE_MIB_S.get(generation or 0, 0) * (lanes or 0),
        "pcie_link_gen_max": generation,
        "pcie_link_width_max": lanes,
        "pcie_slot_width": bus_id and _slot_width(bus_id),
        "mem_reserved_mib": attempt(
            lambda: nvml.nvmlDeviceGetMemoryInfo(handle, nvml.nvmlMemory_v2).reserved // MIB
        ),
    }
    driver = attempt(nvml.nvmlSystemGetDriverVersion) or None
    cuda = attempt(nvml.nvmlSystemGetCudaDriverVersion)
    cuda_version = f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None
    capability = attempt(nvml.nvmlDeviceGetCudaComputeCapability, handle)
    boost = attempt(nvml.nvmlDeviceGetAutoBoostedClocksEnabled, handle)
    model = attempt(nvml.nvmlDeviceGetCurrentDriverModel, handle)
    details = {
        "Driver": driver,
        "CUDA": cuda_version,
        DRIVER_MODEL: None if model is None else _DRIVER_MODELS.get(model),
        "VBIOS": attempt(nvml.nvmlDeviceGetVbiosVersion, handle),
        "Compute capability": capability and "{}.{}".format(*capability),
        "Auto boost": boost and ("on" if boost[0] else "off"),
        "PCIe": generation and lanes and f"gen {generation} x{lanes}",
    }
    return Gpu(
        key=uuid or bus_id or unnamed.key,
        index=index,
        name=name,
        uuid=uuid,
        bus_id=bus_id,
        limits={name: value for name, value in limits.items() if value},
        details={name: value for name, value in details.items() if value},
        vendor=NVIDIA,
        driver=driver,
        cuda_version=cuda_version,
    )


def _slot_width(bus_id: str) -> int | None:
    """The lanes of the port that the card sits in. NVML pads the domain more than Linux does."""
    name = bus_id_in(bus_id) or bus_id
    return read_number(sysfs() / "bus/pci/devices" / name / "../max_link_width")


def _nvlink_capacity(handle: Handle) -> int | None:
    """MiB/s in one direction, over the links that are up."""
    links = range(nvml.NVML_NVLINK_MAX_LINKS)
    if not (up := [link for link in links if attempt(nvml.nvmlDeviceGetNvLinkState, handle, link)]):
        return None
    common = _field_value(handle, nvml.NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON)  # In older drivers.
    mb_s = common or _field_value(handle, nvml.NVML_FI_DEV_NVLINK_GET_SPEED, up[0])
    return mb_s and round(len(up) * mb_s * 1e6 / MIB)


def _field_value(handle: Handle, field: int, scope: int = 0) -> int | None:
    return field_values(handle, [(field, scope)]).get((field, scope))


class Virtualisation(NamedTuple):
    details: dict[str, str]
    licence_warning: str | None
    has_licences: bool


def virtualisation(handle: Handle) -> Virtualisation:
    mode = attempt(nvml.nvmlDeviceGetVirtualizationMode, handle)
    features = attempt(_licensable_features, handle) or []
    licence = "; ".join(map(_feature, features))
    details = {
        "Virtualisation": _MODES.get(mode or 0),
        # In a guest, the GPU is named after its type.
        "vGPU type": attempt(nvml.nvmlDeviceGetName, handle) if mode == _GUEST else None,
        GUESTS: attempt(_guests, handle) if mode == _HOST else None,
        "Licence": licence,
    }
    return Virtualisation(
        {name: text for name, text in details.items() if text},
        licence_warning=None if all(it.featureState for it in features) else licence,
        has_licences=bool(features) or mode in (_GUEST, _HOST),
    )


def _licensable_features(handle: Handle) -> list[Any]:
    answer = nvml.nvmlDeviceGetGridLicensableFeatures(handle)
    features = answer.gridLicensableFeatures[: answer.licensableFeaturesCount]
    return [it for it in features if answer.isGridLicenseSupported and it.featureEnabled]


def _feature(feature: Any) -> str:
    if not feature.featureState:
        return f"{feature.productName}: unlicensed, so the driver may limit its speed"
    expiry = feature.licenseExpiry
    until = f" until {expiry.year}-{expiry.month:02}-{expiry.day:02}"
    return f"{feature.productName}: licensed{until if expiry.status == _EXPIRY_IS_VALID else ''}"


def _guests(handle: Handle) -> str:
    kinds: Counter[str] = Counter()
    for guest in nvml.nvmlDeviceGetActiveVgpus(handle):
        name = nvml.nvmlVgpuTypeGetName(nvml.nvmlVgpuInstanceGetType(guest))
        licence = attempt(nvml.nvmlVgpuInstanceGetLicenseInfo, guest)
        state = "" if licence is None else " (licensed)" if licence.isLicensed else " (unlicensed)"
        kinds[name + state] += 1
    return ", ".join(f"{count} x {kind}" for kind, count in kinds.items()) or "none running"
