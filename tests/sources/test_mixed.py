"""NVIDIA GPUs beside others, and their numbers."""

from types import SimpleNamespace as Record

import pynvml as nvml
import pytest

from gputui.model.system import NUMBERING, Gpu, State
from gputui.sources.numbering import numbering_details
from tests.sources.asking import discover, fails, state_of
from tests.support.drm import write


def indices(found):
    return [(source.gpus[0].index, source.gpus[0].is_nvidia) for source in found.sources]


def add_nvidia_card(machine, status="active", slept_ms=0):
    device = machine.sys / "bus/pci/drivers/nvidia/0000:01:00.0"
    write(device / "uevent", "PCI_ID=10DE:28A0")
    for name, value in (("control", "auto"), ("runtime_suspended_time", slept_ms)):
        write(device / "power" / name, value)
    write(path := device / "power/runtime_status", status)
    return path


def test_nvidia_keeps_its_numbers_and_the_others_follow(machine, answers):
    machine.add_card("intel/tigerlake")
    machine.add_card("amd/rx580")
    answers(Count=2)
    assert indices(discover()) == [(0, True), (1, True), (2, False), (3, False)]
    assert indices(discover([1, 3])) == [(1, True), (3, False)]


def test_a_broken_nvidia_driver_is_reported_and_moves_no_other_gpu(machine, answers):
    machine.add_card("amd/rx580")
    add_nvidia_card(machine)
    answers(nvmlInit=fails(nvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH))
    found = discover()
    assert found.driver_broken
    assert "--gpus 1 " in found.problem
    found = discover([1])
    assert (indices(found), found.driver_broken) == ([(1, False)], False)


def test_the_lack_of_nvidias_library_matters_only_beside_an_nvidia_card(machine, answers):
    machine.add_card("amd/rx580")
    answers(nvmlInit=fails(nvml.NVML_ERROR_LIBRARY_NOT_FOUND))
    found = discover()
    assert (indices(found), found.problem, found.left_out) == ([(0, False)], None, None)
    add_nvidia_card(machine)
    assert "--gpus all" in discover().left_out


def test_a_jetson_without_the_library_is_named(machine, answers):
    write(machine.sys / "firmware/devicetree/base/compatible", "nvidia,p3450\0nvidia,tegra210\0")
    answers(nvmlInit=fails(nvml.NVML_ERROR_LIBRARY_NOT_FOUND))
    assert "Jetson" in discover().problem


@pytest.fixture
def loaded(answers):
    """Its length is the number of times that NVML is loaded now."""
    loads = []
    answers(nvmlInit=lambda: loads.append(1), nvmlShutdown=loads.pop, Name="NVIDIA RTX 4060")
    return loads


def test_a_sleeping_nvidia_gpu_is_not_woken_and_keeps_its_key(machine, answers, loaded):
    status = add_nvidia_card(machine, "suspended")
    answers(nvmlInit=lambda: pytest.fail("NVML was loaded"))
    (source,) = discover().sources
    assert (state_of(source), source.read_slow()) == (State.ASLEEP, ({}, ()))
    assert source.gpus[0].name == "NVIDIA 10de:28a0"
    answers(nvmlInit=lambda: loaded.append(1))
    write(status, "active")
    assert source.read()["0000:01:00.0"]["gpu_util_pct"] == 50
    assert (source.gpus[0].name, source.gpus[0].uuid, loaded) == ("NVIDIA RTX 4060", "GPU-0", [1])
    write(status, "suspended")
    assert (state_of(source), loaded) == (State.ASLEEP, [])


@pytest.mark.parametrize(
    ("load", "mib", "slept_ms", "unread_s"),
    [(0, 5, 900, 21), (9, 5, 900, 0), (0, 500, 900, 0), (0, 5, 0, 0)],
)
def test_nvml_lets_go_of_an_idle_laptop_gpu(
    machine, answers, loaded, load, mib, slept_ms, unread_s
):
    add_nvidia_card(machine, slept_ms=slept_ms)
    memory = Record(used=mib * 2**20, total=2**33, reserved=0)
    answers(UtilizationRates=Record(gpu=load, memory=0), MemoryInfo=memory)
    (source,) = discover().sources
    seen = [(state_of(source), len(loaded), machine.wait(1))[:2] for _ in range(40)]
    assert seen.count((State.ASLEEP, 0)) == unread_s
    assert seen.count((State.OK, 1)) == 40 - unread_s
    assert source.gpus[0].key == "GPU-0"


GPUS = [Gpu(f"GPU-{id_}", n, "H100", uuid=f"GPU-{id_}") for n, id_ in enumerate(("ab12", "cd34"))]


@pytest.mark.parametrize(
    ("visible", "order", "shown", "note"),
    [
        ("1,0", "PCI_BUS_ID", "1,0", "cuda:0 is GPU 1, cuda:1 is GPU 0"),
        ("1", "", "1", "may differ"),
        ("GPU-cd", "", "a UUID", "cuda:0 is GPU 1"),
        ("GPU-", "", "a UUID", "may differ"),
        ("7", "PCI_BUS_ID", "7", "may differ"),
        ("", "", "empty", "hides them all"),
    ],
)
def test_cuda_numbers_are_given_only_where_they_are_certain(
    monkeypatch, visible, order, shown, note
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setenv("CUDA_DEVICE_ORDER", order)
    details = numbering_details(GPUS)
    assert details["CUDA_VISIBLE_DEVICES"] == shown
    assert note in details[NUMBERING]


def test_without_the_variable_only_unlike_nvidia_gpus_get_a_note(monkeypatch):
    for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "0")
    amd = Gpu("0000:03:00.0", 2, "Radeon", details={"Driver": "amdgpu"})
    assert numbering_details(GPUS) == {}
    assert numbering_details([*GPUS, amd]) == {"ROCR_VISIBLE_DEVICES": "0"}
    assert "fastest first" in numbering_details([*GPUS, Gpu("x", 2, "T4", uuid="x")])[NUMBERING]
