"""CPU, RAM, network and disk."""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import psutil

from gputui.sources.roots import UNREADABLE, sysfs
from gputui.sources.ssh_latency import SshLatency

_MIB = 2**20
_INTERNAL = re.compile(r"lo0?$|Loopback Pseudo-Interface")
_PARTS_OF_OTHERS = "guest", "guest_nice", "interrupt", "dpc"
"""Linux counts the first two in user time as well, and Windows the others in system time."""
Counters = Mapping[str, tuple[int, int]]


class HostSource:
    def __init__(self) -> None:
        self._cores: list[tuple[float, float]] = []
        self._network = _Traffic(_network_counters, "net_rx_mib_s", "net_tx_mib_s")
        self._disk = _Traffic(_disk_counters, "disk_read_mib_s", "disk_write_mib_s")
        self._ssh = SshLatency()

    def read(self) -> dict[str, float]:
        """Rates are since the last call, so the first has none."""
        values: dict[str, float] = {}
        for part in (self._cpu, _ram, self._network.read, self._disk.read, self._ssh.read):
            with suppress(*UNREADABLE):
                values |= part()
        return values

    def _cpu(self) -> dict[str, float]:
        before, self._cores = self._cores, [_busy_and_idle(t) for t in psutil.cpu_times(True)]
        steps = [
            (max(0.0, busy - busy_before), max(0.0, idle - idle_before))
            for (busy, idle), (busy_before, idle_before) in zip(self._cores, before, strict=False)
        ]
        loads = [100 * busy / (busy + idle) for busy, idle in steps if busy + idle]
        if not loads:
            return {}
        return {"cpu_pct": sum(loads) / len(loads), "cpu_busiest_core_pct": max(loads)}


def _busy_and_idle(times: Any) -> tuple[float, float]:
    idle = times.idle + getattr(times, "iowait", 0)
    counted_twice = sum(getattr(times, name, 0) for name in _PARTS_OF_OTHERS)
    return sum(times) - counted_twice - idle, idle


def _ram() -> dict[str, float]:
    ram = psutil.virtual_memory()
    return {"ram_used_mib": (ram.total - ram.available) / _MIB, "ram_total_mib": ram.total / _MIB}


class _Traffic:
    """Rates from byte counters, of devices that may come, go or be reset."""

    def __init__(self, counters: Callable[[], Counters], inward: str, outward: str) -> None:
        self._counters = counters
        self._metrics = inward, outward
        self._before: Counters = {}
        self._time = 0.0

    def read(self) -> dict[str, float]:
        # Not `monotonic`, which on Windows may move in steps of 16 ms.
        now, counters = time.perf_counter(), self._counters()
        steps = [
            (inward - self._before[name][0], outward - self._before[name][1])
            for name, (inward, outward) in counters.items()
            if name in self._before
        ]
        seconds, self._time, self._before = now - self._time, now, counters
        totals = map(sum, zip(*(step for step in steps if min(step) >= 0), strict=True))
        return {
            metric: total / _MIB / seconds
            for metric, total in zip(self._metrics, totals, strict=False)
        }


def _network_counters() -> Counters:
    found = psutil.net_io_counters(pernic=True, nowrap=False)
    counters = {
        name: (n.bytes_recv, n.bytes_sent) for name, n in found.items() if not _INTERNAL.match(name)
    }
    return _hardware_only(counters, "class/net")


def _disk_counters() -> Counters:
    found = psutil.disk_io_counters(perdisk=True, nowrap=False)
    return _hardware_only(
        {name: (d.read_bytes, d.write_bytes) for name, d in found.items()}, "block"
    )


def _hardware_only(counters: Counters, folder: str) -> Counters:
    """Bridges, bonds, partitions and RAID count the same bytes again. A container has no other."""
    hardware = {name: pair for name, pair in counters.items() if _is_hardware(folder, name)}
    return hardware or counters


@lru_cache(maxsize=4096)
def _is_hardware(folder: str, name: str) -> bool:
    return (sysfs() / folder / name / "device").exists()
