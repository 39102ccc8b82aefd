"""All that is said of a metric follows from its entry, and a file may bring metrics of its own."""

import csv
import io
import json
import math
import random

import numpy as np
import pytest

import gputui as api
from gputui.exporters.anonymise import anonymised
from gputui.gpd.encoder import Encoder
from gputui.gpd.framing import SIGNATURE, Kind, frame
from gputui.importers.loading import load
from gputui.model.catalogue import BUILT_IN, GROUPS, Metric
from gputui.model.recording import Recording
from gputui.model.samples import Group, Layout, Points, Sample
from gputui.model.system import HOST, System
from gputui.model.timeline import Span
from gputui.prometheus.dialects import exposed
from tests.support.timelines import START, exported, make_gpus, make_timeline

TOKENS = Metric.stored("tokens", "token", on_host=True, is_counter=True)
LOSS = Metric.stored("loss", "", on_host=False)
BIG = 3_000_000_000_001


@pytest.fixture
def path(tmp_path):
    """Four samples with a column that is not built in, a counter, and a sparse series."""
    layout = Layout(
        (Group("gpu_util_pct", 1, ("GPU-0",)), Group("replays", 0, ("GPU-0",), "packet"))
    )
    encoder = Encoder()
    encoder.add(System("trainer", make_gpus(1)))
    for second in range(4):
        encoder.add(Sample(START + second, 1.0, layout, [96.3, 123_456_789 + second]))
    encoder.add(Points(TOKENS, HOST, [START + 0.5, START + 2.25], [3e9, BIG]))
    encoder.add(Points(LOSS, "GPU-0", [START + 1.2, START + 1.7], [0.123456789012, 1e-300]))
    (path := tmp_path / "own.gpd").write_bytes(SIGNATURE + encoder.finish())
    return path


def test_every_metric_is_in_a_group_that_can_be_chosen():
    assert {metric.group for metric in BUILT_IN.values()} == set(GROUPS) - {"processes", "health"}


def test_a_new_metric_gets_its_name_in_prometheus_from_its_entry():
    metric = Metric("jpeg_util_pct", "video", "JPEG", "%", 1, "JPEG decoder load")
    assert exposed(metric) == ("jpeg_util_pct", "gputui_gpu_jpeg_util_ratio", 100)


def test_a_files_own_metrics_reach_the_csv_whole(gputui, path):
    rows = list(csv.DictReader(io.StringIO(gputui("export", path).out)))
    assert [row["replays"] for row in rows] == [str(123_456_789 + n) for n in range(4)]
    assert [row["tokens"] for row in rows] == ["", "3000000000", "3000000000", str(BIG)]
    assert [row["loss"] for row in rows] == ["", "", "1e-300", ""]
    assert {row["gpu_util_pct"] for row in rows} == {"96.3"}


def test_they_reach_json_and_traces_and_info_gives_their_units(gputui, path):
    last = json.loads(gputui("export", path, "--format", "jsonl").out.splitlines()[-1])
    assert last["host"]["metrics"]["tokens"] == BIG
    assert last["gpus"][0]["metrics"]["replays"] == 123_456_792
    events = json.loads(gputui("export", path, "--format", "trace").out)["traceEvents"]
    losses = [(it["ts"], it["args"]["value"]) for it in events if it["name"] == "loss"]
    assert losses == [(1_200_000, 0.123456789012), (1_700_000, 1e-300)]
    listed = json.loads(gputui("info", path, "--json", "--metrics").out)["metrics"]
    assert {it["id"]: it["unit"] for it in listed[-3:]} == {
        "replays": "packet",
        "tokens": "token",
        "loss": "",
    }


@pytest.mark.parametrize("options", [[], ["--anonymize"]])
def test_an_excerpt_keeps_their_units_times_and_a_counters_value(gputui, path, options):
    assert gputui("export", path, "--from", "1", "-o", "part.gpd", *options).status == 0
    part = api.open("part.gpd")
    assert (part.metrics["replays"], part.metrics["tokens"]) == ("packet", "token")
    assert part.column("replays").tolist() == [123_456_790, 123_456_791, 123_456_792]
    assert part.column("tokens").tolist() == [3e9, 3e9, BIG]
    assert [lane.tolist() for lane in part.points("loss")] == [[0.2, 0.7], [0.123456789012, 1e-300]]
    assert part.to_pandas()["tokens"].tolist() == [3e9, 3e9, BIG]


def test_their_names_stay_text_and_are_anonymised():
    timeline = make_timeline({"gpu_util_pct": [1, 2]})
    timeline.add(Points(Metric.stored("=trainer,x", "/home/me", on_host=True), HOST, [START], [1]))
    assert exported(timeline, "csv").decode().splitlines()[0].endswith(',"\'=trainer,x"')
    *_, last = anonymised(Recording.of(timeline)).catalogue.values()
    assert (last.id, last.unit) == ("=[removed],x", "[removed]")


@pytest.mark.parametrize("seed", range(4))
def test_points_are_read_back_in_order_whatever_order_they_came_in(tmp_path, seed):
    dice, encoder, expected = random.Random(seed), Encoder(), {}
    for _ in range(60):
        times = [START + dice.randrange(10**7) / 1000 for _ in range(dice.randrange(200))]
        values = [dice.choice([dice.randrange(2**53), dice.gauss(0, 1e9), math.nan]) for _ in times]
        encoder.add(Points(LOSS, "GPU-0", times, values))
        expected |= {
            time: value for time, value in zip(times, values, strict=True) if value == value
        }
    (path := tmp_path / "points.gpd").write_bytes(SIGNATURE + encoder.finish())
    series = load(path).timeline.sparse["GPU-0", "loss"]
    assert np.allclose(series.times, sorted(expected), rtol=0, atol=1e-6)
    assert series.values.tolist() == [expected[time] for time in sorted(expected)]


def test_a_trimmed_counter_keeps_its_value():
    timeline = make_timeline({"gpu_util_pct": [1] * 8})
    timeline.add(make_timeline({"gpu_util_pct": [1] * 8}, times=range(8, 16)).blocks[0])
    timeline.add(Points(TOKENS, HOST, [START, START + 1, START + 12], [1, 2, 3]))
    frozen = timeline.frozen()
    timeline.trim(START + 9)
    assert timeline.values(HOST, "tokens").tolist() == [2] * 4 + [3] * 4
    assert len(timeline.sparse[HOST, "tokens"].times) == 2
    assert next(frozen.points_within(Span(0, math.inf))).values == [1, 2, 3]


@pytest.mark.parametrize(
    "flaw", [{"steps": [1]}, {"values": ["1", 2]}, {"steps": [-5, 1]}, {"values": [math.inf, 1]}]
)
def test_a_bad_series_is_damage(path, flaw):
    series = {"id": "bad", "device": HOST, "steps": [1, 1], "values": [1, 2]} | flaw
    path.write_bytes(path.read_bytes() + frame(Kind.POINTS, {"series": [series]}))
    recording = load(path)
    assert "bad" not in recording.catalogue
    assert "damaged" in recording.warnings[0]
