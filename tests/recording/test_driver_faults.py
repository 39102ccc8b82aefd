"""The installed program on each fault of the stand-in driver."""

import json
import os
import time
from pathlib import Path

import numpy as np
import pytest

import gputui
from tests.sampling.waiting import until
from tests.support.shared import with_gpus
from tests.support.shell import finish, timeline_of, wait_for_another_sample

DEMO = str(Path(gputui.__file__).with_name("demo.gpd"))


def driver(fault, gpus=1):
    return with_gpus(gpus, hold="bf16-matmul", fault=fault, pids=[os.getpid()])


def events():
    return [(event.kind, event.gpu) for event in gputui.open("run.gpd").events]


def present(timeline, device, metric, rows):
    return ~np.isnan(timeline.values(device, metric)[rows])


def assert_only_the_last_gpu_is_out(state):
    timeline = timeline_of()
    first, last = (gpu.key for gpu in timeline.system.gpus)
    out = timeline.values(last, "state") == state
    assert out.any()
    assert not present(timeline, last, "power_w", out).any()
    assert present(timeline, first, "power_w", out).any()
    assert present(timeline, "host", "ram_used_mib", out).all()
    assert timeline.warnings == []


def test_hang(shell):
    job = shell.record("-i", "500ms", before=driver("hang", 2))
    until(lambda: ("ok", 1) in events())
    job.terminate()
    assert finish(job)[0] == 0
    assert events() == [("stalled", 1), ("ok", 1)]
    assert_only_the_last_gpu_is_out(2)
    assert gputui.open("run.gpd").column("power_w", 1)[-1] > 600


@pytest.mark.parametrize(("fault", "kind", "state"), [("lost", "lost", 1), ("hang", "stalled", 2)])
def test_stopping_works_while_a_gpu_is_out(shell, fault, kind, state):
    job = shell.record("-i", "250ms", before=driver(fault, 2))
    until(events)
    wait_for_another_sample()
    assert shell.run("stop")[0] == 0
    status, _, err = finish(job)
    assert (status, err.count(f"gputui: GPU 1: {kind}: ")) == (0, 1)
    assert events()[0] == (kind, 1)
    assert_only_the_last_gpu_is_out(state)


def already(fault, gpus):
    """The fault has begun before gputui starts."""
    return [*driver(fault, gpus), "env", f"STANDIN_START={time.monotonic() - 5}"]


@pytest.mark.parametrize("start", [driver, already])
def test_xid(shell, start):
    shell.record("-i", "1h", before=start("xid", 1))
    until(lambda: len(events()) == 2)
    assert events() == [("xid", 0)] * 2
    assert all(event.text.startswith("XID 31") for event in timeline_of().events)


@pytest.mark.parametrize(("fault", "state"), [("lost", "lost"), ("hang", "stalled")])
def test_status_answers_though_a_gpu_is_out_from_the_start(shell, fault, state):
    status, out, _ = shell.run("status", "--json", before=already(fault, 2))
    assert (status, [gpu["state"] for gpu in json.loads(out)["gpus"]]) == (0, ["ok", state])


def test_mismatch(shell):
    broken = driver("mismatch")
    Path("old.gpd").write_text("precious")
    for command in ("status", "record -o run.gpd", "record -o -", "record --force -o old.gpd"):
        assert "version mismatch" in shell.refusal(*command.split(), before=broken)
    assert [path.read_text() for path in Path.cwd().iterdir()] == ["precious"]
    status, out, err = shell.run("record", "-o", "run.gpd", "--", "echo", "ran", before=broken)
    assert (status, out, "only the host is recorded" in err) == (0, "ran\n", True)


def test_opening_a_recording_never_loads_the_driver(shell, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    status, out, err = shell.run("info", DEMO, before=driver("mismatch"))
    assert (status, "H200" in out) == (0, True)
    assert "pynvml" not in err


@pytest.fixture
def recorded(shell):
    """For each GPU: its description, its last readings, and its processes."""

    def record(fault, *options, gpus=1):
        arguments = "record", "-d", "1s", "-o", "run.gpd", *options
        assert shell.run(*arguments, before=driver(fault, gpus)) == (0, "", "")
        timeline = timeline_of()
        readings = timeline.readings(len(timeline) - 1)
        usages = timeline.processes.at(timeline.span.end)
        return [
            (gpu, readings[gpu.key], [usage for usage in usages if usage.gpu == gpu.key])
            for gpu in timeline.system.gpus
        ]

    return record


def test_no_fault(recorded):
    ((gpu, values, (usage,)),) = recorded(None)
    assert (gpu.key, gpu.bus_id) == (gpu.uuid, "00000000:10:00.0")
    assert gpu.limits["mem_reserved_mib"] == 480
    assert (values["gpu_util_pct"], values["tensor_active_pct"] > 90) == (100, True)
    assert usage.mem_used_mib == values["mem_used_mib"], "what the driver reserves is not used"
    assert (usage.process.pid, usage.process.own, usage.gpu_util_pct) == (os.getpid(), False, 100)


def test_gpm_can_be_switched_off(recorded):
    ((gpu, values, _),) = recorded(None, "--no-gpm")
    assert (gpu.missing["sm_active_pct"], "sm_active_pct" in values) == (
        "GPM is switched off",
        False,
    )


def test_denied(recorded):
    (denied, nothing, _), (_, values, _) = recorded("denied", gpus=2)
    assert (denied.index, nothing, values["gpu_util_pct"]) == (0, {"state": 3}, 100)
    assert events() == [("denied", 0)]


def test_consumer(recorded):
    ((gpu, values, _),) = recorded("consumer")
    assert {"fan_pct", "pcie_rx_mib_s"} <= values.keys()
    assert ("sm_active_pct" in values, "GPM" in gpu.missing["sm_active_pct"]) == (False, True)


def test_unified(recorded):
    ((gpu, values, (usage,)),) = recorded("unified")
    assert values["mem_used_mib"] == usage.mem_used_mib > 0
    assert ("mem_total_mib" in values, "unified" in gpu.missing["mem_total_mib"]) == (False, True)


def test_wsl(recorded):
    ((gpu, values, (usage,)),) = recorded("wsl")
    assert (gpu.name, values["gpu_util_pct"]) == ("NVIDIA GPU", 100)
    assert (usage.mem_used_mib, usage.gpu_util_pct) == (None, None)


def test_container(recorded):
    ((_, _, (usage,)),) = recorded("container")
    assert (usage.process.pid, usage.process.command) == (4_000_000, None)
    assert usage.mem_used_mib > 0
    assert "--pid=host" in usage.process.warning


def test_mig(recorded):
    (whole, values, none), (first, part, usages), (second, _, _) = recorded("mig")
    assert ("gpu_util_pct" in values, "MIG" in whole.missing["gpu_util_pct"]) == (False, True)
    assert (first.tag, second.tag, len(none), len(usages)) == ("0-mig0", "0-mig1", 0, 1)
    assert part["mem_total_mib"] == pytest.approx(values["mem_total_mib"] / 2, abs=1)
    assert part["sm_active_pct"] > 90


def test_old_driver(recorded):
    ((gpu, values, (usage,)),) = recorded("old-driver")
    assert values["mem_used_mib"] == usage.mem_used_mib + 480
    assert "reserves" in gpu.details["Memory"]
    assert values["throttle"] == 4


def test_status_is_strict_json_with_null_for_what_is_missing(shell):
    status, out, _ = shell.run("status", "--json", before=driver("denied", 2))
    document = json.loads(out, parse_constant=pytest.fail)
    denied, working = document["gpus"]
    assert (status, denied["state"], working["state"]) == (0, "denied", "ok")
    assert set(denied["metrics"].values()) == {None}
    assert (working["metrics"]["gpu_util_pct"], working["metrics"]["fan_pct"]) == (100, None)
    assert working["processes"][0]["pid"] == os.getpid()


def test_proc_can_be_moved(shell, monkeypatch):
    Path("proc").mkdir()
    fields = {"MemTotal": 2048, "MemFree": 512, "MemAvailable": 1024}
    Path("proc/meminfo").write_text("".join(f"{k}: {mib << 10} kB\n" for k, mib in fields.items()))
    monkeypatch.setenv("GPUTUI_PROCFS", str(Path("proc").absolute()))
    host = json.loads(shell.run("status", "--json")[1])["host"]["metrics"]
    assert (host["ram_total_mib"], host["ram_used_mib"], host["cpu_pct"]) == (2048, 1024, None)
