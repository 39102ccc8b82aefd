"""A GPU that sleeps when idle. NVML wakes it, and keeps it awake for as long as it is loaded."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pynvml as nvml

from gputui.model.catalogue import METRIC_GROUPS
from gputui.model.samples import Readings
from gputui.model.system import Gpu, State
from gputui.sources.nvidia.device import Device, open_handle
from gputui.sources.nvidia.events import DriverEvents
from gputui.sources.pci import device_name
from gputui.sources.protocol import Request, SlowReading, Unavailable
from gputui.sources.sleep import LOADS, Sleep

USUAL_DELAY_S = 20.0
"""A guess on the long side: the driver does not publish it."""
_IN_USE_FROM_MIB = 200
"""With less, the driver switches the memory off. A CUDA context holds more."""


class LaptopSource:
    """Also any other card that is found suspended, which is then read for good once it wakes."""

    def __init__(self, folder: Path, sleep: Sleep, request: Request) -> None:
        self._sleep, self._request = sleep, request
        self._lock = threading.Lock()
        self._device: Device | None = None
        self._events: DriverEvents | None = None
        self._key = folder.name if sleep.is_suspended else None
        """Its UUID cannot be had without waking it, and a key must never change."""
        unread = dict.fromkeys(METRIC_GROUPS["activity"], "the GPU has not been awake yet")
        name = device_name(folder)
        self.gpus: tuple[Gpu, ...] = (
            replace(Gpu.unidentified(0), name=name, bus_id=folder.name, missing=unread),
        )
        if self._key:
            self.gpus = (replace(self.gpus[0], key=self._key),)

    @property
    def load_rate(self) -> int:
        device = self._device
        return device.load_rate if device else 0

    def read_load(self, interval: float) -> Mapping[str, float]:
        with self._lock:
            return self._device.read_load(interval) if self._device else {}

    def read(self) -> Readings:
        try:
            if self._sleep.forbids_reading():
                self._close()
                return self._sleep.no_readings()
            readings = (self._device or self._open()).read()
        except Unavailable:
            self._close()
            raise
        values = readings[self.gpus[0].key]
        at_rest = "gpu_util_pct" in values and not any(map(values.get, LOADS))
        is_empty = values.get("mem_used_mib", 0) <= _IN_USE_FROM_MIB
        self._sleep.note(self.gpus[0].key, idle=at_rest and is_empty)
        if self._sleep.forbids_reading():  # The next call may come only after the pause.
            self._close()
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
            handle = open_handle(0)
            device = Device(handle, 0, self._request, key=self._key)
        except BaseException:
            self._let_go()
            raise
        self._device, self.gpus, self._key = device, device.gpus, device.gpus[0].key
        if not self._sleep.may_pause:  # Waiting for events keeps NVML loaded.
            self._events = self._events or DriverEvents(self._request.report)
            self._events.watch(handle, self._key)
        return device

    def _close(self) -> None:
        with self._lock:
            if self._device:
                self._device = None
                self._let_go()

    def _let_go(self) -> None:
        if not self._events:
            shut_down()


def shut_down() -> None:
    with suppress(nvml.NVMLError):
        nvml.nvmlShutdown()
