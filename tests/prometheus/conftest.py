import pytest

from gputui.prometheus.client import (
    PASSWORD_VARIABLE,
    TENANT_VARIABLE,
    TOKEN_VARIABLE,
    USER_VARIABLE,
)


@pytest.fixture(autouse=True)
def no_credentials(monkeypatch):
    for variable in (TOKEN_VARIABLE, USER_VARIABLE, PASSWORD_VARIABLE, TENANT_VARIABLE):
        monkeypatch.delenv(variable, raising=False)
