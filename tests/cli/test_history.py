"""`gputui history`, and the commands that read it. tests/check_systemd.py has a real systemd."""

import json
import os
import sys
import time
from pathlib import Path

import psutil
import pytest

from gputui.cli.history.recorder import Status
from gputui.cli.history.systemd import Service
from gputui.history.places import Place
from gputui.history.recent import recent_events
from gputui.importers.loading import load
from gputui.units import format_clock, format_iso
from tests.history.building import write_series
from tests.sampling.waiting import until
from tests.support.shared import standin_variables
from tests.support.shell import has_ended, timeline_of
from tests.support.terminal import Terminal


@pytest.fixture(autouse=True)
def systemctl(tmp_path, monkeypatch):
    """No test may reach the user's own systemd. This one is not running, until it is rewritten."""
    (program := tmp_path / "bin/systemctl").parent.mkdir()
    program.write_text("#!/bin/sh\nexit 1\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)
    return program


def recorder():
    return psutil.Process(json.loads(Status(Place.own()).path.read_text())["pid"])


def test_a_daemon_records_until_off_and_a_kill_loses_nothing(shell, gputui, monkeypatch):
    for name, value in standin_variables(2, hold="bf16-matmul").items():
        monkeypatch.setenv(name, value)
    base = Place.own().base
    try:
        status, out, err = shell.run("history", "on", "--keep", "90d", "-i", "100ms")
        assert (status, err) == (0, "")
        assert "History is on, as a daemon. It outlives logout, but not a reboot." in out
        assert gputui("label", "--mark", "night").status == 0
        assert "no recording of yours is running" in gputui("stop").err
        until(lambda: timeline_of(base).labels)
        first, seen = recorder(), timeline_of(base).times.tolist()
        assert gputui("history", "on").status == 0
        assert recorder() == first
        for process in (family := [first, *first.children(recursive=True)]):
            process.kill()
        until(lambda: all(map(has_ended, family)))
        until(lambda: "History has stopped" in gputui("history").out)
        assert "90d and 2.0 GiB, a sample every 100ms" in shell.run("history", "on")[1]
        family = [recorder(), *recorder().children(recursive=True)]
    finally:
        said = gputui("history", "off").out
    assert "History is off" in said
    until(lambda: all(map(has_ended, family)))
    timeline = load(base).timeline
    assert timeline.times.tolist()[: len(seen)] == seen
    assert (len(timeline) > len(seen), timeline.cut_short) == (True, False)
    assert len(json.loads(gputui("report", "--last", "1h", "--json").out)["gpus"]) == 2


def test_run_takes_limits_and_a_second_changes_none(shell, gputui):
    first = shell.start("history", "run", "--keep", "90d", "-i", "100ms")
    until(lambda: Status(Place.own()).has_begun)
    assert "being recorded already" in gputui("history", "run", "--keep", "1h").err
    assert "90d and 2.0 GiB, a sample every 100ms" in gputui("history").out
    first.terminate()
    assert first.wait() == 0


def test_nothing_starts_unasked(gputui, own_home):
    assert gputui("history").out == "History is off. `gputui history on` starts it.\n"
    assert gputui("history", "off").status == 0
    for command in "report", "export", "usage":
        assert "no history to read; start one with `gputui history on`" in gputui(command).err
    assert not list(own_home.rglob("*"))


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (("--keep", "7d"), "go with `gputui history on`"),
        (("on", "--readers", "lab"), "add --system"),
        (("on", "--system", "--readers", "no such"), "there is no group 'no such'"),
        (("on", "--max-size", "1MiB"), "at least 16MiB"),
    ],
)
def test_mistakes_start_nothing(gputui, own_home, words, reason):
    assert reason in gputui("history", *words).err
    assert not list(own_home.rglob("*"))


def test_a_unit_quotes_its_words_and_holds_no_secret(systemctl, monkeypatch, own_home):
    systemctl.write_text(f'#!/bin/sh\necho "$@" >>{systemctl}.log\n')
    monkeypatch.setenv("GPUTUI_SERVE_TOKEN", "secret")
    monkeypatch.setenv("LD_LIBRARY_PATH", '/a "b"\n[Install]%h')
    monkeypatch.setattr("socket.gethostname", lambda: "node1")
    (service := Service(Place.own())).install(["/my python", "$HOME"])
    unit = own_home / "config/systemd/user/gputui-history-node1.service"
    text = unit.read_text()
    assert 'ExecStart="/my python" "$$HOME"\n' in text
    assert r'"LD_LIBRARY_PATH=/a \x22b\x22\x0a[Install]%%h"' in text
    assert ("ConditionHost=node1\n" in text, "secret" in text) == (True, False)
    service.remove()
    assert not unit.exists()
    verbs = [line.split()[2] for line in Path(f"{systemctl}.log").read_text().splitlines()]
    assert verbs == ["enable", "restart", "disable", "daemon-reload"]


def test_ranges_of_the_history_go_by_the_clock(gputui):
    now = round(time.time())
    for day in 2, 1:
        write_series(Path(f"{day}/h.gpd"), parts=5, start=now - 86400 * day + 7200, is_calm=True)
    (place := Place.own()).folder.mkdir(parents=True)
    for number, path in enumerate([*sorted(Path("2").iterdir()), *sorted(Path("1").iterdir())], 1):
        path.rename(place.folder / f"history.part{number:04}.gpd")
    start = now - 86400 + 7800
    typed = "--from", format_clock(start), "--to", format_clock(start + 600)
    report = json.loads(gputui("report", "--json", *typed).out)
    assert (report["start"], report["duration_s"]) == (format_iso(start), 600)
    assert gputui("export", *typed).out.splitlines()[1].split(",")[1] == "0.0"
    assert "no samples lie in that range" in gputui("report", "--last", "8h").err
    assert "this is the history's last 24h" in gputui("report").err
    assert gputui("export").out.count("\n") == 1 + 2 * 10 * 40
    assert "names a part of" in gputui("export", "-o", place.parts()[0], "--force").err


def test_recent_events_come_from_the_history():
    assert recent_events(60) is None
    write_series(Place.own().base, seed=1, start=time.time() - 86400)
    events = load(Place.own().base).timeline.events
    since = events[len(events) // 2].time - 1
    assert recent_events(time.time() - since) == [it for it in events if it.time > since]


def test_progress_shows_on_a_terminal_and_makes_way():
    program = """if True:
        import sys
        from gputui import progress
        from gputui.cli.waiting import showing_progress
        with showing_progress():
            for _ in progress.tracked([1, 2], "Reading parts"):
                sys.stdin.readline()
            print("ok")
    """
    with Terminal([sys.executable, "-c", program]) as terminal:
        terminal.wait_for("Reading parts: 0 of 2")
        terminal.type("\n\n")
        terminal.wait_for("ok")
        assert "ok" in [line.strip() for line in terminal.text.splitlines()]
