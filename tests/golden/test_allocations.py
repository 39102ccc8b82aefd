"""Allocations in files and streams. v1-allocations.gpd opens for ever: never write it anew."""

from pathlib import Path

from gputui.exporters.anonymise import anonymised
from gputui.gpd.encoder import Encoder
from gputui.gpd.framing import SIGNATURE
from gputui.hosts.streams import GpdStream
from gputui.importers.loading import load
from gputui.model.allocations import Allocation, Allocations
from gputui.model.jobs import Job
from gputui.model.processes import Workload
from gputui.model.timeline import Span
from tests.gpd.building import SYSTEM, steady_sample, taken_in
from tests.support.timelines import START, exported

GOLDEN = Path(__file__).with_name("v1-allocations.gpd")
LIMITS = {"started": START - 60, "cores_allowed": 8.0, "ram_allowed_mib": 4096}
JOB = Job("48211", "user1", "pretrain", workload=Workload("slurm", "48211"), **LIMITS)
PRIVATE = Job("", workload=Workload("slurm", ""))
RECORDS = [
    Allocations(START, (Allocation(JOB, ("GPU-0",)),)),
    Allocations(START + 2, (Allocation(PRIVATE, ("GPU-0",)), Allocation(JOB, (), "TIMEOUT"))),
    Allocations(START + 3, ()),
]


def stream():
    encoder, data = Encoder(), SIGNATURE
    encoder.add(SYSTEM)
    for second in range(4):
        for record in (it for it in RECORDS if it.time == START + second):
            encoder.add(record)
        encoder.add(steady_sample(5)._replace(time=START + second))
        data += encoder.flush()
    return data + encoder.finish()


def test_the_file_opens_whole():
    recording = load(GOLDEN)
    assert (recording.timeline.allocations.records, recording.warnings) == (RECORDS, [])


def test_an_excerpt_begins_with_those_in_force(tmp_path):
    (path := tmp_path / "x.gpd").write_bytes(
        exported(load(GOLDEN), "gpd", [Span(START + 1, START + 2)])
    )
    assert load(path).timeline.allocations.records == [
        RECORDS[0]._replace(time=START + 1),
        RECORDS[1],
    ]


def test_an_anonymised_copy_keeps_only_that_a_gpu_was_held():
    copy = anonymised(load(GOLDEN)).timeline
    ((job, gpus, _),) = copy.allocations.at(START)
    assert (job.id, job.user, job.name, gpus) == ("job1", None, None, (copy.system.gpus[0].key,))


def test_they_are_relayed_from_another_host():
    reports = list(GpdStream().feed(stream()))[:3]
    relayed = [it for it in taken_in(reports) if isinstance(it, Allocations)]
    assert [it.entries for it in relayed] == [RECORDS[0].entries]
