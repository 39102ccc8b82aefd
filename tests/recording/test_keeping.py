"""Old recordings outlive a false start, a series outlives a power cut, and files are private."""

import errno
import os
import shutil
import stat
import struct
from dataclasses import replace
from pathlib import Path

import pytest

import gputui
from gputui.folders import rescue_folder
from gputui.gpd import files
from gputui.gpd.files import existing_parts, part_path
from gputui.gpd.writer import Writer
from gputui.importers.loading import load
from gputui.tracing.injection import system_libraries
from tests.gpd.building import SYSTEM, encode, steady_records
from tests.recording.test_recorder import Run, seconds_in
from tests.sampling.waiting import until
from tests.support.needs import lacking
from tests.support.shell import timeline_of
from tests.support.timelines import START

OLD = encode(steady_records(3))
ACL = "system.posix_acl_access"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "out").mkdir()
    before = os.umask(0)
    yield tmp_path / "out/run.gpd"
    os.umask(before)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def script(content, name="job"):
    Path(name).write_bytes(content)
    Path(name).chmod(0o700)
    return f"./{name}"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"#!/bin/sh\r\necho\r\n", "CRLF"),
        (b"#!/usr/bin/env sh\r\necho\r\n", "CRLF"),
        (b"#!/no/python\n", "/no/python, which does not exist"),
        (b"#!/usr/bin/env python9\n", "python9, which is not on PATH"),
        (b"#!/dev/null\n", "permission denied"),
    ],
)
def test_force_keeps_the_old_recording_if_the_command_cannot_start(shell, path, content, words):
    path.write_bytes(OLD)
    status, _, err = shell.run("record", "--force", "-o", path, "--", script(content))
    assert (status, words in err) == (126, True)
    assert contents(path.parent) == {"run.gpd": OLD}


@pytest.mark.parametrize("options", [["--rotate", "100ms"], ["-d", "100ms"], ["--kernels"]])
def test_force_replaces_once_the_command_has_started(shell, path, options):
    if "--kernels" in options and not (system_libraries("libOpenCL.so") and shutil.which("cc")):
        lacking("a C compiler and ocl-icd")
    old = [part_path(path, 1), part_path(path, 77)] if "--rotate" in options else [path]
    for one in old:
        one.write_bytes(OLD)
    before = contents(path.parent)
    record = "record", "--force", "-i", "100ms", "-o", path, *options, "--"
    assert shell.run(*record, script(b"#!/dev/null\n"))[0] == 126
    assert contents(path.parent) == before
    assert shell.run(*record, "sh", "-c", "exit 3")[0] == 3
    assert OLD not in contents(path.parent).values()
    assert {(one.suffix, mode(one)) for one in path.parent.iterdir()} == {(".gpd", 0o600)}
    assert timeline_of(path).warnings == []


def test_force_keeps_the_old_recording_if_ncu_cannot_launch_the_command(shell, path, monkeypatch):
    script(b"#!/bin/sh\nexit 1\n", "ncu")
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=":")
    path.write_bytes(OLD)
    status, _, err = shell.run("record", "--force", "--ncu", "-o", path, "--", "true")
    assert (status, "is as it was" in err, contents(path.parent)) == (1, True, {"run.gpd": OLD})


def test_the_python_block_and_a_daemon_start_with_the_new_recording_in_place(shell, path):
    path.write_bytes(OLD)
    with gputui.record(path, force=True):
        assert timeline_of(path).times[0] != START
    path.write_bytes(OLD)
    assert shell.run("record", "--force", "--daemon", "-o", path)[0] == 0
    assert timeline_of(path).times[0] != START


@pytest.mark.parametrize("rotate", [None, 5])
def test_force_keeps_the_old_recording_if_no_sample_can_be_written(path, rotate, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path.write_bytes(OLD)
    monkeypatch.setattr(Writer, "flush", full)
    error = Run(path, rotate=rotate, if_exists="replace").add(50).finish().error
    assert error == f"cannot write {path}: no space left on device; the old recording is kept"
    assert contents(path.parent) == {"run.gpd": OLD}


@pytest.mark.parametrize("can_rename", [True, False])
def test_force_follows_a_link_even_to_a_file_that_cannot_be_renamed(path, monkeypatch, can_rename):
    def busy(*_):
        raise OSError(errno.EBUSY, "Device or resource busy")

    path.write_bytes(OLD)
    (link := path.with_name("latest.gpd")).symlink_to(path)
    if not can_rename:
        monkeypatch.setattr(Path, "replace", busy)
    assert Run(link, if_exists="replace").add(50, 51).finish().error is None
    assert (link.is_symlink(), seconds_in(path), mode(path)) == (True, [50, 51], 0o600)
    assert len(contents(path.parent)) == 2


@pytest.mark.parametrize("content", [b"", bytes(3), bytes(200_000)], ids=len)
def test_append_goes_on_after_a_power_cut(path, content):
    Run(path, rotate=10).add(0, 1).finish()
    for number in (2, 3):
        part_path(path, number).write_bytes(content)
    Run(path, rotate=10, if_exists="append").add(2, 20).finish()
    assert (seconds_in(path), list(existing_parts(path))) == ([0, 1, 2, 20], [1, 2])
    (plain := path.with_name("plain.gpd")).write_bytes(content)
    Run(plain, if_exists="append").add(5).finish()
    assert seconds_in(plain) == [5]


@pytest.mark.parametrize("if_exists", ["refuse", "append", "replace"])
def test_a_series_is_not_given_up_for_a_file_that_hides_it(path, if_exists):
    for one in (path, part_path(path, 1)):
        one.write_bytes(OLD)
    with pytest.raises(gputui.GputuiError, match="hides the rotated recording"):
        Run(path, rotate=10, if_exists=if_exists)
    assert list(contents(path.parent).values()) == [OLD] * 2


@pytest.mark.parametrize("rotate", [None, 100])
def test_appending_from_another_machine_adds_a_host(path, rotate):
    for name, seconds in (("one", [0, 1, 2]), ("two", [10, 11])):
        run = Run(path, rotate=rotate, if_exists="append", system=replace(SYSTEM, host_name=name))
        run.add(*seconds).finish()
    assert {name: len(host) for name, host in load(path).hosts.items()} == {"one": 3, "two": 2}


def test_a_series_goes_on_after_a_part_that_cannot_be_read(path):
    part_path(path, 1).write_bytes(damaged := bytes(70_000) + OLD)
    Run(path, rotate=10, if_exists="append").add(20).finish()
    assert (part_path(path, 1).read_bytes(), seconds_in(part_path(path, 2))) == (damaged, [20])


@pytest.mark.parametrize(("keep", "left"), [(2, [5, 6]), (5, [2, 3, 4, 5, 6])])
def test_on_a_full_disk_old_parts_go_before_room_is_needed(path, monkeypatch, keep, left):
    def write_if_room(file, data):
        if data and part_path(path, 1).exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        write_all(file, data)

    Run(path, rotate=10).add(0, 10, 20, 30, 40).finish()
    write_all = files.write_all
    for module in ("files", "writer"):
        monkeypatch.setattr(f"gputui.gpd.{module}.write_all", write_if_room)
    assert Run(path, rotate=10, keep=keep, if_exists="append").add(99).finish().error is None
    assert list(existing_parts(path)) == left


def test_parts_and_rescued_copies_are_private_whatever_the_umask(path):
    run = Run(path, rotate=2).add(0, 1, 2)
    until(lambda: len(timeline_of(path)) == 3)
    assert [mode(part) for part in path.parent.iterdir()] == [0o600] * 2
    shutil.rmtree(path.parent)
    run.add(3).finish()
    assert [mode(copy) for copy in rescue_folder().iterdir()] == [0o600]


@pytest.mark.parametrize(("shared", "following"), [(0o640, 0o640), (0o644, 0o600)])
def test_a_new_part_is_shared_like_the_last_but_not_with_everyone(path, shared, following):
    Run(path, rotate=10).add(0).finish()
    part_path(path, 1).chmod(shared)
    Run(path, rotate=10, if_exists="append").add(1, 10, 20).finish()
    assert list(map(mode, existing_parts(path).values())) == [shared, following, following]


def test_an_acl_outlives_repacking_and_rotation(path):
    owner, named_user, group, mask, others = 1, 2, 4, 16, 32
    entries = (owner, 6, -1), (named_user, 4, 65534), (group, 0, -1), (mask, 4, -1), (others, 0, -1)
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    run = Run(path, rotate=10)
    try:
        os.setxattr(part_path(path, 1), ACL, acl)
    except OSError:
        run.finish()
        pytest.skip("this file system has no ACLs")
    run.add(0, 1, 10).finish()
    assert [os.getxattr(part, ACL) for part in existing_parts(path).values()] == [acl] * 2
