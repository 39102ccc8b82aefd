"""Summaries keep what a wide view shows, and give way to the samples."""

import numpy as np
import pytest

from gputui.analysis.jobs import jobs_within
from gputui.analysis.statistics import overlap, peak, weighted_mean
from gputui.history.overview import Overview
from gputui.history.series import Series
from gputui.importers.loading import load
from gputui.model.timeline import Span
from tests.history.building import write_series


def summarised(base, detail=()):
    overview = Overview(Series([base]))
    overview.summarise(overview.missing())
    assert not Overview(Series([base])).missing()
    return overview.open(detail).timeline


def is_measured(timeline, moment):
    row = timeline.row_covering(moment)
    return row is not None and not np.isnan(timeline.values("host", "cpu_pct")[row])


@pytest.mark.parametrize("seed", range(4))
def test_they_keep_means_peaks_gaps_labels_events_and_jobs(tmp_path, seed):
    times = np.array(write_series(base := tmp_path / "run.gpd", seed, parts=8))
    whole, small = load(base).timeline, summarised(base)
    assert len(small) < len(whole) * 0.6
    assert (small.span, small.interval, small.events) == (whole.span, whole.interval, whole.events)
    assert small.labels.items() <= whole.labels.items()
    assert {it.name for it in small.labels.values()} >= {
        it.name for it in whole.labels.values()
    } - {"step"}
    for device, metric in ("trainer-GPU-1", "power_w"), ("host", "cpu_pct"):
        ours, theirs = (it.values(device, metric) for it in (small, whole))
        assert (peak(ours), np.nanmin(ours)) == (peak(theirs), np.nanmin(theirs))
        means = []
        for timeline, values in (small, ours), (whole, theirs):
            rows, seconds = overlap(timeline, [whole.span])
            means.append(weighted_mean(values[rows], seconds))
        assert means[0] == pytest.approx(means[1], rel=0.02)
    for before, after in zip(times, times[1:]):  # noqa: B905, RUF007
        if after - before > 60:
            assert not any(is_measured(small, it) for it in (before + 1, after - 21))
    found = [
        {(it.job, it.first_seen, it.ended) for it in jobs_within(one, whole.span, exact=True)}
        for one in (small, whole)
    ]
    assert found[0] == found[1]


def test_a_detail_has_the_real_samples(tmp_path):
    times = write_series(base := tmp_path / "run.gpd", is_calm=True)
    detail = Span(times[200], times[260])
    whole, mixed = load(base).timeline, summarised(base, [detail])
    assert len(mixed) < len(whole) * 0.7
    for lane in (
        lambda it: it.times,
        lambda it: it.weights,
        lambda it: it.values("host", "cpu_pct"),
    ):
        assert lane(mixed)[mixed.rows(detail)].tolist() == lane(whole)[whole.rows(detail)].tolist()
