import time
from types import SimpleNamespace

import psutil
import pytest

from gputui.sources import discovery, pci, sleep
from gputui.sources.drm import clients, counters, holders
from gputui.sources.nvidia import driver
from gputui.sources.processes import ProcessDirectory
from gputui.sources.protocol import Discovery
from tests.support.drm import Machine


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """It has no lists of names, and its clock moves only by `wait`."""
    machine = Machine(tmp_path)
    for name, value in machine.variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(machine.proc))
    monkeypatch.setattr(pci, "_PCI_LISTS", [tmp_path / "pci.ids"])
    monkeypatch.setattr(pci, "_AMD_LIST", tmp_path / "amdgpu.ids")
    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now, perf_counter=time.perf_counter)
    for module in (clients, counters, holders, sleep):
        monkeypatch.setattr(module, "time", clock)
    machine.wait = lambda seconds: setattr(clock, "now", clock.now + seconds)
    return machine


@pytest.fixture
def find(machine, monkeypatch):
    """Gives the sources of a machine with no NVIDIA driver."""
    monkeypatch.setattr(driver, "find_sources", lambda _: Discovery(problem="no NVIDIA driver"))

    def find(groups=None):
        return discovery.discover(None, ProcessDirectory(), print, gpm=True, groups=groups).sources

    return find
