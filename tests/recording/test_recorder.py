import errno
import os
import queue
import shutil
import threading

import pytest

from gputui.control.protocol import Plan
from gputui.errors import GputuiError
from gputui.folders import rescue_folder
from gputui.gpd import writer
from gputui.gpd.files import existing_parts
from gputui.gpd.reader import FileRecording
from gputui.importers.loading import load
from gputui.model.annotations import Event, Label
from gputui.model.processes import Process, Snapshot, Usage
from gputui.recording import recorder
from gputui.recording.recorder import Recorder
from tests.gpd.building import SYSTEM, encode, steady_records, steady_sample
from tests.sampling.waiting import TIMEOUT_S, until
from tests.support.timelines import START


@pytest.fixture
def path(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out/run.gpd"


class Run:
    def __init__(self, path, system=SYSTEM, **plan):
        self.reports = queue.SimpleQueue()
        self.recorder = Recorder(Plan(str(path), **plan), self.reports.put)
        self.add(system)

    def add(self, *records):
        """A number stands for the sample of that second."""
        for record in records:
            self.recorder.add(steady_sample(record) if isinstance(record, int) else record)
        return self

    def report_that(self, condition):
        while not condition(progress := self.reports.get(timeout=TIMEOUT_S)):
            pass
        return progress

    def finish(self):
        self.recorder.finish()
        return self.report_that(lambda progress: progress.stopped)


def seconds_in(path):
    return (load(path).timeline.times - START).tolist()


def test_three_rotations_keep_the_newest_parts_and_each_opens_alone(path):
    usages = (Usage(Process(7), "GPU-0", 1, 1),)
    run = Run(path, rotate=10, keep=3).add(Snapshot(START, usages), Label("job", START, None))
    outcome = run.add(*range(35)).finish()
    assert (outcome.samples, outcome.error) == (35, None)
    assert sorted(part.name for part in path.parent.iterdir()) == [
        "run.part0002.gpd",
        "run.part0003.gpd",
        "run.part0004.gpd",
    ]
    assert seconds_in(path) == list(range(10, 35))
    assert [label.end for label in load(path).timeline.labels.values()] == [START + 34]
    for part in existing_parts(path).values():
        alone = FileRecording([part]).timeline
        assert (alone.system, alone.warnings, len(alone.labels)) == (SYSTEM, [], 1)
        assert alone.processes.at(alone.span.start) == usages


def test_a_part_that_begins_while_tracing_is_off_says_so(path):
    run = Run(path, rotate=10).add(0, Event(START + 5, "tracing-off", ""), 10)
    run.add(Event(START + 15, "tracing-on", ""), 20).finish()
    parts = (FileRecording([part]).timeline.events for part in existing_parts(path).values())
    assert [[(it.time - START, it.kind) for it in events] for events in parts] == [
        [(5, "tracing-off")],
        [(10, "tracing-off"), (15, "tracing-on")],
        [],
    ]


def test_a_recorder_that_is_restarted_often_still_rotates(path):
    for first in range(0, 24, 4):
        Run(path, rotate=10, keep=2, if_exists="append").add(*range(first, first + 4)).finish()
    assert list(existing_parts(path)) == [2, 3]
    assert seconds_in(path) == list(range(10, 24))


def test_a_series_is_replaced_only_by_force(path):
    Run(path, rotate=2).add(*range(6)).finish()
    with pytest.raises(GputuiError, match=r"run\.part0001\.gpd exists.*--append"):
        Run(path, rotate=2)
    Run(path, rotate=2, if_exists="replace").add(50).finish()
    assert seconds_in(path) == [50]


@pytest.mark.parametrize("rotate", [None, 10])
def test_force_replaces_no_pipe_or_device(path, rotate):
    os.mkfifo(path)
    with pytest.raises(GputuiError, match="not a regular file"):
        Run(path, if_exists="replace", rotate=rotate).add(0, 1).finish()
    assert [it.is_fifo() for it in path.parent.iterdir()] == [True]


def test_files_that_only_look_like_parts_are_left_alone(path):
    others = [path.with_name(name) for name in ("run.2025.gpd", "run.20261224.gpd", "run.0001.gpd")]
    for other in others:
        other.write_text("kept")
    Run(path, rotate=2, keep=1, if_exists="replace").add(*range(6)).finish()
    assert [other.read_text() for other in others] == ["kept"] * 3
    assert seconds_in(path) == [4, 5]


def test_a_new_plain_file_may_not_hide_a_series(path):
    Run(path, rotate=2).add(*range(6)).finish()
    with pytest.raises(GputuiError, match=r"part0001\.gpd exists.*--rotate"):
        Run(path)


def test_a_plain_file_may_not_hide_a_new_series(path):
    path.write_bytes(encode(steady_records(3)))
    for if_exists in ("refuse", "append"):
        with pytest.raises(GputuiError, match=r"run\.gpd exists"):
            Run(path, rotate=2, if_exists=if_exists)
    Run(path, rotate=2, if_exists="replace").add(50).finish()
    assert seconds_in(path) == [50]


@pytest.mark.parametrize("rotate", [None, 5])
def test_a_series_that_is_being_written_is_refused(path, rotate):
    run = Run(path, rotate=5)
    with pytest.raises(GputuiError, match="another recorder"):
        Run(path, rotate=rotate, if_exists="replace")
    assert run.finish().error is None


def test_appending_ends_the_labels_that_a_killed_recorder_left_open(path):
    path.write_bytes(encode([*steady_records(4), Label("epoch 3", START + 1, None, "a")]))
    Run(path, if_exists="append").add(60, 61).finish()
    assert load(path).timeline.labels == {"a": Label("epoch 3", START + 1, START + 3, "a")}


def test_labels_reach_the_disk_though_no_sample_comes_and_they_never_pause(path):
    run = Run(path, interval=3600).add(0)
    run.report_that(lambda progress: progress.samples)
    until(lambda: run.add(Label("step", START, START)) and load(path).timeline.labels)
    assert run.finish().samples == 1


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS, errno.EIO])
def test_a_write_that_fails_half_way_leaves_whole_frames(path, monkeypatch, code):
    def half_write(file, data):
        file.write(data[: len(data) // 2])
        raise OSError(code, os.strerror(code))

    run = Run(path).add(0)
    size = run.report_that(lambda progress: progress.samples).size
    monkeypatch.setattr(writer, "write_all", half_write)
    assert run.add(1).finish().error == (
        f"cannot write {path}: {os.strerror(code).lower()}; what was written so far can be opened"
    )
    assert (path.stat().st_size, seconds_in(path)) == (size, [0])


@pytest.mark.parametrize("rotate", [None, 2])
def test_when_the_folder_is_deleted_the_data_is_rescued(path, rotate):
    run = Run(path, rotate=rotate).add(0)
    run.report_that(lambda progress: progress.samples)
    shutil.rmtree(path.parent)
    error = run.add(1, 2).finish().error
    (rescued,) = rescue_folder().iterdir()
    assert error.endswith(f"was deleted; what was recorded is in {rescued}")
    assert seconds_in(rescued)[:1] == [0]


def test_a_part_that_cannot_be_made_is_named_and_costs_no_old_part(path, monkeypatch):
    def refuse(part, _):
        raise PermissionError(errno.EACCES, "Permission denied", str(part))

    run = Run(path, rotate=2, keep=1)
    monkeypatch.setattr(writer, "open_locked", refuse)
    assert "run.part0002.gpd: permission denied" in run.add(0, 1, 2).finish().error
    assert seconds_in(path) == [0, 1]


def test_a_fault_in_the_recorder_is_reported_not_waited_out(path):
    outcome = Run(path).add(0, Label("bad", float("inf"), None)).finish()
    assert "OverflowError" in outcome.error


def test_a_hung_disk_drops_samples_says_so_and_keeps_labels(path, monkeypatch):
    answering, write_all = threading.Event(), writer.write_all
    hanging = threading.Event()

    def hang(file, data):
        hanging.set()
        answering.wait()
        write_all(file, data)

    monkeypatch.setattr(writer, "write_all", hang)
    monkeypatch.setattr(recorder, "QUEUE_RECORDS", 5)
    run = Run(path).add(0)
    assert hanging.wait(TIMEOUT_S)
    run.add(*range(1, 21), Label("kept", START, START))
    answering.set()
    run.report_that(lambda progress: progress.samples == 6)
    run.add(21).finish()
    timeline = load(path).timeline
    assert seconds_in(path) == [0, 1, 2, 3, 4, 5, 21]
    assert [event.text for event in timeline.events] == [
        "the disk did not keep up; 15 samples left out"
    ]
    assert len(timeline.labels) == 1


def test_labels_that_a_hung_disk_has_no_room_for_are_counted_and_none_stays_open(path):
    reported, answering = threading.Event(), threading.Event()
    outcomes = queue.SimpleQueue()

    def hang(progress):
        reported.set()
        answering.wait()
        outcomes.put(progress)

    disk = Recorder(Plan(str(path)), hang)
    for record in steady_records(1):
        disk.add(record)
    assert reported.wait(TIMEOUT_S)
    disk.add(Label("begun", START, None, "a"))
    for record in [Label("same", START, START, "b")] * 200_002:
        disk.add(record)
    disk.add(ended := Label("begun", START, START + 0.5, "a"))
    answering.set()
    disk.finish()
    while not outcomes.get(timeout=TIMEOUT_S).stopped:
        pass
    timeline = load(path).timeline
    assert timeline.labels["a"] == ended
    assert [it.text for it in timeline.events] == ["the disk did not keep up; 3 labels left out"]
