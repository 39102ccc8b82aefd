"""Finds the NVIDIA GPUs, opens them, and keeps trying those that cannot be opened."""

import re
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pynvml as nvml

from gputui.model.catalogue import BUILT_IN, XIDS
from gputui.model.samples import Readings
from gputui.model.system import DRIVER_DENIED, NVIDIA, Gpu, State
from gputui.sources.files import procfs, read_text, sysfs
from gputui.sources.nvidia.calls import Handle
from gputui.sources.nvidia.device import Device
from gputui.sources.nvidia.events import DriverEvents
from gputui.sources.pci import device_name
from gputui.sources.protocol import Discovery, Request, SlowReading, Unavailable
from gputui.sources.sleep import LOADS, Sleep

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
    nvml.NVML_ERROR_NO_PERMISSION: DRIVER_DENIED,
}
_JETSON = "this Jetson has no NVML (libnvidia-ml.so.1); a newer JetPack may have it"
_USUAL_DELAY_S = 20.0
"""A guess on the long side: the driver does not publish it."""
_IN_USE_FROM_MIB = 200
"""With less, the driver switches the memory off. A CUDA context holds more."""
_LONGEST_START_S = 60.0


def find_sources(request: Request) -> Discovery:
    """All of them, in NVML's order. None is opened yet."""
    devices = nvidia_devices()
    sleep = Sleep(devices[0], _USUAL_DELAY_S, request) if len(devices) == 1 else None
    if sleep and sleep.is_suspended:
        return Discovery([LaptopSource(devices[0], sleep, request)])
    try:
        nvml.nvmlInit()
        count = nvml.nvmlDeviceGetCount()
    except nvml.NVMLError as error:
        is_jetson = "nvidia,tegra" in read_text(sysfs() / "firmware/devicetree/base/compatible")
        if error.value == nvml.NVML_ERROR_LIBRARY_NOT_FOUND and is_jetson:
            return Discovery(problem=_JETSON)
        if error.value in _NO_DRIVER:
            return Discovery(problem=_NO_DRIVER[error.value])
        other = f"the NVIDIA driver did not start ({error}); see whether nvidia-smi works"
        return Discovery(problem=_BROKEN_DRIVER.get(error.value, other), driver_broken=True)
    if not count:
        return Discovery(problem="the NVIDIA driver is loaded, and reports no GPUs")
    if sleep and count == 1 and sleep.is_worth_pausing_for and not _never_suspends(devices[0]):
        _shut_down()
        return Discovery([LaptopSource(devices[0], sleep, request)])
    events, start = DriverEvents(request.report), _Start()
    return Discovery([NvidiaSource(index, request, events, start) for index in range(count)])


class _Start:
    """Without persistence mode, a GPU's first handle takes seconds, and holds up the other GPUs."""

    def __init__(self) -> None:
        self._waiting: list[None] = []
        self.moved = time.monotonic()

    @contextmanager
    def step(self) -> Iterator[None]:
        self.moved = time.monotonic()
        self._waiting.append(None)
        try:
            yield
        finally:
            self.moved = time.monotonic()
            self._waiting.pop()

    def over_for(self) -> float:
        is_waiting, seconds = bool(self._waiting), time.monotonic() - self.moved
        return 0.0 if is_waiting and seconds < _LONGEST_START_S else seconds


class NvidiaSource:
    def __init__(self, index: int, request: Request, events: DriverEvents, start: _Start) -> None:
        self._index, self._request, self._events = index, request, events
        self._start, self._is_new = start, True
        self.started_for = start.over_for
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

    def read_health(self, *, in_full: bool) -> Mapping[str, float]:
        if not (device := self._device):
            raise Unavailable(State.LOST)
        return device.health.read(in_full=in_full)

    def _open(self) -> Device:
        self._device = None
        # A lost GPU is opened at every tick, which must not excuse another's stall.
        start, self._is_new = self._start if self._is_new else _Start(), False
        handle = _open_handle(self._index, start)
        device = Device(handle, self._index, self._request)
        start.moved = time.monotonic()
        if self.gpus[0].uuid and not device.gpus[0].uuid:
            raise Unavailable(State.LOST)  # It must not come back under another key.
        self._device, self.gpus, self.load_rate = device, device.gpus, device.load_rate
        self._events.register(handle, device.gpus[0].key, partial(_note_unwatched, self))
        return device


class LaptopSource:
    """A GPU that sleeps when idle. NVML wakes it, and keeps it awake for as long as it is loaded.

    Also any other card that is found suspended, which is then read for good once it wakes.
    """

    def __init__(self, folder: Path, sleep: Sleep, request: Request) -> None:
        self._sleep, self._request = sleep, request
        self._lock, self._start = threading.Lock(), _Start()
        self.started_for = self._start.over_for
        self._device: Device | None = None
        self._events: DriverEvents | None = None
        self._key = folder.name if sleep.is_suspended else None
        """Its UUID cannot be had without waking it, and a key must never change."""
        unread = dict.fromkeys(BUILT_IN.group("activity"), "the GPU has not been awake yet")
        key = self._key or Gpu.unidentified(0).key
        gpu = Gpu(key, 0, device_name(folder), bus_id=folder.name, missing=unread, vendor=NVIDIA)
        self.gpus: tuple[Gpu, ...] = (gpu,)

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

    def read_health(self, *, in_full: bool) -> Mapping[str, float]:
        with self._lock:
            if not self._device:
                raise Unavailable(State.ASLEEP)
            return self._device.health.read(in_full=in_full)

    def _open(self) -> Device:
        with _opening(), self._start.step():
            nvml.nvmlInit()
        try:
            handle = _open_handle(0, self._start)
            device = Device(handle, 0, self._request, key=self._key)
        except BaseException:
            self._unload()
            raise
        self._device, self.gpus, self._key = device, device.gpus, device.gpus[0].key
        if not self._sleep.may_pause:  # Waiting for events keeps NVML loaded.
            self._events = self._events or DriverEvents(self._request.report)
            self._events.register(handle, self._key, partial(_note_unwatched, self))
        else:
            _note_unwatched(self, "watching for them would keep the GPU awake")
        return device

    def _close(self) -> None:
        with self._lock:
            if self._device:
                self._device = None
                self._unload()

    def _unload(self) -> None:
        if not self._events:
            _shut_down()


def _note_unwatched(source: NvidiaSource | LaptopSource, why: str) -> None:
    whole, *instances = source.gpus
    source.gpus = replace(whole, missing={**whole.missing, XIDS: why}), *instances


@contextmanager
def _opening() -> Iterator[None]:
    try:
        yield
    except nvml.NVMLError as error:
        denied = error.value == nvml.NVML_ERROR_NO_PERMISSION
        raise Unavailable(State.DENIED if denied else State.LOST) from error


def _open_handle(index: int, start: _Start) -> Handle:
    with _opening():
        with start.step():
            handle = nvml.nvmlDeviceGetHandleByIndex(index)
        nvml.nvmlDeviceGetIndex(handle)
    return handle


def _shut_down() -> None:
    with suppress(nvml.NVMLError):
        nvml.nvmlShutdown()


def nvidia_devices() -> list[Path]:
    """Without NVML, which would wake them."""
    return sorted((sysfs() / "bus/pci/drivers/nvidia").glob("*:*:*.*"))


def _never_suspends(device: Path) -> bool:
    """The kernel's count of time asleep may be from before this driver took the card."""
    power = read_text(procfs() / "driver/nvidia/gpus" / device.name / "power")
    return bool(re.search(r"Runtime D3 status:\s*(Disabled|Not supported)", power))
