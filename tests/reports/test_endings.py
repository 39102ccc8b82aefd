import json
from dataclasses import replace

import pytest

from gputui.model.annotations import Event
from gputui.model.exits import Exit, Uncaught
from gputui.model.jobs import Activity, Job, JobSnapshot
from gputui.model.processes import COMPUTE, Page, Process, Snapshot, Usage, Workload
from tests.reports.runs import BEFORE, saved
from tests.support.jobs import add_jobs
from tests.support.shared import CAPTURES
from tests.support.timelines import START, make_timeline

COMMAND = Exit(70, START + 1, "train.py", own=True, job="70", user="user1")
NO_MEMORY = Uncaught(
    "torch.OutOfMemoryError", "CUDA out of memory.", "/src/train.py", 41, "step", "f(x)", 2, "gpu"
)
OUT_OF_MEMORY = replace(COMMAND, status=1, exception=NO_MEMORY)


def run_of(*ends, lives=((5, 60),), used=9000, own=True, slurm=False, seconds=200, climb=()):
    """`ends` are seconds with an exit or an event; each life is a new start of PID 70."""
    runs = [any(start <= at < end for start, end in lives) for at in range(seconds + 1)]
    levels = {"gpu_util_pct": 99, "sm_active_pct": 20, "dram_bw_pct": 9, "mem_used_mib": used}
    columns = {metric: [level * it for it in runs] for metric, level in levels.items()}
    columns["mem_used_mib"][60 - len(climb) : 60] = climb
    timeline = make_timeline(columns | {"mem_total_mib": [81920] * len(runs)})
    lists, snapshots = [Snapshot(START, ())], [JobSnapshot(START, ())]
    for start, end in lives:
        process = Process(70, "user1", "python train.py", START + start - 4, own=own)
        job = Job(
            "70", "user1", "train.py", None, None, 70, process.started, "/src", 8.0, 4096, own
        )
        job = replace(job, workload=Workload("slurm", "70"), pid=60) if slurm else job
        usage = Usage(process, "GPU-0", used, 99, COMPUTE)
        lists += [Snapshot(START + start, (usage,)), Snapshot(START + end, ())]
        activity = Activity(process, job, state="R", cpu_pct=100, ram_mib=900)
        snapshots += [JobSnapshot(START + start, (activity,)), JobSnapshot(START + end, ())]
    timeline.add(Page(START, lambda: lists))
    for at, it in ends:
        timeline.add(
            Event.of_exit(START + at, it) if isinstance(it, Exit) else Event(START + at, *it)
        )
    return add_jobs(timeline, snapshots)


@pytest.fixture
def report(gputui, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    return lambda timeline, *words: gputui("report", saved(timeline, tmp_path), *words)


def outcomes(report, timeline):
    return [
        (it["outcome"], it["end_s"]) for it in json.loads(report(timeline, "--json").out)["jobs"]
    ]


def test_a_crash_leads_with_its_line_and_gets_no_advice_to_use_more(report):
    text = report(run_of((59.5, OUT_OF_MEMORY), used=81000)).out
    assert text.splitlines()[:5] == [
        "train.py failed with status 1 at 1:00 (10:00:59): out of GPU memory",
        "  rank 2, train.py:41 in step: f(x)",
        "  torch.OutOfMemoryError: CUDA out of memory.",
        "  Before that, at 0:59 (10:00:59), the memory of GPU 0 was full: 79.1/80.0 GiB.",
        "  Try a smaller batch, mixed precision or activation checkpointing.",
    ]
    assert "underfilled" in text
    assert "bigger batch" not in text
    assert "70 user1 train.py 0 10:00:01 10:00:59 out of GPU memory" in " ".join(text.split())


@pytest.mark.parametrize(
    ("code", "killer", "outcome", "said"),
    [
        (0, None, "finished", "train.py finished with status 0 at"),
        (2, None, "failed", "failed with status 2"),
        (-9, None, "killed", "No OOM kill was seen"),
        (-9, "cgroup", "out-of-ram", "killed it: its cgroup had reached its limit of 4.0 GiB"),
        (137, "kernel", "out-of-ram", "killed it: the machine had run out of RAM"),
        (1, "kernel", "failed", "killed a process in its cgroup"),
        (-15, None, "stopped", "was killed by SIGTERM"),
        (None, "kernel", "ended", "was not recorded, but it may have run out of memory"),
    ],
)
def test_each_end_is_told_as_far_as_it_is_known(report, code, killer, outcome, said):
    timeline = run_of((59.5, replace(COMMAND, oom_killer=killer).with_code(code)))
    assert said in " ".join(report(timeline).out.split())
    assert outcomes(report, timeline) == [(outcome, 59.5)]
    passes = {"finished": 0, "stopped": 0, "ended": 1}
    assert report(timeline, "--fail-if", "event == job-failed").status == passes.get(outcome, 3)


def test_a_brief_climb_may_be_a_leak_and_pytorch_s_paragraph_is_cut(report):
    said = "CUDA out of memory. Tried to allocate 2.00 GiB. 65.12 MiB is free. Including all."
    exit_ = replace(OUT_OF_MEMORY, exception=replace(NO_MEMORY, message=said))
    run = run_of((59.5, exit_), climb=[20_000, 40_000, 60_000, 81_000])
    text = " ".join(report(run).out.split())
    assert "65.12 MiB is free. Before that" in text
    assert "Its memory grew for its last 4s. If that was several steps" in text


def test_only_a_recent_xid_went_before(report):
    xids = [(at, ("xid", f"XID {code}", "GPU-0", code)) for at, code in ((10, 13), (58, 31))]
    found = json.loads(report(run_of(*xids, (59, COMMAND.with_code(1))), "--json").out)
    assert found["jobs"][0]["before"] == [
        {"kind": "gpu-fault", "time_s": 58, "text": "on GPU 0, XID 31"}
    ]


def test_an_exit_is_not_given_to_another_job_with_its_pid(report):
    first, second = (replace(COMMAND, own=False, started=START + at, status=1) for at in (1, 66))
    lives = {"lives": ((5, 60), (70, 90)), "own": False}
    assert outcomes(report, run_of((59, first), **lives)) == [("failed", 59), ("ended", 90)]
    assert outcomes(report, run_of((89, second), **lives)) == [("ended", 60), ("failed", 89)]


def test_a_step_does_not_end_a_job_that_goes_on(report):
    step = replace(COMMAND, own=False, status=1)
    assert outcomes(report, run_of((20, step), own=False, slurm=True)) == [("ended", 60)]
    outlived = run_of((20, replace(step, name="step.py", job="70")), own=False, slurm=True)
    assert "step.py failed with status 1" in report(outlived).out


def test_a_command_that_never_reached_a_gpu_is_a_job_too(report):
    timeline = run_of((3, replace(COMMAND, job=None, status=3)), lives=())
    (job,) = json.loads(report(timeline, "--json").out)["jobs"]
    assert (job["id"], job["gpus"], job["exit"]["status"], job["end_s"]) == ("70", [], 3, 3)


def test_a_crashed_run_is_not_the_faster_one(gputui, tmp_path):
    ends = {"a.gpd": COMMAND.with_code(0), "b.gpd": OUT_OF_MEMORY}
    text = gputui("compare", *(saved(run_of((59, it)), tmp_path, n) for n, it in ends.items())).out
    assert text.startswith("In B, train.py failed")
    assert "cannot be ranked" in " ".join(text.split())


def test_an_anonymised_copy_keeps_how_and_drops_whose_and_where(gputui, tmp_path):
    raised = replace(NO_MEMORY, type="acme.OutOfMemoryError")
    run = saved(run_of((59, replace(OUT_OF_MEMORY, exception=raised))), tmp_path)
    gputui("export", run, "--anonymize", "-o", "copy.gpd")
    printed = gputui("report", "copy.gpd", "--json").out
    assert [(it["id"], it["outcome"]) for it in json.loads(printed)["jobs"]] == [
        ("job1", "out-of-memory")
    ]
    assert [
        it for it in ("train", "user1", "acme", "/src", "f(x)", "CUDA out") if it in printed
    ] == []


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("out-of-memory", "full: 140/140 GiB. Its exit status was not recorded, but it may have"),
        ("hung-collective", "It had hung at 0:12"),
    ],
)
def test_released_recordings_of_real_crashes_say_what_went_before(gputui, name, said):
    text = " ".join(gputui("report", CAPTURES / f"h200/{name}.gpd").out.split())
    assert text.startswith("The command ended at 0:2")
    assert said in text
    assert name != "hung-collective" or "Needs 1 GPU" not in text
    assert "cannot be ranked" in " ".join(
        gputui("compare", BEFORE, CAPTURES / f"h200/{name}.gpd").out.split()
    )


def test_memory_that_was_always_full_hints_at_nothing(report):
    timeline = run_of(lives=((5, 900),), used=81000, own=False, seconds=1000)
    assert "may have run out" not in report(timeline).out
    assert "may have run out" in report(run_of(used=81000, own=False)).out


@pytest.mark.parametrize(
    ("own", "range_", "status"), [(True, (), 0), (False, ("--job", "70"), 0), (False, (), 3)]
)
def test_a_neighbours_crash_fails_no_gate_on_a_job_that_still_runs(report, own, range_, status):
    crash = Exit(80, START + 1, "other.py", status=1, job="80", user="user2")
    timeline = make_timeline({"gpu_util_pct": [99] * 201, "mem_used_mib": [1800] * 201})
    timeline.add(Event.of_exit(START + 39.5, crash))
    mine = Process(70, "user1", "python train.py", START + 1, own=own)
    theirs = Process(80, "user2", "python other.py", START + 1)
    usages = [Usage(it, "GPU-0", 900, 50, COMPUTE) for it in (mine, theirs)]
    activities = [
        Activity(it, Job(str(it.pid), it.user, pid=it.pid, started=it.started, own=it.own))
        for it in (mine, theirs)
    ]
    counts = {START + at: 2 if at < 40 else 1 for at in range(2, 201, 2)}
    timeline.add(Page(START + 2, lambda: [Snapshot(t, (*usages[:n],)) for t, n in counts.items()]))
    add_jobs(timeline, [JobSnapshot(t, (*activities[:n],)) for t, n in counts.items()])
    assert report(timeline, *range_, "--fail-if", "event == job-failed").status == status
