"""Jobs over time, and whether a GPU is taken."""

from dataclasses import replace

import numpy as np
import pytest

from gputui.analysis.job_history import job_history
from gputui.analysis.jobs import JobFilter, jobs_at, jobs_within, short_command
from gputui.analysis.occupancy import allocatable, is_free, occupancy
from gputui.importers.loading import load
from gputui.model.annotations import XID, Event
from gputui.model.jobs import Activity, Job, JobSnapshot
from gputui.model.processes import Page, Process, Snapshot, Usage
from gputui.model.system import Gpu
from gputui.model.timeline import Span
from gputui.reports.run import Run
from gputui.reports.run.json import report_document
from tests.support.jobs import FIRST_PID, add_jobs, busy_timeline
from tests.support.timelines import START, described, make_timeline, save

TRAIN = Process(7, "a", "python train.py", START - 9000)
XORG = Usage(Process(8, "root", "/usr/lib/xorg/Xorg vt2"), "GPU-0", 300, None, "graphics")
BROWSER = Usage(Process(9, "a", "firefox"), "GPU-0", 200, 1, "graphics")
HOLDER = Usage(TRAIN, "GPU-0", 9000, None)


def listing(timeline, lists):
    snapshots = [Snapshot(START + second, tuple(usages)) for second, usages in lists.items()]
    timeline.add(Page(snapshots[0].time, lambda: snapshots))
    return timeline


def one_gpu(load, memory, *usages, **options):
    columns = {"gpu_util_pct": load, "mem_used_mib": np.broadcast_to(memory, len(load))}
    return listing(make_timeline(columns, **options), {0: usages})


def use(timeline, row=-1, place=0):
    gpu, row = timeline.system.gpus[place], row % len(timeline)
    found, moment = occupancy(timeline, gpu, row), float(timeline.times[row])
    assert bool(is_free(timeline, gpu, moment, timeline.readings(row))) == (found.state == "free")
    return found.text(moment)


@pytest.mark.parametrize(
    ("load", "memory", "usages", "expected"),
    [
        (0, 1, [], "free"),
        (20, 600, [XORG, BROWSER], "free"),
        (95, 600, [XORG], "working"),
        (0, 9300, [XORG, HOLDER], "held idle for at least 9s"),
        (0, 9300, [XORG], "held idle for at least 9s"),
        (0, 9000, [], "held idle for at least 9s"),
        (60, 1, [], "working"),
        (3, 9000, [HOLDER], "working"),
    ],
)
def test_what_takes_a_gpu(load, memory, usages, expected):
    assert use(one_gpu([load] * 10, memory, *usages)) == expected


@pytest.mark.parametrize(
    ("command", "kind", "expected"),
    [
        ("python muttering.py", None, "working"),
        ("python kwin", "both", "working"),
        ("bash gamescope", "graphics", "working"),
        ("./kwinner", "both", "working"),
        ("./sway", "compute", "working"),
        ("/usr/bin/kwin_wayland --xwayland", "graphics", "free"),
        ("/usr/libexec/mutter-x11-frames", None, "free"),
        ("C:\\Windows\\System32\\dwm.exe", "both", "free"),
    ],
)
def test_only_a_display_servers_own_executable_is_a_desktop(command, kind, expected):
    usage = Usage(Process(5, "a", command), "GPU-0", 9000, 100, kind)
    assert use(one_gpu([100] * 10, 9000, usage)) == expected


def test_a_gpu_has_the_jobs_of_the_lists_that_have_come():
    timeline = one_gpu([90] * 5, 9000, HOLDER)

    def jobs():
        return [it.job.id for it in occupancy(timeline, timeline.system.gpus[0], 4).jobs]

    assert jobs() == ["7"]
    listing(timeline, {4: [BROWSER, HOLDER]})
    assert jobs() == ["9", "7"]
    add_jobs(timeline, [JobSnapshot(START + 4, (Activity(TRAIN, Job("5"), state="R"),))])
    assert jobs() == ["5", "9"]


def test_a_pause_is_work_and_a_long_one_is_timed_in_any_order_of_asking():
    timeline = one_gpu([0] * 5 + [90] * 5 + [0] * 3000, 9000, HOLDER)
    expected = {3009: "held idle for 50m", 30: "working", 4: "held idle for at least 4s"}
    expected |= {129: "held idle for 2m", 189: "held idle for 3m"}
    assert {row: use(timeline, row) for row in expected} == expected


def test_idle_time_counts_from_an_allocation_and_not_across_a_gap():
    assert use(one_gpu([0] * 200, [1] * 79 + [9000] * 121, HOLDER)) == "held idle for 2m"
    times = [*range(10), *range(5000, 5121)]
    assert use(one_gpu([0] * 131, 9000, HOLDER, times=times)) == "held idle for at least 2m"


def test_a_serious_xid_is_a_fault_until_the_gpu_works_again():
    timeline = one_gpu([0] * 200 + [90] * 5 + [0] * 5, 1)
    timeline.add(Event(START + 5, XID, "a program's", "GPU-0", 31))
    timeline.add(Event(START + 10, XID, "uncontained", "GPU-0", 95))
    states = [use(timeline, row) for row in (7, 10, 199, 201, 209)]
    assert states == ["free", "fault", "fault", "working", "free"]


def test_a_gpu_without_readings_is_not_called_free():
    assert use(make_timeline({"temp_c": [30, 30]})) == "unknown"


def test_one_busy_sm_is_work_where_there_is_no_utilisation():
    columns = {"sm_active_pct": [0.8] * 100 + [0] * 100, "mem_used_mib": [9000] * 200}
    timeline = listing(make_timeline(columns), {0: [HOLDER]})

    assert use(timeline, 99) == "working"
    assert use(timeline) == "held idle for 1m40s"


def test_instances_count_in_place_of_their_gpu():
    timeline = make_timeline({"mem_used_mib": [[9000], [9000], [10]]}, gpus=3)
    described(timeline, {}, {"index": 0, "instance": 0}, {"index": 0, "instance": 1})
    listing(timeline, {0: [HOLDER._replace(gpu="GPU-1")]})
    assert [use(timeline, place=place) for place in range(3)] == ["working", "working", "free"]
    assert [it.key for it in allocatable([*timeline.system.gpus, Gpu("b", 1)])] == [
        "GPU-1",
        "GPU-2",
        "b",
    ]


def test_a_job_adds_up_its_tree_and_counts_shared_pages_once():
    timeline = busy_timeline(rows=3)
    job = jobs_at(timeline, START)[0]
    assert (job.job.id, job.gpus, job.mem_used_mib) == ("48211", ("GPU-0", "GPU-1"), 124800)
    assert job.ram_mib == 400 + 2 * 5200 + 8 * (4100 - 2100)
    assert [member.depth for member in job.members] == [0, *[1, 2, 2, 2, 2] * 2]


def test_filters_choose_whole_jobs():
    def chosen(**parts):
        return [it.job.id for it in jobs_at(busy_timeline(rows=3), START, JobFilter(**parts))]

    assert chosen(users={"user1"}) == chosen(pids={FIRST_PID + 11}) == ["48211"]
    assert chosen(users={"user2"}, pids={FIRST_PID + 11}) == []


def test_plain_lists_give_jobs_with_ends_and_peaks():
    def on_all(mib):
        return [Usage(TRAIN, f"GPU-{n}", mib, 50) for n in range(8)]

    again = Usage(replace(TRAIN, started=START + 899), "GPU-0", 1, 1)
    lists = {1: [], 10: on_all(100), 301: on_all(900), 302: on_all(100), 600: [], 900: [again]}
    timeline = listing(make_timeline({"gpu_util_pct": [0] * 1000}, gpus=8), lists)
    assert (jobs_at(timeline, START), jobs_at(timeline, START + 1)) == (None, [])
    first, _ = jobs_within(timeline, timeline.span)
    assert (first.gpu_util_pct, first.mem_used_mib, first.cpu_pct) == (50, 7200, None)
    memory = job_history(timeline, "7", timeline.span, 5).mem_used_mib
    assert memory[:4].tolist() == pytest.approx([800, 7200, 800, np.nan], nan_ok=True)
    common = {"id": "7", "user": "a", "name": "train.py", "exit": None}
    jobs = report_document(Run("run", timeline))["jobs"]
    assert [{key: job[key] for key in (*common, "gpus", "start_s", "end_s")} for job in jobs] == [
        common | {"gpus": [*range(8)], "start_s": 10, "end_s": 600},
        common | {"gpus": [0], "start_s": 900, "end_s": None},
    ]


@pytest.mark.parametrize(
    ("command", "short"),
    [
        ("/env/bin/python3 -u /src/train.py --config a/b.yaml", "train.py --config a/b.yaml"),
        ("python -m vllm.entrypoints.api --port 1", "vllm.entrypoints.api --port 1"),
        ("/env/bin/python -m ipykernel_launcher -f /run/k.json", "ipykernel"),
        ("/env/bin/python -c pass", "python -c pass"),
        ("/usr/bin/ffmpeg -i a", "ffmpeg -i a"),
        (None, ""),
    ],
)
def test_short_commands(command, short):
    assert short_command(command) == short


def test_a_range_keeps_the_workers_that_ended_before_their_job():
    workers = [Process(pid, "a", "python train.py", START, parent=7) for pid in (11, 12)]

    def snapshot(second, *processes):
        family = (Activity(it, Job("5"), state="R", threads=second) for it in processes)
        return JobSnapshot(START + second, tuple(family))

    snapshots = [snapshot(0, TRAIN), *(snapshot(n, TRAIN, *workers) for n in (1, 2))]
    timeline = add_jobs(one_gpu([90] * 5, 9000, HOLDER), [*snapshots, snapshot(3, TRAIN)])
    (job,) = jobs_within(timeline, timeline.span)
    assert [(it.process.pid, it.threads) for it in job.members] == [(7, 2), (11, 2), (12, 2)]


def test_a_process_that_is_listed_before_its_job_is_known_makes_no_second_job():
    known = JobSnapshot(START + 1, (Activity(TRAIN, Job("5"), state="R"),))
    timeline = add_jobs(one_gpu([90] * 5, 9000, HOLDER), [known])
    assert [it.job.id for it in jobs_within(timeline, timeline.span)] == ["5"]


@pytest.mark.parametrize("seconds", [9_000, 30_000])
def test_a_long_file_gives_the_same_jobs_as_its_lists_in_memory(tmp_path, seconds):
    """A file's pages are skimmed and outlined. A brief peak and a brief job must survive that."""
    timeline = make_timeline({"gpu_util_pct": np.full(seconds, 50.0)})
    key, main, brief = timeline.system.gpus[0].key, Process(1, command="a"), Process(2, command="b")
    lists = [
        Snapshot(
            moment,
            (
                Usage(main, key, 9000 if n == 777 else 100 + n % 50, n % 100, "compute", 1, 0, 0),
                *[Usage(brief, key, 5, 1)] * (1200 <= n < 1203),
            ),
        )
        for n, moment in enumerate(timeline.times[::5].tolist())
    ]
    timeline.add(Page(lists[0].time, lambda: lists))
    stored = load(save(timeline, tmp_path / "long.gpd")).timeline
    assert len(stored.processes.pages) > 4
    for span in (timeline.span, Span(timeline.span.start + 700, timeline.span.end - 900)) * 2:
        found = jobs_within(stored, span, exact=True)
        assert found == jobs_within(timeline, span, exact=True)
        assert [it.mem_used_mib for it in found] == [9000, 5]


def test_browsing_finds_the_same_jobs_whatever_was_read_before(tmp_path):
    timeline = make_timeline({"gpu_util_pct": np.full(4000, 50.0)})
    key, process = timeline.system.gpus[0].key, Process(1, command="a")
    lists = [
        Snapshot(moment, (Usage(process, key, 100 + (n == 77), 20 if n < 400 else 80),))
        for n, moment in enumerate(timeline.times[::5].tolist())
    ]
    timeline.add(Page(lists[0].time, lambda: lists))
    stored = load(save(timeline, tmp_path / "run.gpd")).timeline
    for start, end, mean in (0, 3999, 50), (1000, 2500, 40), (1500, 3999, 68), (0, 3999, 50):
        span = Span(START + start, START + end)
        (found,) = jobs_within(stored, span, browsing=True)
        assert [found] == jobs_within(timeline.frozen(), span, browsing=True)
        assert found.gpu_util_pct == pytest.approx(mean, abs=0.5)
        assert found.mem_used_mib == 100 + (start == 0)
    later = Snapshot(START + 3990, ())
    stored.add(Page(later.time, lambda: [later]))
    assert jobs_within(stored, stored.span, browsing=True)[0].ended == later.time
