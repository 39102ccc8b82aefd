import os
import time

import pytest

from gputui.errors import GputuiError
from gputui.formats.hints import Hints
from gputui.formats.loading import load
from tests.formats.logs import MODIFIED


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
