"""Stacks in files and streams. v1-stacks.gpd opens for ever: never write it anew."""

import json
import random
from functools import partial
from pathlib import Path

from gputui.exporters.anonymise import anonymised
from gputui.gpd.encoder import Encoder
from gputui.gpd.frames.stacks import StackPacker, decode_stack_page
from gputui.gpd.framing import SIGNATURE, Scanner
from gputui.hosts.streams import GpdStream
from gputui.importers.loading import load
from gputui.model.processes import Process, Snapshot, Usage
from gputui.model.stacks import (
    TORN,
    Frame,
    Inspection,
    Resources,
    StackLog,
    StackRecord,
    StackSample,
    Thread,
)
from gputui.model.timeline import Span
from tests.gpd.building import OFFSET, SYSTEM, steady_sample, taken_in
from tests.support.fuzzing import with_a_value_replaced
from tests.support.timelines import START, exported

GOLDEN = Path(__file__).with_name("v1-stacks.gpd")
SCRIPT = Frame("/home/user1/secret/train.py", 40, "<module>", True, "train(private_set)")
STEP = Frame("/home/user1/secret/train.py", 12, "train", True, "loss.backward()")
LIBRARY = Frame("/home/user1/env/lib/python3.12/site-packages/torch/_tensor.py", 625, "backward")
MAIN = Thread(70, "MainThread", (SCRIPT, STEP, LIBRARY), True, True, False, False)
NATIVE = Thread(2**47, None, ())
BEGAN = START - 60
RECORDS = [
    Inspection(
        *(START, 70, BEGAN, 1, "48211", "rank 0", 0, True, 1.5, {"CUDA_LAUNCH_BLOCKING": "1"}),
        Resources(12.5, 0.25, 11.125, 0.001, None, 3, 2048.5, 0, 0, None, 41),
    ),
    StackSample(START + 0.25, 70, BEGAN, (MAIN, NATIVE), 0.5),
    StackSample(START + 0.75, 70, BEGAN, (MAIN._replace(frames=(SCRIPT,), has_gil=True),), 0.5),
    Inspection(START + 1, 71, None, problem="refused", explanation="ask user1 in /home/user1/x"),
    StackSample(START + 1.001, 70, BEGAN, (MAIN._replace(frames=(TORN,)),), 0.5),
    StackSample(START + 2.9, 70, BEGAN, (MAIN,), 0.05),
]


def stream(records, *, loose=False):
    encoder, data = Encoder(), SIGNATURE
    encoder.add(SYSTEM)
    encoder.add(Snapshot(START, (Usage(Process(70, "user1", started=BEGAN), "GPU-0", 900, 80),)))
    for record in records:
        encoder.add(record)
        data += encoder.flush() if loose else b""
    for second in range(4):
        encoder.add(steady_sample(5)._replace(time=START + second))
    return data + encoder.finish()


def stored(folder, data):
    (path := folder / "stacks.gpd").write_bytes(data)
    recording = load(path)
    records = list(recording.timeline.stacks.between(0, 2 * START))
    assert recording.warnings == []
    return records


def test_it_opens_whole_and_is_what_a_writer_makes(tmp_path):
    assert stored(tmp_path, GOLDEN.read_bytes()) == RECORDS
    assert stored(tmp_path, stream(RECORDS)) == RECORDS
    assert stored(tmp_path, stream(RECORDS, loose=True)) == RECORDS


def test_a_long_run_takes_many_pages_and_few_bytes(tmp_path):
    dice = random.Random(0)
    stacks = [(SCRIPT, *[LIBRARY] * 60, STEP._replace(line=line)) for line in range(100)]
    records = [
        StackSample(START + n / 2, 70, BEGAN, (MAIN._replace(frames=dice.choice(stacks)), NATIVE))
        for n in range(7200)
    ]
    assert stored(tmp_path, data := stream(records)) == records
    assert len(data) < 5 * len(records)


def test_a_log_answers_by_range_spreads_a_short_reading_and_trims():
    log, times = StackLog(), [START + 100 * n for n in range(60)]
    log.extend(StackSample(time, 70, None, ()) for time in times)
    assert [it.time for it in log.samples(times[5], times[7])] == times[5:8]
    assert [it.time for it in log.samples(0, times[-1], most=2)] == times[12:18] + times[42:48]
    live = StackLog()
    for step in range(50):
        live.extend([StackSample(START + step / 5, 70, None, ())])
    assert len(list(live.samples(0, 2 * START, most=3))) == 50
    log.trim(times[31])
    assert log.extent == (times[30], times[-1])


def test_an_excerpt_has_those_of_its_range(tmp_path):
    data = exported(load(GOLDEN), spans=[Span(START + 0.5, START + 2)])
    assert stored(tmp_path, data) == RECORDS[2:5]


def test_a_file_joined_with_its_copy_has_each_once(tmp_path):
    (copy := tmp_path / "copy.gpd").write_bytes(GOLDEN.read_bytes())
    assert list(load(GOLDEN, copy).timeline.stacks.between(0, 2 * START)) == RECORDS


def test_an_anonymous_copy_keeps_libraries_and_figures_but_no_path_or_source(tmp_path):
    copy = stored(tmp_path, exported(anonymised(load(GOLDEN))))
    assert copy[1].main.frames == (
        Frame("file1.py", 40, "<module>", True),
        Frame("file1.py", 12, "train", True),
        Frame("site-packages/torch/_tensor.py", 625, "backward"),
    )
    assert (copy[0][5:], copy[4].main.frames) == (RECORDS[0][5:], (TORN,))
    assert {it.started for it in copy} == {None}
    assert not any(word in repr(copy) for word in ("user1", "secret", "private", "48211", "home"))


def test_the_trace_has_a_slice_for_each_run_of_a_frame():
    events = json.loads(exported(load(GOLDEN), "trace"))["traceEvents"]
    slices = [(it["name"], it["ts"], it["dur"]) for it in events if it.get("cat") == "stack"]
    assert sorted(slices) == [
        ("<module> (train.py:40)", 250_000, 1_251_000),
        ("<module> (train.py:40)", 2_900_000, 50_000),
        ("backward (_tensor.py:625)", 250_000, 500_000),
        ("backward (_tensor.py:625)", 2_900_000, 50_000),
        ("train (train.py:12)", 250_000, 500_000),
        ("train (train.py:12)", 2_900_000, 50_000),
    ]
    titles = {it["args"]["name"] for it in events if it["ph"] == "M"}
    assert {"Stacks of process 70", "MainThread"} <= titles


def test_another_hosts_stacks_are_relayed_on_our_clock_and_as_plain_text():
    evil = Frame("\x1b[2J" * 999, 1, "\x1b", True, "\x1b")
    records = [*RECORDS, RECORDS[-1]._replace(threads=(Thread(1, "\x1b", (evil,)),))]
    relayed = taken_in(GpdStream().feed(stream(records, loose=True)), START + 100)
    *same, last = (it for it in relayed if isinstance(it, StackRecord))
    assert same == [it._replace(time=round(it.time - OFFSET.seconds, 3)) for it in RECORDS]
    assert "\\x1b" not in repr(last)
    assert len(repr(last)) < 2000


def test_a_page_with_any_value_replaced_is_read_or_called_damaged():
    packer = StackPacker()
    (found,) = Scanner().feed(SIGNATURE + b"".join([*map(packer.add, RECORDS), packer.flush()]))
    dice, outcomes = random.Random(0), set()
    for _ in range(1000):
        damage = []
        fields = with_a_value_replaced(dice, found.fields())
        records = decode_stack_page(fields, partial(damage.append, 1)).load()
        outcomes.add((bool(records), bool(damage)))
        for record in records:  # As an export would.
            packer.add(record)
        packer.flush()
    assert outcomes == {(True, False), (False, True)}
