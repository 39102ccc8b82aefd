import pytest

from gputui.analysis.condition import work_of, worst_error
from gputui.analysis.diagnosis import diagnose
from gputui.analysis.occupancy import Occupancy
from gputui.model.annotations import RECOVERED, Event
from tests.support.timelines import START, make_timeline


@pytest.mark.parametrize(
    ("load", "title"), [(0, "host-bound"), (60, "host-bound"), (99, "changing")]
)
def test_a_gpu_is_not_said_to_wait_beside_a_full_load(load, title):
    timeline = make_timeline({"gpu_util_pct": [30] * 30, "sm_active_pct": [28] * 30})
    diagnosis = diagnose(timeline, timeline.system.gpus[0], timeline.span)
    work = work_of(Occupancy("working"), diagnosis, {"gpu_util_pct": load})
    assert (work.title, work.diagnosis is None) == (title, title == "changing")


@pytest.mark.parametrize(("second", "name"), [(1, "XID 79"), (2, "XID 79"), (3, "XID 13")])
def test_the_worst_error_stands_until_the_gpu_recovers(second, name):
    events = [
        Event(START + 1, "xid", "", "GPU-0", 79),
        Event(START + 2, "xid", "", "GPU-0", 13),
        Event(START + 2, "xid", "", "GPU-1", 79),
        Event(START + 3, RECOVERED, "", "GPU-0"),
    ]
    timeline = make_timeline({"gpu_util_pct": [0] * 4}, gpus=2)
    assert worst_error(timeline, events, "GPU-0", START + second, lambda _: True).name == name
