"""A rotated recording is served from its latest parts, and answers as if it held them all."""

import pytest

from gputui.gpd.files import part_path
from gputui.history.series import Series
from gputui.importers.loading import load
from gputui.web.routes import create_app
from gputui.web.served import Served, ServedSeries
from tests.history.building import write_series
from tests.sampling.waiting import until
from tests.web.test_routes import LOCAL


@pytest.fixture
def base(tmp_path):
    write_series(base := tmp_path / "run.gpd", seed=3, parts=24)
    return base


def client_of(served):
    return create_app(served, LOCAL).test_client()


def test_any_range_has_its_samples_and_a_wide_one_its_means(base):
    series, whole = (
        client_of(ServedSeries(Series([base]), (), print)),
        client_of(Served(load(base))),
    )
    for path in "/history?last=5m", "/history?from=20m&to=40m", "/history", "/gpu_metrics", "/":
        assert series.get(path).data == whole.get(path).data, path
    ours, theirs = (it.get("/history?points=3").json for it in (series, whole))
    assert ours["times"] == theirs["times"]
    power = [it["gpus"][1]["metrics"]["power_w"] for it in (ours, theirs)]
    assert power[0] == pytest.approx(power[1], rel=0.05)


def test_it_follows_a_rotation(base):
    newest = part_path(base, 24)
    hidden, end = newest.rename(newest.with_name("hidden")), load(base).span.end
    client = client_of(served := ServedSeries(Series([base]), (), print))
    assert client.get("/history?last=1m").json["times"][-1] == end
    hidden.rename(newest)
    until(lambda: served.follow() or served.timeline.span.end > end)
    assert client.get("/history?last=1m").json["times"][-1] == load(base).span.end
