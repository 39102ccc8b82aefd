"""A fault leads every report, and a gate does not pass on what it did not see."""

import json
import re

import numpy as np
import pytest

from gputui.cli.record.summary import run_summary
from gputui.control.protocol import Progress
from gputui.importers.loading import load
from gputui.model.annotations import Event
from gputui.model.samples import STATE
from gputui.model.system import STATE_TEXT, State
from gputui.reports.status import Status
from gputui.reports.status_table import status_table
from tests.reports.runs import labelled, saved
from tests.support.shared import INPUTS, REPOSITORY
from tests.support.timelines import START, make_timeline

LOW_LOAD = "mean(gpu_util_pct) < 50"


def working(*events, dead_from=101, state=State.LOST, times=range(101)):
    """100 s on two busy GPUs, of which the second may stop answering."""
    times = np.array(times)
    dead = np.array([times < 0, times >= dead_from])
    levels = {"gpu_util_pct": 100, "sm_active_pct": 96, "tensor_active_pct": 85, "power_w": 360}
    levels |= {"dram_bw_pct": 20, "throttle": 0, "mem_used_mib": 1024}
    columns = {metric: np.where(dead, np.nan, level) for metric, level in levels.items()}
    timeline = make_timeline(columns | {STATE: dead * state.value}, gpus=2, times=times)
    if dead.any():
        timeline.add(Event(START + dead_from, str(state), STATE_TEXT[state], "GPU-1"))
    for moment, *rest in events:
        timeline.add(Event(START + moment, *rest))
    return labelled(timeline, ("early", 0, 30), ("late", 60, 90))


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize(
    ("timeline", "title", "kind"),
    [
        (lambda: working(dead_from=41), "GPU 1 lost at 0:41", "lost"),
        (lambda: working(dead_from=41, state=State.STALLED), "GPU 1 stalled at 0:41", "stalled"),
        (lambda: working((50, "xid", "XID 95", "GPU-1", 95)), "GPU 1 hardware fault at", "xid"),
        (lambda: working((50, "ecc", "bad", "GPU-1", 2)), "GPU 1 hardware fault at", "ecc"),
        (lambda: working((103, "host-down", "no route")), "Host down at 1:43", "host-down"),
    ],
)
def test_a_fault_leads_every_form(gputui, tmp_path, timeline, title, kind):
    run, sound = saved(timeline(), tmp_path), saved(working(), tmp_path, "sound.gpd")
    text = gputui("report", run).out
    assert text.startswith(title)
    assert ("GPU 0,1 compute-bound" in text) == (kind == "host-down")
    assert gputui("compare", sound, run).out.startswith(f"In B, {title}")
    assert run_summary([run], Progress(str(run), START, START + 100))[0].startswith(title)
    for command in (["report", run], ["compare", sound, run]):
        page = gputui(*command, "-o", "-").out
        assert re.search(r'class="name">([^<]*)', page)[1].startswith(title)
    found = json.loads(gputui("report", run, "--json").out)
    compared = json.loads(gputui("compare", sound, run, "--json").out)
    assert [fault["kind"] for fault in found["faults"]] == [kind]
    assert (compared["a"]["faults"], compared["b"]["faults"]) == ([], found["faults"])
    assert found["gpus"][0]["faults"] == []
    for condition in (f"event == {kind}", "event == fault"):
        assert gputui("report", run, "--fail-if", condition).status == 3
        assert gputui("report", sound, "--fail-if", condition).status == 0


def test_harmless_events_neither_lead_nor_hide_a_fatal_one(gputui, tmp_path):
    harmless = [(n, "xid", "XID 13", "GPU-1", 13) for n in range(1, 9)]
    run = saved(
        working(*harmless, *((n, "xid", "XID 95", "GPU-1", 95) for n in (50, 51))), tmp_path
    )
    text = gputui("report", run).out
    assert text.startswith(
        "GPU 1 hardware fault at 0:50 (10:00:50): XID 95 (2 times). Reset the GPU.\n"
    )
    assert "0:50 10:00:50 1 xid XID 95" in words(text)
    early = "report", run, "--label", "early", "--fail-if"
    status, out, _ = gputui(*early, "event == fault")
    assert (status, out.startswith("GPU 0,1 compute-bound")) == (0, True)
    assert gputui(*early, "event == xid").err == "gputui: failed: event == xid: GPU 1 has XID 13\n"


def test_a_gpu_that_died_before_the_range_is_still_dead_in_it(gputui, tmp_path):
    run = saved(working(dead_from=41), tmp_path)
    status, out, err = gputui("report", run, "--label", "late", "--fail-if", LOW_LOAD)
    assert (status, out.startswith("GPU 1 lost at 0:41")) == (1, True)
    assert "(lost)" in err
    assert "all 100% 96% 3.00 Wh (partial)" in words(out)
    assert gputui("report", run, "--label", "late", "--fail-if", "event == lost").status == 3


@pytest.mark.parametrize(
    "condition",
    [
        LOW_LOAD,
        "energy_wh > 99",
        "throttled_s > 1",
        "verdict == idle",
        "finding == memory-growth",
        "event == xid",
    ],
)
def test_a_gate_does_not_pass_on_a_dead_gpu(gputui, tmp_path, condition):
    gate = "report", saved(working(dead_from=41), tmp_path), "--fail-if", condition
    status, _, err = gputui(*gate)
    assert status == 1
    assert "GPU 1 was measured for only 40s of the 1m40s (lost)" in err
    assert gputui(*gate, "--gpus", "0").status == gputui(*gate, "--label", "early").status == 0
    assert gputui(*gate, "--fail-if", "event == lost").status == 3


def test_a_gate_that_passes_still_names_a_fault(gputui, tmp_path):
    run = saved(working(dead_from=99), tmp_path)
    status, _, err = gputui("report", run, "--json", "--fail-if", LOW_LOAD)
    assert (status, "GPU 1 lost at 1:39" in err) == (0, True)


@pytest.mark.parametrize(("resumes", "status"), [(40, 0), (70, 1)])
def test_a_gate_allows_a_short_gap_only(gputui, tmp_path, resumes, status):
    run = saved(working(times=[*range(31), *range(resumes, 101)]), tmp_path)
    assert gputui("report", run, "--fail-if", LOW_LOAD).status == status


def test_a_gate_does_not_pass_on_time_that_the_file_lacks(gputui, tmp_path):
    gate = "report", saved(working(), tmp_path), "--fail-if", LOW_LOAD
    assert "only 1m40s of the 1h" in gputui(*gate, "--to", "1h").err
    assert gputui(*gate, "--to", "105").status == 0


@pytest.mark.parametrize("condition", [LOW_LOAD, "duration_s > 1h"])
@pytest.mark.parametrize("cause", ["cut short", "went down"])
def test_a_gate_does_not_pass_on_a_run_that_ends_early(gputui, tmp_path, cause, condition):
    run = saved(working(*[(103, "host-down", "no route")] * (cause == "went down")), tmp_path)
    if cause == "cut short":
        run.write_bytes(run.read_bytes()[:-3])
    status, out, err = gputui("report", run, "--fail-if", condition)
    assert (status, cause in err.splitlines()[-1], "(partial)" in out) == (1, True, True)
    assert gputui("report", run, "--fail-if", condition, "--to", "30").status == 0


def test_a_log_cannot_vouch_for_the_absence_of_faults(gputui):
    log = INPUTS / "two-gpus-one-verdict.csv"
    status, _, err = gputui("report", log, "--fail-if", "event == xid")
    assert (status, "do not keep such events" in err) == (1, True)


def test_a_mistyped_event_gets_the_kinds_that_the_manual_lists(gputui, tmp_path):
    status, _, err = gputui("report", saved(working(), tmp_path), "--fail-if", "event == xdi")
    assert status == 2
    kinds = re.search(r"there is no event 'xdi'; choose from ([\w, -]+\w)", err)[1].split(", ")
    manual = "".join((REPOSITORY / f"docs/{it}.md").read_text() for it in ("reports", "json"))
    assert [it for it in kinds if not re.search(f"`(event == )?{it}`", manual)] == []


def test_a_partial_energy_says_so_everywhere(gputui, tmp_path):
    run, sound = saved(working(dead_from=41), tmp_path), saved(working(), tmp_path, "sound.gpd")
    text = words(gputui("report", run).out)
    assert "360 W 10.0 Wh never" in text
    assert "360 W 4.00 Wh (partial)" in text
    assert "6.00 Wh compute-bound late 30s 100% 96% 1.0 GiB 3.00 Wh (partial)" in text
    summary = run_summary([run], Progress(str(run), START, START + 100))
    assert summary[-1].endswith("energy 14.0 Wh (partial)")
    assert "partial: 1m not measured" in gputui("report", run, "-o", "-").out
    found = json.loads(gputui("report", run, "--json").out)
    parts = found, *found["labels"]
    flags = [[gpu["energy_partial"] for gpu in part["gpus"]] for part in parts]
    assert flags == [[False, True], [False, False], [False, False]]
    assert found["labels"][1]["gpus"][1]["energy_wh"] is None
    compared = words(gputui("compare", sound, run).out)
    assert "14.0 Wh (partial)" in compared
    assert "-30%" not in compared
    assert json.loads(gputui("compare", sound, run, "--json").out)["b"]["energy_partial"]


def test_a_run_that_crashed_was_not_faster(gputui, tmp_path):
    crashed = saved(working(dead_from=19, times=range(21)), tmp_path)
    text = gputui("compare", saved(working(), tmp_path, "sound.gpd"), crashed).out
    assert "cannot be ranked" in words(text)
    assert "-80%" not in text


def test_the_reason_for_an_impossible_reading_is_shown_whatever_the_range(gputui, tmp_path):
    run = saved(working((1, "implausible", "power cannot be 4 MW", "GPU-1")), tmp_path)
    for form in ([], ["--json"], ["-o", "-"]):
        assert "GPU 1: power cannot be 4 MW" in gputui("report", run, "--label", "late", *form).out
    assert "4 MW" not in gputui("report", run, "--gpus", "0").out
    latest = Status(load(run).timeline)
    assert "GPU 1: power cannot be 4 MW" in status_table(latest, None)
    assert [gpu["warnings"] for gpu in latest.document()["gpus"]] == [[], ["power cannot be 4 MW"]]


def test_a_gpu_without_a_power_reading_makes_the_sum_partial(gputui, tmp_path):
    columns = {"gpu_util_pct": [90] * 11, "power_w": [[360] * 11, [np.nan] * 11]}
    text = words(gputui("report", saved(make_timeline(columns, gpus=2), tmp_path)).out)
    assert "10s of power not measured" in text
    assert "1.00 Wh (partial)" in text
