"""Which GPUs a job may have, which it gets, and how they are named to it."""

from dataclasses import replace

import pytest

from gputui.allocation.choosing import Need, candidates, choose, of_one_maker
from gputui.allocation.visibility import Visibility
from gputui.errors import GputuiError
from gputui.model.system import Gpu
from tests.support.drm import Machine
from tests.support.jobs import busy_timeline
from tests.support.timelines import described, make_timeline

CUDA, ORDER = "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"


def cards(*names, vendor="nvidia"):
    return [
        Gpu(f"k{n}", n, name, uuid=f"GPU-ab{n}c", bus_id=f"0000:0{n + 1}:00.0", vendor=vendor)
        for n, name in enumerate(names)
    ]


def allowed(gpus, denied=(), **environment):
    return [it.tag for it in Visibility(gpus, denied, environment).allowed().gpus]


def chosen(timeline, *need):
    found = list(candidates(timeline, timeline.system.gpus))
    return [it.gpu.index for it in choose(found, Need(*need))]


def test_free_then_idle_then_least_loaded_and_never_faulty():
    timeline = busy_timeline()
    assert chosen(timeline, 2) == [4, 7]
    assert chosen(timeline, 3) == []
    assert chosen(timeline, 3, 40960) == [3, 4, 7]
    assert chosen(timeline, 3, 51200) == [2, 4, 7]
    assert chosen(timeline, 7, 1) == [0, 1, 2, 3, 4, 6, 7]
    assert chosen(timeline, 8, 1) == []
    fault = str(list(candidates(timeline, timeline.system.gpus))[5])
    assert fault == "GPU 5: fault: XID 79: the GPU has fallen off the bus"


def test_several_are_of_one_model_where_they_can_be():
    columns = {"gpu_util_pct": [0, 0], "mem_used_mib": [0, 0]}
    columns["mem_total_mib"] = [[size] * 2 for size in (24000, 80000, 24000)]
    timeline = described(make_timeline(columns, gpus=3), *({"name": it} for it in "ABA"))
    assert [chosen(timeline, n) for n in (1, 2, 3)] == [[1], [0, 2], [0, 1, 2]]


def test_another_maker_is_never_a_substitute():
    amd, nvidia = cards("A", vendor="amd")[0], cards("N", "N")[1]
    assert of_one_maker([amd, nvidia]) == [nvidia]


@pytest.mark.parametrize(
    ("value", "tags"),
    [
        ("3, 1", "13"),
        ("", ""),
        ("-1", ""),
        ("0,2,-1,1", "02"),
        ("1,9,2", "1"),
        ("NoDevFiles", ""),
        ("GPU-ab2,0", "02"),
        ("GPU-ab", ""),
    ],
)
def test_the_variable_is_read_as_cuda_reads_it(value, tags):
    assert allowed(cards(*"AAAA"), **{CUDA: value}) == [*tags]


def test_numbers_of_unlike_gpus_are_not_guessed():
    gpus = cards("slow", "fast")
    with pytest.raises(GputuiError, match="set CUDA_DEVICE_ORDER=PCI_BUS_ID"):
        allowed(gpus, **{CUDA: "0"})
    assert allowed(gpus, **{CUDA: "0", ORDER: "PCI_BUS_ID"}) == ["0"]
    assert allowed(gpus, **{CUDA: "1,0"}) == ["0", "1"]
    assert allowed(gpus, **{CUDA: "GPU-ab1"}) == ["1"]
    visibility = Visibility(gpus, (), {})
    assert visibility.variables(gpus[1:]) == {CUDA: "1", ORDER: "PCI_BUS_ID"}
    assert not visibility.means_the_same(gpus[1:])


def test_a_gpu_that_may_not_be_opened_is_not_counted():
    gpus = [Gpu.unidentified(0), *cards(*"AAA")[1:]]
    assert allowed(gpus, gpus[:1], **{CUDA: "0"}) == ["1"]
    assert Visibility(gpus, gpus[:1], {}).variables(gpus[2:])[CUDA] == "GPU-ab2c"


def test_mig():
    (card,) = cards("A")
    gpus = [card, *(replace(card, key=f"m{n}", instance=n, uuid=f"MIG-{n}f") for n in (0, 1))]
    assert allowed(gpus, **{CUDA: "MIG-1"}) == ["0-mig1"]
    assert allowed(gpus, **{CUDA: "0"}) == ["0", "0-mig0", "0-mig1"]


def test_slurm():
    gpus, job = cards(*"AAAA"), {"SLURM_JOB_ID": "7"}
    assert allowed(gpus, **job) == []
    assert allowed(gpus, **job, SLURM_JOB_GPUS="1,3") == ["1", "3"]
    assert allowed(gpus, **job, SLURM_JOB_GPUS="1,3", SLURM_STEP_GPUS="3") == ["3"]
    assert allowed(gpus[:2], **job, SLURM_JOB_GPUS="5,6") == ["0", "1"]
    assert allowed(gpus[:2], **job, SLURM_JOB_GPUS="5,6", **{CUDA: "1"}) == ["1"]


def test_amd_counts_in_the_kernels_order_and_hip_within_rocr(tmp_path, monkeypatch):
    machine, gpus = Machine(tmp_path), cards(*"AAA", vendor="amd")
    monkeypatch.setenv("GPUTUI_SYSFS", str(machine.sys))
    for node, bus in (0, 0), (2, 3), (9, 1), (10, 2):
        machine.add_rocm_node(node, bus, bus << 8)
    assert allowed(gpus, HIP_VISIBLE_DEVICES="0") == ["2"]
    assert allowed(gpus, ROCR_VISIBLE_DEVICES="1,2", HIP_VISIBLE_DEVICES="1") == ["1"]
    visibility = Visibility(gpus, (), {"ROCR_VISIBLE_DEVICES": "1,2"})
    assert visibility.variables(gpus[1:2]) == {"HIP_VISIBLE_DEVICES": "1", CUDA: "1"}


def test_intel():
    gpus = cards("A", "A", vendor="intel")
    assert allowed(gpus, ZE_AFFINITY_MASK="1.0") == ["1"]
    assert Visibility(gpus, (), {}).variables(gpus[1:])["ZE_AFFINITY_MASK"] == "1"
