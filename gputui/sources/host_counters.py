"""The host's raw counters. On Linux they come from /proc, at a third of psutil's cost."""

import re
import sys
from collections.abc import Mapping
from functools import lru_cache

import psutil

from gputui.sources.roots import procfs, read_text, sysfs

Cores = list[tuple[float, float]]
"""Each one's busy and idle time."""
Traffic = Mapping[str, tuple[int, int]]
"""Bytes inward and outward, by device."""

_LOOPBACK = re.compile(r"lo0?$|Loopback Pseudo-Interface")
_RAM = re.compile(rb"MemTotal: *(\d+).*\nMemFree: *(\d+).*\nMemAvailable: *(\d+)")
_SECTOR_BYTES = 512


class PortableCounters:
    def cores(self) -> Cores:
        # Windows counts interrupts and deferred calls in system time as well.
        return [
            (times.user + times.system + getattr(times, "nice", 0), times.idle)
            for times in psutil.cpu_times(percpu=True)
        ]

    def ram(self) -> tuple[int, int]:
        """Bytes available, and in all."""
        ram = psutil.virtual_memory()
        return ram.available, ram.total

    def network(self) -> Traffic:
        found = psutil.net_io_counters(pernic=True, nowrap=False).items()
        return {
            name: (it.bytes_recv, it.bytes_sent) for name, it in found if not _LOOPBACK.match(name)
        }

    def disks(self) -> Traffic:
        found = psutil.disk_io_counters(perdisk=True, nowrap=False).items()
        return {name: (it.read_bytes, it.write_bytes) for name, it in found}


class LinuxCounters(PortableCounters):
    def __init__(self) -> None:
        self._proc = str(procfs())

    def cores(self) -> Cores:
        cores: Cores = []
        for line in self._read("stat").partition(b"\nintr")[0].split(b"\n")[1:]:
            if line.startswith(b"cpu"):
                # Guests' time, which follows, is part of user time already.
                user, nice, system, idle, iowait, irq, soft, steal = map(int, line.split()[1:9])
                cores.append((user + nice + system + irq + soft + steal, idle + iowait))
        return cores

    def ram(self) -> tuple[int, int]:
        if not (found := _RAM.match(self._read("meminfo"))):
            return super().ram()  # It works out what is available, where the kernel does not.
        total, free, available = map(int, found.groups())
        # LXC can mix the host's figure with the container's.
        return 1024 * (free if available > total else available), 1024 * total

    def network(self) -> Traffic:
        lines = (line.rpartition(b":") for line in self._read("net/dev").splitlines()[2:])
        rows = {name.strip(): numbers.split() for name, _, numbers in lines}
        rows.pop(b"lo", None)
        return _hardware_only(rows, "class/net", (0, 8), 1)

    def disks(self) -> Traffic:
        rows = {row[2]: row for row in map(bytes.split, self._read("diskstats").splitlines())}
        return _hardware_only(rows, "block", (5, 9), _SECTOR_BYTES)

    def _read(self, name: str) -> bytes:
        with open(f"{self._proc}/{name}", "rb", buffering=0) as file:  # noqa: PTH123 (slower)
            return file.readall()


def _hardware_only(
    rows: Mapping[bytes, list[bytes]], folder: str, columns: tuple[int, int], unit: int
) -> Traffic:
    """Bridges, bonds, partitions and RAID count the same bytes again. A container has no other."""
    inward, outward = columns
    return {
        name.decode("latin-1"): (unit * int(rows[name][inward]), unit * int(rows[name][outward]))
        for name in [name for name in rows if _is_hardware(folder, name)] or rows
    }


@lru_cache(maxsize=4096)
def _is_hardware(folder: str, name: bytes) -> bool:
    """Each path to a multipath NVMe disk is a hidden disk, whose bytes the visible one repeats."""
    entry = sysfs() / folder / name.decode(errors="surrogateescape")
    return (entry / "device").exists() and read_text(entry / "hidden") != "1"


def host_counters() -> PortableCounters:
    return LinuxCounters() if sys.platform == "linux" else PortableCounters()
