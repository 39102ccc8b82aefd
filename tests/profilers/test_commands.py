"""Other profilers' files, through the commands as they are typed."""

import json

from tests.formats.test_commands import invoke
from tests.profilers.files import CAPTURES, SAXPY, ncu_details

RAW, SECOND_RUN = CAPTURES / "ncu-raw.csv.gz", CAPTURES / "ncu-stdout.csv.gz"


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
    for number, path in enumerate((RAW, CAPTURES / "torch-trace.json.gz")):
        invoke("export", path, "-o", converted := tmp_path / f"{number}.gpd")
        assert printed("kernels", converted) == printed("kernels", path)


def test_names_stay_text(write):
    metric = "\x1b]0;title\x07", "\x1b[2J", "1"
    path = write(ncu_details(("Duration", "us", "1"), metric, kernel="k\x1b[31m"))
    for words in ("kernels", path, "--name", "k"), ("compare", path, path), ("report", path):
        shown = invoke(*words).stdout
        assert "k?[31m" in shown
        assert "\x07" not in shown
