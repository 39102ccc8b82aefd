import os
import stat
from pathlib import Path

import pytest

from gputui import debug
from tests.sampling.waiting import until
from tests.support.shared import with_gpus
from tests.support.shell import python

LOG = Path("debug.log")


@pytest.fixture(autouse=True)
def asked_for(shell, monkeypatch):
    monkeypatch.setenv(debug.VARIABLE, str(LOG.absolute()))


def test_both_processes_add_to_a_private_file_with_no_secrets(shell):
    LOG.write_text("earlier\n")
    LOG.chmod(0o644)
    command = *python(""), "--api-key", "hunter2", "https://me:hunter2@127.0.0.1/"
    assert shell.run("record", "-o", "run.gpd", "--", *command, before=with_gpus(2))[0] == 0
    text = LOG.read_text()
    assert (stat.S_IMODE(LOG.stat().st_mode), "hunter2" in text) == (0o600, False)
    assert text.startswith("earlier\n")
    assert text.count(f": gputui {debug.__version__}, Python ") == 2
    for words in ("record -o run.gpd --", "--api-key ***", "GPU 1: NVIDIA H100"):
        assert words in text


def test_a_restart_is_logged(shell):
    shell.sampler_of(shell.record()).kill()
    until(lambda: "restart: the sampler died (signal 9" in LOG.read_text())


def test_a_full_log_or_a_missing_folder_is_told_and_stops_nothing(shell, monkeypatch):
    LOG.touch()
    os.truncate(LOG, debug.MAX_BYTES)
    status, _, err = shell.run("--version")
    assert (status, "is full" in err, LOG.stat().st_size) == (0, True, debug.MAX_BYTES)
    monkeypatch.setenv(debug.VARIABLE, "no/debug.log")
    status, _, err = shell.run("--version")
    assert (status, "cannot write the debug log no/debug.log" in err) == (0, True)


def test_a_traceback_is_masked_and_holds_no_escapes(shell):
    program = """
from gputui import debug
from gputui.sources.secrets import masked_text
debug.start("test", masked_text)
try:
    raise ValueError("\\x1b[2J token=" + "hunter" + "2")
except ValueError:
    debug.log("unexpected error", traceback=True)
"""
    assert shell.spawn(python(program)).wait() == 0
    assert LOG.read_text().endswith("    ValueError: \\x1b[2J token=***\n")
