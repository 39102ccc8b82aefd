"""A reader that stops reading."""

import os
import select

import pytest

from gputui.gpd.framing import SIGNATURE, Kind, Scanner
from gputui.model.annotations import Label
from gputui.model.catalogue import Metric
from gputui.model.processes import Process, Snapshot, Usage
from gputui.model.samples import Points
from gputui.sampling.stream import SAMPLE_BACKLOG_BYTES, OutputStream, Pipe
from tests.gpd.building import decode, steady_sample
from tests.support.timelines import START


class HeldPipe:
    backlog, data = 0, b""

    def send(self, data):
        self.data += data


def test_sending_never_blocks_and_a_late_reader_gets_everything():
    reading, writing = os.pipe()
    pipe = Pipe(writing)
    pipe.send(data := os.urandom(1 << 20))
    assert pipe.backlog >= len(data) - select.PIPE_BUF
    with os.fdopen(reading, "rb") as stream:
        assert stream.read(10 + len(data)).endswith(data)
    pipe.send(b"to nobody")
    pipe.drain(60)
    os.close(writing)
    assert pipe.backlog == 0


def test_past_the_backlog_samples_are_dropped_and_the_reader_is_told():
    output = OutputStream(pipe := HeldPipe(), streaming=True)
    usages = (Usage(Process(7), "GPU-0", 1, 1),)
    output.send(steady_sample(0))
    pipe.backlog = SAMPLE_BACKLOG_BYTES + 1
    for record in (Snapshot(START + 1, usages), *map(steady_sample, (1, 2, 3))):
        output.send(record)
    output.send(Label("kept", START + 2, START + 2))
    pipe.backlog = 0
    output.send(steady_sample(4))
    timeline = decode(pipe.data)
    assert (timeline.times - START).tolist() == [0, 4]
    assert timeline.processes.at(START + 4) == usages
    assert [event.text for event in timeline.events] == [
        "the stream was not being read; 3 samples left out"
    ]
    assert len(timeline.labels) == 1


def test_labels_cannot_fill_memory_either_and_none_is_left_open():
    output = OutputStream(pipe := HeldPipe(), streaming=True)
    output.send(Label("begun", START, None, "a"))
    pipe.backlog = 2 * SAMPLE_BACKLOG_BYTES + 1
    output.send(Label("dropped", START, None, "b"))
    output.send(ended := Label("begun", START, START + 9, "a"))
    assert decode(pipe.data).labels == {"a": ended}


def test_a_series_is_routine_by_the_table_and_its_loss_is_told():
    def points(second):
        return Points(Metric.stored("steps", "", on_host=True), "host", [START + second], [second])

    output = OutputStream(pipe := HeldPipe(), streaming=True)
    pipe.backlog = SAMPLE_BACKLOG_BYTES
    output.send(points(0))
    assert pipe.data == b""
    pipe.backlog = 0
    output.send(points(1))
    assert [frame.kind for frame in Scanner().feed(SIGNATURE + pipe.data)] == [Kind.POINTS]
    output.send(steady_sample(2))
    assert [event.text for event in decode(pipe.data).events] == [
        "the stream was not being read; 1 record left out"
    ]


def test_what_is_no_record_is_refused():
    with pytest.raises(TypeError, match="str is no kind of record"):
        OutputStream(HeldPipe(), streaming=True).send("text")
