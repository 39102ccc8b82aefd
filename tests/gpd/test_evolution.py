"""What this version makes of files from later ones, and of files that are not ours."""

import struct

import pytest

import gputui
from gputui.gpd.framing import MAGIC, SIGNATURE, Frame, Kind, deflate, frame, inflate, pack, unpack
from tests.gpd.building import decode, encode, frames_of, random_records, read_everything

RECORDING = encode(random_records(5, 50))


def assert_same_as_recording(data):
    ours, theirs = decode(RECORDING), decode(data)
    assert (theirs.system, theirs.labels, theirs.events) == (ours.system, ours.labels, ours.events)
    (our_values, our_lists), (values, lists) = read_everything(ours), read_everything(theirs)
    assert lists == our_lists
    assert {c: v.tobytes() for c, v in values.items()} == {
        c: v.tobytes() for c, v in our_values.items()
    }
    return theirs


def with_more_fields(value):
    if isinstance(value, list):
        return list(map(with_more_fields, value))
    if isinstance(value, dict):
        return {**{k: with_more_fields(v) for k, v in value.items()}, "later": [{"x": None}]}
    return value


def from_a_later_version(found):
    fields = with_more_fields(found.fields())
    if found.kind == Kind.LAYOUT:
        fields["metrics"] = [[*entry, "later"] for entry in fields["metrics"]]
    if found.kind == Kind.PROCESSES:
        body = with_more_fields(unpack(inflate(fields["body"])))
        body["lists"] = [[at, [[*row, 7] for row in rows], 7] for at, rows in body["lists"]]
        fields["body"] = deflate(pack(body))
    return frame(found.kind, fields)


def test_unknown_fields_are_ignored_at_every_level():
    data = SIGNATURE + b"".join(map(from_a_later_version, frames_of(RECORDING)))
    assert assert_same_as_recording(data).warnings == []


def test_unknown_frames_are_skipped_unread():
    strangers = Frame(127, 0, b"not msgpack").encoded() + Frame(99, 0xF0, b"\xff" * 99).encoded()
    data = SIGNATURE + b"".join(strangers + found.encoded() for found in frames_of(RECORDING))
    assert assert_same_as_recording(data + strangers).warnings == []


def test_further_hosts_leave_the_first_as_it_is():
    others = [f for f in frames_of(encode(random_records(6, 50))) if f.kind != Kind.LABELS]
    tagged = b"".join(frame(found.kind, {**found.fields(), "host": 1}) for found in others)
    assert assert_same_as_recording(RECORDING + tagged).warnings == []


def test_files_joined_with_cat_open():
    assert assert_same_as_recording(RECORDING + SIGNATURE).warnings == []


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (MAGIC + struct.pack("<H", 2) + b"anything", "format version 2.*upgrade gputui"),
        (b"", "empty"),
        (MAGIC[:5], "cut off"),
        (bytes(range(256)) * 9, "not a gputui recording"),
    ],
    ids=["newer", "empty", "cut", "foreign"],
)
def test_what_cannot_be_opened_gets_one_line_that_says_why(tmp_path, content, problem):
    (path := tmp_path / "run.gpd").write_bytes(content)
    with pytest.raises(gputui.GputuiError, match=problem) as caught:
        gputui.open(path)
    assert str(path) in str(caught.value)
    assert "\n" not in str(caught.value)
