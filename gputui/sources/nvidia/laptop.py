"""A GPU that sleeps when idle. NVML wakes it, and keeps it awake for as long as it is loaded."""

import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pynvml as nvml

from gputui.model.metrics import METRIC_GROUPS
from gputui.model.samples import Readings
from gputui.model.system import Gpu, State
from gputui.sources.nvidia.device import Device, open_handle
from gputui.sources.pci import device_name
from gputui.sources.protocol import Request, SlowReading, Unavailable
from gputui.sources.sleep import Sleep

USUAL_DELAY_S = 20.0
"""A guess on the long side: the driver does not publish it."""
_IN_USE_FROM_MIB = 200
"""With less, the driver switches the memory off. A CUDA context holds more."""


class LaptopSource:
    """It watches for no driver events, since waiting for them would keep NVML loaded."""

    def __init__(self, folder: Path, sleep: Sleep, request: Request) -> None:
        self._sleep, self._request = sleep, request
        self._lock = threading.Lock()
        self._device: Device | None = None
        self._key = folder.name if sleep.is_suspended else None
        """Its UUID cannot be had without waking it, and a key must never change."""
        unread = dict.fromkeys(METRIC_GROUPS["activity"], "the GPU has not been awake yet")
        name = device_name(folder)
        self.gpus: tuple[Gpu, ...] = (
            replace(Gpu.unidentified(0), name=name, bus_id=folder.name, missing=unread),
        )
        if self._key:
            self.gpus = (replace(self.gpus[0], key=self._key),)

    def read(self) -> Readings:
        try:
            if self._sleep.forbids_reading():
                raise Unavailable(State.ASLEEP)
            readings = (self._device or self._open()).read()
        except Unavailable:
            self._close()
            raise
        values = readings[self.gpus[0].key]
        in_use = values.get("gpu_util_pct") != 0 or values.get("mem_used_mib", 0) > _IN_USE_FROM_MIB
        self._sleep.note(idle=not in_use)
        return readings

    def read_slow(self) -> SlowReading:
        with self._lock:
            return self._device.read_slow() if self._device else SlowReading({}, ())

    def _open(self) -> Device:
        try:
            nvml.nvmlInit()
        except nvml.NVMLError as error:
            denied = error.value == nvml.NVML_ERROR_NO_PERMISSION
            raise Unavailable(State.DENIED if denied else State.LOST) from error
        try:
            device = Device(open_handle(0), 0, self._request, key=self._key)
        except BaseException:
            shut_down()
            raise
        self._device, self.gpus, self._key = device, device.gpus, device.gpus[0].key
        return device

    def _close(self) -> None:
        with self._lock:
            if self._device:
                self._device = None
                shut_down()


def shut_down() -> None:
    with suppress(nvml.NVMLError):
        nvml.nvmlShutdown()
