"""Host headers, tokens, and mistakes on the command line. Only loopback is ever listened on."""

import socket

import pytest

from gputui.errors import GputuiError
from gputui.model.recording import Recording
from gputui.web.access import TOKEN_VARIABLE, Access, read_token
from gputui.web.routes import create_app
from gputui.web.served import Served
from tests.support.timelines import wandering_timeline
from tests.web.running import TOKEN

ROUTES = "/", "/gpu_metrics", "/history", "/metrics", "/dashboard/page.css"


def statuses(access, **request):
    client = create_app(
        Served(Recording.of(wandering_timeline(3), "trainer")), access
    ).test_client()
    return {client.get(route, **request).status_code for route in ROUTES}


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8080", 200),
        ("127.0.0.1:5000", 200),
        ("[::1]:5000", 200),
        ("example.invalid", 403),
        ("localhost.example.invalid:5000", 403),
        ("127.0.0.1.example.invalid", 403),
        ("localhost:5000@example.invalid", 403),
    ],
)
def test_loopback_refuses_foreign_hosts(host, status):
    assert statuses(Access("127.0.0.1", "127.0.0.1"), headers={"Host": host}) == {status}


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.1"])
def test_another_address_needs_a_token(address):
    with pytest.raises(GputuiError, match=f"needs a token in {TOKEN_VARIABLE}"):
        Access(address, address)


@pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0"])
def test_a_token_guards_every_route(address):
    access = Access(address, address, TOKEN)
    for wrong in ("", "Bearer", "Bearer wrong", "Bearer é", "Basic !", f"Bearer {TOKEN}0"):
        assert statuses(access, headers={"Authorization": wrong}) == {401}
    assert statuses(access, headers={"Authorization": f"Bearer {TOKEN}"}) == {200}
    assert statuses(access, auth=("anyone", TOKEN)) == {200}


def test_with_a_token_another_address_answers_to_any_name():
    access = Access("0.0.0.0", "0.0.0.0", TOKEN)
    assert statuses(access, auth=("", TOKEN), headers={"Host": "node1:5000"}) == {200}


def test_the_token_comes_from_a_file_or_the_environment(tmp_path, monkeypatch):
    assert read_token(None) is None
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    (path := tmp_path / "token").write_text(f"file-{TOKEN}\n")
    assert (read_token(None), read_token(path)) == (TOKEN, f"file-{TOKEN}")
    path.write_text("")
    with pytest.raises(GputuiError, match="16 or more"):
        read_token(path)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--token-file", "absent"], "cannot read the token in absent"),
        (["run.gpd", "-i", "2s"], "for sampling this machine"),
        (["--host", "a"], "picks a host of a FILE"),
        (["--port", "70000"], "from 0 to 65535"),
    ],
)
def test_mistakes_get_one_line(gputui, words, message):
    done = gputui("serve", *words)
    assert done.status
    assert message in done.err
    assert done.err.count("\n") == 1


def test_a_port_in_use(gputui):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = gputui("serve", "--port", port)
    assert done == (1, "", f"gputui: port {port} is in use; choose another with --port\n")


def test_without_the_extra_it_says_what_to_install(gputui, monkeypatch):
    monkeypatch.setattr("gputui.cli.serve.find_spec", lambda name: name != "waitress")
    assert gputui("serve").err == "gputui: serving needs waitress; install gputui's `web` extra\n"
