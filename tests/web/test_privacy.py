"""Whose arguments pages and routes show, and which faults they lead with."""

import json
from dataclasses import replace

import psutil
import pytest

from gputui.importers.loading import load
from gputui.model.allocations import Allocation, Allocations
from gputui.model.annotations import Event
from gputui.model.exits import Exit, Uncaught
from gputui.model.jobs import Job
from gputui.model.processes import Process, Snapshot, Usage
from gputui.reports.compare import Comparison
from gputui.reports.run import Run
from gputui.web.access import Access
from gputui.web.comparison_page import comparison_page
from gputui.web.privacy import for_page
from gputui.web.report_page import report_page
from gputui.web.routes import create_app
from gputui.web.served import ServedFile
from tests.gpd.building import encode, steady_records
from tests.support.jobs import FIRST_PID, ME
from tests.support.starved_job import starved_timeline
from tests.support.timelines import START, make_timeline, save
from tests.web.running import TOKEN

ROUTES = "/", "/gpu_metrics", "/history", "/metrics", "/dashboard/state?last=1m"


@pytest.fixture
def recording(tmp_path):
    mine = Process(1, psutil.Process().username(), "python mine.py --my-argument")
    theirs = Process(2, "someone-else", "/opt/venv/bin/python3 -u /srv/theirs.py --their-argument")
    usages = tuple(Usage(process, "GPU-0", 900, 50) for process in (mine, theirs))
    codes = 79, *[13] * 12
    events = (Event(START + n, "xid", f"XID {it}", "GPU-0", it) for n, it in enumerate(codes))
    path = tmp_path / "run.gpd"
    path.write_bytes(encode([*steady_records(20), Snapshot(START, usages), *events]))
    return path


def answers(path, token):
    served = ServedFile(load(path))
    client = create_app(served, Access("127.0.0.1", "127.0.0.1", token)).test_client()
    found = {it: client.get(it, headers={"Authorization": f"Bearer {token}"}) for it in ROUTES}
    assert {answer.status_code for answer in found.values()} == {200}
    return {route: answer.text for route, answer in found.items()}


def routes_with(text, found):
    return [route for route, body in found.items() if text in body]


def test_without_a_token_everyones_programs_are_shown_by_name(recording):
    found = answers(recording, None)
    assert routes_with("-argument", found) == routes_with("/srv", found) == []
    assert routes_with("theirs.py", found) == [ROUTES[0], ROUTES[1], ROUTES[4]]


def test_with_a_token_only_json_has_other_peoples_arguments(recording):
    found = answers(recording, TOKEN)
    assert routes_with("--their-argument", found) == ["/gpu_metrics"]
    assert routes_with("--my-argument", found) == [ROUTES[0], ROUTES[1], ROUTES[4]]


def test_the_name_of_a_slurm_job_that_runs_no_program_is_only_its_users(tmp_path):
    timeline = make_timeline({"gpu_util_pct": [0] * 20, "mem_used_mib": [0] * 20})
    timeline.add(Allocations(START, (Allocation(Job("7", ME, "merger-plan"), ("GPU-0",)),)))
    path = save(timeline, tmp_path / "run.gpd")
    assert routes_with("merger-plan", answers(path, TOKEN)) == [ROUTES[4]]
    assert routes_with("merger-plan", found := answers(path, None)) == []
    assert "job 7" in found[ROUTES[4]]


def test_a_written_page_has_only_ones_own_arguments(gputui, recording):
    page = gputui("report", recording, "-o", "-")[1]
    assert ("theirs.py" in page, "--my-argument" in page) == (True, True)
    for text in (page, gputui("compare", recording, recording, "-o", "-")[1]):
        assert "--their-argument" not in text


def test_harmless_faults_do_not_hide_a_serious_one(recording):
    found = answers(recording, None)
    (line,) = (
        it for it in found["/metrics"].splitlines() if it.startswith("gputui_gpu_recent_xid")
    )
    assert line.endswith(" 79.0")
    panels = json.loads(found[ROUTES[4]])["panels"]
    assert all("XID 79" in panels[it] for it in ("faults", "health", "events"))


@pytest.mark.parametrize(
    ("user", "keeps_own", "is_shown"),
    [(ME, True, True), (ME, False, False), ("other", True, False)],
)
def test_source_lines_and_exception_texts_are_only_ones_own(user, keeps_own, is_shown):
    timeline = starved_timeline()
    timeline.processes = timeline.processes.rewritten(lambda it: replace(it, user=user))
    timeline.jobs = timeline.jobs.rewritten(
        lambda it: it.rewritten(lambda p: replace(p, user=user), lambda j: replace(j, user=user))
    )
    raised = Uncaught("KeyError", "patient 17", "/secret/model.py", 31, "forward", "rows[name]")
    exit_ = Exit(FIRST_PID + 1000, START - 840, "finetune.py", 1, exception=raised, own=True)
    timeline.add(Event.of_exit(START + 60, replace(exit_, user=user)))
    run = Run("run", for_page(timeline, keeps_own=keeps_own))
    private = "patient 17", "/secret/", "rows[name]", "np.clip(row * gain"
    for page in (report_page(run).decode(), comparison_page(Comparison(run, run)).decode()):
        assert [text in page for text in private] == [is_shown] * 4
        assert all(it in page for it in ("KeyError", "data.py:41 in __getitem__"))
