"""Servers that refuse, redirect, or are no Prometheus."""

import gzip
import json

import pytest

from gputui.errors import GputuiError
from gputui.prometheus.address import TOKEN_VARIABLE, base_url
from gputui.prometheus.client import Client
from gputui.prometheus.fleet import Fleet
from tests.support.prometheus import web_server


def success(*result, **more):
    return json.dumps({"status": "success", "data": {"result": result}, **more}).encode()


ONE = success({"metric": {"job": "a"}, "value": [0, "1"]})


def guarded(request):
    admitted = request.headers["Authorization"] == "Bearer right"
    return (200, {}, ONE) if admitted else (401, {}, b"no")


def test_a_token_is_asked_for_and_sent(monkeypatch):
    with web_server(guarded) as url:
        with pytest.raises(GputuiError, match=f"put it in {TOKEN_VARIABLE}"):
            Client(url).instant("up")
        monkeypatch.setenv(TOKEN_VARIABLE, "wrong")
        with pytest.raises(GputuiError, match="refused the token"):
            Client(url).instant("up")
        monkeypatch.setenv(TOKEN_VARIABLE, "right\n")
        assert Client(url).instant("up") == [({"job": "a"}, 1)]


def test_a_redirect_is_followed_only_on_the_same_server(monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "right")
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


@pytest.mark.parametrize("typed", ["", "ftp://localhost", "localhost:x", "me:secret@localhost"])
def test_bad_addresses(typed):
    with pytest.raises(GputuiError) as refusal:
        base_url(typed)
    assert "secret" not in str(refusal.value)
