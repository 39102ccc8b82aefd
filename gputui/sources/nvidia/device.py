"""One open NVIDIA GPU: what it supports, worked out once, and how to read it."""

import re
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import pynvml as nvml

from gputui.model.catalogue import BUILT_IN, NOT_CHOSEN, PROCESSES
from gputui.model.samples import Readings
from gputui.model.system import Gpu, State, estimate_details
from gputui.sources.nvidia import readers
from gputui.sources.nvidia.calls import Handle, Reader, attempt, first_supported, read_all
from gputui.sources.nvidia.clients import MISREAD_WARNING, Clients, garbles_processes
from gputui.sources.nvidia.health import HealthReader
from gputui.sources.nvidia.identity import identify, virtualisation
from gputui.sources.nvidia.load import MeanLoad
from gputui.sources.nvidia.readers import (
    ACTIVITY_METRICS,
    LOAD_METRICS,
    MEMORY_METRICS,
    NVLINK_METRICS,
    PCIE_METRICS,
    POWER_METRICS,
)
from gputui.sources.protocol import Request, SlowReading, Unavailable

GPM_OFF = "GPM is switched off"
_NO_GPM = "needs GPM, which this GPU or driver lacks"
_UNIFIED = "unified memory: the GPU shares the host's RAM"
_NOT_READ = "not read on NVIDIA GPUs"
_ALWAYS = "gpu_util_pct", "mem_used_mib"
"""They are read even unasked, to tell that the GPU is there."""
CHECK_EVERY_S = 10.0
_Chosen = dict[tuple[str, ...], Reader]
_AVERAGED = frozenset(LOAD_METRICS + POWER_METRICS)


class Device:
    def __init__(self, handle: Handle, index: int, request: Request, key: str | None = None):
        self._handle, self._wanted = handle, request.wanted
        self._no_gpm = GPM_OFF if not request.gpm else None if readers.has_gpm(handle) else _NO_GPM
        self._quick: dict[str, _Chosen] = {}
        self._instance_keys: dict[tuple[int, int], str] = {}
        self._latest: Mapping[str, float] = {}
        self._instances, self._virtual = _find_instances(handle), virtualisation(handle)
        self._checked_at = time.monotonic()
        self.is_outdated = False
        """Its MIG instances or its licence have changed, and it should be opened again."""
        gpu = identify(handle, index)
        self._key = key or gpu.key
        garbled = garbles_processes(gpu.driver or "")
        clients = Clients(handle, request.directory, garbled=garbled)
        self._clients = {self._key: clients}
        in_mig_mode = self._instances is not None
        self.health = HealthReader(handle, in_mig_mode=in_mig_mode)
        self._unified = not in_mig_mode and _has_unified_memory(handle, gpu.name)
        missing = self._choose_readers(in_mig_mode)
        notes = {"Processes": MISREAD_WARNING} if garbled else {}
        estimates = {}
        if self._unified:
            missing["mem_total_mib"] = _UNIFIED
            notes["Memory"] = "unified"
            estimates["mem_used_mib"] = "the sum over the GPU's processes"
            notes |= estimate_details(estimates)
        elif "mem_used_mib" not in missing and not _has_memory_v2(handle):
            notes["Memory"] = "this driver counts what it reserves as used"
        parts = []
        for number, instance in (self._instances or {}).items():
            parts.append(self._open_instance(instance, index, number))
            if clients.missing:  # A container may ask only about its own instance.
                self._clients[parts[-1].key] = Clients(instance, request.directory, garbled=garbled)
        if all(it.missing for it in self._clients.values()):
            missing |= clients.missing
        self._load = MeanLoad(handle, self._kernel_load(missing))
        whole = replace(
            gpu,
            key=self._key,
            details={**gpu.details, **self._virtual.details, **notes},
            missing=missing,
            averaged=_AVERAGED,
            licence_warning=self._virtual.licence_warning,
            estimates=estimates,
        )
        self.gpus = (whole, *parts)

    @property
    def load_rate(self) -> int:
        power = self._quick[self._key].get(POWER_METRICS)
        is_instant = isinstance(power, readers.MeanPower) and not power.window_s
        return self._load.rate if self._load.needs_polls or is_instant else 1

    def read_load(self, interval: float) -> dict[str, float]:
        load, power = map(self._quick[self._key].get, (LOAD_METRICS, POWER_METRICS))
        values = dict(self._load.between_ticks(read_all([load]))) if load else {}
        if isinstance(power, readers.MeanPower):
            values.update(attempt(power.between_ticks, interval) or {})
        return values

    def read(self) -> Readings:
        readings = {key: read_all(chosen.values()) for key, chosen in self._quick.items()}
        if self._quick[self._key] and not any(readings.values()):
            raise Unavailable(State.LOST)
        self._latest = values = readings[self._key]
        values |= self._load.means(values)
        return readings

    def read_slow(self) -> SlowReading:
        self._look_for_changes()
        values = read_all(self._slow.values())
        if not (PROCESSES in self._wanted or (self._unified and "mem_used_mib" in self._wanted)):
            return SlowReading({self._key: values}, ())
        usages = [
            usage
            for key, clients in self._clients.items()
            for usage in clients.read(key, self._instance_keys, self._latest, self._load.span)
        ]
        sizes = [usage.mem_used_mib for usage in usages if usage.mem_used_mib is not None]
        if self._unified and self._clients[self._key].complete and len(sizes) == len(usages):
            values["mem_used_mib"] = sum(sizes)
        return SlowReading({self._key: values}, usages)

    def _look_for_changes(self) -> None:
        can_change = self._instances is not None or self._virtual.has_licences
        if can_change and time.monotonic() - self._checked_at >= CHECK_EVERY_S:
            self._checked_at = time.monotonic()
            instances = (_find_instances(self._handle) or {}).values()
            uuids = [attempt(nvml.nvmlDeviceGetUUID, instance) for instance in instances]
            self.is_outdated = (
                uuids != [gpu.uuid for gpu in self.gpus[1:]]
                or virtualisation(self._handle) != self._virtual
            )

    def _choose(self, candidates: readers.Candidates, missing: dict[str, str]) -> _Chosen:
        """The readers that work on this GPU. Notes in `missing` why the others do not."""
        chosen = {}
        for metrics, ways in candidates.items():
            if not any(metric in self._wanted or metric in _ALWAYS for metric in metrics):
                missing |= dict.fromkeys(metrics, NOT_CHOSEN)
            elif isinstance(found := first_supported(ways), str):
                missing |= dict.fromkeys(metrics, found)
            else:
                chosen[metrics] = found
        return chosen

    def _choose_readers(self, in_mig_mode: bool) -> dict[str, str]:
        candidates = dict(readers.quick_candidates(self._handle))
        if self._unified:
            del candidates[MEMORY_METRICS]
        missing: dict[str, str] = {}
        quick = self._choose(candidates, missing)
        if POWER_METRICS in quick:
            quick[POWER_METRICS] = readers.MeanPower(self._handle, quick[POWER_METRICS])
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
        self._quick[self._key], self._slow = quick, self._choose(slow_candidates, missing)
        read = set(MEMORY_METRICS).union(*quick, *self._slow)
        return {m: _NOT_READ for m in BUILT_IN.gpu if m not in read and m not in missing} | missing

    def _gpm_reader(self, metrics: Collection[str], instance_id: int | None = None) -> Reader | str:
        if not (metrics := [metric for metric in metrics if metric in self._wanted]):
            return NOT_CHOSEN
        if self._no_gpm:
            return self._no_gpm
        reader = attempt(readers.GpmReader, self._handle, metrics, instance_id)
        return first_supported([reader]) if reader else _NO_GPM

    def _kernel_load(self, missing: Collection[str]) -> Callable[[], float | None] | None:
        for reader in self._quick[self._key].values():
            if isinstance(reader, readers.GpmReader) and set(ACTIVITY_METRICS).isdisjoint(missing):
                return reader.kernel_load
        return None

    def _open_instance(self, handle: Handle, index: int, number: int) -> Gpu:
        gpu = identify(handle, index, number)
        missing: dict[str, str] = {}
        chosen = self._choose(readers.memory_candidates(handle), missing)
        gpm: Reader | str = _NO_GPM
        if (instance_id := attempt(nvml.nvmlDeviceGetGpuInstanceId, handle)) is not None:
            compute_id = attempt(nvml.nvmlDeviceGetComputeInstanceId, handle) or 0
            self._instance_keys[instance_id, compute_id] = gpu.key
            gpm = self._gpm_reader(ACTIVITY_METRICS, instance_id)
        if isinstance(gpm, str):
            missing |= dict.fromkeys(ACTIVITY_METRICS, gpm)
        else:
            chosen[ACTIVITY_METRICS] = gpm
        self._quick[gpu.key] = chosen
        others = (m for m in BUILT_IN.gpu if m not in MEMORY_METRICS + ACTIVITY_METRICS)
        unmeasured = dict.fromkeys(others, "not measured for a MIG instance")
        return replace(gpu, missing=unmeasured | missing)


def _find_instances(handle: Handle) -> dict[int, Handle] | None:
    """None if MIG is off."""
    if not (attempt(nvml.nvmlDeviceGetMigMode, handle) or [0])[0]:
        return None
    numbers = range(attempt(nvml.nvmlDeviceGetMaxMigDeviceCount, handle) or 0)
    found = {n: attempt(nvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, n) for n in numbers}
    return {number: instance for number, instance in found.items() if instance}


def _has_unified_memory(handle: Handle, name: str) -> bool:
    """Some drivers answer for these chips, but with the figures of the host's RAM."""
    if re.search(r"\b(GB10|Orin|Thor|Xavier|Tegra)\b", name):
        return True
    found = first_supported(readers.memory_candidates(handle)[MEMORY_METRICS])
    return isinstance(found, str) and found.startswith("not supported")


def _has_memory_v2(handle: Handle) -> bool:
    return attempt(nvml.nvmlDeviceGetMemoryInfo, handle, nvml.nvmlMemory_v2) is not None
