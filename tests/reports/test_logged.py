"""What a job logged, in reports, comparisons and exports."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest

from gputui.gpd.decoder import Decoder
from gputui.history.reduction import reduced
from gputui.importers.loading import load
from gputui.model.annotations import Label
from gputui.model.recording import Recording
from gputui.model.system import HOST
from gputui.reports.run.joint import run_of
from gputui.reports.run.logged import throughputs
from gputui.web.exposition import exposition
from tests.support.logged import add_logged, training_timeline
from tests.support.timelines import START, make_timeline, save


def test_neither_start_up_nor_the_end_dilutes_a_rate(gputui):
    timeline = training_timeline()
    timeline.add(Label("early", START + 10, START + 20))
    save(timeline, Path("a.gpd"))
    report = json.loads(gputui("report", "a.gpd", "--json").out)
    assert report["throughput"]["tokens"] == {"total": 100_000, "per_s": 2000, "per_joule": 5}
    assert report["labels"][0]["throughput"]["steps"]["total"] == 20
    assert [report["logged"]["loss"][it] for it in ("first", "last", "max")] == [1, 0.01, 1]
    assert report["host"]["metrics"]["tokens_per_s"]["mean"] == 2000
    lines = [it.split() for it in gputui("report", "a.gpd").out.splitlines()]
    assert ["tokens", "in", "early", "20,000", "2,000", "5"] in lines
    gates = ("mean(tokens_per_s) < 2001", "mean(tokens_per_s) < 1999", "event == not-finite")
    assert [bool(gputui("report", "a.gpd", "--fail-if", it).status) for it in gates] == [1, 0, 0]


def test_a_comparison_leads_with_the_rate_and_ranks_no_unequal_work_by_time(gputui):
    save(training_timeline(0.9), Path("a.gpd"))
    save(training_timeline(0.5, steps=300, watts=600), Path("b.gpd"))
    assert " ".join(gputui("compare", "a.gpd", "b.gpd").out.split()).startswith(
        "B does 1.8 times the tokens a second (2,000 against 1,111), and 1.2 times the tokens a "
        "joule. B took 2m45s against A's 1m45s, for a different amount of work."
    )
    document = json.loads(gputui("compare", "a.gpd", "b.gpd", "--json").out)
    assert document["b"]["throughput"]["steps"]["per_s"] == 2


def test_slow_steps_export_as_a_level_rate_and_missing_outside_the_job(gputui):
    save(training_timeline(4, steps=3), Path("a.gpd"))
    gputui("export", "a.gpd", "-o", "a.csv")
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert [it["tokens_per_s"] for it in rows] == [""] * 15 + ["250"] * 8 + [""] * 5
    assert [it["tokens"] for it in rows[13:20]] == ["", "1000", "0", "0", "0", "1000", "0"]


def test_an_anonymous_excerpt_keeps_its_own_share(gputui):
    save(add_logged(training_timeline(), [25], trainer_loss=2), Path("a.gpd"))
    gputui("export", "a.gpd", "--from", "20.2s", "--to", "30s", "--anonymize", "-o", "b.gpd")
    report = json.loads(gputui("report", "b.gpd", "--json").out)
    assert report["throughput"]["tokens"] == {"total": 20_000, "per_s": 2000, "per_joule": 5}
    assert list(report["logged"]) == ["loss", "[removed]_loss"]
    assert load(Path("b.gpd")).timeline.frozen().values(HOST, "tokens_per_s")[-1] == 2000


def test_hosts_add_their_tokens_and_take_their_steps_together():
    run = run_of("both", Recording({name: training_timeline() for name in "ab"}))
    assert list(throughputs(run, run.whole).values()) == [
        ("tokens", 200_000, 4000, pytest.approx(5)),
        ("steps", 100, 2, pytest.approx(0.0025)),
    ]


def test_work_for_a_joule_is_missing_without_power_and_a_rate_without_two_points():
    timeline = add_logged(make_timeline({"gpu_util_pct": [90] * 9}), [2, 4], tokens=10)
    run = run_of("run", Recording.of(add_logged(timeline, [3], images=5)))
    found = list(throughputs(run, run.whole).values())
    assert found == [("tokens", 20, 5, None), ("images", 5, None, None)]


def test_a_rate_that_the_job_logs_itself_stays_its_own():
    timeline = add_logged(training_timeline(), [20], tokens_per_s=7)
    assert np.nanmax(add_logged(timeline, [61], tokens=1).values(HOST, "tokens_per_s")) == 7


def test_the_overview_of_a_long_history_keeps_the_work_and_its_rate():
    decoder = Decoder()
    decoder.feed(reduced(Recording.of(training_timeline(1, steps=1000))))
    counts, rates = (decoder.timeline.sparse[HOST, it] for it in ("tokens", "tokens_per_s"))
    assert (counts.values.sum(), set(rates.values)) == (1_000_000, {1000})
    assert len(counts.times) < 12


def test_prometheus_gets_values_and_the_rates_of_work_that_goes_on():
    def exposed(timeline, **options):
        lines = exposition(timeline, **options).decode()
        return dict(re.findall(r'gputui_logged\{hostname="trainer",name="(.*)"\} (.*)', lines))

    working = make_timeline({"power_w": [400] * 11})
    add_logged(working, np.arange(1, 21) / 2, tokens=1000, loss=0.25)
    assert exposed(working) == {"tokens_per_s": "2000.0", "loss": "0.25"}
    assert exposed(working, stalled=True) == {}
    assert exposed(training_timeline()) == {"loss": "0.01"}
