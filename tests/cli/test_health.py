"""`gputui health` on each fault of the stand-in driver, on files and on other hosts."""

import json
import os
import shlex
import time
from dataclasses import replace

import pytest

from gputui.history.places import Place
from gputui.model.annotations import XID, Event
from gputui.model.faults import xid_text
from gputui.model.health import COUNTERS
from gputui.model.samples import Points
from gputui.model.timeline import Span
from tests.analysis.test_health import END, machine, xid
from tests.support.drm import write
from tests.support.shared import CAPTURES, GPUTUI, standin_variables, with_gpus
from tests.support.ssh import write_script
from tests.support.timelines import START, exported, make_timeline, save

PATIENT = "--timeout", "20s"
LAST_GPU = "GPU-00000001-0000-4000-8000-000000000000"


@pytest.fixture
def driver(monkeypatch, tmp_path):
    """Two GPUs, whose fault has already struck, and no kernel log but the test's."""

    def driver(fault=None, **more):
        variables = standin_variables(2, hold="bf16-matmul", fault=fault)
        variables |= {"STANDIN_START": str(time.monotonic() - 6), **more}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    monkeypatch.setattr("gputui.sources.kernel_log.procfs", lambda: tmp_path)
    return driver


def summary(done):
    found = json.loads(done.out)
    gpus = [(it["status"], [p["action"] for p in it["problems"]][:1]) for it in found["gpus"]]
    return done.status, found["status"], gpus


WELL = "ok", []


@pytest.mark.parametrize("fault", ["consumer", "mig", "wsl", "unified", "old-driver", "blackwell"])
def test_a_healthy_variant_has_no_problem(gputui, driver, fault):
    driver(fault)
    assert summary(gputui("health", "--json", *PATIENT)) == (0, "ok", [WELL, WELL])


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("lost", (2, "critical", [WELL, ("critical", ["restart the machine"])])),
        ("xid", (0, "ok", [WELL, ("ok", ["restart the job"])])),
        ("xid-fatal", (2, "critical", [WELL, ("critical", ["reset the GPU"])])),
        ("remap", (2, "critical", [WELL, ("critical", ["reset the GPU"])])),
        ("links", (1, "warning", [WELL, ("warning", ["call the vendor"])])),
        ("denied", (3, "unknown", [("unknown", []), WELL])),
        ("mismatch", (2, "critical", [])),
    ],
)
def test_each_fault_has_its_status_and_action(gputui, driver, fault, expected):
    driver(fault)
    assert summary(gputui("health", "--json", *PATIENT)) == expected


def test_a_hung_gpu_does_not_hang_the_check(gputui, driver):
    driver("hang", STANDIN_START=str(time.monotonic() - 4))
    done = gputui("health", "--timeout", "5s")
    first = "CRITICAL: GPU 1: stalled: the driver does not answer; restart the machine"
    assert (done.status, done.out.splitlines()[0]) == (2, first)


def test_a_driver_that_is_slow_to_open_is_unknown_and_never_critical(gputui, driver):
    driver("cold", STANDIN_START=str(time.monotonic() + 30))
    done = gputui("health", "--json")
    assert summary(done) == (3, "unknown", [("unknown", [])] * 2)
    assert "--timeout 30s" in done.err
    driver("cold", STANDIN_START=str(time.monotonic() - 1))
    assert summary(gputui("health", "--json", *PATIENT)) == (0, "ok", [WELL, WELL])


def test_an_earlier_xid_counts_for_health_and_free(gputui, driver, tmp_path, monkeypatch):
    driver(STANDIN_FREE="3")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    now = time.time()
    past = make_timeline({"power_w": [1, 1]})
    past.add(Event(now - 20, XID, xid_text(95), LAST_GPU, 95))
    Place.own().folder.mkdir(parents=True)
    save(past, Place.own().folder / "history.part0001.gpd")
    logged = round((time.monotonic() - 20) * 1e6)
    log = (f"4,1,{logged},-;NVRM: Xid (PCI:0000:1{n}:00): {it}, x" for n, it in enumerate((31, 95)))
    write(tmp_path / "self/root/dev/kmsg", "\n".join(log))
    found = json.loads(gputui("health", "--json", *PATIENT).out)["gpus"]
    assert [[p["text"] for p in it["problems"]] for it in found] == [[xid_text(31)], [xid_text(95)]]
    assert gputui("health", "--last", "5s", *PATIENT).status == 0
    done = gputui("free", "-n", "2")
    assert (done.status, f"GPU 1: fault: {xid_text(95)}" in done.err) == (1, True)


def test_a_file_is_judged_as_a_whole_and_its_text_stays_text(gputui, tmp_path):
    timeline = machine()
    timeline.add(Event(xid(95, 9000).time, XID, "XID 95: a\x1b[2J | b\nOK", "GPU-0", 95))
    hosts = {"a": machine(), "b": timeline}
    for name, it in hosts.items():
        it.system = replace(it.system, host_name=name, remote=True)
    (tmp_path / "run.gpd").write_bytes(exported(hosts))
    done = gputui("health", "run.gpd")
    assert done.status == 2
    assert done.out.splitlines()[0] == "CRITICAL: b: GPU 0: XID 95: a?[2J / b OK; reset the GPU"
    assert "The hardware is at fault. Reset the GPU." in done.out
    assert gputui("health", "run.gpd", "--host", "a").status == 0
    assert gputui("health", "run.gpd", "--last", "1h").status == 0
    assert gputui("health", CAPTURES / "h100/h100-training.gpd").status == 3


def test_a_rotated_recording_is_judged_by_the_counters_of_its_last_part(gputui, tmp_path):
    timeline = machine()
    timeline.add(Points(COUNTERS["remap_pending"], "GPU-0", [END - 60], [1]))
    for number, span in enumerate([Span(START, END - 600), Span(END - 570, END)], 1):
        (tmp_path / f"run.part000{number}.gpd").write_bytes(exported(timeline, "gpd", [span]))
    assert summary(gputui("health", "run.gpd", "--json")) == (
        2,
        "critical",
        [("critical", ["reset the GPU"])],
    )


@pytest.mark.parametrize("words", [["none.gpd"], ["--colour"], ["--last", "x"], ["--host", "-x"]])
def test_a_mistake_is_unknown_and_no_fault(gputui, words):
    done = gputui("health", *words)
    assert (done.status, done.out, done.err.count("\n")) == (3, "", 1)


def add_host_with_a_past(network, code, *variables, **standin):
    far = shlex.join([*with_gpus(2, hold="bf16-matmul", **standin), "env", *variables, GPUTUI])
    program = network.add("a", gpus=0).home / ".local/bin/gputui"
    past = make_timeline({"power_w": [1, 1]})
    past.add(Event(time.time() - 20, XID, xid_text(code), LAST_GPU, code))
    Place.own().folder.mkdir(parents=True)
    save(past, Place.own().folder / "history.part0001.gpd")
    names = "PATH", "PYTHONPATH", "XDG_STATE_HOME"
    own = " ".join(f"{it}={shlex.quote(os.environ.get(it, ''))}" for it in names)
    write_script(program, f'{own} exec {far} "$@"')


def test_other_hosts_are_checked_alike(shell, network):
    add_host_with_a_past(network, 31, fault="remap")
    status, out, _ = shell.run("health", "--json", "--host", "a")
    gpus = json.loads(out)["gpus"]
    assert (status, [(it["host"], it["status"]) for it in gpus]) == (
        2,
        [("a", "ok"), ("a", "critical")],
    )
    assert gpus[1]["counters"]["ecc_uncorrected"] == 2
    assert xid_text(31) in [it["text"] for it in gpus[1]["problems"]]


def test_free_heeds_another_hosts_earlier_xid(shell, network):
    add_host_with_a_past(network, 95, "STANDIN_FREE=3")
    status, out, err = shell.run("free", "-n2", "--host", "a")
    assert (status, out) == (1, "")
    assert "a GPU 0: free" in err
    assert f"a GPU 1: fault: {xid_text(95)}" in err
