"""What Windows and macOS do differently, as far as Linux can run it."""

import asyncio
import os
import signal
import socket
import stat
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

import gputui
from gputui.cli.record.daemon import detach
from gputui.cli.record.standalone import record_until_stopped
from gputui.cli.register import register
from gputui.control import client
from gputui.control.client import running_ids, socket_path
from gputui.control.protocol import Options, Plan
from gputui.control.sender import LabelSender
from gputui.control.server import ControlServer
from gputui.errors import GputuiError
from gputui.gpd import writer
from gputui.gpd.files import is_being_recorded
from gputui.gpd.reader import FileRecording
from gputui.native import files, loopback, processes, sockets
from gputui.native.jobs import exit_like
from gputui.recording.rotation import remove_old_parts
from tests.gpd.test_writer import loads, started, write
from tests.sampling.waiting import until


@pytest.fixture
async def server(monkeypatch):
    monkeypatch.setattr(sockets, "connect", loopback.connect)
    monkeypatch.setattr(sockets, "listen", loopback.listen)

    async def handle(request, _):
        server.heard.append(request["do"])
        return {"role": "monitor", "path": None}

    server = ControlServer("7", handle, lambda _: None)
    server.heard = []
    await server.listen()
    yield server
    server.close()


async def test_labels_and_requests_go_through_a_loopback_port(server):
    sender = LabelSender()
    assert sender.send(running_ids(), '{"do": "begin"}\n') == ["7"]
    assert await asyncio.to_thread(client.ask, "7", {"do": "stop"}, 60) == {
        "role": "monitor",
        "path": None,
    }
    sender.forget()
    assert server.heard == ["begin", "stop"]


async def test_the_port_hears_nobody_without_the_secret_in_its_private_file(server):
    path = Path(socket_path("7"))
    port, secret = path.read_bytes().split()
    reader, sender = await asyncio.open_connection("127.0.0.1", int(port))
    sender.write(b"0" * len(secret) + b'{"do": "stop", "answer": true}\n')
    with suppress(ConnectionError):
        assert await reader.read() == b""
    sender.close()
    assert server.heard == []
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    listening = [it.laddr for it in psutil.Process().net_connections() if it.status == "LISTEN"]
    assert ("127.0.0.1", int(port)) in listening


async def test_a_killed_samplers_port_is_not_dialled_and_its_file_is_cleared_away(server):
    with socket.create_server(("127.0.0.1", 0)) as successor:
        Path(socket_path("9")).write_text(f"{successor.getsockname()[1]} secret")
        assert client.connect("9", 1) is None
        successor.setblocking(False)
        with pytest.raises(BlockingIOError):
            successor.accept()
    assert running_ids() == ["7"]


@pytest.fixture
def open_files_stay(monkeypatch):
    """As on Windows, a file that this process has open cannot be replaced or removed."""

    def refuse_if_open(path):
        if str(path) in (file.path for file in psutil.Process().open_files()):
            raise PermissionError(13, "The process cannot access the file")

    replace, unlink = Path.replace, os.unlink
    monkeypatch.setattr(Path, "replace", lambda old, new: refuse_if_open(new) or replace(old, new))
    monkeypatch.setattr(os, "unlink", lambda at, **more: refuse_if_open(at) or unlink(at, **more))
    monkeypatch.setattr(files, "REPLACES_OPEN_FILES", False)
    monkeypatch.setattr(writer, "REPLACE_PAUSE_S", 0)
    monkeypatch.setattr(writer, "MIN_REPACK_BYTES", 3000)


def test_repacking_waits_for_a_reader_and_keeps_the_lock(open_files_stay, tmp_path):
    target = started(path := tmp_path / "run.gpd", range(60))
    packed_once = path.stat().st_size
    with path.open("rb"):
        write(target, range(60, 200))
        assert is_being_recorded(path)
        held_back = path.stat().st_size
    write(target, range(200, 260))
    assert is_being_recorded(path)
    target.finish()
    assert max(packed_once, path.stat().st_size) < held_back / 3
    timeline = FileRecording([path]).timeline
    assert (loads(timeline), timeline.warnings) == (list(range(260)), [])
    assert list(tmp_path.iterdir()) == [path]


def test_a_file_that_is_read_to_the_last_is_finished_as_it_is(open_files_stay, tmp_path):
    target = started(path := tmp_path / "run.gpd", range(5))
    with path.open("rb"):
        target.finish()
    reader = FileRecording([path])
    assert (loads(reader.timeline), reader.timeline.warnings) == ([0, 1, 2, 3, 4], [])
    assert (reader.growing, list(tmp_path.iterdir())) == (False, [path])


def test_an_old_part_that_is_being_read_goes_at_the_next_rotation(open_files_stay, tmp_path):
    parts = [tmp_path / f"run.part000{number}.gpd" for number in (1, 2, 3)]
    for part in parts:
        part.touch()
    with parts[0].open("rb"):
        remove_old_parts(tmp_path / "run.gpd", 1)
    assert sorted(tmp_path.iterdir()) == [parts[0], parts[2]]
    remove_old_parts(tmp_path / "run.gpd", 1)
    assert list(tmp_path.iterdir()) == [parts[2]]


def test_a_daemon_starts_without_a_fork_and_says_why_when_it_cannot(monkeypatch, tmp_path):
    monkeypatch.setattr(processes, "FORKS_SAFELY", False)
    plan = Plan(str(path := tmp_path / "été.gpd"), 0.1)
    work = partial(record_until_stopped, Options(0.1, stream=False, role="recorder"), plan)
    detach(work)
    (daemon,) = client.running()
    try:
        with pytest.raises(GputuiError, match=r"^another recorder is writing .*été\.gpd; stop it"):
            detach(work)
    finally:
        samples = client.stop_recording(daemon.id).samples
        until(lambda: not running_ids())  # Its socket goes while its folder is removed.
    assert (len(recording := gputui.open(path)), recording.warnings) == (samples, [])


_WRAPPER = """
import os, sys
from gputui.native.jobs import PlainJob, exit_like
job = PlainJob()
job.start("/bin/sh", ["sh", "-c", sys.argv[1]], {"GIVEN": "yes"})
os.write(1, b"started\\n")
exit_like(job.wait())
"""


def wrap(script):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", _WRAPPER, script]
    wrapper = subprocess.Popen(command, start_new_session=True, text=True, **pipes)
    assert {wrapper.stdout.readline() for _ in range(2)} == {"started\n", "yes\n"}
    return wrapper


def test_a_plain_job_gets_ctrl_c_and_its_status_is_passed_on():
    with wrap("trap 'exit 5' INT; echo $GIVEN; read line") as wrapper:
        os.killpg(wrapper.pid, signal.SIGINT)
        assert wrapper.wait() == 5


def test_a_plain_job_is_passed_a_signal_and_its_wrapper_dies_as_it_did():
    with wrap("echo $GIVEN; read line") as wrapper:
        (job,) = psutil.Process(wrapper.pid).children()
        wrapper.terminate()
        assert (wrapper.wait(), job.is_running()) == (-signal.SIGTERM, False)


def test_a_windows_crash_code_keeps_its_bits():
    with pytest.raises(SystemExit) as ended:
        exit_like(0xC0000005)
    assert ended.value.code == -1073741819


_ON_A_CONSOLE = """
import atexit, os, queue, signal, sys, threading, types
modes = {0: 0x1F7, 2: 0x3}
atexit.register(lambda: print(modes))
sys.modules["gputui.native.win32"] = types.SimpleNamespace(
    console_mode=modes.get, set_console_mode=modes.__setitem__, on_console_event=id
)
sys.platform = "win32"
from gputui.native import terminal
"""


@pytest.mark.parametrize(
    "use",
    [
        "with terminal.raw(): print(modes[2])",
        "terminal.takes_progress(2), terminal.takes_progress(2), print(modes[2])",
        "with terminal.raw(): print(modes[2])\n"
        "terminal.TerminalGuard().restore(''), print(modes, flush=True), os._exit(0)",
    ],
    ids=["the screen", "progress", "a stuck screen"],
)
def test_a_console_obeys_escapes_and_is_left_as_it_was(use):
    said = subprocess.check_output([sys.executable, "-c", _ON_A_CONSOLE + use], text=True)
    assert said.splitlines() == ["7", "{0: 503, 2: 3}"]


@pytest.mark.parametrize("owner", [None, "GPUProfiler.File"])
def test_explorer_learns_of_recordings_without_taking_them_from_another(windows_registry, owner):
    extension = r"HKCU\Software\Classes\.gpd"
    windows_registry[extension] = {"": owner} if owner else {}
    said = CliRunner().invoke(register, catch_exceptions=False).output
    assert ("Open with" in said) == bool(owner)
    assert windows_registry[extension][""] == (owner or "gputui.recording")
    command = windows_registry[r"HKCU\Software\Classes\gputui.recording\shell\open\command"][""]
    assert command.startswith(f'"{sys.executable}" ')
    assert command.endswith(' "%1"')
    CliRunner().invoke(register, ["--undo"], catch_exceptions=False)
    left = {key: values for key, values in windows_registry.items() if values}
    assert left == ({extension: {"": owner}} if owner else {})
