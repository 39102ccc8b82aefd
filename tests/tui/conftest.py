import pytest
from pytest_textual_snapshot import SVGImageExtension

from tests.support.shared import REPOSITORY


@pytest.fixture(autouse=True)
def plain_surroundings(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("COLORTERM", "truecolor")
    folder = str(REPOSITORY / "snapshots")
    monkeypatch.setattr(SVGImageExtension, "dirname", classmethod(lambda *_, **__: folder))
