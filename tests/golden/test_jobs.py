"""Jobs in files and streams. v1-jobs.gpd opens for ever: never write it anew."""

import hashlib
import random
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from gputui.analysis.jobs import jobs_at, jobs_within
from gputui.exporters.anonymise import anonymised
from gputui.gpd.encoder import Encoder
from gputui.gpd.frames.jobs import JobPacker, decode_job_page
from gputui.gpd.framing import SIGNATURE, Kind, Scanner, deflate, pack
from gputui.hosts.streams import GpdStream
from gputui.importers.loading import load
from gputui.model.jobs import Activity, Job, JobLog, JobSnapshot
from gputui.model.processes import Process, Snapshot, Usage, Workload
from gputui.model.timeline import Span
from gputui.web.privacy import for_page
from tests.gpd.building import SYSTEM, steady_sample, taken_in
from tests.support.fuzzing import with_a_value_replaced
from tests.support.jobs import busy_timeline
from tests.support.timelines import START, exported

GOLDEN = Path(__file__).with_name("v1-jobs.gpd")
SLURM = Workload("slurm", "48211")
COMMAND = "python train.py --data secret-set"
JOB = Job("48211", "user1", "train.py", COMMAND, SLURM, 70, START - 60, "/home/user1/x", 8.0, 4096)
RANK = Process(70, "user1", COMMAND, START - 60, SLURM, parent=1)
MAIN = Activity(RANK, JOB, "rank 0", "R", 40, None, 5200)
WORKER = Activity(replace(RANK, pid=71, parent=70), JOB, "loader worker", "D", 4, 98, 4100, 2100)
USAGE = Usage(replace(RANK, parent=None), "GPU-0", 900, 80, "both", 30, 2, None)
SNAPSHOTS = [
    JobSnapshot(START, (MAIN,)),
    JobSnapshot(START + 1, (MAIN._replace(cpu_pct=103), WORKER)),
    JobSnapshot(START + 2, (WORKER,)),
    JobSnapshot(START + 3, ()),
]


def stream(snapshots, *, loose):
    encoder, data = Encoder(), SIGNATURE
    encoder.add(SYSTEM)
    for snapshot in snapshots:
        encoder.add(Snapshot(snapshot.time, (USAGE,) * bool(snapshot.activities)))
        encoder.add(snapshot)
        encoder.add(steady_sample(5)._replace(time=snapshot.time))
        data += encoder.flush() if loose else b""
    return data + encoder.finish()


def opened(folder, data):
    (path := folder / "jobs.gpd").write_bytes(data)
    return load(path)


def stored(timeline):
    return list(timeline.jobs.between(0, 2 * START))


def changing(count):
    dice, running, snapshots = random.Random(0), {}, []
    for second in range(count):
        pid = dice.randrange(70, 90)
        if not running.pop(pid, None):
            job = replace(JOB, id=str(pid % 3))
            running[pid] = WORKER._replace(process=replace(RANK, pid=pid), job=job)
        running |= {k: it._replace(cpu_pct=dice.randrange(3)) for k, it in running.items()}
        snapshots.append(JobSnapshot(START + second, tuple(running[k] for k in sorted(running))))
    return snapshots


def test_the_file_is_unchanged():
    digest = "45dcb5e21ef99d55ffb4b954b872555702f8a3f24f768ff5000fc09bccd76ac7"
    assert hashlib.sha256(GOLDEN.read_bytes()).hexdigest() == digest


def test_it_holds_these_jobs():
    timeline = load(GOLDEN).timeline
    assert (stored(timeline), timeline.warnings) == (SNAPSHOTS, [])
    assert timeline.processes.at(START) == (USAGE,)
    (job,) = jobs_within(timeline, timeline.span)
    assert (job.job, job.first_seen, job.ended, job.ram_mib) == (JOB, START, START + 3, 7200)


@pytest.mark.parametrize("loose", [True, False])
def test_changes_read_back_in_any_order_and_after_a_trim(tmp_path, loose):
    snapshots = changing(200)
    log = opened(tmp_path, stream(snapshots, loose=loose)).timeline.jobs
    shuffled = random.Random(1).sample(snapshots, 200)
    assert [log.at(it.time) for it in shuffled] == shuffled
    log.trim(START + 100)
    assert (log.at(START), log.copy().at(START + 100)) == (None, snapshots[100])


def log_of(frames):
    found = (it for it in Scanner().feed(SIGNATURE + b"".join(frames)) if it.kind == Kind.JOBS)
    return JobLog([decode_job_page(it.fields(), pytest.fail) for it in found])


def test_small_frames_follow_repacked_ones_and_a_lost_one_spoils_only_its_chain():
    snapshots, loose, dense = changing(50), JobPacker(), JobPacker()
    small = [loose.add(it) + loose.flush() for it in snapshots]
    packed = [*map(dense.add, snapshots[:10]), dense.flush()]
    assert list(log_of(packed + small[10:]).between(0, 2 * START)) == snapshots
    left = list(log_of(small[:5] + small[6:]).between(0, 2 * START))
    assert left == snapshots[:5] + snapshots[31:]


def test_the_start_of_a_page_reads_the_same_without_the_rest_of_it():
    snapshots, packer = changing(200), JobPacker()
    snapshots[65] = snapshots[65]._replace(time=snapshots[64].time)
    frames = [*map(packer.add, snapshots), packer.flush()]
    starts = [page.start for page in log_of(frames).pages]
    assert [log_of(frames).at(it) for it in starts] == [snapshots[n] for n in (0, 65, 128, 192)]


@pytest.mark.parametrize(
    "entry",
    [3, [0, [[70]], []], [0, [], [70]], [-1, [], []], [0, [[70, "R", 1, "x", 1, 1, 0, 0, ""]], []]],
)
def test_a_bad_page_is_damage(entry):
    body, damage = {"processes": [{"pid": 70}], "jobs": [{"id": "1"}], "lists": [entry]}, []
    page = decode_job_page({"start": 1, "body": deflate(pack(body))}, lambda: damage.append(1))
    assert (page.opening(), page.load(()), damage) == ((), (), [1])


def test_an_excerpt_begins_with_what_was_running(tmp_path):
    data = exported(load(GOLDEN), spans=[Span(START + 1.5, START + 3)])
    expected = [SNAPSHOTS[1]._replace(time=START + 1.5), *SNAPSHOTS[2:]]
    assert stored(opened(tmp_path, data).timeline) == expected


def test_an_anonymous_copy_keeps_figures_and_no_names(tmp_path):
    copy = stored(opened(tmp_path, exported(anonymised(load(GOLDEN)))).timeline)
    assert [it[2:] for it in copy[1].activities] == [it[2:] for it in SNAPSHOTS[1].activities]
    assert not any(word in repr(copy) for word in ("user1", "train", "48211", "slurm", "home"))


@pytest.mark.parametrize("with_jobs", [True, False])
def test_a_page_shows_the_jobs_of_others_by_program_only(with_jobs):
    timeline = for_page(busy_timeline(rows=2, with_jobs=with_jobs), keeps_own=False)
    state = jobs_at(timeline, START)[0]
    assert (state.job.command, state.job.folder) == ("pretrain.py", None)
    assert not any("8b.yaml" in member.process.description for member in state.members)


def test_another_hosts_jobs_are_relayed_within_bounds():
    evil = replace(JOB, id="\x1b[2J" * 999, command="a --token abc", own=True)
    snapshots = [*SNAPSHOTS[:2], JobSnapshot(START + 2, (MAIN._replace(job=evil),))]
    reports = GpdStream().feed(stream(snapshots, loose=True))
    *same, (last,) = (it.activities for it in taken_in(reports) if isinstance(it, JobSnapshot))
    assert same == [it.activities for it in SNAPSHOTS[:2]]
    assert (last.job.command, last.job.own, "\x1b" in last.job.id) == (
        "a --token ***",
        False,
        False,
    )
    assert len(last.job.id) < 999


def test_joined_files_keep_the_jobs_of_each(tmp_path):
    snapshots = changing(20)
    data = stream(snapshots[10:], loose=True) + stream(snapshots[:10], loose=False)
    assert stored(opened(tmp_path, data).timeline) == snapshots


def test_secrets_that_an_older_recorder_missed_are_masked_on_opening(tmp_path):
    command = "a --token abc"
    old = Activity(replace(RANK, command=command), replace(JOB, command=command))
    (snapshot,) = stored(
        opened(tmp_path, stream([JobSnapshot(START, (old,))], loose=True)).timeline
    )
    assert (repr(snapshot).count("--token ***"), "abc" in repr(snapshot)) == (2, False)


def test_a_page_with_any_value_replaced_is_read_or_called_damaged():
    packer = JobPacker()
    (found,) = Scanner().feed(SIGNATURE + b"".join([*map(packer.add, SNAPSHOTS), packer.flush()]))
    dice, outcomes = random.Random(0), set()
    for _ in range(500):
        damage, timeline = [], busy_timeline(1, 1, with_jobs=False)
        fields = with_a_value_replaced(dice, found.fields())
        timeline.add(decode_job_page(fields, partial(damage.append, 1)))
        outcomes.add((len(jobs_at(timeline, START + 1)) > 1, bool(damage)))
    assert {(True, False), (False, True)} <= outcomes
    assert (True, True) not in outcomes
