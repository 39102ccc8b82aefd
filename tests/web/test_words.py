"""What the pages say, read from their markup."""

import html
import json
import re
import time

import pytest

from gputui.importers.loading import load
from gputui.model.annotations import Event
from gputui.model.exits import Exit
from gputui.model.processes import Page, Process, Snapshot, Usage
from gputui.model.recording import Recording
from gputui.model.samples import STATE
from gputui.model.system import State
from gputui.model.timeline import Span
from gputui.reports.compare import Comparison
from gputui.reports.run import Run
from gputui.reports.run.joint import run_of
from gputui.web.comparison_page import comparison_page
from gputui.web.report_page import report_page
from tests.reports.runs import labelled, training
from tests.reports.test_desktops import desktop
from tests.support.jobs import FIRST_PID, busy_timeline
from tests.support.shared import CAPTURES
from tests.support.starved_job import starved_timeline
from tests.support.timelines import START, make_timeline
from tests.web.test_routes import client_of, dashboard

LINE = "data.py:41 in __getitem__"


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


class Read:
    def __init__(self, page):
        self.markup, _, scripts = page.decode().partition("<main>")[2].partition("</main>")
        self.data = json.loads(re.search(r'json">(.*?)</script>', scripts)[1])
        self.opening = words(self.markup.partition("<h2>Timeline")[0])

    def summary(self, item):
        """What a click on that item of a lane shows."""
        found = self.markup.partition(f'data-summary="{item[3]}"')[2].partition(">")[2]
        return words(re.split('<div data-summary|<div id="figure"', found)[0])


def test_a_report_leads_with_the_end_then_faults_then_causes_and_opens_on_the_slow_gpu():
    timeline = starved_timeline(6)
    exit_ = Exit(FIRST_PID + 1000, START - 840, "finetune.py").with_code(3)
    timeline.add(Event.of_exit(START + 60, exit_))
    page = Read(report_page(Run("run", timeline)))
    said = "failed with status 3 at 1:00 (10:01:00)", "XID 79", LINE, "compute-bound", "Jobs"
    places = [page.opening.index(text) for text in said]
    assert places == sorted(places)
    assert page.data["first"] == 2
    assert page.data["views"][2]["lanes"][0]["events"][0][2].startswith("GPU 5: XID 79")


def test_a_chosen_label_or_phase_has_its_own_causes_in_a_report_and_a_comparison():
    run = Run("run", labelled(starved_timeline(), ("early", 0, 19), ("late", 21, 60)))
    for page in (Read(report_page(run)), Read(comparison_page(Comparison(run, run)))):
        early, late = map(page.summary, page.data["runs"][0]["labels"])
        assert (LINE in early, LINE in late, LINE in page.opening) == (False, True, True)
        assert "Time 39s" in late
        phases = [page.summary(it["lanes"][0]["phases"][0]) for it in page.data["views"]]
        assert [LINE in it for it in phases] == [False, False, True, False]
    assert "Label late in A" in late
    assert "Label late in B" in late


def test_the_phase_in_which_a_job_hung_is_not_advised_a_bigger_batch():
    page = Read(report_page(Run("run", load(CAPTURES / "h200/hung-collective.gpd").timeline)))
    _, working, stuck = map(page.summary, page.data["views"][0]["lanes"][0]["phases"])
    assert ("hung" in working, "hung" in stuck, "batch" in stuck) == (False, True, False)


def test_a_label_that_comes_too_often_for_a_summary_each_time_is_summed_up_whole():
    steps = [("step", n / 2, n / 2 + 0.2 + n / 1000) for n in range(110)]
    page = Read(
        report_page(Run("run", labelled(make_timeline({"gpu_util_pct": [9] * 60}), *steps)))
    )
    shortest, *_, longest = map(page.summary, page.data["runs"][0]["labels"])
    assert shortest.startswith("Label step, all 110 times")
    assert longest.startswith("Label step 0:54")


def test_several_hosts_are_one_report_with_a_view_of_each_gpu():
    hosts = {"a": busy_timeline(2, 30), "b": make_timeline({"gpu_util_pct": [7] * 30})}
    run = run_of("cluster", Recording(hosts))
    page = Read(report_page(run))
    assert [it["name"] for it in page.data["views"]] == ["a GPU 0", "a GPU 1", "b GPU 0"]
    last = page.data["views"][-1]
    line = page.data["hosts"][last["hosts"][0]]["lines"][last["charts"][0]["lines"][0]["key"]]
    assert {it / line["scale"] for it in line["y"]} == {7}
    assert "Hosts Host GPUs" in page.opening
    assert "Host by host" in words(Read(comparison_page(Comparison(run, run))).markup)


def test_a_faulty_gpus_card_says_so_and_a_desktops_report_leads_with_how_many_fit():
    assert "GPU 5 fault While it" in Read(report_page(Run("run", busy_timeline(6, 30)))).opening
    page = Read(report_page(Run("run", desktop("NVIDIA A40-4Q"))))
    opening = page.opening
    assert "Encoder" in page.markup.partition("Share of time")[2].partition("</section>")[0]
    assert opening.index("12 such users fit on one A40") < opening.index("GPU 0")
    assert "kernel profiler" not in opening


def test_events_of_one_moment_each_lead_to_their_own_gpu():
    run = run_of("cluster", Recording({it: busy_timeline(6, 30) for it in "ab"}))
    events = Read(report_page(run)).markup.partition("<h2>Events")[2].partition("</section>")[0]
    assert re.findall(r'data-of="(\d+)"', events) == ["5", "11"]
    marked = Run("run", labelled(busy_timeline(6, 30), ("saved", 15, 15)))
    rows = re.findall("<tr.*?</tr>", Read(report_page(marked)).markup)
    assert ["danger" in it for it in rows if ">saved<" in it or ">xid<" in it] == [False, True]


def test_the_dashboards_graphs_mark_another_gpus_fault():
    state = dashboard(busy_timeline(6, 30))
    (event,) = state["view"]["lanes"][0]["events"]
    assert (state["gpu"], event[0], event[2][:13]) == ("0", 15, "GPU 5: XID 79")


def test_a_report_of_one_label_says_so_and_explains_its_words(gputui):
    path = CAPTURES / "h100/nine-loads.gpd"
    one = Read(gputui("report", path, "--label", "memory-copy", "-o", "-")[1].encode())
    assert 'only the label "memory-copy"' in one.opening
    whole = Read(report_page(Run("run", training()))).opening
    for text in ("(in 80% of the range)", "The range is the 1m40s", "streaming multiprocessors"):
        assert text in whole


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the time zone cannot be set")
def test_the_graphs_clock_follows_a_change_to_summer_time(monkeypatch):
    timeline = make_timeline({"gpu_util_pct": [5] * 4}, interval=3600)
    with monkeypatch.context() as patched:
        change = time.gmtime(START + 7200)
        patched.setenv("TZ", f"AAA0BBB,J{change.tm_yday}/{change.tm_hour},J300")
        time.tzset()
        zones = Read(report_page(Run("run", timeline))).data["runs"][0]["zones"]
    time.tzset()
    assert zones == [[0, 0], [7200, 3600]]


@pytest.mark.parametrize(
    ("usual", "latest", "state"),
    [
        ((100, 95), (100, 95), "compute-bound"),
        ((100, 95), (20, 15), "changing"),
        ((30, 28), (0, 0), "host-bound"),
        ((30, 28), (100, 50), "changing"),
    ],
)
def test_the_dashboard_shows_no_verdict_that_its_own_row_contradicts(usual, latest, state):
    busy, sms = ([a] * 30 + [b] for a, b in zip(usual, latest, strict=True))
    columns = {"gpu_util_pct": busy, "sm_active_pct": sms, "tensor_active_pct": sms}
    panels = dashboard(
        make_timeline(columns | {"dram_bw_pct": [9] * 31, "mem_used_mib": [9e3] * 31})
    )["panels"]
    assert f"{state} {latest[0]}%" in words(panels["gpus"])
    assert words(panels["verdict"]).startswith(f"Now {state}")


def test_the_dashboard_names_each_gpus_job_and_what_to_do_about_a_fault():
    state = dashboard(labelled(busy_timeline(), ("epoch 7", 200, 260)))
    panels = {name: words(it) for name, it in state["panels"].items()}
    assert "held idle for at least 4m59s user2 ipykernel" in panels["gpus"]
    assert panels["faults"].endswith("fallen off the bus, at 10:02:30. Restart the machine.")
    assert "critical GPU 5: XID 79" in panels["health"]
    assert "GPU 0, 1, 2, 3, 4, 6, 7:" in panels["health"]  # A phone may break it at a space.
    assert "48211 user1 0,1" in panels["jobs"]
    assert panels["labels"].endswith("epoch 7 10:03:20 1m")


def test_a_lost_gpu_names_the_job_that_it_last_ran():
    timeline = make_timeline({"gpu_util_pct": [90] * 9, STATE: [0] * 5 + [State.LOST.value] * 4})
    usage = Usage(Process(7, "user1", "python train.py"), "GPU-0", 900, 90)
    timeline.add(Page(START, lambda: [Snapshot(START, (usage,)), Snapshot(START + 5, ())]))
    assert "lost last ran user1 train.py" in words(dashboard(timeline)["panels"]["gpus"])


def test_the_dashboard_calls_a_stuck_collective_hung():
    whole = load(CAPTURES / "h200/hung-collective.gpd").timeline
    hung = whole.excerpt(whole.rows(Span(whole.origin, whole.origin + 22)))
    hung.processes = whole.processes
    panels = dashboard(hung)["panels"]
    assert words(panels["verdict"]).startswith("Now hung")
    assert "bigger batch" not in panels["verdict"]


def test_a_live_gpu_without_gpm_is_no_recording():
    timeline = make_timeline({"gpu_util_pct": [100] * 9, "mem_util_pct": [90] * 9})
    verdict = words(dashboard(timeline)["panels"]["verdict"])
    assert ("An estimate" in verdict, "recording" in verdict) == (True, False)


def test_paused_graphs_keep_their_range_while_it_is_kept():
    def state(start, end):
        return client.get(f"/dashboard/state?last=1m&from={start}&to={end}").json

    client = client_of(make_timeline({"gpu_util_pct": range(100)}))
    paused = state(START + 10, START + 12)
    assert (paused["range"], paused["hosts"][0]["x"]) == ([START + 10, START + 12], [*range(8, 15)])
    assert state(START - 20, START - 10)["range"] == [START + 39, START + 99]
    for start, end in (("x", 1), (2, 1), (0, "inf"), ("nan", 1), ("", 1)):
        assert "the earlier first" in state(start, end)["error"]
