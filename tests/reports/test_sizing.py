"""One recommendation, which agrees with the verdict and the table."""

import json
from dataclasses import replace

import pytest

from gputui.model.processes import Page, Process, Snapshot, Usage, Workload
from gputui.reports.run import Run
from tests.analysis.loads import LOADS, METRICS
from tests.reports.runs import BEFORE, labelled, saved, training
from tests.support.shared import INPUTS
from tests.support.timelines import START, make_timeline


@pytest.fixture
def sized(gputui):
    def size(path):
        text = " ".join(gputui("report", path).out.split())
        sizing = json.loads(gputui("report", path, "--json").out)["sizing"]
        assert sizing["recommendation"] in text
        return sizing, text

    return size


@pytest.fixture
def job(sized, tmp_path):
    """A steady load on a host with 16 cores and 64 GiB."""

    def run(load, *processes, cores=1.06, ram=4096, held=8192):
        levels = dict(zip(METRICS, LOADS[load], strict=True))
        levels |= {"cpu_pct": cores / 16 * 100, "ram_used_mib": ram, "ram_total_mib": 65_536}
        levels |= {"mem_used_mib": held, "mem_total_mib": 81_920}
        timeline = make_timeline({metric: [level] * 31 for metric, level in levels.items()})
        timeline.add(replace(timeline.system, cpu_threads=16))
        usages = tuple(Usage(process, "GPU-0", 100, None) for process in processes)
        timeline.add(Page(START, lambda: [Snapshot(START, usages)]))
        return sized(saved(timeline, tmp_path))

    return run


def test_a_starved_job_needs_no_more_gpus(sized):
    sizing, text = sized(BEFORE)
    assert sizing["recommendation"].startswith("Needs 1 GPU, used 19% of the time. It waits for")
    assert sizing["gpus"]["with_headroom"] == 1
    assert "GPUs, by utilisation 0.93 0.93 1 1 GPUs, by SM activity 0.24 0.24 CPU" in text


def test_a_short_job_in_a_long_recording_needs_its_gpu(sized):
    sizing, _ = sized(INPUTS / "nightly-burst.gpd")
    assert sizing["recommendation"].startswith("Needs 1 GPU, used 4% of the time.")
    assert (sizing["gpus"]["p95"], sizing["gpus"]["with_headroom"]) == (1, 1)


def test_an_unused_gpu_is_not_needed(sized, job, tmp_path):
    sizing, _ = sized(saved(training(), tmp_path, "two.gpd"))
    assert sizing["recommendation"].startswith("Needs 1 GPU of the 2, used 80% of the time.")
    assert job("idle")[0]["recommendation"] == "Needs no GPU: none did any work."


@pytest.mark.parametrize("load", LOADS)
def test_more_gpus_are_suggested_only_where_the_gpu_is_the_limit(job, load):
    sizing, text = job(load)
    is_limit = load in ("compute-bound", "memory-bound", "balanced")
    assert ("could shorten it" in text, "saturated" in text) == (is_limit, is_limit)
    assert sizing["gpus_by_sm"]["with_headroom"] <= sizing["gpus"]["with_headroom"] <= 1


@pytest.mark.parametrize(("held", "share"), [(1024, "0.14"), (40_960, "0.60")])
def test_a_share_holds_both_the_kernels_and_their_memory(job, held, share):
    _, text = job("underfilled", held=held)
    assert f"Needs {share} of a GPU" in text
    assert f"GPUs, by utilisation 1.00 1.00 {share} 1" in text


def test_a_job_confined_to_one_core_has_one(job):
    sizing, text = job(
        "host-bound", Process(1, own=True, cores_allowed=1.0), Process(2, cores_allowed=16.0)
    )
    assert "It may use only 1 of the host's 16 cores: allow it more." in text
    assert "whole host 1.06 1.06 1.20 1 saturated" in text
    assert (sizing["cpu_cores"]["installed"], sizing["cpu_cores"]["machine"]) == (1, 16)


def test_a_job_that_is_fed_needs_no_more_cores(job):
    sizing, text = job("compute-bound", Process(1, cores_allowed=1.0))
    assert (sizing["cpu_cores"]["with_headroom"], "allow it more" in text) == (1, False)


def test_other_jobs_use_is_not_taken_for_its_own(job):
    confined = Process(1, cores_allowed=2.5, ram_allowed_mib=8192)
    sizing, text = job("host-bound", confined, cores=12, ram=50_000)
    cores, ram = sizing["cpu_cores"], sizing["ram_mib"]
    assert (cores["with_headroom"], cores["installed"]) == (2.5, 2.5)
    assert (ram["with_headroom"], ram["installed"]) == (8192, 8192)
    assert ("saturated" in text, "tight" in text) == (False, False)


def test_tight_memory_is_part_of_the_recommendation(job):
    _, text = job("balanced", Process(1, ram_allowed_mib=4608), held=80_000)
    assert "GPU memory is tight: 78.1 GiB of 80.0 GiB. RAM is tight: 4.0 GiB of 4.5 GiB." in text


def test_other_peoples_gpus_are_not_the_wrapped_commands(gputui, sized, tmp_path):
    loads = zip(METRICS, LOADS["host-bound"], LOADS["compute-bound"], strict=True)
    timeline = make_timeline(
        {m: [[own] * 37, [it] * 37, [it] * 37] for m, own, it in loads}, gpus=3
    )
    usages = tuple(Usage(Process(n + 1, own=not n), f"GPU-{n}", 100, None) for n in range(3))
    timeline.add(Page(START, lambda: [Snapshot(START, usages)]))
    run = saved(labelled(timeline, ("train", 0, 36)), tmp_path)
    _, text = sized(run)
    assert (text.startswith("GPU 0 host-bound"), "compute-bound" in text) == (True, False)
    assert "train 36s 40% 36% – 3.00 Wh host-bound Needs 1 GPU, used 40% of the time." in text
    assert "leave out GPU 1,2, which the command did not use" in text
    assert "Needs 3 GPUs" in gputui("report", run, "--gpus", "0,1,2").out


@pytest.mark.parametrize(("group", "counted"), [(None, 2), (Workload("slurm", "7"), 3)])
def test_an_idle_gpu_counts_for_a_wrapped_command_only_under_slurm(group, counted):
    """GPU 2 works, and no list says for whom."""
    timeline = make_timeline({"gpu_util_pct": [[60] * 37, [0] * 37, [30] * 37]}, gpus=3)
    usages = (Usage(Process(1, own=True, group=group), "GPU-0", 100, None),)
    timeline.add(Page(START, lambda: [Snapshot(START, usages)]))
    assert Run("run", timeline).whole.mean("gpu_util_pct") == pytest.approx(90 / counted)
