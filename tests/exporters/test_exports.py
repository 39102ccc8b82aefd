import csv
import json
import random
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import pytest

from gputui.analysis.ranges import select
from gputui.exporters.anonymise import anonymised
from gputui.exporters.saving import ENCODERS
from gputui.model.annotations import Event, Label
from gputui.model.catalogue import BUILT_IN
from gputui.model.recording import Recording
from gputui.text import label_cell, names_in
from tests.support import timelines
from tests.support.logs import contents, series, stamp, table
from tests.support.runs import JOB, UUID, small_run
from tests.support.timelines import START, make_timeline, wandering_timeline


def exported(timeline, kind, start=None, end=None, label=None):
    return timelines.exported(timeline, kind, select(timeline, start, end, label))


def csv_rows(timeline, **limits):
    return list(csv.DictReader(exported(timeline, "csv", **limits).decode().splitlines()))


def trace_events(timeline, phase, **limits):
    events = json.loads(exported(timeline, "trace", **limits))["traceEvents"]
    return [event for event in events if event["ph"] == phase]


def spans(timeline):
    labels = timeline.labels.values()
    return sorted((one.start - START, round(one.end - START, 2), one.name) for one in labels)


def test_csv_has_a_row_for_each_sample_and_gpu():
    rows = csv_rows(small_run())
    assert list(rows[0]) == ["time", "elapsed_s", "gpu", "label", *BUILT_IN]
    shown = ("time", "elapsed_s", "gpu", "label", "gpu_util_pct", "cpu_pct", "fan_pct")
    assert [[row[name] for name in shown] for row in rows[:4]] == [
        ["2026-01-01T10:00:00.000+00:00", "0.0", "0", "", "0", "50", ""],
        ["2026-01-01T10:00:00.000+00:00", "0.0", "1", "", "96.3", "50", ""],
        ["2026-01-01T10:00:01.000+00:00", "1.0", "0", "epoch", "1", "51", ""],
        ["2026-01-01T10:00:01.000+00:00", "1.0", "1", "epoch", "", "51", ""],
    ]
    assert [row["label"] for row in rows[4::2]] == [
        *("epoch", "eval", "eval", "eval", "epoch", "epoch", "epoch | saved", "epoch")
    ]


@pytest.mark.parametrize(("gpus", "rows", "seed"), [(0, 5, 0), (1, 1, 1), (3, 1500, 2)])
def test_csv_reads_back_the_same(read, gpus, rows, seed):
    timeline = wandering_timeline(rows, gpus=gpus, seed=seed, interval=0.25)
    first = exported(timeline, "csv")
    again = read(first)
    assert (len(again.system.gpus), again.warnings) == (gpus, [])
    assert exported(again, "csv") == first


def test_labels_read_back_as_labels(read):
    again = read(exported(small_run(), "csv"))
    assert spans(again) == [(1, 3, "epoch"), (3, 6, "eval"), (6, 9, "epoch"), (8, 8, "saved")]
    assert csv_rows(again) == csv_rows(small_run())


def test_labels_that_share_one_sample_keep_it(read):
    cells = ["a", "a | b", "b"]
    timeline = read(
        table("time,gpu,label,power_w", [(stamp(n), 0, c, 1) for n, c in enumerate(cells)])
    )
    assert [row["label"] for row in csv_rows(timeline)] == cells


def test_the_least_that_csv_needs(read):
    timeline = read("gpu,time,temp_c\n3,2026-01-15T10:00:00Z,61\n")
    assert (timeline.system.gpus[0].index, series(timeline, "temp_c")) == (3, [[61]])


def test_mig_instances_read_back(read):
    rows = [(stamp(0), tag, used) for tag, used in (("0", 30), ("0-mig2", 10), ("1-mig0", 20))]
    timeline = read(table("time,gpu,mem_used_mib", rows))
    assert [gpu.tag for gpu in timeline.system.gpus] == ["0", "0-mig2", "1", "1-mig0"]
    assert [row["mem_used_mib"] for row in csv_rows(timeline)] == ["30", "10", "", "20"]
    document = json.loads(exported(timeline, "jsonl"))
    assert document["gpus"][0]["instances"][0]["metrics"]["mem_used_mib"] == 10


@pytest.mark.parametrize(
    "name", ["=1+1", "+x", "-x", "@SUM(A1)", "＝1", "'quoted", "a;=1+1", '"=1"', 'say "hi", | bye']
)
def test_formulas_stay_text_and_read_back(read, name):
    timeline = make_timeline({"power_w": [1, 2]})
    timeline.add(Label(name, START, None))
    cell = csv_rows(timeline)[0]["label"]
    assert not any(part.lstrip('" ').startswith(tuple("=+-@＝")) for part in cell.split(";"))
    assert [label.name for label in read(exported(timeline, "csv")).labels.values()] == [name]


def test_any_names_survive_one_cell():
    chance = random.Random(0)
    for _ in range(2000):
        names = ["".join(chance.choices("a| ';=\"", k=5)).strip() or "a" for _ in range(3)]
        assert names_in(label_cell(names)) == list(names)


def test_json_lines():
    documents = list(map(json.loads, exported(small_run(), "jsonl").splitlines()))
    assert len(documents) == 10
    early, later = documents[1:3]
    assert later["time"] == "2026-01-01T10:00:02.000+00:00"
    assert (later["host"]["name"], later["host"]["metrics"]["cpu_pct"]) == ("trainer.example", 52)
    gpu = later["gpus"][0]
    assert (gpu["index"], gpu["uuid"], gpu["bus_id"], gpu["state"]) == (0, UUID, None, "ok")
    process = {"pid": 4242, "user": JOB.user, "command": JOB.command, "mem_used_mib": 900}
    assert gpu["processes"][0].items() >= process.items()
    assert early["gpus"][0]["processes"] == []
    assert early["gpus"][1]["metrics"]["gpu_util_pct"] is None


def test_gpd_of_a_range(read):
    part = read(exported(small_run(), "gpd", start="2", end="4"))
    assert series(part) == [[2, 3, 4], [100] * 3]
    assert spans(part) == [(2, 3, "epoch"), (3, 4, "eval")]
    assert [event.text for event in part.events] == ["XID 79"]
    assert part.processes.at(START + 3)[0].process == JOB
    assert part.warnings == []


def test_gpd_of_a_log_keeps_its_precision(read):
    log = read(table("time,gpu,power_w", [(stamp(n / 3), 0, 70.01 + n) for n in range(3)]))
    assert contents(read(exported(log, "gpd"))) == contents(log)


def test_a_label_gives_every_range_of_that_name():
    rows = csv_rows(small_run(), label="epoch")
    assert [float(row["elapsed_s"]) for row in rows[::2]] == [1, 2, 3, 6, 7, 8, 9]


def test_what_happened_outside_the_samples_is_kept(read):
    timeline = make_timeline({"power_w": [1, 2]})
    timeline.add(Label("begun", START - 0.4, START - 0.4))
    timeline.add(Label("died", START + 1.5, START + 1.5))
    timeline.add(Event(START + 1.6, "xid", "XID 79"))
    assert [row["label"] for row in csv_rows(timeline)] == ["begun", "died"]
    again = read(exported(timeline, "gpd"))
    assert (len(again.labels), len(again.events)) == (2, 1)
    marks = [(event["name"], event["ts"]) for event in trace_events(timeline, "i")]
    assert marks == [("begun", 0), ("died", 1_500_000), ("XID 79", 1_600_000)]


def test_trace_counters_hold_each_change():
    timeline = small_run()
    pids = {event["args"]["name"]: event["pid"] for event in trace_events(timeline, "M")}
    loads = [
        (event["ts"], event["args"]["value"])
        for event in trace_events(timeline, "C")
        if (event["pid"], event["name"]) == (pids["GPU 1: NVIDIA H100 80GB HBM3"], "gpu_util_pct")
    ]
    assert loads == [(0, 96.3), (2_000_000, 100), (9_000_000, 100)]


def test_trace_slices_nest_on_each_track():
    timeline = small_run()
    timeline.add(Label("straddles", START + 2, START + 4))
    timeline.add(Label("inside", START + 6.5, START + 7))
    tracks = {event["name"]: event["tid"] for event in trace_events(timeline, "X")}
    assert tracks["epoch"] == tracks["eval"] == tracks["inside"] != tracks["straddles"]
    slices = trace_events(small_run(), "X", label="eval")
    assert [(s["name"], s["ts"], s["dur"]) for s in slices] == [("eval", 3_000_000, 2_000_000)]


@pytest.mark.parametrize("kind", [kind for kind in ENCODERS if kind != "kernels"])
def test_anonymised(read, kind):
    timeline = small_run()
    timeline.add(Label("load /data/secret/set.bin on Trainer", START, START + 1))
    timeline.add(Label("train/epoch 3/10", START, START + 1))
    timeline.add(Event(START, "process", f"mluser ran python train.py --lr 3 on {UUID}"))
    (anonymous,) = anonymised(Recording.of(timeline)).hosts.values()
    content = exported(anonymous, kind)
    if kind == "xlsx":
        book = ZipFile(BytesIO(content))
        content = b"".join(book.read(it) for it in book.namelist() if "worksheets" in it)
    if kind == "gpd":
        again = read(content)
        assert np.array_equal(again.values("device0", "gpu_util_pct"), range(10))
        content = repr((again.system, again.labels, again.events, again.processes.at(START + 3)))
    text = str(content).lower()
    for secret in ("trainer", "mluser", "train.py", "secret", "slurm", UUID[4:12], "gpu-"):
        assert secret not in text
    assert "train/epoch 3/10" in text
