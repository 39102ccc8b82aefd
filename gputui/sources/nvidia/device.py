"""One open NVIDIA GPU: what it supports, worked out once, and how to read it."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import pynvml as nvml

from gputui.model.metrics import GPU_METRICS
from gputui.model.samples import Readings
from gputui.model.system import Gpu, State
from gputui.sources.nvidia import readers
from gputui.sources.nvidia.calls import Handle, Reader, attempt, first_supported, read_all
from gputui.sources.nvidia.clients import MISREAD_WARNING, Clients, garbles_processes
from gputui.sources.nvidia.gpm import ACTIVITY_METRICS, GpmReader, has_gpm
from gputui.sources.nvidia.identity import identify
from gputui.sources.nvidia.readers import MEMORY_METRICS, NVLINK_METRICS, PCIE_METRICS
from gputui.sources.processes import ProcessDirectory
from gputui.sources.protocol import SlowReading, Unavailable

GPM_OFF = "GPM is switched off"
_NO_GPM = "needs GPM, which this GPU or driver lacks"
_UNIFIED = "unified memory: the GPU shares the host's RAM"
_NEVER = dict.fromkeys(("mem_shared_mib", "temp_hotspot_c", "fan_rpm"), "not read on NVIDIA GPUs")


class Device:
    def __init__(self, handle: Handle, index: int, directory: ProcessDirectory, *, gpm: bool):
        self._handle = handle
        self._no_gpm = GPM_OFF if not gpm else None if has_gpm(handle) else _NO_GPM
        self._quick: dict[str, list[Reader]] = {}
        self._instance_keys: dict[int, str] = {}
        self._load = 0.0
        gpu = identify(handle, index)
        self._key = gpu.key
        garbled = garbles_processes(gpu.details.get("Driver", ""))
        self._clients = Clients(handle, directory, garbled=garbled)
        in_mig_mode = bool((attempt(nvml.nvmlDeviceGetMigMode, handle) or [0])[0])
        missing = _NEVER | self._choose_readers(in_mig_mode) | self._clients.missing
        notes = {"Processes": MISREAD_WARNING} if garbled else {}
        self._unified = not in_mig_mode and missing.get("mem_used_mib", "").startswith("not supp")
        if self._unified:
            del missing["mem_used_mib"]
            missing["mem_total_mib"] = _UNIFIED
            notes["Memory"] = "unified; the figure is the sum over GPU processes"
        elif "mem_used_mib" not in missing and not _has_memory_v2(handle):
            notes["Memory"] = "this driver counts what it reserves as used"
        if "power_w" not in missing:
            notes["Power"] = "NVML's power usage; energy is its integral"
        gpu = replace(gpu, missing=missing, details={**gpu.details, **notes})
        self.gpus = (gpu, *(self._open_instances(index) if in_mig_mode else ()))

    def read(self) -> Readings:
        readings = {key: read_all(chosen) for key, chosen in self._quick.items()}
        if self._quick[self._key] and not any(readings.values()):
            raise Unavailable(State.LOST)
        self._load = readings[self._key].get("gpu_util_pct", 0.0)
        return readings

    def read_slow(self) -> SlowReading:
        usages = self._clients.read(self._key, self._instance_keys, self._load)
        values = read_all(self._slow)
        sizes = [usage.mem_used_mib for usage in usages if usage.mem_used_mib is not None]
        if self._unified and self._clients.complete and len(sizes) == len(usages):
            values["mem_used_mib"] = sum(sizes)
        return SlowReading({self._key: values}, usages)

    def _choose_readers(self, in_mig_mode: bool) -> dict[str, str]:
        quick, missing = readers.choose(readers.quick_candidates(self._handle))
        if in_mig_mode:
            missing = {
                metric: "not measured under MIG" if metric.endswith("util_pct") else reason
                for metric, reason in missing.items()
            }
        slow_candidates = dict(readers.slow_candidates(self._handle))
        has_nvlink = attempt(nvml.nvmlDeviceGetNvLinkState, self._handle, 0) is not None
        from_gpm = ACTIVITY_METRICS + PCIE_METRICS + (NVLINK_METRICS if has_nvlink else ())
        if isinstance(gpm := self._gpm_reader(from_gpm), str):
            missing |= dict.fromkeys(ACTIVITY_METRICS, gpm)
        else:
            quick[from_gpm] = gpm
            slow_candidates = {m: r for m, r in slow_candidates.items() if m[0] not in from_gpm}
        slow, missing_slow = readers.choose(slow_candidates)
        self._quick[self._key], self._slow = list(quick.values()), list(slow.values())
        return missing | missing_slow

    def _gpm_reader(self, metrics: Collection[str], instance_id: int | None = None) -> Reader | str:
        if self._no_gpm:
            return self._no_gpm
        reader = attempt(GpmReader, self._handle, metrics, instance_id)
        return first_supported([reader]) if reader else _NO_GPM

    def _open_instances(self, index: int) -> list[Gpu]:
        found = []
        for number in range(attempt(nvml.nvmlDeviceGetMaxMigDeviceCount, self._handle) or 0):
            if handle := attempt(nvml.nvmlDeviceGetMigDeviceHandleByIndex, self._handle, number):
                gpu = identify(handle, index, number)
                found.append(replace(gpu, missing=self._choose_instance_readers(handle, gpu.key)))
        return found

    def _choose_instance_readers(self, handle: Handle, key: str) -> Mapping[str, str]:
        chosen, missing = readers.choose(readers.memory_candidates(handle))
        gpm: Reader | str = _NO_GPM
        if (instance_id := attempt(nvml.nvmlDeviceGetGpuInstanceId, handle)) is not None:
            self._instance_keys.setdefault(instance_id, key)
            gpm = self._gpm_reader(ACTIVITY_METRICS, instance_id)
        if isinstance(gpm, str):
            missing |= dict.fromkeys(ACTIVITY_METRICS, gpm)
        else:
            chosen[ACTIVITY_METRICS] = gpm
        self._quick[key] = list(chosen.values())
        others = (m for m in GPU_METRICS if m not in MEMORY_METRICS + ACTIVITY_METRICS)
        return dict.fromkeys(others, "not measured for a MIG instance") | missing


def _has_memory_v2(handle: Handle) -> bool:
    return attempt(nvml.nvmlDeviceGetMemoryInfo, handle, nvml.nvmlMemory_v2) is not None
