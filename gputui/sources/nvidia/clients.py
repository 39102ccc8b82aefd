"""The processes that use one GPU."""

import math
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pynvml as nvml

from gputui.model.processes import BOTH, COMPUTE, GRAPHICS, Usage
from gputui.sources.nvidia.calls import MIB, Handle, attempt, first_supported
from gputui.sources.processes import ProcessDirectory

InstanceKeys = Mapping[tuple[int, int], str]
"""By the ids of a MIG device's GPU instance and compute instance."""
MISREAD_WARNING = "drivers 535.43 to 535.86 garble all but the first process; upgrade the driver"
_MAX_PID = 2**31 - 1
# A process cannot come, go or grow without the GPU's memory showing it, so the list is read when
# that has changed. Their loads cost 2 ms, more than all else together, so they are read when the
# GPU's own has moved. Otherwise both are read now and then.
_LIST_EVERY_S = 4.5
_LOAD_JUMP_PCT = 20
_LOAD_EVERY_S = 4.5
_AGREES_WITHIN_PCT, _AGREEING_LOAD_EVERY_S = 5, 14.5
"""For a GPU's only process, whose load the GPU's own confirms."""
_LOAD_WINDOW_US = 1_000_000
_IDLE_BELOW_PCT = 5
_GPU_LOADS = "gpu_util_pct", "mem_util_pct", "enc_util_pct", "dec_util_pct"
_SHORTEST_MEAN_S = 0.9
_UNLISTED_MIB = 32
"""An H100 with one process has 8. A CUDA context takes hundreds."""


def garbles_processes(driver: str) -> bool:
    """These drivers write 32-byte entries where every other has 24."""
    version = re.match(r"535\.(\d+)", driver)
    return version is not None and 43 <= int(version[1]) <= 86


class _Loads(NamedTuple):
    sm: int | None = None
    memory: int | None = None
    encoder: int | None = None
    decoder: int | None = None


_AT_REST = _Loads(0, 0, 0, 0)


class Clients:
    def __init__(self, gpu: Handle, directory: ProcessDirectory, *, garbled: bool) -> None:
        self._gpu, self._directory, self._garbled = gpu, directory, garbled
        found = {COMPUTE: self._lister("Compute"), GRAPHICS: self._lister("Graphics")}
        self._listers = {kind: it for kind, it in found.items() if not isinstance(it, str)}
        self.missing = {} if self._listers else {"processes": str(found[COMPUTE])}
        self.complete = False
        """Whether the last list was all that the driver has."""
        self._memory: dict[tuple[int, str], int | None] = {}
        """MiB by PID and device."""
        self._kinds: dict[int, str] = {}
        self._listed: tuple[float, float | None] = 0.0, None
        self._loads: Mapping[int, _Loads] = {}
        self._load_calls = [
            "nvmlDeviceGetProcessUtilization",
            "nvmlDeviceGetProcessesUtilizationInfo",
        ]
        """The one that last answered comes first. On Blackwell, only the newer does."""
        self._asked: tuple[float, float, set[int]] = 0.0, 0.0, set()
        self._had_moved = False
        self._last_sample_us = 0

    def read(
        self, key: str, instance_keys: InstanceKeys, gpu: Mapping[str, float], span: float
    ) -> list[Usage]:
        """`gpu` has the whole GPU's latest readings, whose loads are means of `span` seconds."""
        now, used_mib = time.monotonic(), gpu.get("mem_used_mib")
        listed_at, used_then = self._listed
        is_steady = used_mib is not None and used_mib == used_then and self.complete
        if not is_steady or now - listed_at >= _LIST_EVERY_S:
            self._listed, self._memory = (now, used_mib), self._list(key, instance_keys)
        self._refresh_loads({pid for pid, _ in self._memory}, gpu, span)
        usages = []
        for (pid, device), mib in self._memory.items():
            process = self._directory.identify(pid)
            if self._garbled:
                process = replace(process, warning=MISREAD_WARNING)
            load, *others = self._loads.get(pid, _Loads())
            usages.append(Usage(process, device, mib, load, self._kinds.get(pid), *others))
        return usages

    def _list(self, key: str, instance_keys: InstanceKeys) -> dict[tuple[int, str], int | None]:
        """One row for each process and device, though both of NVML's lists may have it."""
        memory: dict[tuple[int, str], int | None] = {}
        lists = [attempt(lister) for lister in self._listers.values()]
        self.complete = bool(lists) and None not in lists
        self._kinds = {}
        for kind, entries in zip(self._listers, lists, strict=True):
            for entry in (entries or [])[: 1 if self._garbled else None]:
                self._kinds[entry.pid] = kind if self._kinds.get(entry.pid, kind) == kind else BOTH
                instance = entry.gpuInstanceId, entry.computeInstanceId
                place = entry.pid, instance_keys.get(instance, key)
                if 0 < entry.pid <= _MAX_PID and memory.get(place) is None:
                    used = entry.usedGpuMemory
                    memory[place] = None if used is None else round(used / MIB)
        return {place: memory[place] for place in sorted(memory)}

    def _lister(self, kind: str) -> Callable[[], list[Any]] | str:
        names = (f"nvmlDeviceGet{kind}RunningProcesses_v{version}" for version in (3, 2))
        return first_supported([partial(getattr(nvml, name), self._gpu) for name in names])

    def _refresh_loads(self, pids: set[int], gpu: Mapping[str, float], span: float) -> None:
        now, (asked_at, load_then, pids_then) = time.monotonic(), self._asked
        load = gpu.get("gpu_util_pct", 0.0)
        has_moved = abs(load - load_then) >= _LOAD_JUMP_PCT or pids != pids_then
        own = self._loads.get(min(pids, default=0), _Loads()).sm or 0
        agrees = len(pids) == 1 and abs(own - load) < _AGREES_WITHIN_PCT
        is_due = now - asked_at >= (_AGREEING_LOAD_EVERY_S if agrees else _LOAD_EVERY_S)
        # The answer at a change covers the time before it too.
        if has_moved or is_due or self._had_moved:
            self._asked, self._had_moved = (now, load, pids), has_moved
            if not pids:
                self._loads = {}
            elif span >= _SHORTEST_MEAN_S and (loads := self._evident_loads(gpu)):
                self._loads = dict.fromkeys(pids, loads)
            else:
                is_idle = "gpu_util_pct" in gpu and load < _IDLE_BELOW_PCT
                self._loads = self._find_loads(pids, is_idle=is_idle)

    def _evident_loads(self, gpu: Mapping[str, float]) -> _Loads | None:
        """Each process's, if the GPU is at rest or has only one.

        In a container the list may lack the others, but the GPU's memory would show them.
        """
        if not all(0 <= gpu.get(metric, -1) <= 100 for metric in _GPU_LOADS):
            return None
        loads, sizes = _Loads(*(round(gpu[it]) for it in _GPU_LOADS)), list(self._memory.values())
        unlisted = gpu.get("mem_used_mib", math.inf) - (sum(filter(None, sizes)) or -math.inf)
        is_alone = self.complete and len(sizes) == 1 and abs(unlisted) <= _UNLISTED_MIB
        return loads if is_alone or loads == _AT_REST else None

    def _find_loads(self, pids: set[int], *, is_idle: bool) -> dict[int, _Loads]:
        """The driver leaves out a process that did nothing, but some leave out all, or give junk.

        So absence means 0 only if the GPU is idle, or another process accounts for its load.
        """
        since = max(self._last_sample_us, time.time_ns() // 1000 - _LOAD_WINDOW_US)
        for call in self._load_calls:
            if (samples := attempt(self._load_samples, call, since)) is None:
                continue
            latest = {sample.pid: sample for sample in samples}
            loads = {pid: _loads_in(latest[pid]) if pid in latest else _AT_REST for pid in pids}
            if is_idle or any(it.sm for it in loads.values()):
                self._load_calls.sort(key=call.__ne__)
                self._last_sample_us = samples[-1].timeStamp if samples else since
                return loads
        return {}

    def _load_samples(self, call: str, since: int) -> list[Any]:
        try:
            samples = getattr(nvml, call)(self._gpu, since)
        except nvml.NVMLError as error:
            if error.value in (nvml.NVML_ERROR_NOT_FOUND, nvml.NVML_SUCCESS):
                return []
            raise
        return sorted(samples, key=lambda sample: sample.timeStamp)


def _loads_in(sample: Any) -> _Loads:
    loads = (getattr(sample, name, None) for name in ("smUtil", "memUtil", "encUtil", "decUtil"))
    return _Loads(*(None if load is None or load > 100 else load for load in loads))
