"""The routes, without a socket."""

import gzip
import re
import time
from dataclasses import replace

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from gputui.importers.loading import load
from gputui.model.annotations import SWITCHES, Event
from gputui.model.catalogue import BUILT_IN
from gputui.model.recording import Recording
from gputui.model.system import System
from gputui.model.timeline import Timeline
from gputui.prometheus.dialects import GPUTUI
from gputui.web.access import Access
from gputui.web.routes import create_app
from gputui.web.served import Served, ServedFile
from tests.support.shared import REPOSITORY
from tests.support.timelines import START, make_timeline, save, wandering_timeline

LOCAL = Access("127.0.0.1", "127.0.0.1")
NAN = np.nan


def client_of(timeline):
    recording = Recording.of(timeline, "trainer")
    recording.growing = True
    return create_app(Served(recording), LOCAL).test_client()


def dashboard(timeline):
    return client_of(timeline).get("/dashboard/state?last=5m").json


def scraped(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {family.name: family.samples for family in families}


def test_every_metric_has_a_name_and_is_documented():
    assert sorted(field.id for field in GPUTUI.fields) == sorted(BUILT_IN)
    manual = "".join((REPOSITORY / f"docs/{it}.md").read_text() for it in ("serve", "metrics"))
    names = {*scraped(client_of(wandering_timeline(5))), GPUTUI.xid}
    names |= {limit.name for limit in (*GPUTUI.fields, *GPUTUI.limits)}
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_metrics_are_in_base_units_and_leave_missing_values_out():
    columns = {"gpu_util_pct": [[96.3], [NAN]], "mem_used_mib": [3], "sm_clock_mhz": [1755]}
    found = scraped(client_of(make_timeline(columns, gpus=2)))
    assert [(s.labels["gpu"], s.value) for s in found["gputui_gpu_utilization_ratio"]] == [
        ("0", 0.963)
    ]
    assert found["gputui_gpu_memory_used_bytes"][0].value == 3 << 20
    assert found["gputui_gpu_sm_clock_hertz"][0].value == 1.755e9
    assert {s.labels["gpu"] for s in found["gputui_gpu_verdict"]} == {"0"}
    assert not found.keys() & {"gputui_gpu_power_watts", "gputui_gpu_recent_xid"}


def test_an_xid_is_shown_for_an_hour():
    timeline = make_timeline({"gpu_util_pct": [0, 0]}, gpus=2, times=[0, 4000])
    timeline.add(Event(START + 10, "xid", "XID 13: a program faulted", "GPU-0", 13))
    timeline.add(Event(START + 900, "xid", "XID 79: fallen off the bus", "GPU-1", 79))
    (sample,) = scraped(client_of(timeline))["gputui_gpu_recent_xid"]
    assert (sample.labels["gpu"], sample.value) == ("1", 79)


def test_overdue_readings_are_not_passed_off_as_current(monkeypatch):
    client = client_of(wandering_timeline(5))
    assert "gputui_gpu_power_watts" in scraped(client)
    later = time.monotonic() + 60
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert "gputui_gpu_power_watts" not in scraped(client)
    (gpu,) = client.get("/gpu_metrics").json["gpus"]
    assert (gpu["state"], gpu["verdict"], gpu["metrics"]["power_w"]) == ("stalled", None, None)
    assert client.get("/dashboard/state?last=1m").json["notice"].startswith("No sample has come")


def test_history_gives_samples_or_their_means():
    columns = {"power_w": [100.1, 200.3, NAN, NAN, 500], "throttle": [0, 4, 0, 0, 32]}
    client = client_of(make_timeline(columns))
    whole = client.get("/history").json
    assert whole["times"] == [START + n for n in range(5)]
    assert whole["gpus"][0]["metrics"]["power_w"] == [100.1, 200.3, None, None, 500]
    assert client.get("/history?last=1s").json["times"] == [START + 3, START + 4]
    steps = client.get("/history?from=0&to=10:00:03&points=2").json
    assert steps["gpus"][0]["metrics"] == {"power_w": [150.2, None], "throttle": [4, 0]}
    assert (steps["times"], steps["interval_s"]) == ([START + 1.5, START + 3], 1.5)


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/history?last=soon", 400, "is not a duration"),
        ("/history?last=1m&from=0", 400, "not both"),
        ("/history?from=5h", 400, "no samples lie in that range"),
        ("/history?from=3&to=1", 400, "from 3 is later than to 1"),
        ("/history?points=0", 400, "from 1 to 4000"),
        ("/history?since=1m", 400, "use last, from, to, points"),
        ("/dashboard/state?last=2y", 400, "must be one of"),
        ("/dashboard/routes.py", 404, "not found"),
    ],
)
def test_mistakes_get_one_line_of_json(path, status, message):
    response = client_of(wandering_timeline(5)).get(path)
    assert response.status_code == status
    assert message in response.json["error"]
    assert "--" not in response.json["error"]


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
def test_it_only_reads(method):
    assert client_of(wandering_timeline(5)).open("/gpu_metrics", method=method).status_code == 405


def test_clients_share_one_answer():
    served, calls = Served(Recording.of(wandering_timeline(5), "trainer")), []
    for question in "aab":
        served.answer(question, lambda question=question: calls.append(question) or b"")
    assert calls == ["a", "b"]


def test_large_answers_are_compressed_for_those_who_ask():
    client = client_of(wandering_timeline(500))
    packed = client.get("/history", headers={"Accept-Encoding": "gzip"})
    assert packed.content_encoding == "gzip"
    assert gzip.decompress(packed.data) == client.get("/history").data


def test_the_dashboard_shortens_the_names_of_all_makers():
    timeline = make_timeline({"gpu_util_pct": [0, 0]}, gpus=2)
    nvidia, other = timeline.system.gpus
    timeline.add(System("trainer", (nvidia, replace(other, name="AMD Radeon RX 6900 XT"))))
    table = dashboard(timeline)["panels"]["gpus"]
    assert re.findall(r'<span class="note">(.*?)<', table) == ["H100 80GB HBM3", "RX 6900 XT"]


def test_switching_the_tracer_does_not_crowd_out_the_dashboards_events():
    timeline = make_timeline({"gpu_util_pct": [0] * 30})
    timeline.add(Event(START, "xid", "XID 13: a program faulted", "GPU-0", 13))
    for second, kind in enumerate(SWITCHES * 10):
        timeline.add(Event(START + second, kind, kind))
    table = dashboard(timeline)["panels"]["events"]
    assert re.findall(r">([^<]+)</td>", table) == ["10:00:00", "0", "XID 13: a program faulted"]


@pytest.mark.parametrize(("limit", "ceiling"), [(700, 700), (NAN, None)])
def test_a_graph_has_a_ceiling_only_if_its_limit_was_read(limit, ceiling):
    timeline = make_timeline({"power_w": [300, 310], "power_limit_w": [limit] * 2})
    (chart,) = dashboard(timeline)["view"]["charts"]
    assert (chart["title"], chart["ceiling"]) == ("Power", ceiling)


def test_a_machine_without_a_gpu_says_why():
    timeline = Timeline(System("laptop", gpu_problem="no driver is installed"))
    timeline.add(make_timeline({"cpu_pct": [5, 7]}, gpus=0).blocks[0])
    state = dashboard(timeline)
    assert "no driver is installed" in state["panels"]["gpus"]
    assert [chart["title"] for chart in state["view"]["charts"]] == ["Host CPU"]
    assert scraped(client_of(timeline))["gputui_host_cpu_ratio"][0].value == 0.07


def test_a_finished_recording_is_shown_as_its_report(tmp_path):
    loaded = load(save(make_timeline({"gpu_util_pct": [0, 50, 75]}), tmp_path / "run.gpd"))
    client = create_app(ServedFile(loaded), LOCAL).test_client()
    assert "How much machine it needs" in client.get("/").text
    assert client.get("/gpu_metrics").json["gpus"][0]["metrics"]["gpu_util_pct"] == 75
