import json

import pytest

from tests.reports.runs import saved, training, under_mig
from tests.support.timelines import wandering_timeline
from tests.support.traces import counted


@pytest.fixture
def gate(gputui, tmp_path):
    run = saved(training(), tmp_path)
    return lambda condition, *more: gputui("report", run, "--fail-if", condition, *more)


@pytest.mark.parametrize(
    ("holds", "does_not"),
    [
        ("max(mem_used_mib) > 49.9GiB", "max(mem_used_mib) > 50 gib"),
        ("max(mem_used_mib)>=51200", "max(mem_used_mib)>=51201MiB"),
        ("mean(sm_active_pct) < 40%", "mean(sm_active_pct) > 80"),
        ("p95(sm_active_pct) == 96.3", "p95(sm_active_pct) > 96.3"),
        ("max(cpu_pct) > 49", "p50(cpu_pct) > 49"),
        ("energy_wh > 0.014kWh", "energy_wh > 15"),
        ("duration_s > 1.5m", "duration_s > 100"),
        ("throttled_s > 60s", "throttled_s > 1h"),
        ("verdict == idle", "verdict == host-bound"),
        ("finding == power-capped", "finding == memory-growth"),
    ],
)
def test_a_condition_fails_the_gate_only_if_it_holds(gate, holds, does_not):
    failed, passed = gate(holds), gate(does_not)
    assert (failed.status, passed.status, passed.err) == (3, 0, "")
    assert failed.err.startswith(f"gputui: failed: {holds}: ")
    assert failed.out == passed.out


def test_each_breach_is_named_and_the_report_is_still_printed(gate):
    status, out, err = gate("verdict != compute-bound", "--fail-if", "max(power_w) > 600", "--json")
    assert (status, json.loads(out)["duration_s"]) == (3, 100)
    assert err.splitlines() == [
        "gputui: failed: verdict != compute-bound: GPU 1 has idle",
        "gputui: failed: max(power_w) > 600: GPU 0 has 630",
    ]


def test_the_range_and_the_gpus_narrow_the_gate(gate):
    condition = "mean(sm_active_pct) < 90"
    assert gate(condition, "--gpus", "0").status == 3
    assert gate(condition, "--gpus", "0", "--label", "epoch").status == 0


@pytest.mark.parametrize(
    "condition", ["max(temp_c) > 80", "mean(disk_read_mib_s) > 1", "finding == pcie-degraded"]
)
def test_a_missing_metric_is_an_error_and_not_a_pass(gate, condition):
    status, out, err = gate(condition)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert "was not measured" in err


def test_a_recording_without_a_gpu_cannot_pass(gputui, tmp_path):
    run = saved(wandering_timeline(9, gpus=0), tmp_path)
    assert "has no GPU" in gputui("report", run, "--fail-if", "verdict == idle").err


def test_a_duration_is_checked_as_the_report_gives_it(gate):
    assert gate("duration_s != 30.1", "--to", "30.1").status == 0


def test_a_file_without_times_has_no_duration(gputui, tmp_path):
    run = saved(counted(), tmp_path)
    assert json.loads(gputui("report", run, "--json").out)["duration_s"] is None
    status, _, err = gputui("report", run, "--fail-if", "duration_s > 60")
    assert status == 1
    assert "duration_s was not measured" in err


def test_under_mig_the_instances_answer_for_the_card(gputui, tmp_path):
    outcome = gputui("report", saved(under_mig(), tmp_path), "--fail-if", "mean(sm_active_pct) < 5")
    assert outcome.err == "gputui: failed: mean(sm_active_pct) < 5: GPU 0-mig1 has 0\n"


@pytest.mark.parametrize(
    ("condition", "remedy"),
    [
        ("", "write it, quoted, like"),
        ("max(mem_used_mib)", "write it, quoted, like"),
        ("mem_used_mib > 70GiB", "as in 'max(mem_used_mib) > 70GiB'"),
        ("peak(mem_used_mib) > 1", "choose from mean, min, max, p50, p95"),
        ("max(mem_used) > 1", "try 'mem_used_mib'"),
        ("max(zzz) > 1", "gputui info --metrics"),
        ("max(mem_used_mib) > 70W", "bare or in MiB or GiB or TiB"),
        ("max(power_w) > nan", "give a number"),
        ("verdict == slow", "choose from idle, host-bound"),
        ("verdict > idle", "compared with == or !="),
        ("speed > 1", "choose from duration_s"),
    ],
)
def test_a_malformed_condition_gets_its_remedy(gate, condition, remedy):
    status, out, err = gate(condition)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert remedy in err
