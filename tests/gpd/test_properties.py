"""Round trip, truncation and corruption, over seeded recordings."""

import random

import numpy as np
import pytest

from gputui.gpd.frames.samples import SamplesHead
from gputui.gpd.framing import SIGNATURE, Kind, Scanner
from gputui.gpd.reader import FileRecording
from gputui.model.annotations import Event, Label, LabelRemoval
from gputui.model.processes import Snapshot
from gputui.model.samples import Sample
from gputui.model.system import System
from tests.gpd.building import (
    LAYOUT,
    SYSTEM,
    decode,
    encode,
    frame_spans,
    frames_of,
    random_records,
    read_everything,
    steady_records,
    steady_sample,
)
from tests.support.timelines import START


def only(kind, records):
    return [record for record in records if isinstance(record, kind)]


def rows_in(found):
    return SamplesHead.decode(found.fields()).rows if found.kind == Kind.SAMPLES else 0


@pytest.mark.parametrize("loose", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_what_is_written_is_read(seed, loose):
    records = random_records(seed, 120)
    timeline = decode(encode(records, loose=loose))
    values, snapshots = read_everything(timeline)

    samples = only(Sample, records)
    assert timeline.times.round(3).tolist() == [sample.time for sample in samples]
    rows = [dict(zip(sample.layout.columns, sample.values, strict=True)) for sample in samples]
    assert values.keys() == {column for row in rows for column in row}
    for column, read in values.items():
        np.testing.assert_array_equal(read, np.array([row.get(column) for row in rows], np.float32))
    last_changes = {change.id: change for change in only(Label | LabelRemoval, records)}
    assert timeline.labels == {label.id: label for label in only(Label, last_changes.values())}
    assert snapshots == only(Snapshot, records)
    assert timeline.events == only(Event, records)
    assert timeline.system == only(System, records)[-1]
    assert timeline.warnings == []


def test_values_that_cannot_be_stored_are_missing_and_spoil_no_other():
    written = [1.5, float("nan"), 2.5, float("inf"), -1e30, 0, None, -3]
    samples = [
        Sample(START + row, 1.0, LAYOUT, [value] * len(LAYOUT.columns))
        for row, value in enumerate(written)
    ]
    read = decode(encode([SYSTEM, *samples])).values("GPU-0", "power_w")
    np.testing.assert_array_equal(read, [1.5, np.nan, 2.5, np.nan, np.nan, 0, np.nan, -3])


def test_times_that_round_to_one_millisecond_cost_no_sample():
    timeline = decode(encode([SYSTEM, *map(steady_sample, [0, 1.000502, 1.001497, 2])]))
    assert (len(timeline), timeline.warnings) == (4, [])


def test_a_repeated_time_costs_only_that_sample():
    timeline = decode(encode([SYSTEM, *map(steady_sample, [0, 1, 2, 2, 3, 4])]))
    assert timeline.values("GPU-0", "gpu_util_pct").tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("seed", range(3))
def test_frames_may_arrive_in_any_portions(seed):
    dice, data = random.Random(seed), encode(random_records(seed, 40), loose=True)
    scanner, found, at = Scanner(), [], 0
    while at < len(data):
        size = dice.choice([1, 3, 17, 400])
        found += scanner.feed(data[at : at + size])
        at += size
    assert found == frames_of(data)
    assert scanner.leftover == 0


@pytest.mark.parametrize("loose", [False, True])
def test_a_file_cut_at_any_byte_gives_every_whole_frame(tmp_path, loose):
    data = encode(random_records(1, 4 if loose else 18), loose=loose)
    ends = [(end, rows_in(found)) for found, _, end in frame_spans(data)]
    whole, path = decode(data), tmp_path / "cut.gpd"
    with path.open("wb", buffering=0) as file:
        for size in range(1, len(data) + 1):
            file.write(data[size - 1 : size])
            timeline = FileRecording([path]).timeline
            rows = sum(rows for end, rows in ends if end <= size)
            assert timeline.times.tolist() == whole.times[:rows].tolist()
            assert len(timeline.warnings) == (size < len(data))


@pytest.mark.parametrize("seed", range(4))
def test_corruption_costs_only_the_frames_that_it_touches(tmp_path, seed):
    dice, path = random.Random(seed), tmp_path / "damaged.gpd"
    data = encode(random_records(seed, 60), loose=bool(seed % 2))
    spans, whole = list(frame_spans(data)), decode(data)
    for _ in range(30):
        start = dice.randrange(len(SIGNATURE), len(data))
        end = min(len(data), start + dice.choice([1, 1, 8, 100]))
        flipped = bytes(byte ^ dice.randrange(1, 256) for byte in data[start:end])
        path.write_bytes(data[:start] + dice.choice([flipped, flipped * 2]) + data[end:])
        timeline = FileRecording([path]).timeline

        spared = [found for found, first, stop in spans if stop <= start or first >= end]
        assert len(timeline) == sum(map(rows_in, spared))
        assert timeline.warnings
        kept = np.isin(whole.times, timeline.times)
        for column, read in read_everything(timeline)[0].items():
            np.testing.assert_array_equal(read, whole.values(*column)[kept])


def test_damage_in_the_middle_names_the_lost_span():
    data = bytearray(encode(steady_records(30), loose=True))
    samples = [span for span in frame_spans(bytes(data)) if span[0].kind == Kind.SAMPLES]
    start, end = samples[10][1], samples[14][2]
    data[start:end] = bytes(end - start)
    timeline = decode(bytes(data))
    assert timeline.values("GPU-0", "gpu_util_pct").tolist() == [*range(10), *range(15, 30)]
    assert timeline.warnings == [
        f"{end - start} bytes are damaged; "
        "the samples between 2026-01-01 10:00:09.0 and 10:00:15.0 (6s) are lost"
    ]


def test_samples_open_when_the_start_of_the_file_is_lost():
    data = encode(steady_records(30))
    first_samples = next(at for found, at, _ in frame_spans(data) if found.kind == Kind.SAMPLES)
    timeline = decode(bytes(first_samples) + data[first_samples:])
    assert [gpu.key for gpu in timeline.system.gpus] == ["GPU-0"]
    assert timeline.values("GPU-0", "gpu_util_pct").tolist() == list(range(30))
