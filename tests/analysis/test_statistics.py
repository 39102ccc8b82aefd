"""Seeded checks against plain calculations on a fine grid of time."""

import numpy as np
import pytest

from gputui.analysis.series import Columns
from gputui.analysis.statistics import histogram, overlap, statistics
from tests.analysis.loads import between, energy_wh
from tests.support.timelines import make_timeline


def uneven(seed):
    """A timeline with late samples, gaps and missing readings; its values; and their ticks.

    A tick is 1/64 s, so that times and their sums are exact.
    """
    random = np.random.default_rng(seed)
    rows = random.choice([5, 60, 700, 6000])
    apart = random.choice([64, 64, 64, 50, 100, 900], rows)
    kinds = random.uniform(0, 100, rows).round(seed % 3), 0, 100, np.nan
    values = np.choose(random.choice(4, rows, p=[0.6, 0.15, 0.15, 0.1]), kinds).astype(np.float32)
    values[0] = 42
    timeline = make_timeline({"power_w": values}, times=apart.cumsum() / 64)
    ticks = np.where(apart > 160, 64, apart)
    ticks[0] = 64
    return timeline, values, apart.cumsum(), ticks


def by_tick(values, ticks):
    repeated = values.repeat(ticks).astype(float)
    return repeated[~np.isnan(repeated)]


@pytest.mark.parametrize("seed", range(24))
def test_statistics(seed):
    timeline, values, _, ticks = uneven(seed)
    found, expanded = statistics(values, timeline.weights), by_tick(values, ticks)
    assert found.count == np.isfinite(values).sum()
    assert found.mean == pytest.approx(expanded.mean())
    assert (found.min, found.max) == (expanded.min(), expanded.max())
    assert [found.p50, found.p95] == list(np.percentile(expanded, [50, 95], method="inverted_cdf"))


@pytest.mark.parametrize("rows", [10, 20_000])
def test_the_median_of_an_exact_half_is_the_lower_reading(rows):
    values = np.array([1, 9], np.float32).repeat(rows)
    assert statistics(values, np.full(2 * rows, 0.1)).p50 == 1


def test_nothing_measured_has_no_statistics():
    nothing = np.full(4, np.nan, np.float32)
    assert statistics(nothing, np.ones(4)) is None
    assert histogram(nothing, np.ones(4)) is None


@pytest.mark.parametrize("seed", range(24))
def test_histograms_put_100_at_the_top_and_zeros_apart(seed):
    timeline, values, _, ticks = uneven(seed)
    found, expanded = histogram(values, timeline.weights), by_tick(values, ticks)
    counts, _ = np.histogram(expanded[expanded > 0], np.arange(0, 101, 10))
    assert found.shares == pytest.approx(counts / len(expanded))
    assert found.idle_share == pytest.approx((expanded == 0).mean())


@pytest.mark.parametrize("seed", range(24))
def test_overlap_and_energy(seed):
    timeline, values, ends, ticks = uneven(seed)
    owner = np.full(ends[-1], -1)
    for row, (end, length) in enumerate(zip(ends, ticks, strict=True)):
        owner[max(ends[0], end - length) : end] = row
    corners = np.sort(np.random.default_rng(seed).choice(ends[-1], 6, replace=False)).reshape(3, 2)
    owners = [owner[start:end][owner[start:end] >= 0] for start, end in corners]
    spans = [between(*pair) for pair in corners / 64]
    rows, seconds = overlap(timeline, spans)
    expected = np.bincount(np.concatenate(owners), minlength=len(values)) / 64
    assert seconds == pytest.approx(expected[rows])
    assert seconds.sum() == pytest.approx(expected.sum())
    for span, inside in zip(spans, owners, strict=True):
        joules = np.nansum(values[inside].astype(float)) / 64
        if span.end <= timeline.span.start:  # Like an instant, it gets a token weight.
            continue
        assert (energy_wh(timeline, span) or 0) == pytest.approx(joules / 3600)


@pytest.mark.parametrize("count", [7, 190])
@pytest.mark.parametrize("seed", range(12))
def test_envelopes_lose_no_spike_and_no_gap(seed, count):
    timeline, values, ends, ticks = uneven(seed)
    # The edges miss every sample's ends, so that rounding cannot decide where one belongs.
    start, end = ends[1] + 0.1237, ends[-2] + 0.7113
    columns = Columns(timeline, between(start / 64, end / 64), count)
    found = np.array(columns.reduce(values[None, columns.rows]))[:, 0].T
    edges = np.linspace(start, end, count + 1)
    for column, left, right in zip(found, edges, edges[1:], strict=False):
        inside = (ends > left) & (ends <= right)
        if not inside.any():
            inside = (ends > right) & (ends - ticks < right)
        expanded = by_tick(values[inside], ticks[inside])
        expected = [f(expanded) if len(expanded) else np.nan for f in (np.mean, np.min, np.max)]
        assert column == pytest.approx(expected, nan_ok=True)
