import shutil
import signal
import tempfile
import time

import pytest

pytest_plugins = ["tests.support.fixtures", "tests.support.ssh"]

# `pytest &` and nohup ignore these, and so would every program that a test sends them to.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    """Keeps each test away from the user's settings, and from their running recorders."""
    home = tmp_path_factory.mktemp("home")
    sockets = tempfile.mkdtemp(prefix="gputui-", dir="/tmp")  # A socket's path must be short.
    for kind in ("CONFIG", "STATE", "DATA", "CACHE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(home / kind.lower()))
    monkeypatch.setenv("GPUTUI_RUNTIME_DIR", sockets)
    monkeypatch.setenv("GPUTUI_SYSFS", str(home / "sys"))  # And from this machine's own GPUs.
    monkeypatch.setenv("GPUTUI_MACHINE_HISTORY", str(home / "machine"))
    monkeypatch.setenv("TZ", "UTC")
    for name in ("GPUTUI_RECORDER", "GPUTUI_GPM", "NO_COLOR", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv("SSH_CONNECTION", raising=False)
    time.tzset()
    yield home
    shutil.rmtree(sockets)
