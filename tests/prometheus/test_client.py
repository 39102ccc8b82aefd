"""Servers that refuse, redirect, or are no Prometheus."""

import base64
import gzip
import json

import pytest

from gputui.errors import GputuiError
from gputui.prometheus.client import (
    PASSWORD_VARIABLE,
    TENANT_VARIABLE,
    TOKEN_VARIABLE,
    USER_VARIABLE,
    Client,
    TooMuch,
    base_url,
)
from gputui.prometheus.fleet import Fleet
from tests.support.prometheus import web_server


def success(*result, **more):
    return json.dumps({"status": "success", "data": {"result": result}, **more}).encode()


def failure(error):
    return json.dumps({"status": "error", "error": error}).encode()


PASSWORD = "pä:ss/word "
BASIC = f"Basic {base64.b64encode(f'me:{PASSWORD}'.encode()).decode()}"
ONE = success({"metric": {"job": "a"}, "value": [0, "1"]})


def guarded(request):
    admitted = request.headers["Authorization"] in ("Bearer right", BASIC)
    return (200, {}, ONE) if admitted else (401, {}, b"no")


def test_a_token_is_asked_for_and_sent(monkeypatch):
    with web_server(guarded) as url:
        with pytest.raises(GputuiError, match=f"put a bearer token in {TOKEN_VARIABLE}"):
            Client(url).instant("up")
        monkeypatch.setenv(TOKEN_VARIABLE, "wrong")
        with pytest.raises(GputuiError, match="refused the token"):
            Client(url).instant("up")
        monkeypatch.setenv(TOKEN_VARIABLE, "right\n")
        assert Client(url).instant("up") == [({"job": "a"}, 1)]


def test_a_login_and_a_tenant_are_asked_for_and_sent(monkeypatch):
    def mimir(request):
        if not request.headers["X-Scope-OrgID"]:
            return 401, {}, b"no org id\n"
        return guarded(request) if request.headers["X-Scope-OrgID"] == "a|b" else (403, {}, b"")

    with web_server(mimir) as url:
        for variable, value, message in (
            (TENANT_VARIABLE, "a|b", f"wants a tenant .* {TENANT_VARIABLE}"),
            (PASSWORD_VARIABLE, "wrong", f"or a login in {USER_VARIABLE}"),
            (USER_VARIABLE, "me", f"{USER_VARIABLE} must hold"),
            (PASSWORD_VARIABLE, f"{PASSWORD}\n", "refused the login"),
        ):
            with pytest.raises(GputuiError, match=message):
                Client(url).instant("up")
            monkeypatch.setenv(variable, value)
        assert len(Client(url).instant("up")) == 1
        monkeypatch.setenv(TOKEN_VARIABLE, "right")
        with pytest.raises(GputuiError, match="both a token and a login"):
            Client(url)
        monkeypatch.setenv(TENANT_VARIABLE, "a\r\nX-Other: b")
        with pytest.raises(GputuiError, match="one line of ASCII"):
            Client(url)


def test_secrets_that_a_server_repeats_are_not_shown(monkeypatch):
    monkeypatch.setenv(USER_VARIABLE, "me")
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    said = f"{BASIC} is {PASSWORD}"
    answers = iter([success(warnings=[said]), failure(said)])
    with web_server(lambda _: (200, {}, next(answers))) as url:
        (client := Client(url)).instant("up")
        assert list(client.warnings) == ["Basic *** is ***"]
        with pytest.raises(GputuiError, match=r"query: Basic \*\*\* is \*\*\*$"):
            client.instant("up")


@pytest.mark.parametrize(
    ("cause", "kind"),
    [
        ("cannot select more than -search.maxSamplesPerQuery=1000 samples", TooMuch),
        ("too many points for the given start=1, end=2 and step=3", TooMuch),
        ("the query exceeded the maximum number of chunks", TooMuch),
        ("unknown function", GputuiError),
    ],
)
def test_the_cause_is_found_after_a_long_query(cause, kind):
    body = failure(f'error when executing query="{"x" * 900}": {cause}')
    with web_server(lambda _: (422, {}, body)) as url, pytest.raises(kind, match=cause) as refusal:
        Client(url).instant("up")
    assert refusal.type is kind
    assert len(str(refusal.value)) < 300


@pytest.mark.parametrize(
    "login", [{TOKEN_VARIABLE: "right"}, {USER_VARIABLE: "me", PASSWORD_VARIABLE: PASSWORD}]
)
def test_a_redirect_is_followed_only_on_the_same_server(monkeypatch, login):
    for variable, value in login.items():
        monkeypatch.setenv(variable, value)
    heard = []

    def listen(request):
        heard.append(request.headers)
        return 200, {}, ONE

    def moved(request):
        place = {"near": "/new", "far": f"{elsewhere}/new"}.get(request.path.split("/")[1])
        return (302, {"Location": place}, b"") if place else guarded(request)

    with web_server(listen) as elsewhere, web_server(moved) as url:
        assert len(Client(f"{url}/near").instant("up")) == 1
        with pytest.raises(GputuiError, match=f"redirects to {elsewhere};"):
            Client(f"{url}/far").instant("up")
    assert heard == []


@pytest.mark.parametrize(
    ("status", "headers", "body", "message"),
    [
        (200, {}, success(), "no GPU metrics from the last hour"),
        (200, {"Content-Encoding": "gzip"}, gzip.compress(success(), mtime=0), "no GPU metrics"),
        (200, {"Content-Encoding": "gzip"}, b"not packed", "cannot read from"),
        (200, {}, b"<html>Sign in</html>", "does not answer as Prometheus"),
        (200, {}, b"[]", "does not answer as Prometheus"),
        (200, {}, success({"metric": {"gpu": 0}, "value": [0, "1"]}), "does not answer as"),
        (503, {}, b"Service Unavailable", "try again later"),
        (422, {}, b'{"status":"error","error":"out\\nof \\u001b[1mluck"}', r"out of \?\[1mluck"),
    ],
)
def test_a_bad_answer_is_one_line(status, headers, body, message):
    with web_server(lambda _: (status, headers, body)) as url:
        fleet = Fleet(url)
        with pytest.raises(GputuiError, match=message):
            fleet.overview()


def test_a_server_that_has_stopped(gputui):
    with web_server(guarded) as url:
        pass
    done = gputui("report", "--prometheus", url, "--host", "a")
    assert done.status == 1
    assert done.err.startswith(f"gputui: cannot read from {url}: connection refused; check")


def test_warnings_are_kept():
    with web_server(lambda _: (200, {}, success(warnings=["partial response"]))) as url:
        client = Client(url)
        client.instant("up")
    assert list(client.warnings) == ["partial response"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("localhost:9090", "http://localhost:9090"),
        ("https://[::1]/a b/", "https://[::1]/a%20b"),
        ("http://localhost/prom/graph?g0.expr=up", "http://localhost/prom"),
    ],
)
def test_addresses(typed, meant):
    assert base_url(typed) == meant


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "ftp://localhost",
        "localhost:x",
        "me:secret@localhost",
        "localhost:1/secret@localhost",
        "ftp://me:1/secret@localhost",
    ],
)
def test_bad_addresses(typed):
    with pytest.raises(GputuiError) as refusal:
        base_url(typed)
    assert "secret" not in str(refusal.value)
