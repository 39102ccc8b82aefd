import pytest

from gputui.analysis.call_trees import call_trees
from gputui.analysis.jobs import jobs_at
from gputui.model.stacks import StackSample, Thread
from tests.support.jobs import busy_timeline
from tests.support.starved_job import BACKWARD, FORWARD, starved_timeline


def trees_of(timeline, name, **options):
    (job,) = [it for it in jobs_at(timeline, timeline.span.end) if it.job.name == name]
    return call_trees(timeline, timeline.span, job, **options)


def heaviest(call):
    below = max(call.callees.values(), key=lambda it: it.seconds, default=None)
    return [call.name, *(heaviest(below) if below else [])]


def test_libraries_are_folded_and_a_worker_lacks_its_parents_frames():
    trees = trees_of(starved_timeline(), "finetune.py")
    assert list(map(heaviest, trees.roots)) == [
        ["main thread", "<module>:88", "main:52", "torch __next__", "threading wait"],
        ["2 loader workers", "torch _worker_loop", "__getitem__:41"],
    ]
    assert (trees.samples, trees.idle_threads) == (1200, 3)


def test_whole_stacks_keep_every_frame_and_thread():
    trees = trees_of(starved_timeline(), "finetune.py", whole=True)
    assert [len(heaviest(root)) for root in trees.roots] == [7, 8, 4, 4]
    assert trees.roots[-1].name == "2 threads QueueFeederThread, in loader workers"


def test_another_jobs_stacks_are_left_out():
    assert not trees_of(starved_timeline(), "pretrain.py").roots


def test_ranks_are_apart_and_samples_weigh_by_their_interval():
    timeline = busy_timeline(2, 10)
    (job,) = jobs_at(timeline, moment := timeline.span.end - 1)
    first, second = (it.process.pid for it in job.members if it.usages)
    timeline.stacks.extend(
        StackSample(moment, pid, None, (Thread(1, None, frames, True),), interval)
        for pid, frames, interval in (
            *[(first, FORWARD, 0.1)] * 3,
            (first, BACKWARD, 0.7),
            (second, FORWARD, 0.1),
        )
    )
    roots = trees_of(timeline, "pretrain.py").roots
    assert [heaviest(root)[:3:2] for root in roots] == [
        ["rank 0", "main:56"],
        ["rank 1", "main:54"],
    ]
    assert roots[0].seconds == pytest.approx(1)
