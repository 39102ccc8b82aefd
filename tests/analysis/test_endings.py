"""On which GPUs an exit is marked."""

import pytest

from gputui.analysis.endings import without_exits_elsewhere
from gputui.analysis.jobs import jobs_within
from gputui.model.annotations import Event
from gputui.model.exits import Exit
from tests.support.lab import Stay, lab_timeline


@pytest.fixture
def timeline():
    stays = Stay("user1", (0, 2), 0, 100, 1), Stay("user2", (1,), 0, 300, 2)
    return lab_timeline(stays, range(0, 301, 2), gpus=3, interval=2)


def lanes(timeline, events):
    return [without_exits_elsewhere(timeline, it.key, events) for it in timeline.system.gpus]


@pytest.mark.parametrize("after", [0, 120])
@pytest.mark.parametrize("by_id", [True, False])
def test_an_exit_is_on_its_job_s_gpus_though_it_has_left_them(timeline, after, by_id):
    job = jobs_within(timeline, timeline.span)[0].job
    exit_ = Exit(job.pid, status=0, job=job.id if by_id else None)
    event = Event.of_exit(timeline.span.start + 100 + after, exit_)
    assert lanes(timeline, [event]) == [[event], [], [event]]


def test_of_a_crowd_of_exits_none_is_misplaced_and_no_crash_is_left_out(timeline):
    id_, start = jobs_within(timeline, timeline.span)[1].job.id, timeline.span.start + 10
    events = [Event.of_exit(start + n, Exit(n, status=int(n == 0), job=id_)) for n in range(100)]
    assert lanes(timeline, events) == [[], [events[0], *events[-39:]], []]
