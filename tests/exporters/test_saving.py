"""What every command that writes a file owes to the files around it, and to their owner."""

import json
import os
import signal
import stat
import subprocess
import sys
from dataclasses import replace

import pytest

from gputui.importers.loading import load
from gputui.model.annotations import Event, Label
from gputui.model.processes import Process, Snapshot, Usage
from tests.gpd.building import SYSTEM, decode, encode, steady_records, steady_sample
from tests.support.timelines import START, make_timeline, save


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("one/run.gpd", "series/g.part0001.gpd"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(encode(steady_records(9)))
    (tmp_path / "link.gpd").symlink_to("one/run.gpd")
    (tmp_path / "link.html").symlink_to("series/g.part0001.gpd")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("export one --to 5 -o one/run.gpd", "being read"),
        ("export one -o link.gpd", "being read"),
        ("export link.gpd -o one/../one/run.gpd", "being read"),
        ("export series/g.gpd -o series/g.part0001.gpd", "being read"),
        ("report series -o link.html", "being read"),
        ("compare one series/g.gpd -o link.html", "being read"),
        ("export series/g.gpd -o series/g.gpd", "name of a rotated recording"),
        ("export one -o series/g.gpd", "name of a rotated recording"),
        ("export one -o series/g.part0002.gpd", "a part of g.gpd"),
    ],
)
def test_no_recording_is_overwritten_or_hidden(gputui, folder, line, message):
    before = contents(folder)
    status, _, said = gputui(*line.split(), "--force")
    assert (status, contents(folder)) == (1, before)
    assert message in said


@pytest.mark.parametrize(
    ("line", "mode"),
    [
        ("export one -o out.gpd", 0o600),
        ("export one -o out.jsonl", 0o600),
        ("export one --format jsonl -o out.txt", 0o600),
        ("report one -o out.html", 0o600),
        ("compare one series -o out.html", 0o600),
        ("export one -o out.csv", 0o644),
    ],
)
def test_what_may_hold_command_lines_is_private(gputui, folder, line, mode):
    output, before = folder / line.split()[-1], os.umask(0o022)
    try:
        for words in ([], ["--force"]):
            assert gputui(*line.split(), *words)[0] == 0
            assert stat.S_IMODE(output.stat().st_mode) == mode
            output.chmod(0o644)
    finally:
        os.umask(before)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_old_file_and_no_other(tmp_path, number):
    script = f"""
import pathlib, signal
from gputui.exporters.saving import write_file
def content():
    yield b"half"
    signal.raise_signal({int(number)})
    yield b"the rest"
write_file(pathlib.Path("out.csv"), content(), overwrite=True)
"""
    (tmp_path / "out.csv").write_bytes(b"old")
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False).returncode
        == -number
    )
    assert contents(tmp_path) == {tmp_path / "out.csv": b"old"}


@pytest.mark.parametrize("line", ["export one -o out.csv", "report one", "info one", "kernels one"])
def test_running_out_of_memory_is_one_line(gputui, folder, monkeypatch, line):
    monkeypatch.setattr("gputui.gpd.decoder.Decoder.__init__", lambda *_, **__: bytearray(1 << 60))
    status, _, said = gputui(*line.split())
    assert (status, said.count("\n")) == (1, 1)
    assert "out of memory" in said


@pytest.mark.parametrize(
    "text",
    [
        "login hf_S3cr3tS3cr3tS3cr3tS3cr3t",
        "run --api-key S3cr3t",
        "password=S3cr3t",
        "db mysql://app:S3cr3t@db",
        "wandb S3cr3t9f8a7b6c5d4e3f2a1b0c9d8e7f",
    ],
)
def test_no_token_survives_anonymize(gputui, folder, text):
    notes = Label(text, START, START + 1, text), Label("epoch 3", START, START + 1)
    records = [replace(SYSTEM, details={"Note": text}), *steady_records(3)[1:], *notes]
    (folder / "a.gpd").write_bytes(encode([*records, Event(START, "error", text)]))
    assert gputui("export", "a.gpd", "--anonymize", "-o", "b.gpd")[0] == 0
    kept = load(folder / "b.gpd").timeline
    assert (len(kept.labels), len(kept.events)) == (2, 1)
    assert "epoch 3" in repr(kept.labels)
    assert "S3cr3t" not in repr((kept.labels, kept.events, kept.system))


def test_a_secret_that_an_old_recorder_stored_is_masked_on_reading(gputui, folder):
    usage = Usage(Process(7, "ml", "train --db mysql://ml:pa/ss@db/runs --lr 1"), "GPU-0", 1, 1)
    (folder / "a.gpd").write_bytes(encode([SYSTEM, Snapshot(START, (usage,)), steady_sample(0)]))
    assert gputui("export", "a.gpd", "-o", "b.gpd")[0] == 0
    masked = "train --db mysql://ml:***@db/runs --lr 1"
    assert masked in gputui("export", "a.gpd", "--format", "jsonl")[1]
    assert decode((folder / "b.gpd").read_bytes()).processes.at(START)[0].process.command == masked


def test_a_trace_marks_where_its_counters_mean_nothing(gputui, folder):
    lost = float("nan")
    timeline = make_timeline({"gpu_util_pct": [9, 9, 9, 9, lost]}, times=[0, 1, 30, 31, 32])
    trace = json.loads(gputui("export", save(timeline, folder / "a.gpd"), "--format", "trace")[1])
    marks = [(it["name"], it["ts"] / 1e6) for it in trace["traceEvents"] if it.get("cat") == "gap"]
    assert marks == [("readings stop", 1), ("readings resume", 30), ("readings stop", 31)]
