import json
import os
import re
import subprocess
import sys

import pytest

from gputui.importers.loading import load
from gputui.model.annotations import Event
from gputui.model.timeline import Span
from gputui.reports.run import Run
from gputui.reports.run import json as report_json
from gputui.reports.run.period import Period
from gputui.reports.status import Status
from gputui.reports.status_table import status_table
from gputui.text import cell_width
from tests.analysis.loads import RECORDINGS, play
from tests.reports.runs import NINE_LOADS, labelled, saved, training, under_mig
from tests.support.shared import CAPTURES, GPUTUI, INPUTS
from tests.support.timelines import START, make_timeline, wandering_timeline


@pytest.fixture
def run(tmp_path):
    return saved(training(), tmp_path)


def document(gputui, *words):
    outcome = gputui("report", "--json", *words)
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out, parse_constant=pytest.fail)


def test_text_opens_with_the_verdict_and_fits_a_screen(gputui, run):
    lines = gputui("report", run).out.splitlines()
    assert lines[0].startswith("GPU 0 compute-bound: tensor cores 80%, DRAM 20%, SMs 96%")
    assert len(lines) <= 50
    assert max(map(cell_width, lines)) <= 80
    rows = [" ".join(line.split()) for line in lines]
    assert "0 80% 77% 50.0/80.0 GiB 522 W 14.5 Wh 1m20s (80%)" in rows
    assert "epoch (x2) 1m10s 50% 48% 50.0 GiB 13.7 Wh compute-bound" in rows
    assert "CPU cores, whole host 4.00 8.00 4.80 16" in rows
    assert "1:10 10:01:10 1 xid XID 31: page fault" in rows
    assert any(row.startswith("GPU 0 power-capped, 0:20-1:40 (from 10:00:20):") for row in rows)
    assert any(row.startswith("50%┤") and "███" in row for row in rows)


def test_eight_gpus_share_their_lines(gputui, tmp_path):
    columns = {"gpu_util_pct": 100, "throttle": 4, "sm_clock_mhz": 1400}
    timeline = make_timeline({metric: [value] * 61 for metric, value in columns.items()}, gpus=8)
    run = saved(labelled(timeline, *((f"epoch {n}", n, n + 1) for n in range(60))), tmp_path)
    text = gputui("report", run).out
    assert text.startswith("GPU 0,1,2,3,4,5,6,7 busy (estimate): busy 100%")
    assert "7 more on GPU 1,2,3,4,5,6,7" in " ".join(text.split())
    assert "And 55 shorter labels" in text
    assert text.count("\n") <= 45


def test_an_unlabelled_run_lists_its_phases(gputui):
    text = gputui("report", RECORDINGS / "nine-1s.gpd").out
    assert "1:10-1:20  12:26:03  transfer-bound  PCIe carries 41.8 GiB/s" in text


def test_json(gputui, run):
    found = document(gputui, run)
    assert (found["start"], found["duration_s"]) == ("2026-01-01T10:00:00.000+00:00", 100)
    gpu, unused = found["gpus"]
    assert (gpu["index"], gpu["verdict"], gpu["estimate"]) == (0, "compute-bound", False)
    assert (gpu["energy_wh"], gpu["throttled_s"]) == ((20 * 90 + 80 * 630) / 3600, 80)
    assert (unused["verdict"], unused["throttled_s"]) == ("idle", 0)
    assert gpu["metrics"]["sm_active_pct"] == {
        "count": 101,
        "mean": pytest.approx(96.3 * 80 / 100),
        "min": 0,
        "max": 96.3,
        "p50": 96.3,
        "p95": 96.3,
    }
    assert gpu["metrics"]["fan_pct"] is None
    phases = [(p["start_s"], p["end_s"], p["verdict"]) for p in gpu["phases"]]
    assert phases == [(0, 20, "idle"), (20, 100, "compute-bound")]
    assert [(f["kind"], f["start_s"], f["end_s"]) for f in gpu["findings"]] == [
        ("power-capped", 20, 100)
    ]
    assert [
        (n["name"], n["start_s"], n["end_s"], n["gpus"][0]["verdict"]) for n in found["labels"]
    ] == [
        ("load", 0, 20, "idle"),
        ("epoch", 20, 50, "compute-bound"),
        ("saved", 55, 55, "compute-bound"),
        ("epoch", 60, 100, "compute-bound"),
    ]
    when = {"time_s": 70, "time": "2026-01-01T10:01:10.000+00:00", "host": "trainer"}
    assert found["events"] == [when | {"gpu": 1, "kind": "xid", "text": "XID 31: page fault"}]


def test_sizing_takes_the_peak_of_memory_and_the_p95_of_processors(gputui, run):
    sizing = document(gputui, run)["sizing"]
    assert sizing["headroom_pct"] == 20
    cores = {"p95": 4, "peak": 8, "with_headroom": 4.8, "installed": 16, "machine": 16}
    assert sizing["cpu_cores"] == cores
    assert sizing["framebuffer_mib"]["with_headroom"] == 61_440
    assert (sizing["gpus"]["peak"], sizing["gpus"]["installed"]) == (1, 2)
    assert sizing["ram_mib"]["installed"] is None


def test_a_range_cuts_figures_labels_and_events(gputui, run):
    found = document(gputui, run, "--from", "20", "--to", "40.5")
    assert (found["start"][11:19], found["duration_s"], found["events"]) == ("10:00:20", 20.5, [])
    assert [(n["name"], n["start_s"], n["end_s"]) for n in found["labels"]] == [("epoch", 20, 40.5)]
    assert found["gpus"][0]["energy_wh"] == pytest.approx(20.5 * 630 / 3600)


def test_the_fault_that_ended_a_recording_is_among_its_events(gputui, tmp_path):
    timeline = play(("balanced", 20))
    timeline.add(Event(START + 20.4, "xid", "XID 79: fallen off the bus", "GPU-0"))
    run = saved(timeline, tmp_path)
    assert [event["time_s"] for event in document(gputui, run)["events"]] == [20.4]
    assert document(gputui, run, "--to", "19")["events"] == []


def test_a_repeated_label_is_all_its_ranges_and_nothing_between(gputui, run):
    found = document(gputui, run, "--label", "epoch", "--gpus", "0")
    [gpu] = found["gpus"]
    assert (found["duration_s"], gpu["throttled_s"], found["events"]) == (70, 70, [])
    assert [(p["start_s"], p["end_s"]) for p in gpu["phases"]] == [(20, 50), (60, 100)]
    assert [label["name"] for label in found["labels"]] == ["epoch", "epoch"]


def test_a_label_on_every_step_is_listed_once(gputui, tmp_path, monkeypatch):
    monkeypatch.setattr(report_json, "MOST_REPEATS", 50)
    steps = (("step", n / 5, n / 5 + 0.1) for n in range(100))
    run = saved(labelled(play(("balanced", 20)), *steps), tmp_path)
    [label] = document(gputui, run)["labels"]
    assert (label["count"], label["gpus"][0]["verdict"]) == (100, "balanced")
    assert label["gpus"][0]["energy_wh"] == pytest.approx(10 * 620 / 3600, rel=1e-4)
    assert "step (x100)   10s" in gputui("report", run).out


def test_mig_instances_are_judged_apart(gputui, tmp_path):
    run = saved(under_mig(), tmp_path)
    [card] = document(gputui, run)["gpus"]
    assert (card["verdict"], card["energy_wh"]) == (None, 2.9)
    assert [(one["instance"], one["verdict"], one["energy_wh"]) for one in card["instances"]] == [
        (0, "compute-bound", None),
        (1, "idle", None),
    ]
    assert gputui("report", run).out.startswith("GPU 0-mig0 compute-bound (estimate):")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "timeline",
    [
        lambda: wandering_timeline(1),
        lambda: wandering_timeline(200, gpus=8),
        lambda: wandering_timeline(30, gpus=0),
        lambda: make_timeline({"temp_c": [40, 41, 42]}),
        lambda: make_timeline({"gpu_util_pct": [float("nan")] * 9}),
        under_mig,
    ],
    ids=["one sample", "eight GPUs", "no GPU", "no load", "a lost GPU", "MIG"],
)
def test_every_form_copes_with_little_or_much(gputui, tmp_path, timeline):
    run = saved(timeline(), tmp_path)
    for command in (["report", run], ["compare", run, NINE_LOADS], ["compare", run, run]):
        for form in ([], ["--json"], ["-o", "-"]):
            status, out, err = gputui(*command, *form)
            assert status == 0, err
            before_the_scripts = out.partition("<script>")[0]
            assert not re.search(r"\bnan\b", before_the_scripts, re.IGNORECASE)


def test_an_imported_log_says_that_it_is_an_estimate(gputui):
    outcome = gputui("report", CAPTURES / "h100/query-gpu.csv", "--from", "55", "--to", "62")
    assert outcome.out.startswith("GPU 0 memory-bound (estimate): busy 100%, memory controller")


def test_labels_cannot_move_the_cursor_or_break_the_table(gputui, tmp_path):
    timeline = labelled(play(("balanced", 20)), ("\x1b[2Jwipe\nline", 0, 10), ("訓練" * 90, 10, 20))
    text = gputui("report", saved(timeline, tmp_path)).out
    assert "?[2Jwipe line" in text
    assert max(map(cell_width, text.splitlines())) <= 80


def test_output_is_utf_8_whatever_the_locale():
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    text = subprocess.run(
        [GPUTUI, "report", NINE_LOADS], env=env, capture_output=True
    ).stdout.decode()
    assert "100%┤" in text
    assert "?" not in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--json", "-o", "a.html"], "either --json or -o"),
        (["-o", "a.json"], "-o writes HTML"),
        (["-o", "run.gpd", "--force"], "file being read"),
        (["-o", "no/such/a.html"], "cannot write"),
        (["--label", "eval"], "there is no label 'eval'"),
        (["--from", "1h"], "no samples"),
        (["--gpus", "5"], "there is no GPU 5"),
    ],
)
def test_a_mistake_gets_one_line(gputui, run, words, message):
    status, out, err = gputui("report", run, *words)
    assert (status in (1, 2), out, err.count("\n")) == (True, "", 1)
    assert message in err


def test_a_page_replaces_a_file_only_when_told_to(gputui, run, tmp_path):
    (page := tmp_path / "a.html").write_text("mine")
    assert "--force" in gputui("report", run, "-o", page).err
    assert page.read_text() == "mine"
    assert gputui("report", run, "-o", page, "--force").status == 0
    assert page.read_text().startswith("<!doctype html>")


def test_without_the_web_extra_only_pages_fail(gputui, run, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly.offline", None)
    assert "pip install plotly" in gputui("report", run, "-o", "a.html").err
    assert gputui("report", run).status == 0


def test_the_first_sample_has_no_weight(gputui):
    metrics = document(gputui, INPUTS / "first-sample.gpd")["gpus"][0]["metrics"]
    assert (metrics["gpu_util_pct"]["mean"], metrics["power_w"]["mean"]) == (100, 700)


def test_an_idle_gpu_is_not_throttled(gputui):
    log = INPUTS / "idle-pviol.dmon"
    assert {gpu["throttled_s"] for gpu in document(gputui, log)["gpus"]} == {0}
    assert "held down" not in " ".join(status_table(Status(load(log).timeline), None))
    assert "held down by power cap" in " ".join(status_table(Status(training()), None))


def test_evidence_says_whose_it_is(gputui):
    log = INPUTS / "two-gpus-one-verdict.csv"
    assert "on GPU 0, busy 55%; on GPU 1, busy 5%" in gputui("report", log).out
    assert "A host-bound (estimate): on GPU 0, busy 55%" in gputui("compare", log, log).out


def test_labels_within_one_sample_get_its_readings_and_their_own_energy(gputui, tmp_path):
    steps = [("a", 9.1, 9.2), ("b", 9.3, 9.9), ("c", 9.95, 10.05), ("d", 10.5, 10.6)]
    run = saved(labelled(play(("idle", 10), ("compute-bound", 10)), *steps), tmp_path)
    gpus = [label["gpus"][0] for label in document(gputui, run)["labels"]]
    joules = [3600 * gpu["energy_wh"] for gpu in gpus]
    assert joules == pytest.approx([12, 72, 6 + 34.5, 69], rel=1e-4)
    assert gpus[2]["metrics"]["power_w"]["mean"] == pytest.approx(405, rel=1e-4)
    a, b, _, d = ((gpu["verdict"], gpu["metrics"]["power_w"]["mean"]) for gpu in gpus)
    assert (a, b, d) == (("idle", 120), ("idle", 120), ("compute-bound", 690))


@pytest.mark.parametrize("name", ["nine-1s", "nine-no-gpm"])
def test_a_brief_label_is_judged_as_its_range_would_be(name):
    timeline = load(RECORDINGS / f"{name}.gpd").timeline
    run = Run(name, timeline)
    for end in timeline.times[1:].tolist():
        spans = [Span(end - 0.3, end - 0.1)]
        assert run.period(spans).diagnosis == Period(timeline, spans, run.gpus).diagnosis


def test_a_burst_counts_in_the_figures_of_an_idle_phase(gputui):
    text = " ".join(gputui("report", CAPTURES / "h100/query-gpu.csv").out.split())
    assert "idle (estimate) busy 2.7%" in text
    assert "8.44 Wh not measured" in text


def test_a_report_of_one_label_says_so(gputui, tmp_path):
    text = gputui("report", saved(training(), tmp_path), "--label", "epoch").out
    said = 'only the label "epoch", 2026-01-01 10:00:20, 1m10s of the 1m40s recorded in 2 parts'
    assert said in " ".join(text.split())


def test_the_first_sample_counts_in_the_peak_of_a_recording_shorter_than_a_sample():
    timeline = make_timeline({"mem_used_mib": [883, 0], "power_w": [370, 600]}, times=[0, 0.97])
    (whole,) = Run("brief", timeline).whole.gpus
    assert (whole.peak("mem_used_mib"), whole.mean("power_w")) == (883, 600)


def test_without_stacks_a_gain_is_a_ceiling_and_idle_cores_are_counted_once(gputui):
    """The fixed job fed its GPU three times as well."""
    text = " ".join(gputui("report", CAPTURES / "h200/slow-then-fixed.gpd").out.split())
    assert "GPU 0 waits 81% of the time. Up to 5.4x to gain." in text
    assert re.findall(r"(\d+) (?:of your 16 cores are idle|idle cores)", text) == ["7"]
