"""Ranks weighed against each other, and jobs that stand still."""

from dataclasses import replace

import pytest

from gputui.analysis.causes import explain
from gputui.analysis.causes.hangs import find_hang
from gputui.analysis.jobs import jobs_at
from gputui.importers.loading import load
from gputui.model.annotations import Event
from gputui.model.exits import Exit
from gputui.model.processes import Page, ProcessLog, Snapshot
from tests.analysis.causes.simulation import (
    BACKWARD,
    FORWARD,
    ITEM,
    Code,
    Rank,
    explained,
    findings,
    library,
    own,
    recorded,
    why,
)
from tests.analysis.causes.test_gpu import CAPTURES
from tests.analysis.causes.test_host import COMPILER, HISTOGRAM, SAVE, STEP
from tests.analysis.loads import between

BARRIER = own(30, "dist.barrier()") + library("torch/distributed/distributed_c10d.py:barrier")
SPINS = Code(BARRIER, gpu=600)
LOCKED = Code(
    own(25, "shards.get()") + library("/queue.py:get", "/threading.py:wait"), on_cpu=False
)


def hang_in(timeline, moment=None):
    moment = moment or timeline.span.end
    return find_hang(timeline, jobs_at(timeline, moment)[0], moment)


def test_one_slow_rank_is_named_with_its_line_though_the_other_gpus_spin():
    waits = [FORWARD, replace(BACKWARD, gpu=0.114), ITEM]
    found = why(*(Rank([*STEP, HISTOGRAM] if n == 2 else waits, gpu=n) for n in range(4)))
    assert findings(found) == [("slow-rank", 20)]
    assert found.headline.startswith("GPU 2 waits 6")
    assert found.causes[0].text.startswith("the other ranks wait for rank 2")
    assert found.speedup == pytest.approx(2.6, rel=0.15)


def test_a_slow_rank_on_a_shared_gpu_is_not_taken_for_slow_collectives():
    light = [replace(FORWARD, gpu=0.005), replace(BACKWARD, gpu=0.01), ITEM]
    waits = [*light, Code(BARRIER, 0.08, on_cpu=False)]
    assert findings(why([*light, HISTOGRAM], waits, waits)) == [("slow-rank", 20)]
    assert findings(why(waits, waits, waits)) == [("communication", 30)]


def test_a_line_that_every_rank_runs_is_no_slow_rank():
    for seed in range(5):
        found = why(*(Rank([*STEP, HISTOGRAM], gpu=n) for n in range(4)), seed=seed)
        assert findings(found) == [("slow-line", 20)]


def test_programs_that_one_script_started_are_no_ranks():
    train, other = (
        Rank(STEP, command="python train.py"),
        Rank([*STEP, HISTOGRAM], command="./score"),
    )
    assert why(train, replace(other, gpu=1)).causes == ()
    assert findings(why(train, other)) == [("shared-gpu", None)]


def test_a_hang_says_where_each_rank_stands_and_which_differs():
    ranks = [Rank(STEP, after=(4, SPINS), gpu=n) for n in range(4)]
    ranks[2] = replace(ranks[2], after=(4, LOCKED), cores=0)
    found = why(*ranks, seconds=15)
    assert findings(found) == [("hang", 25)]
    assert "rank 2" in found.causes[0].text
    assert found.causes[0].evidence == (
        "rank 2: train.py:25 in train    shards.get()",
        "ranks 0, 1, 3: train.py:30 in train    dist.barrier()",
    )


@pytest.mark.parametrize("hertz", [0, 35])
def test_an_idle_job_that_uses_no_cpu_is_hung(hertz):
    hang = hang_in(recorded(Rank(STEP, after=(4, LOCKED), cores=0), seconds=15, hertz=hertz))
    assert not hang.spinning
    assert hang.since == pytest.approx(between(4, 4).start, abs=0.5)


@pytest.mark.parametrize("code", [LOCKED, SPINS])
def test_a_job_that_hung_before_it_was_watched_is_hung(code):
    assert [it.kind for it in why(Rank(STEP, after=(0, code), cores=0)).causes] == ["hang"]


@pytest.mark.parametrize(
    ("code", "cores", "hertz"),
    [
        (SAVE, 0.02, 35),
        (SAVE, 0.9, 0),
        (Code(FORWARD.frames + COMPILER), 0, 35),
        (HISTOGRAM, 1, 35),
    ],
    ids=["saves slowly", "saves unseen", "awaits a compiler", "evaluates on the CPU"],
)
def test_a_rank_at_other_work_is_no_hang(code, cores, hertz):
    ranks = Rank(STEP, after=(4, code), cores=cores), Rank(STEP, after=(4, SPINS), gpu=1)
    assert hang_in(recorded(*ranks, seconds=20, hertz=hertz)) is None


def test_a_loop_that_polls_for_ever_is_a_hang_though_it_uses_a_core():
    polls = Code(own(26, "while not ready.value: pass"), has_gil=True)
    assert findings(why(Rank(STEP, after=(4, polls)), seconds=15)) == [("hang", 26)]


def test_a_job_that_hardly_uses_its_gpu_is_slow_and_not_hung():
    step = [replace(FORWARD, host=0.001, gpu=0.0004), replace(LOCKED, host=0.1)]
    assert findings(why(Rank(step, cores=0.02))) == [("blocked", 25)]


def test_a_pause_like_earlier_ones_is_no_hang():
    step = [*STEP, replace(LOCKED, host=15, every=100)]
    timeline = recorded(Rank(step, cores=0), seconds=60, hertz=0)
    assert hang_in(timeline, between(59, 59).start) is None


def test_the_pauses_of_an_earlier_job_on_the_gpu_excuse_nothing():
    earlier = [*STEP * 80, replace(LOCKED, host=15)]
    timeline = recorded(Rank(STEP, before=earlier, after=(23, SPINS)), seconds=32)
    assert hang_in(timeline) is None
    usages, (start, arrival) = timeline.processes.at(timeline.span.end), between(0, 18)
    timeline.processes = ProcessLog(
        [Page(start, lambda: [Snapshot(start, ()), Snapshot(arrival, usages)])]
    )
    assert hang_in(timeline).spinning


def test_a_spin_after_a_second_of_work_is_a_hang_if_the_stack_stands_still():
    assert findings(why(Rank(STEP, after=(1, SPINS)), age=0)) == [("hang", 30)]


def test_with_hindsight_a_pause_that_ended_is_no_hang():
    step = [*STEP, replace(LOCKED, host=12, every=100)]
    timeline = recorded(Rank(step, cores=0), seconds=20)
    assert hang_in(timeline, between(16, 16).start)
    assert findings(explain(timeline, [between(0, 16)])) == [("blocked", 25)]


@pytest.mark.parametrize(
    ("command", "is_hung"),
    [
        ("python -m ipykernel_launcher -f k.json", False),
        ("/venv/bin/python /venv/bin/vllm serve x", False),
        ("/usr/bin/python3", False),
        ("python /home/jupyter/server/train.py", True),
    ],
)
def test_an_idle_notebook_or_server_is_not_hung(command, is_hung):
    rank = Rank(STEP, after=(4, LOCKED), cores=0)
    assert bool(hang_in(recorded(rank, seconds=90, hertz=0, command=command))) == is_hung


def test_the_h200s_stuck_kernel_is_a_hang_from_five_seconds_on():
    timeline = load(CAPTURES / "h200/hung-collective.gpd").timeline
    seen = [bool(jobs_at(timeline, it) and hang_in(timeline, it)) for it in timeline.times.tolist()]
    assert [second for second, is_hung in enumerate(seen) if is_hung] == list(range(17, 26))
    (cause,) = explained(timeline).causes
    assert (cause.kind, cause.speedup) == ("hang", None)
    assert "batch" not in cause.advice


def test_the_rank_that_alone_reads_the_loss_is_not_slow():
    launches, waits = [FORWARD, BACKWARD], Code(BARRIER, syncs=True)
    others = [Rank([*launches, waits], gpu=n) for n in (1, 2, 3)]
    assert why(Rank([*launches, ITEM, waits]), *others).causes == ()


def test_a_rank_with_more_gpu_work_is_waited_for():
    longer = [FORWARD, replace(BACKWARD, gpu=0.134), ITEM]
    others = [Rank([*STEP, Code(BARRIER, 0.1, 0.1)], gpu=n) for n in (1, 2, 3)]
    assert findings(why(Rank(longer), *others)) == [("slow-rank", 14)]


@pytest.mark.parametrize(("status", "kinds"), [(0, ["slow-line"]), (1, ["hang"])])
def test_an_upload_before_a_good_end_is_no_hang(status, kinds):
    rank = Rank([*STEP, HISTOGRAM], after=(30, LOCKED), cores=0)
    timeline = recorded(rank, seconds=42, wrapped=True)
    timeline.add(Event.of_exit(timeline.span.end, Exit(1, status=status, own=True)))
    assert [it.kind for it in explained(timeline).causes] == kinds
