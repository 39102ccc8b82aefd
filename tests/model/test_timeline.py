import numpy as np
import pytest

from gputui.errors import GputuiError
from gputui.gpd.decoder import Decoder
from gputui.model.annotations import Event, Label, checked_label_name
from gputui.model.blocks import DenseBlock
from gputui.model.processes import Process, Snapshot, Usage
from gputui.model.system import Gpu, State, System
from gputui.model.timeline import Span, Timeline, state_in
from tests.gpd.building import SYSTEM, encode, frames_of, steady_sample
from tests.support.timelines import START, make_timeline


def feed(decoder, *records):
    decoder.feed(frames_of(encode(records)))
    decoder.settle()


def test_a_sample_weighs_the_time_since_the_last_except_across_a_gap():
    timeline = make_timeline({"power_w": [1, 2, 3, 4]}, times=[0, 1, 3, 60])
    assert timeline.weights.tolist() == [1, 1, 2, 1]
    assert [timeline.row_covering(START + s) for s in (2, 30, 59.5, 61)] == [2, None, 3, None]
    assert timeline.rows(Span(START + 1, START + 3)) == slice(1, 3)


def test_a_metric_that_was_never_recorded_is_missing_not_zero():
    assert np.isnan(make_timeline({"power_w": [1, 2]}).values("GPU-0", "temp_c")).all()


def test_rows_read_in_any_order_are_right_across_growth_and_a_trim():
    source, timeline = make_timeline({"power_w": range(200)}), Timeline()
    random = np.random.default_rng(1)
    for first in range(0, 200, 10):
        timeline.add(next(source.blocks_within(Span(START + first, START + first + 9))))
        if first == 120:
            timeline.trim(START + 35)
        rows = slice(start := random.integers(len(timeline)), start + random.integers(25))
        found = timeline.values("GPU-0", "power_w", rows)
        assert found.tolist() == (timeline.times[rows] - START).tolist()
    assert timeline.values("GPU-0", "power_w").tolist() == list(range(30, 200))


def test_trimming_bounds_a_live_timeline_and_leaves_a_frozen_copy_alone():
    decoder = Decoder()
    live = decoder.timeline
    feed(decoder, SYSTEM, Label("whole run", START, None, "open"))
    for second in range(600):
        moment = START + second
        usage = Usage(Process(second), "GPU-0", 1, 1)
        notes = Event(moment, "xid", "XID 31"), Label("step", moment, moment)
        feed(decoder, Snapshot(moment, (usage,)), steady_sample(second), *notes)
        live.trim(moment - 50)
        if second % 70 == 0:
            assert live.values("GPU-0", "gpu_util_pct").tolist() == (live.times - START).tolist()
        if second == 20:
            frozen = live.frozen()
    assert 50 < len(live) <= 50 + 2 * 128
    assert (len(live.events), len(live.labels)) == (len(live), len(live) + 1)
    assert len(list(live.processes.between(0, np.inf))) == len(live)
    assert live.origin == START
    assert frozen.values("GPU-0", "gpu_util_pct").tolist() == list(range(21))
    assert frozen.processes.at(START + 5)[0].process.pid == 5


def test_a_gpu_that_is_identified_late_replaces_its_stand_in():
    stand_in, known = System(gpus=(Gpu.unidentified(0),)), System(gpus=(Gpu("GPU-a", 0),))
    assert stand_in.updated_by(known).gpus == known.gpus
    assert known.updated_by(stand_in).gpus == known.gpus


def test_a_state_from_a_later_version_counts_as_lost():
    assert state_in({"GPU-0": {"state": 77}}, "GPU-0") is State.LOST


@pytest.mark.parametrize("name", ["", " \n", "x" * 201])
def test_label_names_that_are_refused(name):
    with pytest.raises(GputuiError, match="label"):
        checked_label_name(name)


def test_a_table_of_a_growing_timeline_has_what_was_added():
    """Through trims, a change of layout, and more rows than its tail holds."""
    pick, timeline, added = np.random.default_rng(0), Timeline(), []
    layouts = ["power_w"], ["power_w", "temp_c"]
    narrow, wide = (make_timeline({it: [0] for it in ids}, gpus=2) for ids in layouts)
    columns = ("GPU-1", "temp_c"), ("GPU-0", "power_w"), ("GPU-7", "power_w")
    for row in range(1000):
        layout = (narrow if row < 150 else wide).layout
        values = pick.integers(0, 99, (len(layout.columns), 1)).astype(np.float32)
        timeline.add(DenseBlock(layout, 1.0, np.array([START + row]), values))
        own = dict(zip(layout.columns, values[:, 0], strict=True))
        added.append([own.get(it, np.nan) for it in columns])
        timeline.trim(START + row - 400)
        if row % 7 == 0:
            first = max(0, len(timeline) - pick.choice([1, 30, 300, 350]))
            wanted = np.array(added[-len(timeline) :][first:]).T
            np.testing.assert_equal(timeline.table(columns, slice(first, len(timeline))), wanted)
            np.testing.assert_equal(timeline.values(*columns[1])[first:], wanted[1])
