import errno
import os
import stat
import threading

import pytest

from gputui.errors import GputuiError
from gputui.gpd import files, writer
from gputui.gpd.files import FileBusy, FileExists, append_labels, is_being_recorded
from gputui.gpd.framing import SIGNATURE, Frame, Kind
from gputui.gpd.reader import FileRecording
from gputui.gpd.writer import Writer
from gputui.model.annotations import Label, LabelRemoval
from tests.gpd.building import SYSTEM, decode, encode, frame_spans, steady_records, steady_sample
from tests.support.timelines import START


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.gpd"


def write(target, seconds):
    for second in seconds:
        target.add(steady_sample(second))
        target.flush()


def started(path, seconds, if_exists="refuse"):
    target = Writer(path, if_exists)
    target.add(SYSTEM)
    write(target, seconds)
    return target


def loads(timeline):
    return timeline.values("GPU-0", "gpu_util_pct").tolist()


def disk_full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_finishing_packs_the_file_and_keeps_its_permissions(path):
    target = started(path, range(300))
    path.chmod(0o640)
    loose_size = path.stat().st_size
    target.finish()
    assert path.stat().st_size < loose_size / 10
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert loads(FileRecording([path]).timeline) == list(range(300))
    assert list(path.parent.iterdir()) == [path]


def test_a_reader_follows_through_repacking_to_the_end(path, monkeypatch):
    monkeypatch.setattr(writer, "MIN_REPACK_BYTES", 3000)
    target = started(path, [0])
    reader = FileRecording([path])
    sizes = []
    for second in range(1, 100):
        write(target, [second])
        sizes.append(path.stat().st_size)
        assert reader.catch_up()
        assert (loads(reader.timeline), reader.growing) == (list(range(second + 1)), True)
    assert sizes != sorted(sizes)
    assert not reader.catch_up()
    target.finish()
    assert reader.catch_up()
    assert (reader.growing, reader.timeline.warnings) == (False, [])


def test_a_reader_notices_that_the_recorder_was_killed(path):
    target = started(path, range(3))
    reader = FileRecording([path])
    target.close()
    assert reader.catch_up()
    assert not reader.growing
    assert reader.timeline.warnings == [
        "it was cut short, or its recorder was killed; it is whole up to 2026-01-01 10:00:02.0"
    ]


def test_a_reader_notices_a_longer_file_in_the_same_place(path):
    path.write_bytes(encode(steady_records(3)))
    reader = FileRecording([path])
    path.write_bytes(encode([SYSTEM, *map(steady_sample, range(50, 90))], loose=True))
    assert reader.catch_up()
    assert loads(reader.timeline) == list(range(50, 90))


def test_a_reader_moves_on_when_old_parts_are_removed(tmp_path):
    first, second, third = parts = [tmp_path / f"run.part000{n}.gpd" for n in (1, 2, 3)]
    started(first, [0]).finish()
    listed = [first]
    reader = FileRecording([first], list_again=lambda: listed)
    started(second, [1]).close()
    started(third, [2]).finish()
    first.unlink()
    listed = parts
    assert reader.catch_up()
    assert loads(reader.timeline) == [1, 2]
    assert reader.timeline.warnings[0].startswith("run.part0002.gpd was cut short")
    assert reader.timeline.warnings[0].endswith("10:00:01.0")


def test_data_is_synced_to_disk_every_five_seconds(path, monkeypatch):
    clock, synced = [0.0], []
    monkeypatch.setattr(writer, "time", type("Time", (), {"monotonic": lambda: clock[0]}))
    target = started(path, [])
    monkeypatch.setattr(os, "fsync", lambda _: synced.append(clock[0]))
    for clock[0] in range(21):
        write(target, [clock[0]])
    target.close()
    assert synced == [5, 10, 15, 20]


def test_a_killed_recording_outlives_damage_to_its_first_layout(path):
    started(path, range(40)).close()
    data = bytearray(path.read_bytes())
    data[next(at for found, at, _ in frame_spans(bytes(data)) if found.kind == Kind.LAYOUT)] ^= 1
    assert loads(decode(bytes(data))) == list(range(40))


def test_with_no_room_to_repack_the_file_is_finished_as_it_is(path, monkeypatch):
    target, write_all = started(path, range(20)), writer.write_all

    def room_only_in_the_file(file, data):
        is_it = os.path.samestat(os.fstat(file.fileno()), path.stat())
        (write_all if is_it else disk_full)(file, data)

    monkeypatch.setattr(writer, "write_all", room_only_in_the_file)
    target.finish()
    timeline = FileRecording([path]).timeline
    assert (loads(timeline), timeline.warnings) == (list(range(20)), [])
    assert list(path.parent.iterdir()) == [path]


def test_a_file_that_was_moved_is_finished_under_its_new_name(path):
    target = started(path, range(3))
    moved = path.rename(path.with_name("moved.gpd"))
    write(target, [3])
    target.finish()
    assert loads(FileRecording([moved]).timeline) == [0, 1, 2, 3]
    assert not path.exists()


def test_a_symbolic_link_stays_one(path):
    (link := path.with_name("latest.gpd")).symlink_to(path)
    started(link, range(3), "replace").finish()
    assert link.is_symlink()
    assert loads(FileRecording([path]).timeline) == [0, 1, 2]


def test_a_file_that_could_not_be_begun_is_not_left_behind(path, monkeypatch):
    monkeypatch.setattr(files, "write_all", disk_full)
    with pytest.raises(OSError, match="No space"):
        Writer(path, "refuse")
    assert not path.exists()


@pytest.mark.parametrize("size", [0, 5, 9, 10, 20, -30, -1, None])
def test_appending_goes_on_from_a_file_cut_anywhere(path, size):
    path.write_bytes(encode(steady_records(4), loose=True)[:size])
    before = loads(decode(path.read_bytes()))
    started(path, [10, 11], "append").finish()
    assert loads(FileRecording([path]).timeline) == [*before, 10, 11]


def test_appending_keeps_frames_that_it_does_not_know(path):
    path.write_bytes(original := encode(steady_records(4)) + Frame(40, 0, b"later").encoded())
    target = started(path, [10], "append")
    target.finish()
    assert (target.earlier.start, target.earlier.end) == (START, START + 3)
    assert path.read_bytes().startswith(original)


@pytest.mark.parametrize("content", [b"my thesis", SIGNATURE[:-2] + b"\2\0"])
def test_nothing_is_added_to_a_foreign_or_newer_file(path, content):
    path.write_bytes(content)
    with pytest.raises(GputuiError, match="cannot add to"):
        Writer(path, "append")
    assert path.read_bytes() == content


def test_a_file_has_one_writer(path):
    target = started(path, range(3))
    with pytest.raises(FileExists):
        Writer(path, "refuse")
    for if_exists in ("replace", "append"):
        with pytest.raises(FileBusy):
            Writer(path, if_exists)
    with pytest.raises(FileBusy):
        append_labels(path, [Label("late", START, None)])
    target.finish()
    assert loads(FileRecording([path]).timeline) == [0, 1, 2]


def test_the_lock_of_a_file_that_repacking_has_replaced_is_not_taken(path, monkeypatch):
    target, try_lock = started(path, range(3)), files.try_lock

    def lock_after_repacking(descriptor):
        target.finish()
        return try_lock(descriptor)

    monkeypatch.setattr(files, "try_lock", lock_after_repacking)
    with pytest.raises(FileBusy):
        append_labels(path, [Label("would be lost", START, None)])


def test_labels_are_added_edited_and_removed_without_touching_the_rest(path):
    path.write_bytes(original := encode(steady_records(4)))
    append_labels(path, [Label("one", START, START + 1, "a"), Label("two", START, None, "b")])
    append_labels(path, [edited := Label("uno", START, START + 2, "a"), LabelRemoval("b")])
    timeline = FileRecording([path]).timeline
    assert (timeline.labels, timeline.warnings) == ({"a": edited}, [])
    assert path.read_bytes().startswith(original)


def test_asking_about_a_named_pipe_does_not_wait_for_a_writer(path):
    os.mkfifo(path)
    answers = []
    asking = threading.Thread(target=lambda: answers.append(is_being_recorded(path)), daemon=True)
    asking.start()
    asking.join(30)
    assert answers == [False]
