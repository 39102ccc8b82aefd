import os
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from gputui.sources import host
from gputui.sources.host import HostSource
from gputui.sources.machine import describe_machine


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A /proc and /sys of the test's own, and a clock that takes 2 s between readings."""
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(host, "time", clock)
    monkeypatch.setenv("GPUTUI_PROCFS", str(tmp_path))
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(tmp_path))
    monkeypatch.setenv("GPUTUI_SYSFS", str(tmp_path))
    (tmp_path / "class/net/card0/device").mkdir(parents=True)
    (tmp_path / "block/nvme0n1/device").mkdir(parents=True)
    (tmp_path / "net").mkdir()
    (tmp_path / "diskstats").touch()
    source = HostSource()

    def read(cores=(), **received_mib):
        lines = [f"cpu{n} {busy} 0 0 {idle} 0 0 0 0 0 0" for n, (busy, idle) in enumerate(cores)]
        (tmp_path / "stat").write_text("\n".join(["cpu 0 0 0 0 0 0 0 0 0 0", *lines]))
        lines = [f"{name}: {mib << 20}{' 0' * 15}" for name, mib in received_mib.items()]
        (tmp_path / "net/dev").write_text("\n".join(["head", "head", *lines]))
        clock.now += 2
        return source.read()

    return read


def test_cpu_load_is_since_the_last_reading(machine):
    assert machine([(0, 0), (0, 0)]) == {}
    assert machine([(200, 0), (50, 150)]) == {"cpu_pct": 62.5, "cpu_busiest_core_pct": 100}


def test_traffic_is_counted_once_and_a_reset_counter_is_a_gap(machine):
    machine(card0=10, bridge0=10, lo=0)
    assert machine(card0=30, bridge0=30, lo=900) == {"net_rx_mib_s": 10, "net_tx_mib_s": 0}
    assert machine(card0=0, bridge0=0, lo=900) == {}


def test_a_disk_is_counted_without_its_partitions(machine, tmp_path):
    for mib in (4, 10):
        counts = f"9 9 {mib << 11} 9 9 9 {mib << 12} 9 0 9 9"
        lines = (f" 259 0 {name} {counts}" for name in ("nvme0n1", "nvme0n1p1", "md0"))
        (tmp_path / "diskstats").write_text("\n".join(lines))
        readings = machine()
    assert readings == {"disk_read_mib_s": 3, "disk_write_mib_s": 6}


@pytest.mark.parametrize(("available_kib", "used_mib"), [(3072, 5), (99_999, 7)])
def test_ram_in_use_is_what_is_not_available(machine, tmp_path, available_kib, used_mib):
    lines = "MemTotal:  8192 kB", "MemFree:   1024 kB", f"MemAvailable: {available_kib} kB"
    (tmp_path / "meminfo").write_text("\n".join(lines))
    assert machine() == {"ram_used_mib": used_mib, "ram_total_mib": 8}


def test_ram_is_known_where_the_kernel_does_not_say_what_is_available(machine, tmp_path):
    lines = Path("/proc/meminfo").read_text().splitlines()
    (tmp_path / "meminfo").write_text("\n".join(it for it in lines if "MemAvailable" not in it))
    readings = machine()
    assert 0 < readings["ram_used_mib"] < readings["ram_total_mib"]


def test_proc_is_read_as_psutil_reads_it(tmp_path, monkeypatch):
    for name in ("stat", "meminfo", "diskstats", "net/dev"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(Path("/proc", name).read_bytes())
    monkeypatch.setenv("GPUTUI_PROCFS", str(tmp_path))
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(tmp_path))
    ours, theirs = host.LinuxCounters(), host.PortableCounters()
    assert ours.ram() == theirs.ram()
    assert ours.network().items() <= theirs.network().items()
    assert ours.disks().items() <= theirs.disks().items()
    ticks = [sum(times[:8]) * os.sysconf("SC_CLK_TCK") for times in psutil.cpu_times(percpu=True)]
    assert [sum(core) for core in ours.cores()] == pytest.approx(ticks)


def test_a_garbled_proc_gives_no_readings_and_no_error(machine, tmp_path):
    for name in ("stat", "meminfo", "diskstats", "net/dev"):
        (tmp_path / name).write_text("cpu\ncpu0 1\nMemTotal\n")
    assert HostSource().read() == {}
    assert "RAM" not in describe_machine()


def test_the_paths_of_a_multipath_disk_are_not_counted_again(machine, tmp_path):
    disks = {"nvme1n1": (0, 2), "nvme1c0n1": (1, 1), "nvme1c1n1": (1, 1)}
    for name, (hidden, _) in disks.items():
        (tmp_path / "block" / name / "device").mkdir(parents=True)
        (tmp_path / "block" / name / "hidden").write_text(f"{hidden}\n")
    for mib in (4, 10):
        lines = (f"259 0 {it} 9 9 {n * mib << 11} 9 9 9 0 9" for it, (_, n) in disks.items())
        (tmp_path / "diskstats").write_text("\n".join(lines))
        readings = machine()
    assert readings["disk_read_mib_s"] == 6
