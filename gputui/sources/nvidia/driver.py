"""Finds the NVIDIA GPUs, and keeps trying those that cannot be opened."""

from collections.abc import Collection

import pynvml as nvml

from gputui.model.samples import Readings
from gputui.model.system import Gpu, State
from gputui.sources.nvidia.device import Device
from gputui.sources.nvidia.events import DriverEvents, Report
from gputui.sources.processes import ProcessDirectory
from gputui.sources.protocol import Discovery, SlowReading, Unavailable

_NO_DRIVER = {
    nvml.NVML_ERROR_LIBRARY_NOT_FOUND: (
        "the NVIDIA driver's library (libnvidia-ml.so.1) is not installed; "
        "a container needs --gpus all"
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


def discover(
    indices: Collection[int] | None, directory: ProcessDirectory, report: Report, *, gpm: bool
) -> Discovery:
    try:
        nvml.nvmlInit()
        count = nvml.nvmlDeviceGetCount()
    except nvml.NVMLError as error:
        if error.value in _NO_DRIVER:
            return Discovery(problem=_NO_DRIVER[error.value])
        other = f"the NVIDIA driver did not start ({error}); see whether nvidia-smi works"
        return Discovery(problem=_BROKEN_DRIVER.get(error.value, other), driver_broken=True)
    if not count:
        return Discovery(problem="the NVIDIA driver is loaded, and reports no GPUs")
    events = DriverEvents(report)
    chosen = [index for index in range(count) if indices is None or index in indices]
    return Discovery([NvidiaSource(index, directory, events, gpm=gpm) for index in chosen])


class NvidiaSource:
    def __init__(self, index: int, directory: ProcessDirectory, events: DriverEvents, *, gpm: bool):
        self._index, self._directory, self._events, self._gpm = index, directory, events, gpm
        self._device: Device | None = None
        self.gpus: tuple[Gpu, ...] = (Gpu.unidentified(index),)

    def read(self) -> Readings:
        device = self._device or self._open()
        try:
            return device.read()
        except Unavailable:
            self._device = None
            raise

    def read_slow(self) -> SlowReading:
        device = self._device
        return device.read_slow() if device else SlowReading({}, ())

    def _open(self) -> Device:
        try:
            handle = nvml.nvmlDeviceGetHandleByIndex(self._index)
            nvml.nvmlDeviceGetIndex(handle)
        except nvml.NVMLError as error:
            denied = error.value == nvml.NVML_ERROR_NO_PERMISSION
            raise Unavailable(State.DENIED if denied else State.LOST) from error
        device = Device(handle, self._index, self._directory, gpm=self._gpm)
        if self.gpus[0].uuid and not device.gpus[0].uuid:
            raise Unavailable(State.LOST)  # It must not come back under another key.
        self._device, self.gpus = device, device.gpus
        self._events.watch(handle, device.gpus[0].key)
        return device
