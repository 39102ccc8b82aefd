import csv
import io
import json
import re
from pathlib import Path

import pytest

from gputui.gpd.reader import FileRecording
from gputui.model.annotations import Event, Label
from gputui.model.catalogue import BUILT_IN
from gputui.model.kernels import Dropped
from gputui.model.kernels import log as kernel_log
from gputui.model.kernels.log import KernelLog
from tests.reports import runs
from tests.reports.test_docs import doc
from tests.support import traces
from tests.support.timelines import START, save
from tests.support.traces import (
    ADD,
    ALLOCATE,
    BARRIER,
    GEMM,
    MS,
    RELU,
    UPLOAD,
    US,
    ZERO,
    S,
    launches,
)

SOURCES = [traces.training, traces.profiled, traces.counted, traces.summed_up]


def saved(source, *more):
    timeline = source()
    for item in more:
        timeline.add(item)
    return save(timeline, Path(f"{source.__name__}.gpd"))


def parsed(outcome):
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def counts(document):
    return [(it["name"], it["count"]) for it in document["kernels"]]


def test_kernels_as_json(gputui):
    path = saved(traces.training, launches([(BARRIER, 0, 25 * S)]))
    found = parsed(gputui("kernels", path, "--json"))
    assert counts(found) == [(GEMM.name, 1650), (ADD.name, 150), (RELU.name, 150)]
    assert found["kernels"][0] == {
        "name": GEMM.name,
        "count": 1650,
        "total_ns": 15_735 * MS,
        "mean_ns": pytest.approx(15_735 * MS / 1650),
        "min_ns": 5 * MS,
        "max_ns": 9990 * US,
        "share_pct": pytest.approx(87.48, abs=0.01),
        "samples": 14,
        "metrics": {
            "sm_active_pct": 96,
            "tensor_active_pct": 90,
            "dram_bw_pct": 24,
            "power_w": 690,
        },
    }
    assert set(found["kernels"][1]["metrics"].values()) == {None}
    assert [(it["count"], it["bytes"]) for it in found["copies"]] == [(150, 150 * 64 << 20)]
    assert [it["total_ns"] for it in found["barriers"]] == [25 * S]
    assert found["gpus"][0]["gaps"]["longest"] == {
        "start_s": pytest.approx(15.07002),
        "duration_ns": 79_980 * US,
        "after": GEMM.name,
        "before": ADD.name,
    }


@pytest.mark.parametrize(
    ("source", "words", "expected"),
    [
        (traces.training, ["--label", "dense"], [(GEMM.name, 1500)]),
        (traces.training, ["--from", "15.06s", "--to", "15.065012s"], [(ADD.name, 1), ("relu", 1)]),
        (traces.training, ["--sort", "min", "--top", "1"], [(ADD.name, 150)]),
        (traces.training, ["--name", "ELEMENTWISE"], [(ADD.name, 150)]),
        (traces.profiled, ["--label", "forward"], [(GEMM.name, 10)]),
        (traces.profiled, ["--from", "1.9ms"], [(ADD.name, 1), ("relu", 1)]),
        (traces.counted, [], [(GEMM.name, 2), ("relu", 1)]),
        (traces.summed_up, [], [(GEMM.name, 4), ("relu", 7)]),
    ],
)
def test_ranges_and_choices(gputui, source, words, expected):
    assert counts(parsed(gputui("kernels", saved(source), "--json", *words))) == expected


def test_kernels_outside_the_samples_belong_to_the_whole(gputui):
    path = saved(traces.training, launches([(RELU, -2 * S, 5), (RELU, 31 * S, 5)]))
    assert counts(parsed(gputui("kernels", path, "--json", "--name", "relu"))) == [("relu", 152)]


@pytest.mark.parametrize(
    ("source", "words", "message"),
    [
        (runs.training, ["kernels"], "holds no kernels; trace a program with"),
        (runs.training, ["export", "--format", "kernels"], "holds no kernels"),
        (traces.counted, ["kernels", "--from", "1s"], "does not say when its kernels ran"),
        (traces.training, ["kernels", "--from", "1h"], "the file ends 30s after its start"),
        (traces.training, ["kernels", "--label", "x"], "there is no label 'x'"),
        (traces.training, ["kernels", "--name", "conv"], "no name in that range holds 'conv'"),
        (traces.profiled, ["export", "--format", "jsonl"], "JSON Lines hold samples"),
    ],
)
def test_mistakes_get_one_line(gputui, source, words, message):
    status, out, err = gputui(*words, saved(source))
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_one_kernel_by_shape_and_over_time(gputui):
    path = saved(traces.training)
    (found,) = parsed(gputui("kernels", path, "--json", "--name", "gemm"))["kernels"]
    assert [(it["grid"], it["count"]) for it in found["shapes"]] == [([132, 1, 1], 1650)]
    told = [(it["count"], it["fills_pct"], it["metrics"]["power_w"]) for it in found["history"]]
    assert told == [(100, 99.9, None)] + [(100, 99.9, 690)] * 14 + [(10, 5, None)] * 15
    assert re.search(
        r"0:03.0 +0 +100 +99.9% +96% +90% +24% +690 W",
        gputui("kernels", path, "--name", "gemm").out,
    )


def test_dropped_events_are_reported(gputui):
    path = saved(traces.training, Dropped(ZERO + S, 1200), Dropped(ZERO + 20 * S, 34))
    assert all("dropped 1,234 events" in gputui(it, path).out for it in ("kernels", "report"))
    assert parsed(gputui("kernels", path, "--json", "--label", "starved"))["dropped"] == 34


def test_reports_name_the_kernels_of_each_phase_and_label(gputui):
    path = saved(traces.training, Event(START + 40, "tracing-off", "off"))
    report = parsed(gputui("report", path, "--json"))
    for parts in (report["gpus"][0]["phases"], report["labels"]):
        assert [it["trace"]["top"][0]["name"] for it in parts] == [GEMM.name, ADD.name]
        assert [round(it["trace"]["gpus"][0]["busy_pct"]) for it in parts] == [100, 20]
    assert report["trace"] == parsed(gputui("kernels", path, "--json"))
    assert re.search(
        r"host-bound +20.0% +449 +80.0 ms +75.0% +elementwise", gputui("report", path).out
    )
    assert "Kernels by phase of GPU 0" in gputui("report", path, "-o", "-").out


@pytest.mark.parametrize("source", SOURCES[1:])
def test_a_file_without_samples_works_in_every_command(gputui, source):
    path = saved(source)
    for words in (
        ["report"],
        ["report", "-o", "-"],
        ["compare", path],
        ["compare", "-o", "-", path],
        ["export"],
    ):
        status, out, err = gputui(*words, path)
        assert (status, err, GEMM.name in out, "1970-" in out) == (0, "", True, False)
    report = parsed(gputui("report", path, "--json"))
    assert (report["start"], report["gpus"][0]["verdict"]) == (None, None)
    assert gputui("export", path, "-o", "copy.gpd").status == 0
    assert gputui("kernels", "copy.gpd", "--json").out == gputui("kernels", path, "--json").out


def test_with_no_terminal_the_chosen_gpus_kernels_are_listed(gputui):
    rows = [(GEMM, 0, MS), (RELU._replace(gpu="GPU-1"), 0, MS)]
    path = save(traces.only_kernels(launches(rows), gpus=2), Path("run.gpd"))
    out = gputui(path, "--gpus", "1").out
    assert (RELU.name in out, GEMM.name in out) == (True, False)
    assert "there is no GPU 2" in gputui(path, "--gpus", "2").err


def test_comparing_kernel_by_kernel(gputui):
    a, b = saved(traces.profiled), Path("b.gpd")
    save(
        traces.only_kernels(
            launches([(GEMM, 0, 250 * US), (GEMM._replace(name="fused"), 0, 20 * US)])
        ),
        b,
    )
    out = gputui("compare", a, b).out
    assert "B's kernels took 270 us against A's 1.80 ms (-85.0%)" in out
    assert re.search(r"-750 us +1.00 ms +250 us +10 +1 +\+150% +sm90", out)
    found = parsed(gputui("compare", a, b, "--json"))["kernels"]
    sides = [(it["a"] and it["a"]["count"], it["b"] and it["b"]["count"]) for it in found]
    assert sides == [(10, 1), (10, None), (10, None), (None, 1)]
    assert "only kernels and the other only samples" in gputui("compare", a, runs.NINE_LOADS).err


def test_csv_has_a_row_for_each_launch_in_order(gputui):
    out = gputui(
        "export", saved(traces.training), "--format", "kernels", "--from", "15s", "--to", "15.1s"
    ).out
    rows = list(csv.DictReader(io.StringIO(out)))
    assert [row["name"] for row in rows] == [it.name for it in (UPLOAD, ADD, RELU, GEMM)]
    assert out.splitlines()[1] == (
        f"{ZERO + 15 * S},{ZERO + 15_002 * MS},15.000000000,2000000,1,67108864,"
        "copy,0,9,4242,,,,,,,Memcpy HtoD"
    )
    assert (rows[1]["grid_x"], rows[1]["grid_y"], rows[1]["bytes"]) == ("4096", "2", "")


def test_the_chrome_trace_has_slices_that_never_straddle(gputui):
    rows = traces.random_rows(5, 300)
    held = launches([(ALLOCATE._replace(gpu="a CPU"), 0, 0, 512)])
    save(traces.only_kernels(launches(rows), held, gpus=2), Path("run.gpd"))
    events = parsed(gputui("export", "run.gpd", "--format", "trace"))["traceEvents"]
    slices = [it for it in events if it["ph"] == "X"]
    told = sorted((it["name"], round(it["ts"] * US), round(it["dur"] * US)) for it in slices)
    assert told == sorted((operation.name, start, lasted) for operation, start, lasted, _ in rows)
    ends = {}
    for it in slices:
        assert it["ts"] >= ends.get(it["tid"], 0)
        ends[it["tid"]] = it["ts"] + it["dur"]
    assert [it["args"] for it in events if it["ph"] == "C"] == [{"value": 512}]


def test_a_range_as_gpd_keeps_its_kernels_and_what_was_allocated(gputui):
    path = saved(traces.training, launches([(ALLOCATE, S, 0, 100), (ALLOCATE, 2 * S, 0, 300)]))
    assert gputui("export", path, "--label", "starved", "-o", "part.gpd").status == 0
    part, original = (
        parsed(gputui("kernels", "--json", *it))
        for it in (["part.gpd"], [path, "--label", "starved"])
    )
    assert counts(part) == counts(original)
    assert part["gpus"][0]["peak_allocated_bytes"] == 300


def test_an_export_past_the_limit_is_refused(gputui, monkeypatch):
    path = saved(traces.training)
    monkeypatch.setattr(kernel_log, "MAX_LAUNCHES", 10)
    assert "export it in parts" in gputui("export", path, "-o", "copy.gpd").err
    assert not Path("copy.gpd").exists()
    assert "2,100 events are past the limit" in gputui("kernels", path).out


def test_anonymizing_keeps_kernels_on_their_gpu_and_scrubs_their_names(gputui):
    names = "jit /home/ml/secret.cu on trainer", "long<" + "T, " * 900 + ">"
    path = saved(traces.training, launches([(GEMM._replace(name=it), 0, 1) for it in names]))
    assert gputui("export", path, "--anonymize", "-o", "shared.gpd").status == 0
    found = parsed(gputui("kernels", "shared.gpd", "--json"))
    assert [it["name"] for it in found["kernels"][-2:]] == ["jit [removed] on [removed]", names[1]]
    assert found["kernels"][0]["samples"] == 14
    assert {it[0] for it in FileRecording([Path("shared.gpd")]).timeline.kernels.tracks} == {
        "device0"
    }


def test_a_name_stays_text(gputui):
    name = '=1+1,"<script>alert(1)</script>\x1b[2J\n'
    batch = launches([(GEMM._replace(name=name, gpu=name), 0, MS)])
    save(traces.only_kernels(batch, Label(name, START, START + 1)), Path("run.gpd"))
    assert all("\x1b" not in gputui(it, "run.gpd").out for it in ("kernels", "report"))
    assert "<script>alert" not in gputui("report", "run.gpd", "-o", "-").out
    (row,) = csv.DictReader(io.StringIO(gputui("export", "run.gpd").out))
    assert row["name"] == row["gpu"] == "'=1+1,\"<script>alert(1)</script>?[2J "


def test_every_json_key_and_csv_column_is_explained(gputui):
    path = saved(traces.training)
    printed = (
        gputui("kernels", path, "--json", "--name", "gemm").out
        + gputui("kernels", path, "--json").out
    )
    columns = gputui("export", path, "--format", "kernels").out.partition("\n")[0].split(",")
    explained = set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", doc("json")))))
    assert {*re.findall(r'"(\w+)":', printed), *columns} - explained - set(BUILT_IN) == set()


def test_a_crowd_of_labels_is_listed_by_name(gputui):
    steps = (Label(f"op{n % 3}", START + n / 100, START + (n + 0.5) / 100) for n in range(2100))
    labels = parsed(gputui("report", saved(traces.training, *steps), "--json"))["labels"]
    found = {it["name"]: it["count"] for it in labels}
    assert (len(labels), found["op2"], found["dense"]) == (5, 700, 1)


def test_a_device_that_is_not_sampled_gets_no_note_about_samples(gputui):
    timeline = traces.training()
    timeline.kernels = KernelLog([launches([(GEMM._replace(gpu="a CPU"), 0, 5)])])
    out = gputui("kernels", save(timeline, Path("cpu.gpd"))).out
    assert ("a CPU" in out, "need samples" in out) == (True, False)
