"""Finds the NVIDIA GPUs, and keeps trying those that cannot be opened."""

import sys
from collections.abc import Mapping

import pynvml as nvml

from gputui.model.samples import Readings
from gputui.model.system import Gpu, State
from gputui.sources.nvidia.device import Device, open_handle
from gputui.sources.nvidia.events import DriverEvents
from gputui.sources.nvidia.laptop import USUAL_DELAY_S, LaptopSource, shut_down
from gputui.sources.nvidia.sysfs import is_jetson, never_suspends, nvidia_devices
from gputui.sources.protocol import Discovery, Request, SlowReading, Unavailable
from gputui.sources.sleep import Sleep

_NO_DRIVER = {
    nvml.NVML_ERROR_LIBRARY_NOT_FOUND: (
        "the NVIDIA driver's library (libnvidia-ml.so.1) is not installed; "
        "a container needs --gpus all"
        if sys.platform == "linux"
        else "the NVIDIA driver is not installed"
    ),
    nvml.NVML_ERROR_DRIVER_NOT_LOADED: "the NVIDIA driver is installed but not loaded",
}
_BROKEN_DRIVER = {
    nvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: (
        "driver/library version mismatch: the NVIDIA driver was upgraded while it was loaded; "
        "reboot, or reload the nvidia kernel modules"
    ),
    nvml.NVML_ERROR_NO_PERMISSION: (
        "no permission to use the NVIDIA driver; ask for access to /dev/nvidiactl"
    ),
}
_JETSON = "this Jetson has no NVML (libnvidia-ml.so.1); a newer JetPack may have it"


def find_sources(request: Request) -> Discovery:
    """All of them, in NVML's order. None is opened yet."""
    devices = nvidia_devices()
    sleep = Sleep(devices[0], USUAL_DELAY_S, request) if len(devices) == 1 else None
    if sleep and sleep.is_suspended:
        return Discovery([LaptopSource(devices[0], sleep, request)])
    try:
        nvml.nvmlInit()
        count = nvml.nvmlDeviceGetCount()
    except nvml.NVMLError as error:
        if error.value == nvml.NVML_ERROR_LIBRARY_NOT_FOUND and is_jetson():
            return Discovery(problem=_JETSON)
        if error.value in _NO_DRIVER:
            return Discovery(problem=_NO_DRIVER[error.value])
        other = f"the NVIDIA driver did not start ({error}); see whether nvidia-smi works"
        return Discovery(problem=_BROKEN_DRIVER.get(error.value, other), driver_broken=True)
    if not count:
        return Discovery(problem="the NVIDIA driver is loaded, and reports no GPUs")
    if sleep and count == 1 and sleep.is_worth_pausing_for and not never_suspends(devices[0]):
        shut_down()
        return Discovery([LaptopSource(devices[0], sleep, request)])
    events = DriverEvents(request.report)
    return Discovery([NvidiaSource(index, request, events) for index in range(count)])


class NvidiaSource:
    def __init__(self, index: int, request: Request, events: DriverEvents) -> None:
        self._index, self._request, self._events = index, request, events
        self._device: Device | None = None
        self.gpus: tuple[Gpu, ...] = (Gpu.unidentified(index),)
        self.load_rate = 0

    def read_load(self, interval: float) -> Mapping[str, float]:
        device = self._device
        return device.read_load(interval) if device else {}

    def read(self) -> Readings:
        device = self._device
        if device is None or device.is_outdated:
            device = self._open()
        try:
            return device.read()
        except Unavailable:
            self._device = None
            raise

    def read_slow(self) -> SlowReading:
        device = self._device
        return device.read_slow() if device else SlowReading({}, ())

    def _open(self) -> Device:
        self._device = None
        handle = open_handle(self._index)
        device = Device(handle, self._index, self._request)
        if self.gpus[0].uuid and not device.gpus[0].uuid:
            raise Unavailable(State.LOST)  # It must not come back under another key.
        self._device, self.gpus, self.load_rate = device, device.gpus, device.load_rate
        self._events.watch(handle, device.gpus[0].key)
        return device
