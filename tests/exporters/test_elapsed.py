"""No kernel lies before the moment that elapsed time counts from."""

import csv
import json

import pytest

from gputui.model.timeline import Span
from tests.importers.profilers.files import ONEPROF
from tests.support import timelines
from tests.support.timelines import START, make_timeline
from tests.support.traces import GEMM, MS, S, launches, only_kernels, training


def exported(timeline, kind, span=None):
    return timelines.exported(timeline, kind, [span or timeline.span])


def elapsed(timeline, kind):
    rows = csv.DictReader(exported(timeline, kind).decode().splitlines())
    return [float(row["elapsed_s"]) for row in rows]


def test_a_range_that_begins_between_samples_counts_from_its_first_kernel(read):
    part = read(exported(training(), "gpd", Span(START + 1.255, START + 3)))
    assert elapsed(part, "kernels")[:2] == [0, 0.01]
    assert elapsed(part, "csv") == [0.75, 1.75]


def test_so_does_a_profile_whose_first_sample_ends_within_a_kernel(read):
    timeline = read(ONEPROF["sampled"])
    assert (elapsed(timeline, "kernels"), elapsed(timeline, "csv")) == ([0], [0.001, 0.005])


def test_a_later_kernel_leaves_it_at_the_first_sample(read):
    timeline = make_timeline({"power_w": [1, 2]})
    timeline.add(launches([(GEMM, S // 2, MS)]))
    assert elapsed(read(exported(timeline, "gpd")), "kernels") == [0.5]


@pytest.mark.parametrize("start_ns", [50, 200])
def test_the_rounding_of_a_date_does_not_move_the_first_kernel_from_zero(start_ns):
    timeline = only_kernels(launches([(GEMM, start_ns, MS)]))
    assert elapsed(timeline, "kernels") == [0]
    events = json.loads(exported(timeline, "trace"))["traceEvents"]
    assert [event["ts"] for event in events if event["ph"] == "X"] == [0]
