"""A real Prometheus that holds series as dcgm-exporter writes them."""

import csv
import json
import time
from types import SimpleNamespace

import numpy as np
import pytest

from gputui.errors import GputuiError
from gputui.importers.loading import load
from gputui.model.timeline import Span
from gputui.prometheus.client import Client
from gputui.prometheus.fleet import Fleet
from gputui.units import format_iso
from tests.support.prometheus import (
    DCGM_BUSY,
    DCGM_IDLE,
    H100,
    backfill,
    dcgm_series,
    eventually,
    exporters,
    page_of,
    prometheus,
)

AWKWARD = 'x"} or {a=~".*\\ é🙂'
BLANKS = {
    "DEV_GPU_TEMP": 2147483634,
    "PROF_SM_ACTIVE": 140737488355328.0,
    "DEV_FB_FREE": 2**63 - 16,
}
NOW = float(int(time.time()))
JOB = Span(NOW - 2400, NOW - 1200)
WEEK = Span(NOW - 8 * 86400, NOW - 86400)
MOST_SAMPLES = 2500


def past():
    for moment in np.arange(JOB.start + 15, JOB.end + 1, 15):
        elapsed = moment - JOB.start
        if 300 < elapsed <= 420:
            continue
        working = elapsed > 600
        fields = DCGM_BUSY if working else DCGM_IDLE
        fields = fields | {"DEV_XID_ERRORS": 31 if elapsed >= 900 else 0}
        series = dcgm_series("past", 0, fields, pod="train" if working else None)
        series |= dcgm_series("past", 1, DCGM_BUSY | (BLANKS if elapsed == 60 else {}))
        yield from ((name, moment, value) for name, value in series.items())
    for row, moment in enumerate(np.arange(WEEK.start + 30, WEEK.end, 60)):
        if not 3000 <= row < 4000:
            fields = {"DEV_GPU_UTIL": 40 + row % 2 * 20, "DEV_FB_USED": 900 if row == 777 else 100}
            yield from ((n, moment, v) for n, v in dcgm_series("week", 0, fields).items())
    for minutes in range(30, 65):
        series = dcgm_series("faults", 1, {"DEV_XID_ERRORS": 13}, job="gpus", instance="faults")
        yield from ((name, NOW - 60 * minutes, value) for name, value in series.items())
    yield from ((n, NOW - 200, v) for n, v in dcgm_series("quiet", 0, DCGM_BUSY).items())
    for ago in (7300, 7285, 7270):
        spiked = dcgm_series("spiked", 0, DCGM_BUSY | {"DEV_POWER_USAGE": 4_294_967})
        yield from ((name, NOW - ago, value) for name, value in spiked.items())
    renamed = dcgm_series("old-pod", 0, DCGM_BUSY, UUID="GPU-plain-0")
    yield from ((name, NOW - 600, value) for name, value in renamed.items())


def pages():
    mig = {"DEV_FB_USED": 12, "DEV_FB_FREE": 9716, "PROF_GR_ENGINE_ACTIVE": 0.5}
    hosts = {
        "plain": dcgm_series("plain", 0, DCGM_BUSY) | dcgm_series("plain", 1, DCGM_IDLE),
        "newer": dcgm_series("newer", 0, DCGM_BUSY | BLANKS, Hostname=None, hostname="newer"),
        "nameless:9400": dcgm_series("nameless", 0, DCGM_IDLE, Hostname=None),
        "awkward": dcgm_series(AWKWARD, 0, DCGM_IDLE | {"DEV_POWER_USAGE": 4_294_967}),
        "sliced": dcgm_series("sliced", 0, mig, GPU_I_ID=7, GPU_I_PROFILE="1g.10gb")
        | dcgm_series("sliced", 0, mig, GPU_I_ID=8, GPU_I_PROFILE="1g.10gb"),
        "faults": dcgm_series("faults", 0, DCGM_IDLE | {"DEV_XID_ERRORS": 79})
        | dcgm_series("faults", 1, DCGM_IDLE | {"DEV_XID_ERRORS": 13}),
        "dying": dcgm_series("dying", 0, DCGM_BUSY),
    }
    return {name: page_of(series) for name, series in hosts.items()}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Behind a path prefix, and with a low limit on the samples of one query."""
    folder, served = tmp_path_factory.mktemp("prometheus"), pages()
    backfill(folder, past())
    flags = [f"--query.max-samples={MOST_SAMPLES}"]
    with exporters(served) as targets, prometheus(folder, targets, flags=flags, prefix="/p") as url:
        ask = Client(url).instant
        eventually(lambda: len(ask("sum_over_time(up[5m]) > 1")) == len(targets))
        del served["dying"]
        eventually(lambda: [one.labels["instance"] for one in ask("up == 0")] == ["dying"])
        fleet = Fleet(url)
        gpus = {(one.host, one.gpu.tag): one for one in fleet.overview()}
        yield SimpleNamespace(url=url, fleet=fleet, gpus=gpus)


def test_overview_converts_units_and_gives_verdicts(cluster):
    busy, idle = cluster.gpus["plain", "0"], cluster.gpus["plain", "1"]
    assert (busy.gpu.name, busy.gpu.uuid, busy.trouble) == (H100, "GPU-plain-0", None)
    expected = {"gpu_util_pct": 100, "sm_active_pct": 96.3, "power_w": 688.4, "throttle": 4}
    expected |= {"mem_used_mib": 60000, "mem_total_mib": 81559, "pcie_rx_mib_s": 50}
    assert expected.items() <= busy.values.items()
    assert (busy.verdict, idle.verdict) == ("compute-bound", "idle")


def test_overview_lists_each_gpu_once_by_host_and_index(cluster):
    hosts = ["dying", "faults", "faults", "nameless:9400", "newer", "past", "past", "plain"]
    assert [host for host, _ in cluster.gpus] == [
        *hosts,
        *("plain", "quiet", "sliced", "sliced", AWKWARD),
    ]


def test_dcgms_codes_for_no_reading_are_missing(cluster):
    values = cluster.gpus["newer", "0"].values
    assert values["gpu_util_pct"] == 100
    assert not values.keys() & {"temp_c", "sm_active_pct", "mem_total_mib"}


def test_mig_instances_are_apart_and_use_engine_activity(cluster):
    one = cluster.gpus["sliced", "0-mig8"]
    assert one.gpu.name == f"{H100} 1g.10gb"
    assert one.values == {"gpu_util_pct": 50, "mem_used_mib": 12, "mem_total_mib": 9728}
    timeline = cluster.fleet.timeline("sliced", Span(NOW, time.time()))
    assert [gpu.tag for gpu in timeline.system.gpus] == ["0-mig7", "0-mig8"]


def test_failing_gpus_say_why_and_show_no_old_values(cluster):
    failing = {place: one.trouble for place, one in cluster.gpus.items() if one.trouble}
    assert failing == {
        ("dying", "0"): "exporter down",
        ("faults", "0"): "XID 79",
        ("past", "0"): "stale",
        ("past", "1"): "stale",
        ("quiet", "0"): "stale",
    }
    assert (cluster.gpus["quiet", "0"].values, cluster.gpus["quiet", "0"].verdict) == ({}, None)


@pytest.mark.parametrize("host", [AWKWARD, "newer", "nameless:9400"])
def test_any_name_opens_that_host_alone(cluster, host):
    timeline = cluster.fleet.timeline(host, Span(NOW, time.time()))
    assert [gpu.key for gpu in timeline.system.gpus] == [cluster.gpus[host, "0"].gpu.key]


def test_a_timeline_holds_each_scrape_and_leaves_gaps(cluster):
    timeline = cluster.fleet.timeline("past", JOB)
    assert (len(timeline), timeline.interval, timeline.warnings) == (72, 15, [])
    assert timeline.row_covering(JOB.start + 360) is None
    assert timeline.values("GPU-past-0", "gpu_util_pct").tolist() == [0] * 32 + [100] * 40
    assert np.flatnonzero(np.isnan(timeline.values("GPU-past-1", "temp_c"))).tolist() == [3]
    assert [(e.time - JOB.start, e.text, e.gpu) for e in timeline.events] == [
        (900, "XID 31", "GPU-past-0")
    ]


def test_a_long_range_is_summed_up_within_the_servers_limits(cluster):
    timeline = cluster.fleet.timeline("week", WEEK)
    assert timeline.warnings[0].startswith("each sample sums up 3m22s")
    steps = np.diff(timeline.times)
    assert np.count_nonzero(steps != 202) == 1
    assert steps.max() == pytest.approx(60_000, abs=2 * 202)
    assert timeline.span.duration == pytest.approx(WEEK.duration, abs=2 * 202)
    assert timeline.values("GPU-week-0", "gpu_util_pct").mean() == pytest.approx(50, abs=0.1)
    assert timeline.values("GPU-week-0", "mem_used_mib").max() == 900


def test_scrapes_past_the_servers_limit_come_in_pieces(cluster):
    timeline = cluster.fleet.timeline("week", Span(WEEK.start, WEEK.start + 2900 * 60))
    assert timeline.values("GPU-week-0", "gpu_util_pct").tolist() == [40, 60] * 1450
    assert len(timeline) > MOST_SAMPLES


def test_an_empty_result_says_what_there_is(cluster):
    with pytest.raises(GputuiError, match=r"no GPU metrics of 'plane'.*it has plain"):
        cluster.fleet.timeline("plane", Span(NOW, time.time()))
    with pytest.raises(GputuiError, match="choose another range"):
        cluster.fleet.timeline("plain", Span(1000, 2000))


def test_a_missing_path_prefix_is_named(cluster):
    with pytest.raises(GputuiError, match="with its path prefix"):
        Fleet(cluster.url.removesuffix("/p")).overview()


def test_report_on_the_last_hour(cluster, gputui):
    done = gputui("report", "--prometheus", cluster.url, "--host", "past", "--json")
    first, second = json.loads(done.out)["gpus"]
    assert list(dict.fromkeys(p["verdict"] for p in first["phases"])) == ["idle", "compute-bound"]
    assert second["metrics"]["power_w"]["max"] == 688.4


def test_a_report_leads_with_when_the_readings_stopped(cluster, gputui):
    done = gputui("report", "--prometheus", cluster.url, "--host", "past", "--from", "30m")
    assert done.out.startswith("Host down at ")
    assert "its readings stopped at" in done.out


def test_impossible_power_is_told(cluster, gputui):
    for command, *more in ("status", AWKWARD), ("report", "spiked", "--from", "3h"):
        done = gputui(command, "--prometheus", cluster.url, "--host", *more)
        assert "Power read 4,294,967 W" in done.err


def test_export_of_a_range(cluster, gputui, tmp_path):
    source = "--prometheus", cluster.url, "--host"
    done = gputui("export", *source, "past", "--from", "1h", "--to", format_iso(JOB.start + 50))
    rows = list(csv.DictReader(done.out.splitlines()))
    assert [row["temp_c"] for row in rows] == ["33", "71"] * 3
    assert gputui("export", *source, "week", "--from", "9d", "-o", "week.gpd").status == 0
    assert load(tmp_path / "week.gpd").timeline.span.duration > 6.9 * 86400


def test_without_a_host_the_choices_are_listed(cluster, gputui):
    done = gputui("report", "--prometheus", cluster.url)
    assert done.status == 1
    assert "--host" in done.err
    assert "dying, faults" in done.err


def test_status_shows_the_fleet(cluster, gputui):
    lines = gputui("status", "--prometheus", cluster.url).out.splitlines()
    assert any("faults" in line and "XID 79" in line for line in lines)
    done = gputui("status", "--prometheus", cluster.url, "--host", "plain", "--json")
    first, second = json.loads(done.out)["gpus"]
    assert (first["host"], first["metrics"]["sm_active_pct"]) == ("plain", 96.3)
    assert (second["verdict"], second["trouble"]) == ("idle", None)


def test_status_takes_any_name_that_prometheus_has(cluster, gputui):
    done = gputui("status", "--prometheus", cluster.url, "--host", "nameless:9400", "--json")
    assert [one["uuid"] for one in json.loads(done.out)["gpus"]] == ["GPU-nameless-0"]


def test_status_refuses_a_gpu_that_none_of_the_hosts_has(cluster, gputui):
    source = "status", "--prometheus", cluster.url
    listed = json.loads(gputui(*source, "--gpus", "1", "--json").out)["gpus"]
    assert [one["host"] for one in listed] == ["faults", "past", "plain"]
    for words, index in (("--gpus", "0,9"), 9), (("--host", "newer", "--gpus", "1"), 1):
        status, out, err = gputui(*source, *words)
        assert (status, out, err.partition(";")[0]) == (1, "", f"gputui: there is no GPU {index}")
