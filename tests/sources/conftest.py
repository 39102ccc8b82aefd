import inspect
import re
import time
from types import SimpleNamespace

import psutil
import pynvml as nvml
import pytest

from gputui.sources import pci, sleep
from gputui.sources.drm import clients, scanner, sensors
from gputui.sources.nvidia import driver
from gputui.sources.protocol import Discovery
from tests.sources.asking import discover, fails
from tests.support.drm import Machine


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """It has no lists of names, and its clock moves only by `wait`."""
    machine = Machine(tmp_path)
    for name, value in machine.variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(machine.proc))
    monkeypatch.setattr(pci, "PCI_LISTS", [tmp_path / "pci.ids"])
    monkeypatch.setattr(pci, "AMD_LIST", tmp_path / "amdgpu.ids")
    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now, perf_counter=time.perf_counter)
    for module in (clients, scanner, sensors, sleep):
        monkeypatch.setattr(module, "time", clock)
    machine.wait = lambda seconds: setattr(clock, "now", clock.now + seconds)
    return machine


@pytest.fixture
def find(machine, monkeypatch):
    """Gives the sources of a machine with no NVIDIA driver."""
    monkeypatch.setattr(driver, "find_sources", lambda _: Discovery(problem="no NVIDIA driver"))
    return lambda groups=None: discover(groups=groups).sources


@pytest.fixture
def answers(monkeypatch):
    """Sets what calls answer. A handle is its index plus 1, and other calls are not supported."""

    def set_answers(**calls):
        for name, answer in calls.items():
            call = answer if callable(answer) else lambda *_, answer=answer: answer
            full_name = name if name.startswith("nvml") else f"nvmlDeviceGet{name}"
            monkeypatch.setattr(nvml, full_name, call)

    monkeypatch.setattr(driver, "DriverEvents", lambda _: SimpleNamespace(register=lambda *_: None))
    for name in filter(re.compile("nvml(Device|System|Gpm|Event|Vgpu|Shutdown)").match, dir(nvml)):
        if inspect.isfunction(getattr(nvml, name)):
            monkeypatch.setattr(nvml, name, fails(nvml.NVML_ERROR_NOT_SUPPORTED))
    set_answers(
        nvmlInit=None,
        Count=1,
        HandleByIndex=lambda index: index + 1,
        Index=lambda handle: handle - 1,
        UUID=lambda handle: f"GPU-{handle - 1}",
        UtilizationRates=SimpleNamespace(gpu=50, memory=5),
        ComputeRunningProcesses_v3=[],
    )
    return set_answers


@pytest.fixture
def tree(monkeypatch, tmp_path):
    monkeypatch.setenv("GPUTUI_PROCFS", str(tmp_path))

    def write(files, root="/"):
        kinds = {"v2": "cgroup2 cgroup2 rw", "cpu": "cgroup cgroup rw,cpu,cpuacct"}
        kinds |= {"memory": "cgroup cgroup rw,memory", "cpuset": "cgroup cgroup rw,cpuset"}
        rows = (f"3 2 0:3 {root} {tmp_path / at} rw shared:9 - {it}" for at, it in kinds.items())
        for name, content in {"self/mountinfo": "\n".join(rows), **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return write
