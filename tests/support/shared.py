"""Where the tests find the program, the stand-in driver, and files to read."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import lacking, program

REPOSITORY = Path(__file__).resolve().parents[2]
SHARED = REPOSITORY.parent / "shared"
CAPTURES, INPUTS = REPOSITORY / "tests/captures", REPOSITORY / "tests/inputs"
STANDIN = REPOSITORY / "tests/standin/with_gpus.py"
GPUTUI = str(Path(sys.executable).with_name("gputui"))


def shared(name):
    """Other people's public files, which lie beside the checkout and are never copied into it."""
    if not (path := SHARED / name).exists():
        (lacking if SHARED.exists() else pytest.skip)(
            f"{name}, in a folder 'shared' beside the checkout"
        )
    return path


def with_gpus(gpus=1, *, hold=None, fault=None, pids=(), free=()):
    """The words that run the command after them on the stand-in driver."""
    words = [sys.executable, str(STANDIN), "--gpus", str(gpus)]
    program("cc")  # It compiles the driver.
    words += ["--hold", hold] if hold else []
    words += ["--fault", fault] if fault else []
    words += [word for index in free for word in ("--free", str(index))]
    return [*words, *(word for pid in pids for word in ("--pid", str(pid))), "--"]


def standin_variables(gpus=1, **options):
    """What `with_gpus` adds to the environment. Its faults are timed from this call."""
    listed = subprocess.check_output([*with_gpus(gpus, **options), "env"], text=True).splitlines()
    pairs = (line.partition("=")[::2] for line in listed)
    return {name: value for name, value in pairs if name.startswith(("STANDIN_", "LD_LIBRARY_"))}
