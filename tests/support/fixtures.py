"""Fixtures that the tests of several packages use."""

import os
import sys
import time
from typing import NamedTuple

import pytest

from gputui.cli.main import main
from gputui.errors import GputuiError
from gputui.importers.hints import Hints
from gputui.importers.loading import load
from gputui.native import registry
from tests.support.logs import MODIFIED
from tests.support.shell import Shell


@pytest.fixture
def write(tmp_path):
    def write(content, name="log.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        os.utime(path, (MODIFIED, MODIFIED))
        return path

    return write


@pytest.fixture
def read(write):
    def read(content, **hints):
        if "columns" in hints:
            hints["columns"] = tuple(hints["columns"].split(","))
        return load(write(content), hints=Hints(**hints)).timeline

    return read


@pytest.fixture
def refusal(read):
    def refusal(content, **hints):
        with pytest.raises(GputuiError) as caught:
            read(content, **hints)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return refusal


@pytest.fixture
def zone(monkeypatch):
    def zone(rule):
        monkeypatch.setenv("TZ", rule)
        time.tzset()

    yield zone
    zone("UTC")


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    shell = Shell()
    yield shell
    shell.clean_up()


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def gputui(monkeypatch, capsys, tmp_path):
    """Runs the command in this process, in an empty folder, on an 80-column terminal."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["gputui", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def windows_registry(monkeypatch):
    """A dictionary of keys in the registry's place."""
    keys = {}

    def below(path):
        return [key for key in keys if key.startswith(path + "\\")]

    def remove_tree(path):
        for key in (path, *below(path)):
            keys.pop(key, None)

    for name, stand_in in {
        "EXISTS": True,
        "values": lambda path: dict(keys.get(path, {})),
        "subkeys": below,
        "put": lambda path, name, text: keys.setdefault(path, {}).update({name: text}),
        "remove": lambda path, name: keys.get(path, {}).pop(name, None),
        "remove_tree": remove_tree,
        "announce_associations": lambda: None,
    }.items():
        monkeypatch.setattr(registry, name, stand_in)
    return keys
