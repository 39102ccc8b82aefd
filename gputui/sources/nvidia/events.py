"""XID and ECC errors, each reported as it happens."""

import ctypes
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pynvml as nvml

from gputui.model.annotations import CORRECTED, ECC, UNCORRECTABLE, XID
from gputui.model.faults import xid_text
from gputui.sources.nvidia.calls import Handle
from gputui.sources.protocol import Report

_SHORTEST_WAIT_MS, _LONGEST_WAIT_MS = 250, 16_000
"""A GPU can join only between two waits. Nearly all join at the start, so the waits grow."""
_RETRY_S = 1.0
_ECC_ERRORS = {
    nvml.nvmlEventTypeSingleBitEccError: ("corrected ECC error", CORRECTED),
    nvml.nvmlEventTypeDoubleBitEccError: ("uncorrectable ECC error", UNCORRECTABLE),
}
_WANTED = nvml.nvmlEventTypeXidCriticalError | sum(_ECC_ERRORS)
_Refused = Callable[[str], None]
"""Takes why a GPU's XIDs cannot be watched."""


class DriverEvents:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._joining: queue.SimpleQueue[tuple[Handle, str, _Refused]] = queue.SimpleQueue()
        self._keys: dict[int | None, str] = {}
        threading.Thread(target=self._listen, name="driver-events", daemon=True).start()

    def register(self, gpu: Handle, key: str, refused: _Refused) -> None:
        self._joining.put((gpu, key, refused))

    def _join(self, events: Any, gpu: Handle, key: str, refused: _Refused) -> None:
        try:
            kinds = nvml.nvmlDeviceGetSupportedEventTypes(gpu) & _WANTED
            if not kinds & nvml.nvmlEventTypeXidCriticalError:
                refused("the driver announces none for this GPU")
            nvml.nvmlDeviceRegisterEvents(gpu, kinds, events)
            self._keys[_address(gpu)] = key
        except nvml.NVMLError as error:
            refused(_refusal(error))

    def _listen(self) -> None:
        try:
            events = nvml.nvmlEventSetCreate()
        except nvml.NVMLError as error:
            while True:
                self._joining.get()[-1](_refusal(error))
        wait_ms = _SHORTEST_WAIT_MS
        while True:
            while not self._keys or not self._joining.empty():
                self._join(events, *self._joining.get())
                wait_ms = _SHORTEST_WAIT_MS
            try:
                event = nvml.nvmlEventSetWait_v2(events, wait_ms)
            except nvml.NVMLError as error:
                if error.value != nvml.NVML_ERROR_TIMEOUT:
                    time.sleep(_RETRY_S)
                wait_ms = min(2 * wait_ms, _LONGEST_WAIT_MS)
                continue
            key_of_event = self._keys.get(_address(event.device)) or _uuid(event.device)
            if event.eventType in _ECC_ERRORS:
                text, code = _ECC_ERRORS[event.eventType]
                self._report(ECC, text, key_of_event, code)
            else:
                self._report(XID, xid_text(event.eventData), key_of_event, event.eventData)


def _refusal(error: nvml.NVMLError) -> str:
    return f"the driver does not let them be watched ({error})"


def _uuid(gpu: Handle) -> str | None:
    """The key of a GPU whose event was pending before it joined."""
    with suppress(nvml.NVMLError, UnicodeDecodeError):
        return str(nvml.nvmlDeviceGetUUID(gpu))
    return None


def _address(gpu: Handle) -> int | None:
    return ctypes.cast(gpu, ctypes.c_void_p).value
