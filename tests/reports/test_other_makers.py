"""AMD and Intel GPUs from the sampler to the screen, the commands and the report."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace

import click
import numpy as np
import pytest

from gputui.analysis.diagnosis import diagnose
from gputui.cli.info import info
from gputui.cli.status import print_status
from gputui.formats.loading import load
from gputui.model.annotations import UNREAD, Event
from gputui.model.system import INTEGRATED, KIND, NUMBERING, estimate_details
from gputui.tui.fleet_list import Entry
from tests.reports.runs import labelled, saved
from tests.support.drm import Machine, fdinfo, write
from tests.support.shared import GPUTUI
from tests.support.timelines import START, make_timeline, save
from tests.tui.driving import draw, make_bench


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


def record(machine, name, *options):
    path = machine.sys.with_name(name)
    command = [GPUTUI, "record", "-i", "100ms", "-d", "500ms", "-o", path, *options]
    variables = os.environ | machine.variables | {"GPUTUI_RUNTIME_DIR": str(path.parent)}
    subprocess.run(command, env=variables, check=True, capture_output=True)
    return path


@pytest.fixture(scope="module")
def recording(machine):
    return record(machine, "all.gpd")


def text_of(scene):
    return "\n".join("".join(row) for row in scene.canvas.chars)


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
    screen = text_of(draw(make_bench(load(recording).timeline), 140, 50))
    report, facts = gputui("report", recording).out, gputui("info", recording).out
    assert all("~100%" in text and "asleep" in text for text in (screen, report))
    assert "GPU 1 busy (estimate): busy 90%" in report
    assert "Estimated gpu_util_pct" in facts
    assert "[estimate on GPU 0" in gputui("info", recording, "--metrics").out
    for word in ("NVIDIA", "nvidia", "NVML", "GPM", "CUDA", "SM clock"):
        assert word not in screen + report + facts


def described(timeline, *details):
    gpus = zip(timeline.system.gpus, details, strict=True)
    timeline.system = replace(timeline.system, gpus=tuple(replace(g, details=d) for g, d in gpus))
    return timeline


@pytest.mark.parametrize(
    ("load_pct", "controller", "watts", "video", "verdict"),
    [
        (1, 0, 10, 0, "idle"),
        (1, 0, 10, 40, "busy"),
        (11, 2, 41, 0, "busy"),  # A desktop, which NVIDIA's rules would call launch-bound.
        (99, 10, 155, 0, "busy"),
        (99, 85, 120, 0, "memory-bound"),
    ],
)
def test_verdicts_claim_little(load_pct, controller, watts, video, verdict):
    metrics = "gpu_util_pct", "mem_util_pct", "power_w", "dec_util_pct", "power_limit_w"
    levels = zip(metrics, (load_pct, controller, watts, video, 155), strict=True)
    timeline = described(make_timeline({m: [v] * 20 for m, v in levels}), {"Driver": "amdgpu"})
    assert diagnose(timeline, *timeline.system.gpus, timeline.span).title == f"{verdict} (estimate)"


@pytest.mark.parametrize("gpus", [1, 2])
def test_sums_and_means_of_estimates_are_marked(gputui, tmp_path, gpus):
    levels = {"gpu_util_pct": 70, "mem_used_mib": 300, "power_w": 180 / gpus}
    timeline = make_timeline({metric: [level] * 21 for metric, level in levels.items()}, gpus=gpus)
    details = estimate_details(dict.fromkeys(levels, "a guess"))
    run = saved(labelled(described(timeline, *[details] * gpus), ("all day", 0, 20)), tmp_path)
    figures = "~70%", "~300 MiB", "~1.00 Wh"
    for command in ("report", run), ("compare", run, run):
        row = re.search("^all day.*", gputui(*command).out, re.MULTILINE)[0]
        page = gputui(*command, "-o", "-").out
        tiles = re.search('class="tiles">.*?<section>', page)[0]
        assert [figure for figure in figures if figure not in row or figure not in tiles] == []
    assert "GPU 0: ~Util is a guess." in gputui("report", run, "-o", "-").out


def test_an_integrated_gpu_beside_a_card_is_in_no_total_or_condition(gputui, tmp_path):
    timeline = make_timeline({"gpu_util_pct": [[90] * 20, [10] * 20]}, gpus=2)
    path = save(described(timeline, {}, {"Driver": "i915", KIND: INTEGRATED}), tmp_path / "a.gpd")
    report = ("report", path, "--fail-if", "mean(gpu_util_pct) < 50")
    status, out, _ = gputui(*report)
    assert status == 0
    assert next(line for line in out.splitlines() if line.startswith("all")).split()[1] == "90%"
    assert gputui(*report, "--gpus", "1").status


def test_status_warns_of_a_missing_licence_and_of_cudas_numbers(capsys):
    timeline = described(make_timeline({"gpu_util_pct": [0]}), {"Licence": "vPC: unlicensed"})
    timeline.system = replace(timeline.system, details={NUMBERING: "cuda:0 is GPU 1"})
    print_status(timeline)
    assert "GPU 0: vPC: unlicensed\nGPU numbers: cuda:0 is GPU 1" in capsys.readouterr().out


@pytest.mark.parametrize("gpus", [1, 8])
def test_the_screen_says_why_an_idle_gpu_is_not_read(gpus):
    timeline = make_timeline({"gpu_util_pct": [0] * 10 + [np.nan] * 5}, gpus=gpus)
    timeline.add(Event(START + 9, UNREAD, "not read for 22 s, so that it can sleep", "GPU-0"))
    screen = text_of(draw(make_bench(timeline), 120, 30))
    assert "not read for 22 s" in screen
    assert "asleep" not in screen


def test_a_sleeping_gpu_does_not_count_as_failing():
    assert [Entry("host", None, {}, it).is_failing for it in ("asleep", "lost")] == [False, True]


def test_one_key_shows_the_protocol_lines_that_have_data():
    nothing = [np.nan] * 20
    columns = {"protocol_fps": [60] * 20, "protocol_latency_ms": nothing, "ssh_rtt_ms": [23] * 20}
    bench = make_bench(make_timeline(columns))
    bench.preferences.series["protocol"] = "normal"
    scene = draw(bench, 120, 30)
    shown = [line.name for owner in (scene.gpu, None) for line in scene.shown_of(owner)]
    assert shown == ["Proto", "SSH"]
    assert "p─SSH 23 ms" in text_of(scene)


def test_only_the_chosen_groups_are_recorded(gputui, machine):
    path = record(machine, "some.gpd", "--metrics", "Power, load")
    timeline = load(path).timeline
    stored = {metric for _, metric in timeline.blocks[-1].layout.columns}
    assert stored == {"state", "gpu_util_pct", "mem_util_pct", "power_w", "power_limit_w"}
    assert not timeline.processes.at(timeline.span.end)
    assert "not chosen with --metrics" in gputui("info", path).out


@pytest.mark.parametrize(
    ("text", "words"), [("temp_c", "its group, thermal"), ("load,", "choose from")]
)
def test_a_wrong_group_is_refused_with_the_remedy(gputui, text, words):
    status, _, err = gputui("record", "--metrics", text)
    assert (status, words in err) == (2, True)


def test_gpu_groups_alone_on_a_machine_without_a_gpu_still_give_a_recording(tmp_path):
    timeline = load(record(Machine(tmp_path), "none.gpd", "--metrics", "load")).timeline
    assert (len(timeline) > 1, timeline.warnings) == (True, [])
