"""AMD and Intel GPUs, from captured sysfs trees to each command and the screen."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace

import click
import pytest

from gputui.cli.info import info
from gputui.cli.status import print_status
from gputui.model.system import NUMBERING
from tests.support.drm import Machine, fdinfo, write
from tests.support.shared import GPUTUI
from tests.support.timelines import described, make_timeline
from tests.tui.driving import make_screen, screen_text


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """GPU 0 is Intel's, 1 is AMD's, 2 is asleep, and 3 is an APU."""
    machine = Machine(tmp_path_factory.mktemp("machine"))
    machine.add_card("intel/b580", "0000:03:00.0")
    write(machine.add_card("amd/rx6900xt", "0000:04:00.0") / "device/gpu_busy_percent", 90)
    write(
        machine.add_card("amd/rx7600s", "0000:05:00.0") / "device/power/runtime_status", "suspended"
    )
    machine.add_card("amd/strixpoint")
    machine.add_process(700, "blender", [fdinfo("amdgpu-new-keys")], "renderD129")
    return machine


@pytest.fixture(scope="module")
def recording(machine):
    path = machine.sys.with_name("all.gpd")
    command = [GPUTUI, "record", "-i", "100ms", "-d", "500ms", "-o", path]
    variables = os.environ | machine.variables | {"GPUTUI_RUNTIME_DIR": str(path.parent)}
    subprocess.run(command, env=variables, check=True, capture_output=True)
    return path


def test_status(gputui, machine, monkeypatch):
    for name, value in machine.variables.items():
        monkeypatch.setenv(name, value)
    status, out, err = gputui("status")
    assert (status, err) == (0, "")
    for words in ("~100%", "~Util is the share of time", "GPU 2: asleep", "~9 W", "blender"):
        assert words in out
    assert "GPU 3: also uses 3.7/15.3 GiB of shared memory" in out
    assert "Tensor" not in out


def test_info_gives_the_state_and_folds_long_facts_on_a_terminal(recording, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    texts = []
    for is_terminal in (False, True):
        monkeypatch.setattr(sys.stdout, "isatty", lambda answer=is_terminal: answer)
        info.main([str(recording)], standalone_mode=False)
        texts.append(click.unstyle(capsys.readouterr().out))
    piped, folded = texts
    assert re.findall(r"Last state +(.*)", piped) == ["asleep"]
    assert piped.split() == folded.split()
    assert max(map(len, folded.splitlines())) <= 80 < max(map(len, piped.splitlines()))


def test_a_recording_keeps_states_estimates_and_processes(gputui, recording):
    last = json.loads(
        gputui("export", recording, "--format", "jsonl", "-o", "-").out.splitlines()[-1]
    )
    intel, amd, asleep, apu = last["gpus"]
    assert (amd["metrics"]["gpu_util_pct"], amd["processes"][0]["mem_used_mib"]) == (90, 44)
    assert (asleep["state"], set(asleep["metrics"].values())) == ("asleep", {None})
    assert ["gpu_util_pct" in gpu["estimates"] for gpu in (intel, amd)] == [True, False]
    assert "power_w" in apu["estimates"]


def test_every_view_marks_the_estimate_and_none_speaks_of_nvidia(gputui, recording):
    screen = screen_text(make_screen(recording), 140, 50)
    report, facts = gputui("report", recording).out, gputui("info", recording).out
    assert all("~100%" in text and "asleep" in text for text in (screen, report))
    assert "GPU 1 busy (estimate): busy 90%" in report
    assert "Estimated gpu_util_pct" in facts
    assert "[estimate on GPU 0" in gputui("info", recording, "--metrics").out
    for word in ("NVIDIA", "nvidia", "NVML", "GPM", "CUDA", "SM clock"):
        assert word not in screen + report + facts


def test_status_warns_of_a_missing_licence_and_of_cudas_numbers(capsys):
    timeline = described(
        make_timeline({"gpu_util_pct": [0]}), {"licence_warning": "vPC: unlicensed"}
    )
    timeline.system = replace(timeline.system, details={NUMBERING: "cuda:0 is GPU 1"})
    print_status(timeline)
    assert "GPU 0: vPC: unlicensed\nGPU numbers: cuda:0 is GPU 1" in capsys.readouterr().out
