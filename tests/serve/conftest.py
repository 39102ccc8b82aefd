import pytest

from gputui.web.access import TOKEN_VARIABLE
from tests.reports.conftest import gputui

__all__ = ["gputui"]


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
