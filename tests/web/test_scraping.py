"""`gputui serve` on the stand-in driver, scraped by the real Prometheus."""

import json
import re
import subprocess
import time
from types import SimpleNamespace

import psutil
import pytest

from gputui.importers.loading import load
from gputui.model.timeline import Span
from gputui.prometheus.client import Client
from gputui.prometheus.fleet import Fleet
from gputui.web.exposition import exposition
from tests.support.prometheus import eventually, prometheus, promtool, target
from tests.support.shared import GPUTUI, REPOSITORY, standin_variables
from tests.support.timelines import wandering_timeline
from tests.web.running import TOKEN, serving

BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def scraped(tmp_path_factory):
    """Two GPUs under a steady load, once the second has been lost."""
    env = standin_variables(2, hold="bf16-matmul", fault="lost") | {"GPUTUI_SERVE_TOKEN": TOKEN}
    folder = tmp_path_factory.mktemp("prometheus")
    job = {"authorization": {"credentials": TOKEN}, "interval": "500ms"}
    with (
        serving("-i", "200ms", env=env) as server,
        prometheus(folder, [target(server.url)], **job) as url,
    ):
        eventually(lambda: any(one.trouble for one in Fleet(url).overview()))
        eventually(lambda: Client(url).instant("count_over_time(gputui_gpu_verdict[1m]) > 3"))
        yield SimpleNamespace(server=server, url=url, now=server.json("/gpu_metrics", **BEARER))


def test_promtool_finds_nothing_to_say(scraped):
    for page in scraped.server.get("/metrics", **BEARER)[1], exposition(wandering_timeline(9)):
        assert b"gputui_gpu_tensor_active_ratio{" in page
        assert promtool("check", "metrics", given=page) == (0, "")


def test_the_scrape_example_is_valid():
    status, said = promtool("check", "config", "--syntax-only", REPOSITORY / "docs/scrape.yml")
    assert status == 0, said


def test_the_real_server_checks_token_and_host(scraped):
    assert scraped.server.get("/metrics")[0] == 401
    assert scraped.server.get("/metrics", Host="example.invalid", **BEARER)[0] == 403


def test_the_overview_reads_the_same_values_back(scraped):
    working, lost = Fleet(scraped.url).overview()
    direct = scraped.now["gpus"][0]
    assert (working.host, working.gpu.uuid) == (scraped.now["host"]["name"], direct["uuid"])
    assert working.values == {metric: direct["metrics"][metric] for metric in working.values}
    assert {"sm_active_pct", "tensor_active_pct", "dram_bw_pct", "throttle"} <= set(working.values)
    assert (working.verdict, working.trouble) == ("compute-bound", None)
    assert (lost.values, lost.verdict, lost.trouble) == ({}, None, "lost")


def test_a_timeline_reads_the_same_values_back(scraped, gputui):
    done = gputui("export", "--prometheus", scraped.url, "--format", "jsonl")
    last = json.loads(done.out.splitlines()[-1])
    for read, direct in zip(last["gpus"], scraped.now["gpus"], strict=True):
        assert read == {key: direct[key] for key in read} | {"processes": []}
    assert sum(value is not None for value in last["gpus"][0]["metrics"].values()) > 20
    assert (
        last["host"]["metrics"]["ram_total_mib"] == scraped.now["host"]["metrics"]["ram_total_mib"]
    )
    timeline = Fleet(scraped.url).timeline(
        last["host"]["name"], Span(time.time() - 600, time.time())
    )
    assert [event.kind for event in timeline.events] == ["lost"]
    assert timeline.system.gpus[0].limits["sm_clock_max_mhz"] == 1980


def test_every_grafana_query_finds_series_that_we_export(scraped):
    dashboard = json.loads((REPOSITORY / "docs/grafana.json").read_text())
    queries = [one["expr"] for panel in dashboard["panels"] for one in panel["targets"]]
    page = scraped.server.get("/metrics", **BEARER)[1].decode()
    exported, ask = set(re.findall(r"# TYPE (\w+)", page)), Client(scraped.url).instant
    assert len(queries) > 10
    for query in queries:
        assert set() < set(re.findall(r"(\w+)\{", query)) <= exported
        assert ask(query.replace("$host", ".*")), query
    hosts = dashboard["templating"]["list"][-1]["query"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", hosts).groups()
    assert ask(metric)[0].labels[label] == scraped.now["host"]["name"]


def test_one_sampler_runs_and_ends_with_the_server():
    with serving(env=standin_variables()) as server:
        assert {server.get("/gpu_metrics")[0] for _ in range(5)} == {200}
        (sampler,) = psutil.Process(server.process.pid).children(recursive=True)
        server.process.terminate()
        assert (server.process.wait(), server.process.stderr.read()) == (0, "")
    assert not sampler.is_running()


def test_a_label_reaches_the_server():
    with serving("-i", "100ms", env=standin_variables()) as server:
        subprocess.run([GPUTUI, "label", "epoch 3"], check=True)
        eventually(lambda: server.json("/gpu_metrics")["labels"] == ["epoch 3"])


def test_a_recording_is_followed_while_it_grows(tmp_path, monkeypatch):
    for name, value in standin_variables().items():
        monkeypatch.setenv(name, value)
    command = [GPUTUI, "record", "-i", "100ms", "-o", path := tmp_path / "run.gpd"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as recorder:
        try:
            eventually(lambda: len(load(path).timeline))
            with serving(path) as server:
                first = server.json("/gpu_metrics")["time"]
                assert b"dashboard.js" in server.get("/")[1]
                eventually(lambda: server.json("/gpu_metrics")["time"] > first)
                recorder.terminate()
                eventually(lambda: "ended" in server.json("/dashboard/state?last=1m")["notice"])
        finally:
            recorder.terminate()
