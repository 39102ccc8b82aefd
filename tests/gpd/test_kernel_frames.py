import random

import pytest

from gputui.analysis.kernels.totals import totals
from gputui.errors import GputuiError
from gputui.gpd import writer
from gputui.gpd.framing import (
    MAX_FRAME_BYTES,
    SIGNATURE,
    Kind,
    deflate,
    frame,
    inflate,
    pack,
    unpack,
)
from gputui.gpd.reader import FileRecording
from gputui.gpd.writer import Writer
from gputui.model.kernels import MAX_NAME_LENGTH, Counters, Dropped, Launches, Operation, Total
from gputui.model.system import System
from tests.gpd.building import decode, encode, frame_spans, frames_of, steady_records
from tests.support.traces import GEMM, MS, NOTES, RELU, UPLOAD, ZERO, launches, random_rows, rows_of


def batches(rows, size):
    return [launches(rows[at : at + size]) for at in range(0, len(rows), size)]


def rewritten(found, change):
    """The frame, with its fields and those of its body changed in place by a function."""
    fields = found.fields()
    body = unpack(inflate(fields["body"]))
    change(fields, body)
    return frame(found.kind, fields | {"body": deflate(pack(body))})


@pytest.mark.parametrize("loose", [False, True])
def test_launches_and_notes_read_back_exactly(loose):
    rows = random_rows(1, 500)
    timeline = decode(encode([*batches(rows, 70), Launches(), *NOTES], loose=loose))
    assert rows_of(timeline) == sorted(rows, key=repr)
    log = timeline.kernels
    assert [*log.totals, *log.counters, *log.dropped] == NOTES
    assert timeline.warnings == []


def test_a_large_batch_is_cut_and_small_ones_are_joined():
    rows = [(GEMM, n * 1000, 700) for n in range(70_000)]
    for records in ([launches(rows)], batches(rows, 999)):
        found = [it for it in frames_of(encode(records)) if it.kind == Kind.LAUNCHES]
        assert [it.fields()["rows"] for it in found] == [65_536, 4_464]


def test_long_names_and_many_counters_keep_within_the_limit_of_a_frame():
    dice = random.Random(0)
    names = [f"{n} {dice.randbytes(9000).hex()}" for n in range(300)]
    wide = {f"counter {n}": float(n) for n in range(3000)}
    records = [launches([(GEMM._replace(name=name), 0, 1) for name in names])]
    data = encode([*records, *[Counters(GEMM, 1, wide, {})] * 30])
    bodies = [it.fields().get("body") for it in frames_of(data)]
    assert max(len(inflate(body)) for body in bodies if body) < MAX_FRAME_BYTES / 2
    log = decode(data).kernels
    assert {it.name for it in totals(log)} == {name[:MAX_NAME_LENGTH] for name in names}
    assert [it.values for it in log.counters] == [wide] * 30


def test_names_that_shrink_a_lot_are_not_taken_for_a_bomb():
    rows = [(GEMM._replace(name=f"{n}" + "x" * 16_000), n, 1) for n in range(800)]
    assert decode(encode([launches(rows)])).kernels.launches == 800


def test_a_clock_without_a_date_stays_so():
    timeline = decode(encode([System(dated=False), launches([(GEMM, 5, 7)], zero=0)]))
    assert (timeline.system.dated, timeline.kernels.extent) == (False, (5, 12))


@pytest.mark.parametrize(("start", "end"), [(-1, 5), (7, 6), (0, 2**62)])
def test_impossible_times_are_refused(start, end):
    with pytest.raises(GputuiError, match="cannot run from"):
        Launches().add(GEMM, start, end)


def test_damage_to_one_frame_costs_only_its_launches():
    rows = random_rows(2, 90)
    data = bytearray(encode([*steady_records(3), *batches(rows, 30)], loose=True))
    _, start, _ = [it for it in frame_spans(bytes(data)) if it[0].kind == Kind.LAUNCHES][1]
    data[start + 40] ^= 1
    timeline = decode(bytes(data))
    assert rows_of(timeline) == sorted(rows[:30] + rows[60:], key=repr)
    assert "damaged" in timeline.warnings[0]


def test_they_survive_repacking_and_appending(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MIN_REPACK_BYTES", 3000)
    path, rows = tmp_path / "run.gpd", random_rows(3, 600)
    for if_exists, part in (("refuse", rows[:300]), ("append", rows[300:])):
        recording = Writer(path, if_exists)
        for batch in [*batches(part, 20), Dropped(ZERO, 5)]:
            recording.add(batch)
            recording.flush()
        recording.finish()
    timeline = FileRecording([path]).timeline
    assert rows_of(timeline) == sorted(rows, key=repr)
    assert (len(timeline.kernels.dropped), timeline.warnings) == (2, [])
    assert len(timeline.kernels.batches) < 15


def test_a_file_that_grows_is_followed(tmp_path):
    recording, rows = Writer(tmp_path / "run.gpd", "refuse"), random_rows(4, 40)
    reader = FileRecording([recording.path])
    for stop in (20, 40):
        recording.add(launches(rows[stop - 20 : stop]))
        recording.flush()
        assert reader.catch_up()
        assert rows_of(reader.timeline) == sorted(rows[:stop], key=repr)
    recording.close()
    assert "cut short" in FileRecording([recording.path]).timeline.warnings[0]


def test_later_kinds_of_work_and_trailing_items_are_skipped():
    def change(fields, body):
        fields["new"] = body["new"] = 1
        body["operations"][0][2] = 99
        body["operations"][1].append("new")

    found = frames_of(encode([launches([(GEMM, 0, 5), (UPLOAD, 9, 5, 64)])]))[0]
    timeline = decode(SIGNATURE + rewritten(found, change))
    assert (rows_of(timeline), timeline.warnings) == ([(UPLOAD, 9, 5, 64)], [])


def test_optional_items_may_be_left_off():
    def change(_, body):
        body["operations"][0][3:] = []

    found = frames_of(encode([launches([(GEMM, 0, 5)])]))[0]
    timeline = decode(SIGNATURE + rewritten(found, change))
    assert rows_of(timeline) == [(Operation(*GEMM[:3]), 0, 5, None)]


@pytest.mark.parametrize(
    "many",
    [
        {"operations": [[0, 0, 0]] * 60_000},
        {"totals": [[0, 1]] * 60_000},
        {"counters": [[0, None, []]] * 60_000},
        {"counters": [[0, None, [[0, 0, 0]] * 60_000]]},
        {"texts": [""] * 60_000},
    ],
    ids=range(5),
)
def test_a_small_frame_cannot_hold_a_flood_of_entries(many):
    found = frames_of(encode(NOTES))[0]
    with pytest.raises(GputuiError, match="limit of one entry for each byte"):
        decode(SIGNATURE + rewritten(found, lambda _, body: body.update(many)))


def test_entries_that_repeat_are_not_taken_for_a_flood():
    assert len(decode(encode([Total(GEMM, 1, None)] * 300)).kernels.totals) == 300


def test_the_limit_of_devices_is_for_all_frames_together():
    rows = [(GEMM._replace(gpu=f"device {n}"), n, 1) for n in range(513)]
    with pytest.raises(GputuiError, match="limit of 512 devices"):
        decode(encode(batches(rows, 100), loose=True))


@pytest.mark.parametrize(
    "wrong",
    [{"which": deflate(b"\x07\x07")}, {"end": ZERO + 1}, {"steps": b"junk"}, {"rows": 3}],
    ids=str,
)
def test_bad_columns_are_missing_with_a_warning(wrong):
    found = frames_of(encode([launches([(GEMM, 0, MS), (RELU, MS, MS)])]))[0]
    timeline = decode(SIGNATURE + rewritten(found, lambda fields, _: fields.update(wrong)))
    assert rows_of(timeline) == []
    assert timeline.warnings == ["some of its data cannot be read, and is shown as missing"]
