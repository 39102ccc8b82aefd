"""NVIDIA GPUs beside others, and their numbers."""

import pynvml as nvml
import pytest

from gputui.model.catalogue import BUILT_IN, Metric
from gputui.model.system import NUMBERING, Gpu
from gputui.sources.machine import numbering_details
from tests.sources.asking import discover, fails
from tests.support.drm import write


def indices(found):
    return [(source.gpus[0].index, source.gpus[0].is_nvidia) for source in found.sources]


def test_nvidia_keeps_its_numbers_and_the_others_follow(machine, answers):
    machine.add_card("intel/tigerlake")
    machine.add_card("amd/rx580")
    answers(Count=2)
    assert indices(discover()) == [(0, True), (1, True), (2, False), (3, False)]
    assert indices(discover([1, 3])) == [(1, True), (3, False)]


def test_a_broken_nvidia_driver_is_reported_and_moves_no_other_gpu(machine, answers):
    machine.add_card("amd/rx580")
    machine.add_nvidia_card()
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
    machine.add_nvidia_card()
    assert "--gpus all" in discover().left_out


def test_a_jetson_without_the_library_is_named(machine, answers):
    write(machine.sys / "firmware/devicetree/base/compatible", "nvidia,p3450\0nvidia,tegra210\0")
    answers(nvmlInit=fails(nvml.NVML_ERROR_LIBRARY_NOT_FOUND))
    assert "Jetson" in discover().problem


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
    amd = Gpu("0000:03:00.0", 2, "Radeon", vendor="amd")
    assert numbering_details(GPUS) == {}
    assert numbering_details([*GPUS, amd]) == {"ROCR_VISIBLE_DEVICES": "0"}
    assert "fastest first" in numbering_details([*GPUS, Gpu("x", 2, "T4", uuid="x")])[NUMBERING]


@pytest.mark.parametrize(
    ("vendor", "reason"),
    [("nvidia", "not read on NVIDIA GPUs"), ("amd", "the driver does not report it for this GPU")],
)
def test_a_new_metric_is_missing_with_a_reason(machine, answers, monkeypatch, vendor, reason):
    volts = Metric("volts", "power", "Voltage", "V", 2, "Of the core")
    monkeypatch.setitem(BUILT_IN.gpu, "volts", volts)
    if vendor == "amd":
        machine.add_card("amd/rx6900xt", "0000:04:00.0")
    source = discover().sources[-1]
    source.read()
    assert (source.gpus[0].vendor, source.gpus[0].missing["volts"]) == (vendor, reason)
