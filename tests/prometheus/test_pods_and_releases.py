"""GPUs with several series: for pods, for two releases of dcgm-exporter, and for XID codes."""

import json
import time
from types import SimpleNamespace
from urllib.request import urlopen

import numpy as np
import pytest

from gputui.model.catalogue import BUILT_IN
from gputui.model.timeline import Span
from gputui.prometheus.fleet import Fleet
from tests.support.prometheus import (
    DCGM_BUSY,
    DCGM_IDLE,
    backfill,
    dcgm_series,
    prometheus,
    web_server,
)

MIB = 2**20
NEW_BUSY = {
    "DEV_GPU_UTIL_RATIO": 1,
    "DEV_MEMORY_UTIL_RATIO": 0.31,
    "DEV_ENC_UTIL_RATIO": 0,
    "DEV_DEC_UTIL_RATIO": 0,
    "DEV_FB_USED_BYTES": 60000 * MIB,
    "DEV_FB_FREE_BYTES": 21000 * MIB,
    "DEV_FB_RESERVED_BYTES": 559 * MIB,
    "DEV_FB_CAPACITY_BYTES": 81559 * MIB,
    "DEV_BOARD_POWER_WATTS": 688.412,
    "DEV_BOARD_POWER_LIMIT_REQUESTED_WATTS": 700,
    "DEV_GPU_TEMP_CELSIUS": 71,
    "DEV_SM_CLOCK_HERTZ": 1755e6,
    "DEV_MEMORY_CLOCK_HERTZ": 2619e6,
    "DEV_CLOCKS_EVENT_REASONS": 4,
    "DEV_XID_ERROR": 0,
    "PROF_GR_ENGINE_UTIL_RATIO": 0.99,
    "PROF_SM_UTIL_RATIO": 0.963,
    "PROF_TENSOR_UTIL_RATIO": 0.91,
    "PROF_DRAM_UTIL_RATIO": 0.22,
    "PROF_PCIE_RX_BYTES": 50 * MIB,
    "PROF_PCIE_TX_BYTES": 10 * MIB,
}
NEW_LABELS = {
    "Hostname": None,
    "DCGM_FI_DRIVER_VERSION": None,
    "DCGM_FI_SYSTEM_DRIVER_VERSION": "590.1",
}
ROWS, LONG_ROWS = 40, 6400


def use(load, mib):
    return {"DEV_GPU_UTIL": load, "DEV_FB_USED": mib}


def new(host, fields, **more):
    return dcgm_series(host, 0, fields, hostname=host, **NEW_LABELS, **more)


def shared(host, gpu, *, device=True, target=None, label="pod"):
    """Pods that sort before and after the device, and whose loads add up to more than its."""
    series = dcgm_series(host, gpu, use(90, 60000), pod=target) if device else {}
    for pod, part in (("a", use(5, 1000)), ("z", use(97, 58000))):
        labels = {"pod": target, label: pod, "container": pod, "pod_uid": target and pod}
        series |= dcgm_series(host, gpu, part, **labels)
    return series


def recent(row):
    late = row >= ROWS // 2
    series = shared("shared", 0) | shared("shared", 1, target="exporter", label="exported_pod")
    series |= shared("shared", 2, target="exporter") | shared("shared", 3, device=False)
    for pod in "ab":
        series |= dcgm_series("shared", 4, use(70, 3000), pod=pod)
    last = row == ROWS - 1
    series |= dcgm_series(
        "shared", 5, use(60, 500) if last else use(0, 0), pod="a" if last else None
    )
    series |= dcgm_series("shared", 6, use(20, 200) if last else use(80, 800), pod=f"p{last}")
    series |= dcgm_series("old", 0, DCGM_BUSY) | new("new", NEW_BUSY)
    series |= new("upgraded", NEW_BUSY) if late else dcgm_series("upgraded", 0, DCGM_BUSY)
    series |= new("pods", {"DEV_GPU_UTIL_RATIO": 0.9})
    series |= new("pods", {"DEV_GPU_UTIL_RATIO": 1.4}, pod="a", pod_uid="a", container="a")
    series |= new("percent", {"DEV_GPU_UTIL_RATIO": 40 if late else 1})
    series |= new("faults", NEW_BUSY | {"DEV_XID_ERROR": [0, 95, 13, 13][row // 10]})
    series |= dcgm_series("faults", 1, DCGM_IDLE | {"DEV_XID_ERRORS": 31 if late else 0})
    series |= dcgm_series("faults", 2, DCGM_IDLE | {"DEV_XID_ERRORS": 79})
    series |= dcgm_series("pausing", 0, DCGM_IDLE | {"DEV_FB_USED": 60000} if last else DCGM_BUSY)
    series |= dcgm_series("garbled", 0, DCGM_BUSY | ({"DEV_POWER_USAGE": 3000} if last else {}))
    series |= dcgm_series(
        "again", 0, use(0, 0) | ({"DEV_XID_ERRORS": 79} if row % 20 >= 10 else {})
    )
    for gpu, clock in enumerate((1965, 1400)):
        clocks = {"DEV_SM_CLOCK": clock, "DEV_MAX_SM_CLOCK": 1980}
        series |= dcgm_series("capped", gpu, DCGM_BUSY | clocks)
    return series


def long_ago(row):
    """GPU 1 is idle for one scrape of each 20, between two pods."""
    code = 0 if row < 3001 else 95 if row == 3001 else 13
    series = shared("long", 0) | dcgm_series("long", 0, {"DEV_XID_ERRORS": code})
    pod = f"p{row // 20}" if row % 20 else None
    return series | dcgm_series("long", 1, {"DEV_GPU_UTIL": 100 if pod else 0}, pod=pod)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, now = tmp_path_factory.mktemp("prometheus"), float(int(time.time()))
    short, long = Span(now - 15 * ROWS - 1, now), Span(now - 400_000, now - 200_000)
    scrapes = [(now - 15 * (ROWS - 1 - row), recent(row)) for row in range(ROWS)]
    scrapes += [(long.start + 7 + 15 * row, long_ago(row)) for row in range(LONG_ROWS)]
    scrapes += [(now - 3650, dcgm_series("faults", 2, {"DEV_XID_ERRORS": 79}))]
    backfill(folder, ((n, at, v) for at, series in scrapes for n, v in series.items()))
    with prometheus(folder) as url:
        fleet = Fleet(url)
        gpus = {(one.host, one.gpu.index): one for one in fleet.overview()}
        yield SimpleNamespace(url=url, fleet=fleet, gpus=gpus, short=short, long=long)


@pytest.mark.parametrize(
    ("gpu", "earlier", "last"),
    [
        *((gpu, (90, 60000), (90, 60000)) for gpu in range(3)),
        pytest.param(3, (100, 59000), (100, 59000), id="parts alone"),
        pytest.param(4, (70, 3000), (70, 3000), id="copies alone"),
        pytest.param(5, (0, 0), (60, 500), id="a pod starts"),
        pytest.param(6, (80, 800), (20, 200), id="one pod follows another"),
    ],
)
def test_a_gpu_has_the_devices_values_whatever_its_pods(cluster, gpu, earlier, last):
    metrics, values = ("gpu_util_pct", "mem_used_mib"), cluster.gpus["shared", gpu].values
    assert tuple(map(values.get, metrics)) == last
    timeline = cluster.fleet.timeline("shared", cluster.short)
    rows = zip(*(timeline.values(f"GPU-shared-{gpu}", it) for it in metrics), strict=True)
    assert list(rows) == [earlier] * (ROWS - 1) + [last]


def test_series_side_by_side_are_not_taken_for_more_scrapes(cluster):
    span = Span(cluster.long.start, cluster.long.start + 15 * 2500)
    timeline = cluster.fleet.timeline("long", span)
    assert (len(timeline), timeline.interval, timeline.warnings) == (2500, 15, [])


def test_steps_keep_the_device_weigh_pods_by_time_and_hide_no_xid(cluster):
    timeline = cluster.fleet.timeline("long", cluster.long)
    assert timeline.warnings[0].startswith("each sample sums up")
    assert set(timeline.values("GPU-long-0", "gpu_util_pct")) == {90}
    assert set(timeline.values("GPU-long-0", "mem_used_mib")) == {60000}
    assert timeline.values("GPU-long-1", "gpu_util_pct").mean() == pytest.approx(95, abs=0.3)
    assert [event.code or event.kind for event in timeline.events] == [95, 13, "host-down"]


def test_old_and_new_exporters_give_the_same(cluster):
    old, newer, upgraded = (cluster.gpus[host, 0] for host in ("old", "new", "upgraded"))
    assert old.values == newer.values == upgraded.values
    assert (newer.verdict, newer.gpu.details) == (old.verdict, {"Driver": "590.1"})
    assert (upgraded.trouble, cluster.gpus["pods", 0].values) == (None, {"gpu_util_pct": 90})
    old, upgraded = (cluster.fleet.timeline(host, cluster.short) for host in ("old", "upgraded"))
    (gpu,) = upgraded.system.gpus
    assert (len(upgraded), gpu.missing) == (ROWS, old.system.gpus[0].missing)
    for metric in BUILT_IN.gpu.keys() - gpu.missing.keys():
        values = upgraded.values(gpu.key, metric)
        assert np.array_equal(values, old.values("GPU-old-0", metric)), metric


def test_the_ratio_of_dcgm_4_6_is_in_percent(cluster):
    assert cluster.gpus["percent", 0].values == {"gpu_util_pct": 40}
    timeline = cluster.fleet.timeline("percent", cluster.short)
    assert set(timeline.values("GPU-percent-0", "gpu_util_pct")) == {1, 40}


def test_a_serious_xid_fails_a_gpu_whatever_follows_and_however_old(cluster, gputui):
    done = gputui("status", "--prometheus", cluster.url, "--host", "faults", "--json")
    assert [(it["trouble"], it["xid"], it["failing"]) for it in json.loads(done.out)["gpus"]] == [
        ("XID 95", 95, True),
        ("XID 31", 31, False),
        ("XID 79, over an hour ago", 79, True),
    ]
    timeline = cluster.fleet.timeline("faults", cluster.short)
    assert [(it.code, it.is_serious) for it in timeline.events if it.gpu == "GPU-faults-0"] == [
        (95, True),
        (13, False),
    ]
    assert timeline.warnings == ["GPU 2 had XID 79 before its first sample"]


def test_the_same_xid_after_a_restart_is_another_event(cluster):
    assert [event.code for event in cluster.fleet.timeline("again", cluster.short).events] == [
        79,
        79,
    ]


def test_a_pause_at_the_last_scrape_does_not_make_a_gpu_idle(cluster):
    pausing = cluster.gpus["pausing", 0]
    assert (pausing.values["gpu_util_pct"], pausing.verdict) == (0, "compute-bound")


def test_an_impossible_reading_is_missing_with_the_reason(cluster, gputui):
    reason = "GPU 0: Power read 3,000 W, far over the limit of 700 W"
    done = gputui("status", "--prometheus", cluster.url, "--host", "garbled", "--json")
    assert json.loads(done.out)["gpus"][0]["metrics"]["power_w"] is None
    assert reason in done.err
    timeline = cluster.fleet.timeline("garbled", cluster.short)
    assert np.flatnonzero(np.isnan(timeline.values("GPU-garbled-0", "power_w"))) == [ROWS - 1]
    assert timeline.warnings[0].startswith(reason)


def test_status_notes_a_cap_only_where_it_costs_clock(cluster, gputui):
    lines = gputui("status", "--prometheus", cluster.url, "--host", "capped").out.splitlines()
    assert ["power cap" in line for line in lines[-2:]] == [False, True]


def test_a_limit_in_victoriametrics_words_splits_the_query(cluster):
    refused = []

    def relay(request):
        with urlopen(cluster.url + request.path) as answer:
            body = answer.read()
        if any(len(it.get("values", ())) > 25 for it in json.loads(body)["data"]["result"]):
            refused.append(request.path)
            error = f"error when executing query={'x' * 300}: cannot select more than 25 samples"
            return 422, {}, json.dumps({"status": "error", "error": error}).encode()
        return 200, {}, body

    with web_server(relay) as url:
        timeline = Fleet(url).timeline("old", cluster.short)
    assert refused
    assert timeline.values("GPU-old-0", "gpu_util_pct").tolist() == [100] * ROWS
