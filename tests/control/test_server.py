import asyncio
import os
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from gputui.control import client
from gputui.control.client import running_ids, runtime_folder, socket_path
from gputui.control.server import ControlServer
from gputui.errors import GputuiError
from tests.sampling.waiting import until


@pytest.fixture
async def server(monkeypatch):
    monkeypatch.setenv("GPUTUI_RUNTIME_DIR", f"{runtime_folder()}/made")

    async def handle(request, _):
        server.heard.append(request["do"])
        return {"role": "monitor", "path": None}

    server = ControlServer("7", handle, lambda _: None)
    server.heard = []
    yield server
    server.close()


async def test_the_folder_and_socket_are_private_whatever_the_umask(server):
    umask = os.umask(0)
    try:
        await server.listen()
    finally:
        os.umask(umask)
    paths = Path(runtime_folder()), Path(socket_path("7"))
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600]


@pytest.mark.skipif(os.getuid() != 0, reason="only root can become another user")
async def test_another_user_cannot_reach_the_socket(server):
    await server.listen()
    Path(runtime_folder()).parent.chmod(0o755)

    def is_there_for_nobody(path):
        return not subprocess.run(["test", "-e", path], user=65534, group=65534, cwd="/").returncode

    assert is_there_for_nobody(runtime_folder())
    assert not is_there_for_nobody(socket_path("7"))


@pytest.mark.parametrize("problem", ["open to others", "a link", "another user's"])
async def test_a_folder_that_is_not_private_is_used_by_neither_side(server, monkeypatch, problem):
    await server.listen()
    folder = Path(runtime_folder())
    if problem == "open to others":
        folder.chmod(0o777)
    elif problem == "a link":
        folder.symlink_to(folder.rename(folder.with_name("elsewhere")))
    else:
        monkeypatch.setattr(os, "getuid", lambda: folder.stat().st_uid + 1)
    assert (running_ids(), client.connect("7", 1)) == ([], None)
    with pytest.raises(GputuiError, match="set GPUTUI_RUNTIME_DIR"):
        await ControlServer("8", None, None).listen()


async def test_a_socket_that_was_cleaned_away_comes_back(server):
    await server.listen()
    Path(socket_path("7")).unlink()
    await server.listen()
    assert await asyncio.to_thread(client.ask, "7", {"do": "describe"}, 60)


def test_a_killed_samplers_socket_is_cleared_away():
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(socket_path("9"))
    assert (running_ids(), client.running(), running_ids()) == (["9"], [], [])


def test_a_sampler_that_starts_later_is_found(monkeypatch):
    assert running_ids() == []
    Path(socket_path("1")).touch()
    assert running_ids() == ["1"]
    monkeypatch.setattr(client, "SETTLED_S", 0)
    assert running_ids() == ["1"]
    folder, path = Path(runtime_folder()), Path(socket_path("2"))
    before = folder.stat().st_ctime
    until(lambda: path.unlink(missing_ok=True) or path.touch() or folder.stat().st_ctime > before)
    assert running_ids() == ["1", "2"]


async def test_catching_up_takes_in_all_that_was_sent_and_nonsense_harms_no_other(server):
    await server.listen()
    for lines in (b"\xff\n", b"[1]\n", b"x" * 70_000, b'{"do": "mark"}\n' * 500):
        with client.connect("7", 60) as connection:
            connection.sendall(lines)
    await server.catch_up()
    assert server.heard == ["mark"] * 500
