"""Commands on a file of several hosts."""

import csv
import json
from collections import Counter
from dataclasses import replace

import pytest
from click.testing import CliRunner

import gputui
from gputui.cli.main import root
from gputui.gpd.decoder import Decoder
from gputui.gpd.frames.descriptions import MAX_HOSTS, encode_system
from gputui.gpd.framing import Kind, OverLimit
from gputui.gpd.writer import Writer
from gputui.importers.loading import load
from gputui.model.system import System
from tests.golden.test_hosts import GOLDEN
from tests.gpd.building import SYSTEM, frames_of, steady_sample

NAMES = ["node1", "ml@node2", "node3"]


def run(*arguments):
    result = CliRunner().invoke(root, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_info_covers_every_host_or_the_one_named():
    documents = json.loads(run("info", GOLDEN, "--json"))
    assert [one["host"]["name"] for one in documents] == NAMES
    assert [one["recording"]["samples"] for one in documents] == [10, 6, 0]
    one = json.loads(run("info", GOLDEN, "--json", "--host", "ml@node2"))
    assert (one, one["host"]["clock_offset_s"]) == (documents[1], -3.5)
    text = run("info", GOLDEN)
    assert all(part in text for part in (*NAMES, "-3,500.0 ms", "no route"))


def test_csv_names_the_host_and_one_host_reads_back(tmp_path):
    run("export", GOLDEN, "-o", both := tmp_path / "both.csv")
    rows = list(csv.DictReader(both.read_text().splitlines()))
    assert Counter(row["host"] for row in rows) == {"node1": 20, "ml@node2": 6}
    assert (rows[20]["elapsed_s"], rows[20]["gpu_util_pct"]) == ("0.25", "50")
    with pytest.raises(gputui.GputuiError, match="gputui export --host NAME"):
        gputui.open(both)
    run("export", GOLDEN, "--host", "ml@node2", "-o", single := tmp_path / "single.csv")
    assert "host" not in single.read_text().splitlines()[0].split(",")
    assert gputui.open(single).column("gpu_util_pct").tolist() == [50, 51, 52, 57, 58, 59]


def test_json_lines_and_traces_cover_every_host():
    lines = run("export", GOLDEN, "--format", "jsonl", "--label", "warm-up").splitlines()
    assert Counter(json.loads(line)["host"]["name"] for line in lines) == {
        "node1": 3,
        "ml@node2": 2,
    }
    events = json.loads(run("export", GOLDEN, "--format", "trace"))["traceEvents"]
    titles = {event["pid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    loaded = {titles[event["pid"]][:14] for event in events if event["name"] == "gpu_util_pct"}
    assert loaded == {"node1 GPU 0: N", "node1 GPU 1: N", "ml@node2 GPU 0"}
    assert sum(event["name"] == "warm-up" for event in events) == 1


def test_a_range_keeps_a_host_that_has_no_samples_in_it(tmp_path):
    run("export", GOLDEN, "--from", "3", "--to", "6", "-o", part := tmp_path / "part.gpd")
    hosts = load(part).hosts
    assert {name: len(one) for name, one in hosts.items()} == dict(
        zip(NAMES, (4, 0, 0), strict=True)
    )
    second = hosts["ml@node2"]
    assert (second.system.clock.seconds, second.events[0].kind) == (-3.5, "host-down")
    assert [label.name for label in second.labels.values()] == ["wait for node2"]


@pytest.mark.parametrize(
    ("choice", "names"), [((), ["host1", "host2", "host3"]), (("--host", "node1"), ["host1"])]
)
def test_anonymised_hosts_stay_apart_and_name_nobody(tmp_path, choice, names):
    run("export", GOLDEN, "--anonymize", *choice, "-o", copy := tmp_path / "copy.gpd")
    assert list(load(copy).hosts) == names
    stored = str([found.fields() for found in frames_of(copy.read_bytes())])
    assert not [word for word in ("node", "trainer", "192.0", "GPU-") if word in stored]


def test_report_and_compare_drop_no_host_unless_one_is_chosen():
    assert [it["name"] for it in json.loads(run("report", GOLDEN, "--json"))["hosts"]] == [*NAMES]
    assert "3 hosts" in run("compare", GOLDEN, GOLDEN)
    with pytest.raises(gputui.GputuiError, match="no host 'node9'; the recording has node1"):
        run("report", GOLDEN, "--host", "node9")
    (gpu,) = json.loads(run("report", GOLDEN, "--json", "--host", "ml@node2"))["gpus"]
    assert gpu["metrics"]["gpu_util_pct"]["max"] == 59
    assert "(ml@node2)" in run("compare", GOLDEN, GOLDEN, "--host", "node1,ml@node2")


def test_names_may_be_spaced_and_compare_takes_two_at_most():
    assert len(json.loads(run("info", GOLDEN, "--json", "--host", "node1, node3"))) == 2
    done = CliRunner().invoke(
        root, ["compare", str(GOLDEN), str(GOLDEN), "--host", ",".join(NAMES)]
    )
    assert "--host takes one name, or A's and B's" in done.stderr


def test_with_no_terminal_a_host_says_that_it_lacks_the_chosen_gpu():
    first, second = run(GOLDEN, "--gpus", "1").split("ml@node2")
    assert [line[0] for line in first.splitlines() if "H100" in line] == ["1"]
    assert "No GPU found: --gpus names none of this host's." in second


def test_open_takes_a_host_and_warns_without_one():
    second = gputui.open(GOLDEN, host="ml@node2")
    assert (second.host, second.hosts, second.warnings) == ("ml@node2", NAMES, [])
    assert second.elapsed_s[0] == 0.25
    with pytest.warns(UserWarning, match="only node1"):
        assert "only node1 is read" in gputui.open(GOLDEN).warnings[0]


def test_appending_in_another_order_keeps_hosts_apart(tmp_path):
    for second, names in enumerate(("ab", "bc", "ca")):
        writer = Writer(tmp_path / "run.gpd", "append")
        for number, name in enumerate(names):
            writer.add(replace(SYSTEM, host_name=name, remote=True), number)
            writer.add(steady_sample(second), number)
        writer.finish()
    hosts = load(tmp_path / "run.gpd").hosts
    loads = {name: one.values("GPU-0", "gpu_util_pct").tolist() for name, one in hosts.items()}
    assert loads == {"a": [0, 2], "b": [0, 1], "c": [1, 2]}


def test_a_host_whose_description_is_lost_keeps_its_samples():
    frames = frames_of(GOLDEN.read_bytes())
    decoder = Decoder()
    decoder.feed(f for f in frames if (f.kind, f.fields().get("host")) != (Kind.SYSTEM, 1))
    decoder.settle()
    assert sorted(map(len, decoder.hosts.values())) == [0, 6, 10]


def test_labels_stay_shared_after_trimming_and_starting_over():
    decoder = Decoder()
    decoder.feed(frames_of(GOLDEN.read_bytes()))
    decoder.settle()
    decoder.timeline.trim(decoder.timeline.span.end)
    assert len({id(one.labels) for one in decoder.hosts.values()}) == 1
    decoder.start_over()
    assert len({id(one.labels) for one in decoder.hosts.values()}) == 1
    assert {name: len(one) for name, one in decoder.hosts.items()} == dict.fromkeys(NAMES, 0)


def test_a_repetitive_description_cannot_make_a_file_unreadable():
    system = System("a", details={str(n): "x" * 200 for n in range(2000)}, remote=True)
    (decoder := Decoder()).feed(frames_of(encode_system(system) * 60))
    assert decoder.timeline.system == system


def test_hosts_are_limited():
    systems = (encode_system(System(f"h{n}", remote=True), n) for n in range(MAX_HOSTS + 1))
    with pytest.raises(OverLimit, match="256 hosts"):
        Decoder().feed(frames_of(b"".join(systems)))
