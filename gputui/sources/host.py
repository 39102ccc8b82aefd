"""CPU, RAM, network and disk, and the round-trip time of the user's SSH connection.

On Linux the first four come from /proc, at a third of psutil's cost. The last is the kernel's own
measurement, so nothing is sent.
"""

import os
import re
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache

import psutil

from gputui.sources.files import UNREADABLE, KernelFile, procfs, read_text, sysfs

Cores = list[tuple[float, float]]
"""Each one's busy and idle time."""
Traffic = Mapping[str, tuple[int, int]]
"""Bytes inward and outward, by device."""

_LOOPBACK = re.compile(r"lo0?$|Loopback Pseudo-Interface")
_RAM = re.compile(rb"MemTotal: *(\d+).*\nMemFree: *(\d+).*\nMemAvailable: *(\d+)")
_SECTOR_BYTES = 512
_MIB = 2**20

STALE_S = 10.0
"""The kernel measures only while data flow, so a silent connection's figure grows old."""
_ASK_TMUX_EVERY_S = 15.0
_TMUX_TIMEOUT_S = 10.0
_CONNECTION = re.compile(r"(?:SSH_CONNECTION=)?(\S+) (\d{1,5}) (\S+) (\d{1,5})")
_Endpoint = tuple[str, int]
_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST = 4, 20, 1
_INFO = 2
_ESTABLISHED = 1
_ANY_COOKIE = b"\xff" * 8
_HEADER = struct.Struct("=IHHII")
_ATTRIBUTE = struct.Struct("=HH")
_DIAG_MESSAGE_BYTES = 72
_TCP_INFO = struct.Struct("=B55xI8xI")
"""tcpi_state, tcpi_last_ack_recv in milliseconds, and tcpi_rtt in microseconds."""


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
        self._stat, self._meminfo, self._net, self._diskstats = (
            KernelFile(procfs() / name) for name in ("stat", "meminfo", "net/dev", "diskstats")
        )
        self._is_hardware = lru_cache(maxsize=4096)(_is_hardware)

    def cores(self) -> Cores:
        cores: Cores = []
        for line in self._stat.read().partition(b"\nintr")[0].split(b"\n")[1:]:
            if line.startswith(b"cpu"):
                # Guests' time, which follows, is part of user time already.
                user, nice, system, idle, iowait, irq, soft, steal = map(int, line.split()[1:9])
                cores.append((user + nice + system + irq + soft + steal, idle + iowait))
        return cores

    def ram(self) -> tuple[int, int]:
        if not (found := _RAM.match(self._meminfo.read())):
            return super().ram()  # It works out what is available, where the kernel does not.
        total, free, available = map(int, found.groups())
        # LXC can mix the host's figure with the container's.
        return 1024 * (free if available > total else available), 1024 * total

    def network(self) -> Traffic:
        lines = (line.rpartition(b":") for line in self._net.read().splitlines()[2:])
        rows = {name.strip(): numbers.split() for name, _, numbers in lines}
        rows.pop(b"lo", None)
        return self._hardware_only(rows, "class/net", (0, 8), 1)

    def disks(self) -> Traffic:
        rows = {row[2]: row for row in map(bytes.split, self._diskstats.read().splitlines())}
        return self._hardware_only(rows, "block", (5, 9), _SECTOR_BYTES)

    def _hardware_only(
        self, rows: Mapping[bytes, list[bytes]], folder: str, columns: tuple[int, int], unit: int
    ) -> Traffic:
        """Bridges, bonds, partitions and RAID count the bytes again. A container has no other."""
        inward, outward = columns
        return {
            it.decode("latin-1"): (unit * int(rows[it][inward]), unit * int(rows[it][outward]))
            for it in [name for name in rows if self._is_hardware(folder, name)] or rows
        }


def _is_hardware(folder: str, name: bytes) -> bool:
    """Each path to a multipath NVMe disk is a hidden disk, whose bytes the visible one repeats."""
    entry = sysfs() / folder / name.decode(errors="surrogateescape")
    return (entry / "device").exists() and read_text(entry / "hidden") != "1"


class HostSource:
    def __init__(self) -> None:
        self._counters = LinuxCounters() if sys.platform == "linux" else PortableCounters()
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
        self._counters, self._metrics = counters, (inward, outward)
        self._before: Traffic = {}
        self._time = 0.0

    def read(self) -> dict[str, float]:
        # Not `monotonic`, which on Windows may move in steps of 16 ms.
        now, counters = time.perf_counter(), self._counters()
        before, seconds = self._before, now - self._time
        self._before, self._time = counters, now
        rates: dict[str, float] = {}
        for name, counts in counters.items():
            if (old := before.get(name)) and counts[0] >= old[0] and counts[1] >= old[1]:
                for metric, count, then in zip(self._metrics, counts, old, strict=True):
                    rates[metric] = rates.get(metric, 0.0) + (count - then) / _MIB / seconds
        return rates


class SshLatency:
    def __init__(self) -> None:
        self._connection = os.environ.get("SSH_CONNECTION", "")
        self._in_tmux = bool(self._connection and os.environ.get("TMUX"))
        self._asked_at = -_ASK_TMUX_EVERY_S

    def read(self) -> dict[str, float]:
        found = _CONNECTION.fullmatch(self._connection)
        trip = found and _round_trip_ms((found[3], int(found[4])), (found[1], int(found[2])))
        if not trip:
            self._follow_tmux()
            return {}
        milliseconds, age_s = trip
        return {"ssh_rtt_ms": milliseconds} if age_s < STALE_S else {}

    def _follow_tmux(self) -> None:
        """A pane keeps the variable of the login that made it. tmux knows the latest one's."""
        if not self._in_tmux or time.monotonic() - self._asked_at < _ASK_TMUX_EVERY_S:
            return
        self._asked_at = time.monotonic()
        threading.Thread(target=self._ask_tmux, name="tmux", daemon=True).start()

    def _ask_tmux(self) -> None:
        with suppress(OSError, subprocess.TimeoutExpired):
            self._connection = subprocess.run(
                ["tmux", "show-environment", "SSH_CONNECTION"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="latin-1",
                timeout=_TMUX_TIMEOUT_S,
                check=False,
            ).stdout.strip()


def _round_trip_ms(local: _Endpoint, remote: _Endpoint) -> tuple[float, float] | None:
    """Smoothed over the last few acknowledgements, and the seconds since the last of them.

    None if there is no such connection, or this system does not tell. Any user may ask.
    """
    if sys.platform == "linux":
        with (
            suppress(OSError, struct.error),
            socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel,
        ):
            kernel.send(_diag_request(local, remote))
            return _parsed(kernel.recv(8192, socket.MSG_DONTWAIT))
    return None


def _diag_request(local: _Endpoint, remote: _Endpoint) -> bytes:
    family = socket.AF_INET6 if ":" in local[0] else socket.AF_INET
    body = struct.pack("=BBBxI", family, socket.IPPROTO_TCP, 1 << _INFO - 1, 1 << _ESTABLISHED)
    body += struct.pack("!HH", local[1], remote[1])
    for address, _ in (local, remote):
        body += socket.inet_pton(family, address.partition("%")[0]).ljust(16, b"\0")
    link = local[0].partition("%")[2]
    body += struct.pack("=I", socket.if_nametoindex(link) if link else 0) + _ANY_COOKIE
    return _HEADER.pack(_HEADER.size + len(body), _BY_FAMILY, _REQUEST, 0, 0) + body


def _parsed(answer: bytes) -> tuple[float, float] | None:
    at = _HEADER.size + _DIAG_MESSAGE_BYTES
    while _HEADER.unpack_from(answer)[1] == _BY_FAMILY and at < len(answer):
        size, kind = _ATTRIBUTE.unpack_from(answer, at)
        if kind == _INFO:
            # Where the connection has gone, the kernel answers for the socket that listens.
            state, age_ms, microseconds = _TCP_INFO.unpack_from(answer, at + _ATTRIBUTE.size)
            is_measured = state == _ESTABLISHED and microseconds
            return (microseconds / 1000, age_ms / 1000) if is_measured else None
        at += max(_ATTRIBUTE.size, size + 3 & ~3)
    return None
