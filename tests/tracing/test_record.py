import os
import shlex
import sys
from pathlib import Path
from subprocess import PIPE

import pytest
from click.testing import CliRunner

from gputui.cli.record import record
from gputui.control import client
from gputui.errors import GputuiError
from gputui.model.kernels import Work
from gputui.model.system import Gpu
from gputui.tracing import injection
from gputui.tracing.collector import Devices
from tests.sampling.waiting import TIMEOUT_S, until
from tests.support.shared import GPUTUI, with_gpus
from tests.support.shell import finish, timeline_of
from tests.tracing.running import UUIDS, cuda_program


def test_a_script_switches_tracing_and_all_lies_on_the_recordings_clock(shell, fake_cuda, nvtx):
    def step(name):
        ranged = f"nvtx.nvtxRangePushA(b'range'), launch('{name}', 2), nvtx.nvtxRangePop()"
        return shlex.join(cuda_program(f"cuda.cuInit(0), {ranged}"))

    script = f"""{step("before")}; {GPUTUI} label eval; {step("labelled")}; {GPUTUI} label --end
        {step("after")}; {GPUTUI} trace on; {step("switched")}; {GPUTUI} trace; exit 5"""
    arguments = "-i", "100ms", "-o", "run.gpd", "--trace-label", "eval", "--", "sh", "-c", script
    status, out, err = shell.run("record", *arguments, before=with_gpus(2))
    assert (status, out) == (5, "on\n")
    assert err.startswith("gputui: traced 4 kernels and 0 copies in 2 processes\n")
    timeline = timeline_of()
    starts = timeline.kernels.tracks[UUIDS[1], Work.KERNEL].rows.starts / 1e9
    assert [it.name for it in timeline.kernels.operations] == ["labelled", "switched"]
    phase, first, second = sorted(timeline.labels.values(), key=lambda label: label.start)
    assert phase.start < first.start < first.end < phase.end < second.start < timeline.span.end
    assert first.start - 2e-6 < starts[0] < first.end + 2e-6
    assert not list(Path(os.environ["GPUTUI_RUNTIME_DIR"]).iterdir())


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("--kernels", "--kernels needs a command"),
        ("--ncu-count 3", "--ncu needs a command"),
        ("--trace-paused --ncu true", "either --kernels or --ncu"),
        ("--kernels --host a true", "works on this machine"),
    ],
)
def test_options_that_clash_are_refused(words, told):
    assert told in CliRunner().invoke(record, words.split()).stderr


def test_what_is_missing_is_told_with_its_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for compiler, told in ("false", "false cannot build"), ("nonesuch -O", "CC names nonesuch"):
        monkeypatch.setenv("CC", compiler)
        with pytest.raises(GputuiError, match=told):
            injection.tracer_library()
    monkeypatch.delenv("CC")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(GputuiError, match="install a C compiler"):
        injection.tracer_library()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setattr(injection, "registered_libraries", list)
    monkeypatch.setattr(injection, "cupti_candidates", lambda _: [])
    for library, told in (
        ("other.so", "nothing to trace with"),
        ("libOpenCL.so.1", "takes no layers"),
        ("libcuda.so.1", "pip install nvidia-cuda-cupti"),
    ):
        (tmp_path / library).touch()
        with pytest.raises(GputuiError, match=told):
            injection.Injection("true", tmp_path, on=True)


def test_the_commands_own_cupti_comes_before_a_toolkits(tmp_path, monkeypatch):
    wheels = tmp_path / "env/lib/python3.12/site-packages/nvidia"
    expected = [
        wheels / "cu13/lib/libcupti.so.13",
        wheels / "cuda_cupti/lib/libcupti.so.12",
        tmp_path / "cuda/extras/CUPTI/lib64/libcupti.so.13",
    ]
    for path in expected:
        path.parent.mkdir(parents=True)
        path.touch()
    (python := tmp_path / "env/bin/python").parent.mkdir()
    python.symlink_to(sys.executable)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "cuda"))
    found = injection.cupti_candidates(str(python))
    assert [path for path in found if tmp_path in path.parents] == expected
    monkeypatch.setenv("GPUTUI_CUPTI", str(tmp_path / "cuda"))
    assert injection.cupti_candidates(str(python)) == expected[2:]
    monkeypatch.setenv("GPUTUI_CUPTI", str(wheels))
    with pytest.raises(GputuiError, match="no libcupti"):
        injection.cupti_candidates(str(python))


def test_devices_are_found_by_uuid_or_bus_and_others_stay_apart():
    devices = Devices([Gpu("a", 0, bus_id="00000000:3B:00.0"), Gpu("b", 0, uuid="MIG-ab-cd")])
    described = "abcd\t0000:3b:00.0\tX", "\t0000:3b:00.0\tX", "01\t\tX", "02\t\tX", "01\t\tX", ""
    assert list(map(devices.key, described)) == ["b", "a", "X", "X #2", "X", "unknown device"]


def test_a_bus_id_is_not_taken_for_one_that_ends_in_it():
    devices = Devices(
        [Gpu("a", 0, bus_id="00010000:3B:00.0"), Gpu("b", 1, bus_id="00000000:3B:00.0")]
    )
    assert [devices.key(f"\t{domain}:3b:00.0\tX") for domain in ("0000", "10000")] == ["b", "a"]


def test_tracing_outlives_a_sampler_and_a_rotation_but_not_the_recording(shell, fake_cuda):
    program = "cuda.cuInit(0)\nfor line in sys.stdin: launch(line.strip(), 3), print(flush=True)"
    options = "--rotate", "300ms", "--kernels", "--", *cuda_program(program)
    job = shell.record(*options, stdin=PIPE)

    def launch(name):
        print(name, file=job.stdin, flush=True)
        job.stdout.readline()

    launch("first")
    until(lambda: timeline_of().kernels.launches == 3)
    shell.sampler_of(job).kill()
    launch("second")
    until(lambda: timeline_of().kernels.launches == 6)
    client.ask(str(job.pid), {"do": "stop"}, TIMEOUT_S)
    launch("too late")
    status, _, err = finish(job)
    assert (status, err.count("traced 6 kernels")) == (0, 1)
