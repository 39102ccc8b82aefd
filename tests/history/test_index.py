"""Whatever befalls the index, results stay the same."""

import os
import random
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from gputui.gpd.files import part_path
from gputui.history.index import own_index
from gputui.history.places import INDEX_NAME, Place
from gputui.history.series import Series, Summary
from gputui.model.timeline import Span
from tests.history.building import INTERVAL_S, PART_ROWS, write_series
from tests.support.timelines import START


@pytest.fixture
def base(tmp_path):
    write_series(base := tmp_path / "run.gpd", parts=6, is_calm=True)
    return base


def energies(*files, spans=None):
    """Each piece's span and energy, and how many were worked out."""
    made = []

    def energy(timeline, span):
        rows = timeline.rows(Span(span.start + 0.01, span.end))
        made.append(span)
        return float(timeline.values("trainer-GPU-0", "power_w")[rows] @ timeline.weights[rows])

    found = Series(files).summaries(Summary("energy", energy), spans)
    return [(it.span, it.data) for it in found], len(made)


def test_whole_parts_are_worked_out_once_and_the_pieces_tile_the_time(base):
    first, made = energies(base)
    assert made == 6
    assert energies(base) == (first, 0)
    edges = [START, *(START + INTERVAL_S * (PART_ROWS * n - 1) for n in range(1, 7))]
    assert [span for span, _ in first] == list(zip(edges, edges[1:]))  # noqa: B905, RUF007
    cut, made = energies(base, spans=[Span(START + 1000, START + 3000)])
    assert (cut[1], cut[0][0].start, cut[-1][0].end, made) == (
        first[2],
        START + 1000,
        START + 3000,
        2,
    )


def test_a_part_that_changes_is_read_again(base, tmp_path):
    energies(base)
    write_series(other := tmp_path / "other/run.gpd", seed=1, parts=6, is_calm=True)
    was = part_path(base, 3).stat()
    for number in range(1, 7):
        part_path(base, number).write_bytes(part_path(other, number).read_bytes())
    os.utime(part_path(base, 3), ns=(was.st_atime_ns, was.st_mtime_ns))
    assert energies(base) == energies(other)


@pytest.mark.parametrize("seed", range(8))
def test_a_damaged_index_changes_nothing(base, seed):
    expected, dice = energies(base)[0], random.Random(seed)
    data = bytearray(own_index().read_bytes())
    used = [place for place, byte in enumerate(data) if byte]
    for place in dice.sample(used, dice.choice([3, 40, 400])):
        data[place] ^= 1 << dice.randrange(8)
    own_index().write_bytes(data[: dice.choice([None, None, len(data) // 2])])
    assert energies(base)[0] == expected
    assert energies(base)[0] == expected


@pytest.mark.parametrize("content", [None, b"", b"not a database" * 99])
def test_it_is_rebuilt(base, content):
    expected = energies(base)[0]
    own_index().unlink()
    if content is not None:
        own_index().write_bytes(content)
    assert energies(base) == (expected, 6)
    assert energies(base) == (expected, 0)


def test_a_locked_index_is_passed_by_and_kept(base):
    expected = energies(base)[0]
    with closing(sqlite3.connect(own_index())) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert energies(base) == (expected, 6)
    assert energies(base) == (expected, 0)


def test_it_works_where_no_index_can_be_written(base, monkeypatch):
    expected = energies(base)[0]
    monkeypatch.setenv("XDG_CACHE_HOME", str(part_path(base, 1)))
    assert energies(base) == (expected, 6)


def test_it_is_private_and_forgets_deleted_parts(base):
    before = os.umask(0)
    try:
        energies(base)
    finally:
        os.umask(before)
    assert stat.S_IMODE(own_index().stat().st_mode) == 0o600
    assert b"part0001" in own_index().read_bytes()
    part_path(base, 1).unlink()
    energies(base)
    assert b"part0001" not in own_index().read_bytes()


def test_a_history_keeps_its_index_beside_its_parts():
    write_series(Place.own().base, parts=6, is_calm=True)
    first, _ = energies()
    assert energies() == (first, 0)
    assert Path(Place.own().folder, INDEX_NAME).exists()
    assert not own_index().exists()


def test_a_reader_of_the_machines_history_uses_its_index_and_leaves_it_alone(monkeypatch):
    write_series((place := Place.machine_wide()).base, parts=6, is_calm=True)
    first, _ = energies()
    before = (place.folder / INDEX_NAME).read_bytes()
    monkeypatch.setattr(os, "getuid", lambda: 54321)
    assert energies() == (first, 0)
    write_series(place.base, parts=7, is_calm=True)
    assert energies()[0][:6] == first
    assert (place.folder / INDEX_NAME).read_bytes() == before
