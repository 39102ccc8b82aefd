"""Other profilers' files, through the commands as they are typed."""

import json
import shutil

import pytest

from gputui.gpd.writer import Writer
from gputui.importers.loading import load
from gputui.tracing import demangling
from tests.gpd.building import steady_records
from tests.importers.profilers.files import ONEPROF, SAXPY, event, ncu_details, trace
from tests.support.runs import invoke
from tests.support.shared import CAPTURES

RAW, SECOND_RUN = CAPTURES / "h100/ncu-raw.csv", CAPTURES / "h100/ncu-stdout.csv"

LONG = f"_Z1100{'k' * 1100}i"
"""Too long for libstdc++."""
needs_filter = pytest.mark.skipif(not shutil.which("c++filt"), reason="needs binutils")


def printed(*words):
    return json.loads(invoke(*words, "--json").stdout)


def test_kernels_lists_times_and_counters():
    found = printed("kernels", RAW)
    saxpy = found["kernels"][1]
    assert (saxpy["name"], saxpy["count"], saxpy["min_ns"]) == (SAXPY, 4, 2432)
    assert [it["limit"] for it in found["counters"]] == ["compute", "memory", "small-grid"]
    assert "memory (DRAM)" in invoke("kernels", RAW).stdout
    assert "launch__thread_count" in invoke("kernels", RAW, "--name", "horner").stdout


def test_compare_pairs_the_counters_of_two_runs():
    pairs = printed("compare", RAW, SECOND_RUN)["counters"]
    assert [(it["a"]["limit"], it["b"]["count"]) for it in pairs] == [
        ("memory", 3),
        ("compute", 3),
        ("small-grid", 1),
    ]
    assert "+9%" in invoke("compare", RAW, SECOND_RUN).stdout


def test_converted_to_gpd_they_say_the_same(tmp_path):
    for number, path in enumerate((RAW, CAPTURES / "h100/torch-trace.json")):
        invoke("export", path, "-o", converted := tmp_path / f"{number}.gpd")
        assert printed("kernels", converted) == printed("kernels", path)


def test_names_stay_text(write):
    metric = "\x1b]0;title\x07", "\x1b[2J", "1"
    path = write(ncu_details(("Duration", "us", "1"), metric, kernel="k\x1b[31m"))
    for words in ("kernels", path, "--name", "k"), ("compare", path, path), ("report", path):
        shown = invoke(*words).stdout
        assert "k?[31m" in shown
        assert "\x07" not in shown


def trace_of(*names):
    return trace(*(event("kernel", name, 10 * n, 5) for n, name in enumerate(names)))


def names_in(path):
    return {it["name"]: it["count"] for it in printed("kernels", path)["kernels"]}


@needs_filter
def test_mangled_names_are_given_as_they_were_written(write):
    path = write(trace_of("_Z3addPf", "add(float*)", "_ZTSN2at4FillIfEE", "_Znonsense", LONG))
    long = "k" * 1100 + "(int)"
    assert names_in(path) == {"add(float*)": 2, "at::Fill<float>": 1, "_Znonsense": 1, long: 1}


@needs_filter
def test_a_name_that_unfolds_without_end_stays_as_it_is(write, monkeypatch):
    monkeypatch.setattr(demangling, "TIMEOUT_S", 0.5)
    doubling = "".join(f"S_IS{it}_S{it}_E" for it in "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY")
    assert names_in(write(trace_of(bomb := f"_Z1f1pIiiE{doubling}"))) == {bomb: 1}


def test_without_the_filter_names_stay_as_they_are(write, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert names_in(write(trace_of("_Z3addPf"))) == {"_Z3addPf": 1}


def test_compare_pairs_a_kernel_whose_parameters_are_spelled_otherwise(write):
    path = write(trace_of(traced := "saxpy(int, float, float const*, float*)"))
    pairs = [it for it in printed("compare", RAW, path)["kernels"] if it["b"]]
    assert [(it["a"]["name"], it["b"]["name"]) for it in pairs] == [(SAXPY, traced)]


def test_samples_without_a_date_are_given_none(write, tmp_path):
    path = write(ONEPROF["raw"])
    invoke("export", path, "-o", converted := tmp_path / "run.gpd")
    for file in path, converted:
        for words in [], ["info", "--json"], ["report"], ["export", "--format", "jsonl"]:
            assert "1970" not in invoke(*words, file).output
        assert invoke("export", file).stdout.splitlines()[1].startswith(",0.0,0,")


def test_a_run_under_ncu_gets_no_verdict(tmp_path):
    recording = Writer(tmp_path / "run.gpd", "refuse")
    for record in *steady_records(20), *load(RAW).timeline.kernels.counters:
        recording.add(record)
    recording.finish()
    assert "so no verdict" in " ".join(invoke("report", recording.path).stdout.split())
    [gpu, *_] = json.loads(invoke("report", recording.path, "--json").stdout)["gpus"]
    assert (gpu["verdict"], gpu["phases"]) == (None, [])
    assert invoke("compare", recording.path, recording.path).stdout.startswith("B's kernels took")


def test_an_export_of_kernels_is_refused_as_what_it_is(refusal):
    assert "export them as GPD" in refusal(invoke("export", RAW).stdout)
