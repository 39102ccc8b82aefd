"""XID and ECC errors, each reported as it happens, and what earlier ones have left behind."""

import ctypes
import queue
import threading
import time
from contextlib import suppress

import pynvml as nvml

from gputui.model.annotations import CORRECTED, ECC, UNCORRECTABLE, UNHEALTHY, XID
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
_XID_MEANINGS = {
    13: "a program faulted on the GPU",
    31: "a program used a bad GPU memory address",
    43: "a program was stopped after a fault",
    45: "the driver cleaned up after a program",
    48: "uncorrectable ECC error",
    63: "a memory row or page was marked for remapping",
    64: "remapping a memory row or page failed",
    74: "NVLink error",
    79: "the GPU has fallen off the bus",
    94: "contained memory error",
    95: "uncontained memory error",
    119: "the GPU's system processor timed out",
}
_RECOVERY_ACTION, _REMAP_PENDING, _REMAP_FAILED, _RETIREMENT_PENDING = 230, 144, 145, 31
_AILMENTS = (
    (_REMAP_FAILED, (1,), "repair", "a bad memory row could not be remapped"),
    (_RECOVERY_ACTION, (2, 7), "a reboot", "the driver asks for one"),
    (_REMAP_PENDING, (1,), "a reset", "a memory row waits to be remapped"),
    (_RETIREMENT_PENDING, (1,), "a reset", "a memory page waits to be retired"),
    (_RECOVERY_ACTION, (1, 4, 6), "a reset", "the driver asks for one"),
)
"""The worst first: an NVML field, its bad values, the remedy and why."""


def report_health(gpu: Handle, key: str, report: Report) -> None:
    """What the GPU needs before it is fit for work, if anything."""
    with suppress(nvml.NVMLError):
        ids = sorted({it[0] for it in _AILMENTS})
        fields = zip(ids, nvml.nvmlDeviceGetFieldValues(gpu, [(it, 0) for it in ids]), strict=False)
        known = {id_: it.value.uiVal for id_, it in fields if not it.nvmlReturn}
        for field, bad, remedy, why in _AILMENTS:
            if known.get(field) in bad:
                report(UNHEALTHY, f"needs {remedy} after an earlier fault: {why}", key)
                return


class DriverEvents:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._joining: queue.SimpleQueue[tuple[Handle, str]] = queue.SimpleQueue()
        self._keys: dict[int | None, str] = {}
        threading.Thread(target=self._listen, name="driver-events", daemon=True).start()

    def register(self, gpu: Handle, key: str) -> None:
        self._joining.put((gpu, key))

    def _listen(self) -> None:
        try:
            events = nvml.nvmlEventSetCreate()
        except nvml.NVMLError:
            return
        wait_ms = _SHORTEST_WAIT_MS
        while True:
            while not self._keys or not self._joining.empty():
                gpu, key = self._joining.get()
                wait_ms = _SHORTEST_WAIT_MS
                with suppress(nvml.NVMLError):
                    kinds = nvml.nvmlDeviceGetSupportedEventTypes(gpu) & _WANTED
                    nvml.nvmlDeviceRegisterEvents(gpu, kinds, events)
                    self._keys[_address(gpu)] = key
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
                code = event.eventData
                meaning = _XID_MEANINGS.get(code, "see NVIDIA's XID catalogue")
                self._report(XID, f"XID {code}: {meaning}", key_of_event, code)


def _uuid(gpu: Handle) -> str | None:
    """The key of a GPU whose event was pending before it joined."""
    with suppress(nvml.NVMLError, UnicodeDecodeError):
        return str(nvml.nvmlDeviceGetUUID(gpu))
    return None


def _address(gpu: Handle) -> int | None:
    return ctypes.cast(gpu, ctypes.c_void_p).value
