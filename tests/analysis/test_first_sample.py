import numpy as np
import pytest

from gputui.analysis.diagnosis import current_diagnosis, diagnose
from gputui.analysis.statistics import (
    histogram,
    rows_taken,
    statistics,
    weighted_mean,
    weights_of,
)
from gputui.importers.loading import load
from tests.analysis.loads import between, energy_wh, first_gpu
from tests.support.shared import INPUTS
from tests.support.timelines import make_timeline


def weighed(timeline, metric, *spans):
    rows = rows_taken(timeline, spans)
    return timeline.values(first_gpu(timeline).key, metric)[rows], weights_of(timeline, rows, spans)


def test_the_first_sample_has_no_weight():
    timeline = load(INPUTS / "first-sample.gpd").timeline
    gpu, span = first_gpu(timeline), timeline.span
    found = statistics(*weighed(timeline, "gpu_util_pct", span))
    assert (found.count, found.min, found.mean, found.p50) == (4, 0, 100, 100)
    assert histogram(*weighed(timeline, "gpu_util_pct", span)).idle_share == 0
    assert weighted_mean(*weighed(timeline, "power_w", span)) == 700
    assert energy_wh(timeline, span) == pytest.approx(700 * 30 / 3600)
    assert energy_wh(timeline, span._replace(start=0)) == pytest.approx(700 * 30 / 3600)
    assert diagnose(timeline, gpu, span).evidence.startswith("busy 100%")
    assert current_diagnosis(timeline, gpu, 1).evidence.startswith("busy 100%")


@pytest.mark.parametrize(
    "spans", [[(0, 103)], [(2, 101)], [(0.5, 3)], [(50, 102)], [(0, 2), (100, 103)]]
)
def test_mean_power_agrees_with_energy_in_any_range_and_after_a_gap(spans):
    timeline = make_timeline({"power_w": np.arange(8) * 90}, times=[0, 1, 2, 3, 100, 101, 102, 103])
    spans = [between(*span) for span in spans]
    power, seconds = weighed(timeline, "power_w", *spans)
    joules = 3600 * sum(energy_wh(timeline, span) for span in spans)
    assert weighted_mean(power, seconds) * seconds.sum() == pytest.approx(joules)


@pytest.mark.parametrize("readings", [[40], [40, np.nan, np.nan]])
def test_a_lone_reading_still_counts(readings):
    timeline = make_timeline({"gpu_util_pct": readings})
    values, weights = weighed(timeline, "gpu_util_pct", timeline.span)
    assert weighted_mean(values, weights) == statistics(values, weights).mean == 40
    assert histogram(values, weights).shares[4] == 1
    assert current_diagnosis(timeline, first_gpu(timeline), 0).evidence == "busy 40%"
