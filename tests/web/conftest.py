import pytest

from gputui.web.access import TOKEN_VARIABLE


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
