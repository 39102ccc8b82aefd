"""`gputui record --host`, against real SSH servers."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import gputui
from gputui.control.client import running
from gputui.errors import GputuiError
from gputui.importers.loading import load
from gputui.model.timeline import Timeline
from tests.sampling.waiting import until
from tests.support.shared import GPUTUI
from tests.support.shell import finish, has_ended
from tests.support.ssh import write_script

AHEAD_S = 3600


def host(name, path="run.gpd"):
    try:
        return load(Path(path)).hosts.get(name, Timeline())
    except GputuiError:
        return Timeline()


def kinds(timeline):
    return [event.kind for event in timeline.events]


def test_three_hosts_one_without_gputui_and_one_cut_off_and_restored(network, shell, monkeypatch):
    steady = network.add("a", gpus=2)
    flaky = network.add("b", gpus=1)
    bare = network.add("c", gpus=3, gputui=False)
    bare.set_clock_ahead(AHEAD_S)
    began = time.time()
    job = shell.start("record", "--host", "a,b,c", "-i", "100ms", "-o", "run.gpd")
    until(lambda: all(len(host(name)) for name in "abc"))
    with monkeypatch.context() as remote:
        remote.setenv("GPUTUI_RUNTIME_DIR", str(steady.home / "run"))
        assert running() == [], "the remote side must not take labels or stops"
        for _ in range(3):
            gputui.log(tokens=100)
    until(lambda: np.nansum(host("a").values("host", "tokens")) == 300)
    flaky.cut_off()
    until(lambda: "host-down" in kinds(host("b")) and not flaky.sessions())
    assert shell.run("label", "outage")[0] == 0
    flaky.start()
    until(lambda: "host-up" in kinds(host("b")))
    assert shell.run("stop")[0] == 0
    status, _, said = finish(job)
    assert status == 0
    assert "gputui: b: the connection was lost" in said
    assert "gputui: b answers again" in said
    until(lambda: not any(server.sessions() for server in network.servers.values()))

    hosts = load(Path("run.gpd")).hosts
    a, b, c = hosts.values()
    assert [(name, len(one.system.gpus)) for name, one in hosts.items()] == [
        ("a", 2),
        ("b", 1),
        ("c", 3),
    ]
    assert (a.warnings, kinds(c), kinds(b)[-2:]) == ([], [], ["host-down", "host-up"])
    down, up = (event.time for event in b.events[-2:])
    assert b.row_covering(down + 0.2) is None
    for other in (a, c):
        assert ((other.times > down) & (other.times < up)).any()
    for one, ahead in ((a, 0), (b, 0), (c, AHEAD_S)):
        assert abs(one.system.clock.seconds - ahead) <= one.system.clock.error + 0.01
        assert began < one.span.start < one.span.end < time.time()
        assert np.nanmax(one.values(one.system.gpus[-1].key, "mem_total_mib")) == 81559
        assert [label.name for label in one.labels.values()] == ["outage"]
    assert a.has(a.system.gpus[0].key, "sm_active_pct")
    assert "install gputui" in c.system.gpus[0].missing["sm_active_pct"]


@pytest.mark.parametrize(("victim", "gputui"), [("sampler", True), ("owner", False)])
def test_a_kill_leaves_nothing_on_the_far_side_at_a_long_interval(network, shell, victim, gputui):
    server = network.add("a", gputui=gputui)
    job = shell.start("record", "--host", "a", "-i", "1h", "-o", "run.gpd")
    until(lambda: len(host("a")))
    near = psutil.Process(job.pid).children(recursive=True)
    assert server.sessions()
    assert near[1].environ().get("PYTHONPATH") == os.environ.get("PYTHONPATH")
    if victim == "sampler":
        job.send_signal(signal.SIGSTOP)  # Or it would start another.
        near[0].kill()
    job.kill()
    until(lambda: not server.sessions() and all(map(has_ended, near)))
    assert len(host("a")) == 1


def test_a_sampler_that_dies_is_replaced_and_goes_on_in_the_same_file(network, shell):
    server = network.add("a", gputui=False)
    job = shell.start("record", "--host", "gone,a", "-i", "100ms", "-o", "run.gpd")
    until(lambda: len(host("a")))
    psutil.Process(job.pid).children()[0].kill()
    killed = time.time()
    until(lambda: host("a").span.end > killed)
    job.terminate()
    assert finish(job)[0] == 0
    assert list(load(Path("run.gpd")).hosts) == ["gone", "a"]
    assert "restart" in kinds(host("gone"))
    until(lambda: not server.sessions())


def test_a_wrapped_command_labels_every_host_and_a_dead_one_does_not_stop_it(network, shell):
    network.add("a", gputui=False)
    script = f"{GPUTUI} label --mark go; sleep 0.3; exit 7"
    status, _, said = shell.run(
        "record", "--host", "gone,a", "-i", "100ms", "-o", "run.gpd", "--", "sh", "-c", script
    )
    assert status == 7
    assert "gone: it refused the connection" in said
    assert "gone: no samples" in said
    assert "a: GPU 0: mean load" in said
    assert [label.name for label in host("a").labels.values()] == ["go"]
    assert kinds(host("gone")) == ["host-down", "exit"]


def test_a_rotating_daemon_writes_parts_that_each_name_every_host(network, shell):
    network.add("a", gputui=False)
    timing = "-i", "100ms", "-d", "1s", "--rotate", "400ms"
    assert shell.run("record", "--host", "gone,a", "--daemon", "-o", "run.gpd", *timing)[0] == 0
    daemons = shell.daemons()
    until(lambda: all(map(has_ended, daemons)))
    parts = [load(path).hosts for path in sorted(Path().glob("run.*.gpd"))]
    assert len(parts) >= 2
    assert all(list(part) == ["gone", "a"] and part["a"].system.clock for part in parts)
    assert len(host("a")) == sum(len(part["a"]) for part in parts) > 0


def test_a_broken_gputui_gives_way_to_nvidia_smi_on_a_stream(network, shell):
    server = network.add("a", gputui=False)
    write_script(server.home / ".local/bin/gputui", "echo 'ImportError: numpy' >&2; exit 1")
    with Path("run.gpd").open("wb") as file:
        job = shell.start("record", "--host", "a", "-d", "100ms", "-o", "-", stdout=file)
        assert finish(job)[0] == 0
    assert host("a").system.details["Read by"] == "nvidia-smi through SSH"
    assert "ImportError: numpy" in host("a").events[0].text


def test_ctrl_c_does_not_wait_for_a_login_to_time_out(network, shell):
    mute = network.add_mute("mute")
    job = shell.start("record", "--host", "mute", "-o", "run.gpd")
    with mute.accept()[0]:
        job.send_signal(signal.SIGINT)
        assert finish(job) == (1, "", "gputui: no host answers, so nothing is recorded\n")


def test_with_no_host_there_is_no_file(network, shell):
    status, _, said = shell.run("record", "--host", "gone", "-o", "run.gpd")
    assert (status, Path("run.gpd").exists()) == (1, False)
    assert said.splitlines() == [
        "gputui: gone: it refused the connection; check that sshd runs there, and its port",
        "gputui: no host answers, so nothing is recorded",
    ]
