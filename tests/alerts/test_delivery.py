"""Alerts on their way: to commands, and through the real Apprise to servers on loopback."""

import asyncio
import email
import email.policy
import json
import os
import shlex
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest
from aiosmtpd.smtp import SMTP

from gputui.alerts.claims import Claims
from gputui.alerts.delivery import Courier, Target
from gputui.alerts.messages import Alert
from gputui.control.client import runtime_folder
from gputui.folders import settings_file
from gputui.history.places import Place
from gputui.sources.secrets import masked_command
from tests.cli.test_history import systemctl
from tests.sampling.waiting import TIMEOUT_S, until
from tests.support.drm import write
from tests.support.shared import with_gpus
from tests.support.shell import finish, python
from tests.support.timelines import START

__all__ = ["systemctl"]

SECRET = "plainword"
HOSTILE = "$(touch owned) <b>x</b> @everyone <!here> [a](b)"
ALERT = Alert("job-failed", START, "trainer", f"{HOSTILE}\r\nBcc: x failed", [HOSTILE])
TO_FILE = f"cat >> told.jsonl # {SECRET}"


def told():
    lines = Path("told.jsonl").read_text().splitlines() if Path("told.jsonl").exists() else []
    return [json.loads(line) for line in lines]


def deliver(target, *alerts, patience=TIMEOUT_S):
    warnings = []
    courier = Courier(target, warnings.append)
    for alert in alerts:
        courier.send(alert)
    courier.hurry()
    courier.wait(time.monotonic() + patience)
    return warnings


@pytest.fixture
def webhook(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.got.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.got, server.status = [], 200
        server.url = f"json://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def test_a_webhook_gets_text_that_pings_nobody(webhook):
    assert deliver(Target("it", url=webhook.url), ALERT) == []
    (message,) = webhook.got
    assert message["message"].replace("\u200b", "") == ALERT.body
    assert (message["title"].replace("\u200b", ""), message["type"]) == (ALERT.title, "failure")
    assert not any(it in message["message"] for it in ("@everyone", "<!here", "](b"))


async def test_mail_arrives_as_text():
    class Inbox:
        async def handle_DATA(self, _server, _session, envelope):
            mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    mails, loop = [], asyncio.get_running_loop()
    async with await loop.create_server(
        lambda: SMTP(Inbox(), hostname="localhost"), "127.0.0.1"
    ) as server:
        port = server.sockets[0].getsockname()[1]
        url = f"mailto://127.0.0.1:{port}?from=gputui@example.org&to=me@example.org&smtp=127.0.0.1"
        assert await asyncio.to_thread(deliver, Target("it", url=url), ALERT) == []
    (mail,) = mails
    assert str(mail["Subject"]).replace("\u200b", "").split() == ALERT.title.split()
    assert mail["Bcc"] is None
    assert "<b>x</b>" in mail.get_body(["plain"]).get_content()
    assert not (page := mail.get_body(["html"])) or "<b>" not in page.get_content()


def test_a_test_message_says_what_went_wrong_and_never_where(gputui, webhook):
    webhook.status = 403
    targets = "--notify", webhook.url, "--notify", f"nosuch://{SECRET}", "--notify-command", TO_FILE
    done = gputui("record", *targets, "--notify-test")
    assert (done.status, [it["kind"] for it in told()], list(Path().glob("*.gpd"))) == (
        1,
        ["test"],
        [],
    )
    assert done.err.splitlines() == [
        "gputui: the test alert did not reach the json:// address (number 1), "
        "since the service answered with status 403",
        "gputui: the test alert did not reach the nosuch:// address (number 2), "
        "since Apprise does not understand it",
        "Sent a test alert to the notify command",
    ]


def test_a_command_gets_the_text_only_as_json_and_is_retried(shell):
    command = f"{TO_FILE}\n[ $(wc -l < told.jsonl) = 2 ]"
    warnings = deliver(Target("the command", command=command), ALERT, ALERT._replace(what="next"))
    assert [it["title"] for it in told()] == [ALERT.title] * 2 + ["trainer: next"] * 4
    assert told()[0].keys() >= {"kind", "time", "host", "text"}
    assert warnings == [
        "an alert did not reach the command, since it ended with status 1: trainer: next"
    ]
    assert not Path("owned").exists()


def test_a_slow_target_is_not_waited_for_and_still_gets_its_message(shell):
    os.mkfifo("gate")
    warnings = deliver(Target("it", command=f"cat gate; {TO_FILE}"), ALERT, patience=0)
    assert (warnings, told()) == ([f"an alert may not reach it, which is slow: {ALERT.title}"], [])
    Path("gate").write_text("")
    assert len(until(told)) == 1


@pytest.mark.parametrize(
    ("words", "settings", "problem"),
    [
        (["--notify", SECRET], "", "--notify: an address begins with its service"),
        (["--notify-test"], "", "say where alerts go"),
        (["--notify-command", "cat", "--notify-if", "duration_s < 9"], "", "only grows"),
        ([], f'notify = "{SECRET}"', "line 2: notify is wrong: an address begins"),
        ([], 'mute = ["hung"]', "choose from job-ended, job-failed"),
        ([], 'hung = "1m"', "the settings of alerts are notify,"),
    ],
)
def test_a_mistake_is_told_before_anything_runs(gputui, words, settings, problem):
    write(settings_file(), f"[alerts]\n{settings}")
    done = gputui("record", *words, "--", "touch", "ran")
    assert (bool(done.status), problem in done.err, SECRET in done.err) == (True, True, False)
    assert not Path("ran").exists()


@pytest.mark.parametrize("is_quoted", [False, True])
def test_another_gputui_lists_no_address(is_quoted):
    words = ["gputui", "record", "--notify", f"ntfy://{SECRET}", f"--notify=x://{SECRET}"]
    words += ["--notify-command", f"curl -d @- {SECRET}", "--notify-test"]
    masked = masked_command(["sh", "-c", shlex.join(words)] if is_quoted else words, 999)
    assert masked.endswith("--notify *** --notify=*** --notify-command *** --notify-test")


def test_a_wrapped_job_is_told_of_and_its_target_is_nowhere(shell, monkeypatch, gputui):
    monkeypatch.setenv("GPUTUI_DEBUG_LOG", "debug.log")
    job = python("print(flush=True); input(); raise ValueError('bad batch')")
    words = "record", "-o", "run.gpd", "--notify-command", TO_FILE, "--", *job
    wrapper = shell.start(*words, before=with_gpus(), stdin=-1)
    wrapper.stdout.readline()
    listed = psutil.Process(wrapper.pid)
    seen = [" ".join(it.cmdline()) for it in (listed, *listed.children(recursive=True))]
    wrapper.stdin.write("\n")
    status, _, err = finish(wrapper)
    (alert,) = told()
    assert (status, alert["kind"], "ValueError: bad batch" in alert["text"]) == (
        1,
        "job-failed",
        True,
    )
    assert SECRET not in " ".join([*seen, err, Path("debug.log").read_text()])
    opened = gputui(*shlex.split(alert["text"].splitlines()[-1])[1:])
    assert (opened.status, "ValueError" in opened.out) == (0, True)


def test_one_recorder_tells_an_incident_and_a_later_one_is_news_again():
    Path(runtime_folder()).mkdir(0o700, parents=True, exist_ok=True)
    one, other = Claims(), Claims()
    time.sleep(0.02)  # The times of files are coarse.
    assert [one.take("hung"), other.take("hung"), other.take("full")] == [True, False, True]
    assert Claims().take("full")
    time.sleep(0.02)
    assert [other.take("hung"), one.take("hung")] == [True, False]


def test_two_recorders_of_one_job_tell_its_end_once(shell):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as job:
        words = "--pid", str(job.pid), "--notify-command", TO_FILE
        recorders = [shell.record(*words, name=name) for name in ("a.gpd", "b.gpd")]
    assert [finish(it)[0] for it in recorders] == [0, 0]
    assert [it["kind"] for it in told()] == ["job-ended"]


def test_a_job_runs_though_its_settings_want_an_apprise_that_is_missing(shell):
    write(settings_file(), f"[alerts]\nnotify = 'json://127.0.0.1:1'\nnotify_command = '{TO_FILE}'")
    write(Path("hidden/sitecustomize.py"), "import sys; sys.modules['apprise'] = None")
    hiding = "env", f"PYTHONPATH=hidden{os.pathsep}{os.environ.get('PYTHONPATH', '')}"
    status, _, err = shell.run("record", "--", "true", before=hiding)
    assert (status, "without Apprise" in err) == (0, True)
    assert [it["kind"] for it in told()] == ["job-ended"]


def test_a_failed_recording_is_told_to_the_settings_target(shell):
    write(settings_file(), f"[alerts]\nnotify_command = '{TO_FILE}'")
    recorder = shell.record(before=with_gpus())
    Path("run.gpd").unlink()
    assert finish(recorder)[0] == 1
    assert [(it["kind"], "was deleted" in it["text"]) for it in told()] == [
        ("recording-failed", True)
    ]


def test_the_history_keeps_its_targets_to_itself(shell, systemctl):
    command = f"cat >> {Path.cwd()}/told.jsonl # {SECRET}"
    try:
        status, out, _ = shell.run(
            "history", "on", "--notify-command", command, before=with_gpus(fault="remap")
        )
        assert (status, SECRET in out) == (0, False)
        assert [it["kind"] for it in until(told)] == ["gpu-fault"]
        files = [it for it in Place.own().folder.iterdir() if SECRET.encode() in it.read_bytes()]
        assert [it.stat().st_mode & 0o777 for it in files] == [0o600]
    finally:
        shell.run("history", "off")
    assert not files[0].exists()
