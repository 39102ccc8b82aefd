"""The optional fields that came after 0.1.0 open for ever. Never write v1-fields.gpd anew."""

import hashlib
from dataclasses import replace
from pathlib import Path

import pytest

from gputui.exporters.anonymise import anonymised
from gputui.gpd.frames.descriptions import decode_system
from gputui.gpd.framing import Kind, Scanner
from gputui.gpd.reader import FileRecording
from gputui.model.annotations import Event
from gputui.model.processes import Process, Workload
from gputui.model.recording import Recording
from gputui.model.system import Gpu, System
from gputui.model.timeline import Timeline
from tests.gpd.building import taken_in

GOLDEN = Path(__file__).with_name("v1-fields.gpd")
START = 1767261600.0
VIRTUAL = Gpu(
    "GPU-0",
    0,
    "NVIDIA A16-2B",
    averaged=frozenset({"gpu_util_pct", "power_w"}),
    vendor="nvidia",
    driver="580.178.04",
    cuda_version="13.0",
    licence_warning="Virtual PC: no licence",
)
INTEGRATED = Gpu(
    "GPU-1",
    1,
    "Intel Iris Xe",
    vendor="intel",
    driver="i915",
    pci_id="8086:9A49",
    integrated=True,
    estimates={"gpu_util_pct": "time awake"},
)


def test_the_file_is_unchanged():
    digest = "f7956be5a29fb2cbe7465348ab7602c42f826733fafb90ed63371633c66daa7f"
    assert hashlib.sha256(GOLDEN.read_bytes()).hexdigest() == digest


def test_facts_are_read_from_their_fields_since_the_file_has_no_text_of_them():
    timeline = FileRecording([GOLDEN]).timeline
    assert timeline.system == System(
        "trainer", (VIRTUAL, INTEGRATED), remote=True, cpu_threads=16, own_name="node7"
    )
    assert list(timeline.events) == [Event(START + 1, "xid", "fell off the bus", "GPU-0", 79)]
    (usage,) = timeline.processes.at(START)
    assert usage.process == Process(
        4242,
        group=Workload("slurm", "77"),
        warning="zombie",
        cores_allowed=2.5,
        ram_allowed_mib=4096,
    )
    assert timeline.values("GPU-0", "gpu_util_pct").tolist() == [10, 20, 30]
    assert timeline.warnings == []


def test_it_is_an_export_of_checked_samples():
    frames = list(Scanner().feed(GOLDEN.read_bytes()))
    assert frames[0].kind == Kind.EXPORT == 10
    assert [it.fields()["checked"] for it in frames if it.kind == Kind.SAMPLES] == [True]


@pytest.mark.parametrize(
    ("details", "fields"),
    [
        ({"Driver": "580.1"}, {"driver": "580.1"}),
        ({"CUDA": "13.0"}, {"vendor": "nvidia", "cuda_version": "13.0"}),
        ({"Driver": "amdgpu"}, {"vendor": "amd", "driver": "amdgpu"}),
        ({"Driver": "xe"}, {"vendor": "intel", "driver": "xe"}),
        (
            {"PCI id": "1002:73BF", "Kind": "integrated"},
            {"pci_id": "1002:73BF", "integrated": True},
        ),
        ({"Licence": "vPC: unlicensed"}, {"licence_warning": "vPC: unlicensed"}),
        ({"Licence": "vPC: licensed"}, {}),
        ({"Estimated power_w": "a guess"}, {"estimates": {"power_w": "a guess"}}),
    ],
)
def test_a_gpu_of_the_first_release_gets_its_fields_from_its_details(details, fields):
    system = decode_system({"gpus": [{"key": "a", "index": 0, "name": "GPU", "details": details}]})
    assert system.gpus == (Gpu("a", 0, details=details, **fields),)


@pytest.mark.parametrize(
    ("stored", "threads", "own_name"),
    [
        ({"details": {"CPU threads": "16", "Calls itself": "node7"}}, 16, "node7"),
        ({"details": {"CPU threads": "9" * 5000}}, None, None),
        ({"cpu_threads": -1}, None, None),
    ],
)
def test_so_does_a_host(stored, threads, own_name):
    system = decode_system({"gpus": [], **stored})
    assert (system.cpu_threads, system.own_name) == (threads, own_name)


def gpu_saying(text):
    names = "vendor", "driver", "cuda_version", "pci_id", "licence_warning"
    return Gpu("GPU-0", 0, estimates={"power_w": text}, **dict.fromkeys(names, text))


def test_the_fields_of_another_host_are_cut_and_harmless():
    (system,) = taken_in([System("far", (gpu_saying("\x1b]0;x\x07" * 5000),), cpu_threads=8)])
    assert (system.own_name, system.cpu_threads) == ("far", 8)
    assert "\\x1b" not in repr(system)
    assert len(repr(system)) < 5000


def test_the_fields_are_anonymised():
    system = replace(FileRecording([GOLDEN]).timeline.system, gpus=(gpu_saying("for node7"),))
    (copy,) = anonymised(Recording.of(Timeline(system))).hosts.values()
    assert copy.system.gpus == (replace(gpu_saying("for [removed]"), key="device0"),)
    assert (copy.system.own_name, copy.system.cpu_threads) == (None, 16)
