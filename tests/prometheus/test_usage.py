"""`gputui usage --prometheus`, against the real server."""

import json
import time
from types import SimpleNamespace

import pytest

from gputui.units import format_clock
from tests.support.prometheus import backfill, dcgm_series, prometheus
from tests.support.timelines import START

HOURS = 5
EXPORTER = {"instance": "k8s:9400", "pod": "gpu-metrics-x1", "namespace": "monitoring"}


def use(load, mib=30_000):
    fields = {"DEV_GPU_UTIL": load, "DEV_FB_USED": mib, "PROF_SM_ACTIVE": load / 125}
    return fields | {"DEV_POWER_USAGE": 100 + 5 * load}


def pod(host, gpu, fields, name=None, **more):
    namespace, _, name = (name or "").rpartition("/")
    held = {"exported_pod": name or None, "exported_namespace": namespace or None}
    return dcgm_series(host, gpu, fields, **EXPORTER, **held, **more)


def scrape(hour):
    series = {"up{" + ",".join(f'{k}="{v}"' for k, v in EXPORTER.items()) + "}": 1}
    series |= pod("k8s", 0, use(90), "vision/train") if hour < 3 else pod("k8s", 0, use(0, 0))
    series |= pod("k8s", 1, use(90 if hour < 1 else 0), "nlp/notebook")
    series |= pod("k8s", 2, use(100), "nlp/a") | pod("k8s", 2, use(100), "vision/b")
    series |= pod("k8s", 3, use(0, 0))
    for number, (profile, name) in enumerate([("3g.40gb", "mig/big"), ("1g.10gb", None)], 1):
        fields = {
            "PROF_GR_ENGINE_ACTIVE": 0.9 * bool(name),
            "DEV_FB_USED": 9,
            "DEV_POWER_USAGE": 350,
        }
        series |= pod("k8s", 4, fields, name, GPU_I_ID=number, GPU_I_PROFILE=profile)
    if not 2 <= hour < 3:
        series |= dcgm_series("node10", 0, use(0, 0), hpc_job="4711")
        series |= dcgm_series("node10", 1, use(50))
    for exporter in ("old:9400", "new:9400"):
        series |= dcgm_series("node2", 0, use(90), instance=exporter, pod="p", namespace="own")
    return series


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, times = tmp_path_factory.mktemp("prometheus"), range(7, HOURS * 3600, 30)
    backfill(folder, ((n, START + at, v) for at in times for n, v in scrape(at / 3600).items()))
    with prometheus(folder, flags=["--query.max-samples=4000"]) as url:
        yield SimpleNamespace(url=url)


@pytest.fixture
def usage(gputui, server):
    start, end = (format_clock(START + it * 3600, date=True) for it in (0, HOURS))
    return lambda *more: gputui(
        "usage", "--prometheus", server.url, "--from", start, "--to", end, *more
    )


def figures(document, *names):
    return {it["key"]: pytest.approx([it[n] for n in names], abs=1e-4) for it in document["rows"]}


def test_by_pod_and_slurm_job(usage):
    found = json.loads(usage("--json", "--by", "job").out)
    assert figures(found, "gpu_hours", "busy_gpu_hours", "idle_gpu_hours", "energy_wh") == {
        "vision/train": [3, 3, 0, 1650],
        "nlp/notebook": [5, 1, 4, 950],
        "nlp/a": [2.5, 2.5, 0, 1500],
        "vision/b": [2.5, 2.5, 0, 1500],
        "mig/big": [15 / 7, 15 / 7, 0, 750],
        "4711": [4, 0, 4, 400],
        "unknown": [4, 4, 0, 1400],
        "own/p": [5, 5, 0, 2750],
    }
    rows = {it["key"]: it for it in found["rows"]}
    assert [rows["vision/train"][it] for it in ("user", "outcome", "peak_mem_mib", "sm_hours")] == [
        *("vision", "ended", 30_000, pytest.approx(3 * 0.72))
    ]
    assert found["unmeasured_s"] == pytest.approx(3600)
    assert found["total"]["free_gpu_hours"] == pytest.approx(2 + 5 + 20 / 7)
    waste = {it["job"]: it for it in found["waste"]}
    assert waste["nlp/notebook"]["evidence"].startswith("no work in 80% of its time")
    assert waste["unknown"]["verdict"] == "host-bound (estimate)"


def test_one_host_by_gpu(usage):
    found = json.loads(usage("--json", "--by", "gpu", "--host", "node10").out)
    assert figures(found, "gpu_hours", "unmeasured_gpu_hours") == {"0": [4, 1], "1": [4, 1]}


def test_one_job_but_no_process(gputui, server, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: START + HOURS * 3600)
    done = gputui("usage", "--prometheus", server.url, "--job", "4711", "--by", "job", "--json")
    assert [it["key"] for it in json.loads(done.out)["rows"]] == ["4711"]
    assert "takes no --pid" in gputui("usage", "--prometheus", server.url, "--pid", "7").err


def test_a_range_without_gpus(gputui, server):
    done = gputui("usage", "--prometheus", server.url, "--last", "1h")
    assert done.status == 1
    assert "has no GPU metrics from" in done.err


def test_hosts_are_in_the_order_of_their_numbers(usage):
    rows = json.loads(usage("--json", "--by", "host").out)["rows"]
    assert [it["key"] for it in rows] == ["k8s", "node2", "node10"]
