"""What does not change about a GPU. Some of it is slow to ask, so it is asked once."""

from dataclasses import replace

import pynvml as nvml

from gputui.model.system import NVIDIA, Gpu
from gputui.sources.nvidia.calls import MIB, Handle, attempt, field_value

# Usable MiB/s of one lane in one direction, by PCIe generation.
_LANE_MIB_S = {1: 238, 2: 477, 3: 939, 4: 1878, 5: 3756, 6: 7213}
_DRIVER_MODELS = {0: "WDDM", 1: "TCC", 2: "MCDM"}
_LINK_SPEED = 164
"""The field that newer drivers have in place of the speed common to all links."""


def identify(handle: Handle, index: int, instance: int | None = None) -> Gpu:
    uuid = attempt(nvml.nvmlDeviceGetUUID, handle)
    name = attempt(nvml.nvmlDeviceGetName, handle) or "NVIDIA GPU"
    unnamed = Gpu.unidentified(index, instance)
    if instance is not None:
        return replace(unnamed, key=uuid or unnamed.key, uuid=uuid, name=name, vendor=NVIDIA)
    bus_id = attempt(lambda: nvml.nvmlDeviceGetPciInfo(handle).busId)
    generation = attempt(nvml.nvmlDeviceGetMaxPcieLinkGeneration, handle)
    lanes = attempt(nvml.nvmlDeviceGetMaxPcieLinkWidth, handle)
    limits = {
        "sm_clock_max_mhz": attempt(nvml.nvmlDeviceGetMaxClockInfo, handle, nvml.NVML_CLOCK_SM),
        "mem_clock_max_mhz": attempt(nvml.nvmlDeviceGetMaxClockInfo, handle, nvml.NVML_CLOCK_MEM),
        "temp_slowdown_c": attempt(
            nvml.nvmlDeviceGetTemperatureThreshold, handle, nvml.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN
        ),
        "temp_max_operating_c": _max_operating_temperature(handle),
        "nvlink_max_mib_s": _nvlink_capacity(handle),
        "pcie_max_mib_s": _LANE_MIB_S.get(generation or 0, 0) * (lanes or 0),
        "pcie_link_gen_max": generation,
        "pcie_link_width_max": lanes,
        "mem_reserved_mib": attempt(
            lambda: nvml.nvmlDeviceGetMemoryInfo(handle, nvml.nvmlMemory_v2).reserved // MIB
        ),
    }
    driver = attempt(nvml.nvmlSystemGetDriverVersion) or None
    cuda = attempt(nvml.nvmlSystemGetCudaDriverVersion)
    cuda_version = f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None
    details = {
        "Driver": driver,
        "CUDA": cuda_version,
        **_details(handle),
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


def _max_operating_temperature(handle: Handle) -> int | None:
    """The driver lowers the clocks from here, before the hardware does."""
    kind = nvml.NVML_TEMPERATURE_THRESHOLD_GPU_MAX
    return attempt(nvml.nvmlDeviceGetTemperatureThreshold, handle, kind)


def _nvlink_capacity(handle: Handle) -> int | None:
    """MiB/s in one direction, over the links that are up."""
    links = range(nvml.NVML_NVLINK_MAX_LINKS)
    if not (up := [link for link in links if attempt(nvml.nvmlDeviceGetNvLinkState, handle, link)]):
        return None
    mb_s = field_value(handle, nvml.NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON) or field_value(
        handle, _LINK_SPEED, up[0]
    )
    return mb_s and round(len(up) * mb_s * 1e6 / MIB)


def _details(handle: Handle) -> dict[str, str | None]:
    capability = attempt(nvml.nvmlDeviceGetCudaComputeCapability, handle)
    boost = attempt(nvml.nvmlDeviceGetAutoBoostedClocksEnabled, handle)
    model = attempt(nvml.nvmlDeviceGetCurrentDriverModel, handle)
    return {
        "Driver model": None if model is None else _DRIVER_MODELS.get(model),
        "VBIOS": attempt(nvml.nvmlDeviceGetVbiosVersion, handle),
        "Compute capability": capability and "{}.{}".format(*capability),
        "Auto boost": boost and ("on" if boost[0] else "off"),
    }
