import json
from dataclasses import replace
from operator import itemgetter

import pytest

from tests.analysis.loads import GPM, play
from tests.reports.runs import labelled, saved
from tests.support.timelines import make_timeline


@pytest.fixture
def runs(tmp_path):
    slow = play(("idle", 10), ("host-bound", 80), ("idle", 10))
    labelled(slow, ("load", 0, 10), ("epoch", 10, 50), ("epoch", 50, 90), ("save", 90, 100))
    fast = play(("idle", 10), ("compute-bound", 20), ("balanced", 10), without=GPM)
    labelled(fast, ("load", 0, 10), ("epoch", 10, 20), ("epoch", 20, 30), ("eval", 30, 40))
    for timeline, driver in ((slow, "550.54"), (fast, "580.178")):
        gpu = replace(timeline.system.gpus[0], details={"Driver": driver, "CUDA": "13.0"})
        timeline.add(replace(timeline.system, gpus=(gpu,)))
    return saved(slow, tmp_path, "slow.gpd"), saved(fast, tmp_path, "fast.gpd")


def test_json_matches_labels_by_name(gputui, runs):
    found = json.loads(gputui("compare", *runs, "--json").out)
    assert [(found[s]["name"], found[s]["duration_s"]) for s in "ab"] == [
        ("slow.gpd", 100),
        ("fast.gpd", 40),
    ]
    labels = {label["name"]: label for label in found["labels"]}
    assert list(labels) == ["load", "epoch", "save", "eval"]
    assert (labels["save"]["b"], labels["eval"]["a"]) == (None, None)
    a, b = (labels["epoch"][side] for side in "ab")
    figures = itemgetter("count", "duration_s", "verdict", "estimate")
    assert figures(a) == (2, 80, "host-bound", False)
    assert figures(b) == (2, 20, "compute-bound", True)
    assert [a["energy_wh"], b["energy_wh"]] == pytest.approx([80 * 300 / 3600, 20 * 690 / 3600])
    assert (b["mean_sm_active_pct"], b["peak_mem_used_mib"]) == (None, None)
    assert found["system"] == [{"name": "Driver", "a": "550.54", "b": "580.178"}]


def test_a_range_is_taken_from_each_run(gputui, runs):
    found = json.loads(gputui("compare", *runs, "--label", "epoch", "--json").out)
    assert [itemgetter("duration_s", "verdict")(found[s]) for s in "ab"] == [
        (80, "host-bound"),
        (20, "compute-bound"),
    ]
    assert gputui("compare", *runs, "--label", "epoch").out.startswith("B took 20s against A's 1m")
    timed = gputui("compare", *runs, "--from", "10s", "--to", "60s").out
    assert timed.startswith("The range holds 50s of A and 30s of B.\n")
    assert "fast.gpd: there is no label 'save'" in gputui("compare", *runs, "--label", "save").err
    assert "name two runs" in gputui("compare", runs[0], "--job", "7").err


def test_text(gputui, runs):
    rows = [" ".join(line.split()) for line in gputui("compare", *runs).out.splitlines()]
    assert rows[0] == "B took 40s against A's 1m40s, 2.5x as fast, on 20% less GPU energy."
    epoch = rows.index("epoch A (x2) 1m20s 6.67 Wh 40% 36% – host-bound")
    assert rows[epoch + 2] == "-75% -43% +60 pt – –"
    assert {"Labels only in A: save", "Labels only in B: eval", "Driver 550.54 580.178"} <= set(
        rows
    )


def test_a_gap_is_not_taken_for_saved_energy(gputui, tmp_path):
    whole, torn = (
        saved(make_timeline({"power_w": [360] * len(times)}, times=times), tmp_path, f"{n}.gpd")
        for n, times in enumerate(([*range(101)], [*range(21), *range(81, 101)]))
    )
    text = " ".join(gputui("compare", whole, torn).out.split())
    assert text.startswith("B took 1m40s against A's 1m40s. ")
    assert text.count("1m of it not measured") == 1
    assert "-60%" not in text
    found = json.loads(gputui("compare", whole, torn, "--json").out)
    assert [found[side]["unmeasured_s"] for side in "ab"] == [0, 60]
    assert json.loads(gputui("report", torn, "--json").out)["unmeasured_s"] == 60


def test_a_label_shorter_than_a_sample_gets_an_estimate(gputui, tmp_path):
    run = labelled(play(("compute-bound", 30)), ("step", 5.2, 5.6), ("epoch", 10, 20))
    path = saved(run, tmp_path, "run.gpd")
    labels = json.loads(gputui("compare", path, path, "--json").out)["labels"]
    assert [label["a"]["estimate"] for label in labels] == [True, False]


def test_a_run_is_the_same_as_itself(gputui, runs):
    text = gputui("compare", runs[0], runs[0]).out
    assert text.startswith("B took 1m40s against A's 1m40s.\n")
    assert "described alike" in text
    assert " pt" not in text


def test_the_page_describes_a_run_that_has_no_verdict(gputui, tmp_path):
    run = saved(make_timeline({"temp_c": [40, 41, 42]}), tmp_path)
    page = gputui("compare", run, run, "-o", "-").out
    assert page.count("trainer, NVIDIA H100 80GB HBM3, 2026-01-01 10:00:00, 2s") == 2


def test_a_mistake_names_the_file(gputui, runs, tmp_path):
    assert "nowhere.gpd" in gputui("compare", runs[0], "nowhere.gpd").err
    empty = saved(make_timeline({"gpu_util_pct": []}), tmp_path, "empty.gpd")
    assert "empty.gpd holds no samples" in gputui("compare", empty, runs[0]).err


def test_a_change_is_that_of_the_figures_shown(gputui, tmp_path):
    timelines = (make_timeline({"gpu_util_pct": [load] * 9}) for load in (18.4, 28.6))
    text = gputui("compare", *map(saved, timelines, [tmp_path] * 2, ("a.gpd", "b.gpd"))).out
    assert [it for it in text.split() if it in ("18%", "29%", "+10", "+11")][-3:] == [
        "18%",
        "29%",
        "+11",
    ]


def test_what_only_one_run_records_is_no_difference(gputui, runs, tmp_path):
    bare = saved(play(("idle", 10), without=GPM), tmp_path)
    assert json.loads(gputui("compare", runs[1], bare, "--json").out)["system"] == []
    said = "alike in all that both record. Only A records Driver, CUDA."
    assert said in " ".join(gputui("compare", runs[1], bare).out.split())


def test_runs_of_one_length_are_told_apart_by_their_load(gputui, tmp_path):
    a, b = (saved(play((it, 40)), tmp_path, f"{it}.gpd") for it in ("host-bound", "compute-bound"))
    assert " ".join(gputui("compare", a, b).out.split()).startswith(
        "B took 40s against A's 40s, at a mean load of 100% against 40%, on 130% more GPU energy."
    )
