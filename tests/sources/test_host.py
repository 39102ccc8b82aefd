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
    psutil.cpu_times()  # It learns the kernel's columns once, and must do so from the real /proc.
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(tmp_path))
    monkeypatch.setenv("GPUTUI_SYSFS", str(tmp_path))
    (tmp_path / "class/net/card0/device").mkdir(parents=True)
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

    yield read
    host._is_hardware.cache_clear()


def test_cpu_load_is_since_the_last_reading(machine):
    assert machine([(0, 0), (0, 0)]) == {}
    assert machine([(200, 0), (50, 150)]) == {"cpu_pct": 62.5, "cpu_busiest_core_pct": 100}


def test_traffic_is_counted_once_and_a_reset_counter_is_a_gap(machine):
    machine(card0=10, bridge0=10, lo=0)
    assert machine(card0=30, bridge0=30, lo=900) == {"net_rx_mib_s": 10, "net_tx_mib_s": 0}
    assert machine(card0=0, bridge0=0, lo=900) == {}


def test_a_garbled_proc_gives_no_readings_and_no_error(machine, tmp_path):
    for name in ("stat", "meminfo", "diskstats", "net/dev"):
        (tmp_path / name).write_text("cpu\ncpu0 1\nMemTotal\n")
    assert HostSource().read() == {}
    assert "RAM" not in describe_machine()
