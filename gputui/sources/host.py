"""CPU, RAM, network and disk."""

import time
from collections.abc import Callable

from gputui.sources.host_counters import Cores, Traffic, host_counters
from gputui.sources.roots import UNREADABLE
from gputui.sources.ssh_latency import SshLatency

_MIB = 2**20


class HostSource:
    def __init__(self) -> None:
        self._counters = host_counters()
        self._cores: Cores = []
        network = _Rates(self._counters.network, "net_rx_mib_s", "net_tx_mib_s")
        disks = _Rates(self._counters.disks, "disk_read_mib_s", "disk_write_mib_s")
        self._parts = self._cpu, self._ram, network.read, disks.read, SshLatency().read

    def read(self) -> dict[str, float]:
        """Rates are since the last call, so the first has none."""
        values: dict[str, float] = {}
        for part in self._parts:
            try:
                values |= part()
            except UNREADABLE:
                continue
        return values

    def _cpu(self) -> dict[str, float]:
        before, self._cores = self._cores, self._counters.cores()
        loads = []
        for (busy, idle), (busy_before, idle_before) in zip(self._cores, before, strict=False):
            worked = max(0.0, busy - busy_before)
            if passed := worked + max(0.0, idle - idle_before):
                loads.append(100 * worked / passed)
        if not loads:
            return {}
        return {"cpu_pct": sum(loads) / len(loads), "cpu_busiest_core_pct": max(loads)}

    def _ram(self) -> dict[str, float]:
        available, total = self._counters.ram()
        return {"ram_used_mib": (total - available) / _MIB, "ram_total_mib": total / _MIB}


class _Rates:
    """From byte counters, of devices that may come, go or be reset."""

    def __init__(self, counters: Callable[[], Traffic], inward: str, outward: str) -> None:
        self._counters, self._inward, self._outward = counters, inward, outward
        self._before: Traffic = {}
        self._time = 0.0

    def read(self) -> dict[str, float]:
        # Not `monotonic`, which on Windows may move in steps of 16 ms.
        now, counters = time.perf_counter(), self._counters()
        before, seconds = self._before, now - self._time
        self._before, self._time = counters, now
        rates: dict[str, float] = {}
        for name, (inward, outward) in counters.items():
            if (old := before.get(name)) and inward >= old[0] and outward >= old[1]:
                for metric, step in (
                    (self._inward, inward - old[0]),
                    (self._outward, outward - old[1]),
                ):
                    rates[metric] = rates.get(metric, 0.0) + step / _MIB / seconds
        return rates
