import grp
import os
import stat
import time

import pytest

from gputui.errors import GputuiError
from gputui.gpd.files import part_path
from gputui.history.places import INDEX_NAME, Place, find_history
from gputui.history.upkeep import Settings, admit_readers, create_folder, remove_old_parts, size_of


def filled(place, ages_h, size=1000):
    create_folder(place)
    for number, age in enumerate(ages_h, 1):
        (path := part_path(place.base, number)).write_bytes(bytes(size))
        os.utime(path, (time.time() - 3600 * age,) * 2)
    return place


def numbers(place):
    return [int(path.stem[-4:]) for path in place.parts()]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_what_is_older_is_removed_but_never_the_newest():
    place = filled(Place.own(), [50, 25, 23, 2])
    remove_old_parts(place, Settings(keep_s=86400))
    assert numbers(place) == [3, 4]
    remove_old_parts(place, Settings(keep_s=60))
    assert numbers(place) == [4]


def test_the_size_counts_the_index_too():
    place = filled(Place.own(), [1] * 10, 2**18)
    (place.folder / INDEX_NAME).write_bytes(bytes(2**19))
    assert size_of(place) == 3 * 2**20
    remove_old_parts(place, Settings(max_mib=1.6))
    assert numbers(place) == [6, 7, 8, 9, 10]


def test_damaged_settings_are_not_taken_for_the_defaults():
    place = filled(Place.own(), [])
    Settings(keep_s=1e7).save(place)
    assert Settings.of(place).keep_s == 1e7
    (place.folder / "settings.json").write_text('{"keep_s": 1e7')
    with pytest.raises(GputuiError, match=r"settings\.json is damaged"):
        Settings.of(place)


def test_readers_are_let_in_and_shut_out_again():
    place = filled(Place.machine_wide(), [2, 1])
    (index := place.folder / INDEX_NAME).touch()
    files = *place.parts(), index
    admit_readers(place, grp.getgrgid(os.getgid()).gr_name)
    assert [*map(mode, (place.folder.parent, place.folder, *files))] == [0o755, 0o750, *[0o640] * 3]
    admit_readers(place, "")
    assert [*map(mode, (place.folder, *files))] == [0o700, *[0o600] * 3]


def test_hosts_that_share_a_home_folder_keep_apart(monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "node1")
    first = filled(Place.own(), [1])
    assert (find_history(), mode(first.folder)) == (first, 0o700)
    monkeypatch.setattr("socket.gethostname", lambda: "../node1")
    assert find_history() is None
    assert Place.own().folder.parent == first.folder.parent
