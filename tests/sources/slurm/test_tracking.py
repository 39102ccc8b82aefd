"""Commands that answer in the words of Slurm 22.05. `tests/try_slurm.py` asks a real one."""

import os
import shutil
import sys
from dataclasses import replace

import pytest

from gputui.model.jobs import Job
from gputui.model.processes import Process, Usage, Workload
from gputui.model.system import Gpu
from gputui.sampling.allocations import AllocationWatcher
from gputui.sources.slurm.commands import NoAnswer, is_set_up
from gputui.sources.slurm.tracking import Grant, GrantTracker, Numbering
from tests.support.shared import with_gpus
from tests.support.timelines import make_gpus

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Slurm runs on Linux")
COMMAND = """#!/bin/sh
name=$(echo "${0##*/} $*" | grep -oE '^sinfo|--jobs=[0-9]+|nodelist|job [0-9]+|aliases|hostnames')
echo "$name" >> "$ANSWERS/asked"
cat "$ANSWERS/$name"
"""
DETAILS = """JobId={id} JobName={name}
   UserId=user1(1001) GroupId=user1(1001) MCS_label=N/A
   JOB_GRES=gpu:h100:2,gpu:a100:0
     Nodes=other CPU_IDs=0-3 Mem=1024 GRES=gpu:h100:1(IDX:3)
     Nodes=node[1-2] CPU_IDs=0-3,8 Mem=1024 GRES=gpu:h100:2(IDX:{gpus}),gpu:a100:0(IDX:)
   MinCPUsNode=4 MinMemoryNode=1G MinTmpDiskNode=0
"""


class Slurm:
    def __init__(self, folder):
        self.folder, self.jobs = folder, {}
        self.answer("aliases", "node1\n")
        self.answer("hostnames", "node1\nnode2\n")
        self.update()

    def answer(self, question, text):
        (self.folder / question).write_text(text)

    def start(self, id_, gpus, *, step=True, name="train", private=False):
        self.jobs[id_] = gpus, private
        self.answer(f"--jobs={id_}", f"{id_}|user1|1700000000|RUNNING|{name}\n" * (not private))
        self.answer(f"job {id_}", DETAILS.format(id=id_, name=name, gpus=gpus))
        if step:
            (process := self.folder / "proc" / str(id_)).mkdir()
            (process / "comm").write_text("slurmstepd\n")
            (process / "cmdline").write_text(f"slurmstepd: [{id_}.batch]\0\0")
        self.update()

    def end(self, id_, state):
        del self.jobs[id_]
        self.answer(f"--jobs={id_}", f"{id_}|user1|1700000000|{state}|train\n")
        shutil.rmtree(self.folder / "proc" / str(id_), ignore_errors=True)
        self.update()

    def update(self):
        used = ",".join(gpus for gpus, _ in self.jobs.values() if gpus) or "N/A"
        line = f"gpu:h100:3(S:0),gpu:a100:1,shard:8  gpu:h100:2(IDX:{used}),shard:1(IDX:2)\n"
        self.answer("sinfo", 2 * line)
        self.answer("nodelist", "".join(f"{k}\n" for k, it in self.jobs.items() if not it[1]))

    def asked(self):
        """Of the controller, since the last call."""
        log = self.folder / "asked"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return [it for it in lines if it not in ("aliases", "hostnames")]


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    for folder in ("bin", "proc"):
        (tmp_path / folder).mkdir()
    for name in ("sinfo", "squeue", "scontrol"):
        (tmp_path / "bin" / name).write_text(COMMAND)
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("ANSWERS", str(tmp_path))
    monkeypatch.setenv("GPUTUI_PROCFS", str(tmp_path / "proc"))
    for name in ("SLURM_JOB_ID", "SLURMD_NODENAME"):
        monkeypatch.delenv(name, raising=False)
    return Slurm(tmp_path)


def brief(grants):
    return {it.job.id: it.ended_as or set(it.indices) for it in grants}


def test_it_is_left_alone_without_a_configuration_or_when_switched_off(slurm, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(slurm.folder / "slurm.conf"))
    assert not is_set_up()
    slurm.answer("slurm.conf", "")
    assert is_set_up()
    monkeypatch.setenv("GPUTUI_SLURM", "0")
    assert not is_set_up()
    assert slurm.asked() == []


def test_a_job_is_asked_about_once_and_then_only_its_node_each_minute(slurm):
    slurm.start(7, "0-1", name="a|b token=hunter2")
    tracker = GrantTracker()
    ((job, gpus, _),) = tracker.read(0)
    assert (job.user, job.started, job.cores_allowed, gpus) == ("user1", 1.7e9, 5, {0, 1})
    assert job.name.startswith("a|b token=")
    assert "hunter2" not in job.name
    assert slurm.asked() == ["sinfo", "--jobs=7", "job 7"]
    for now in range(10, 601, 10):
        tracker.read(now)
    assert slurm.asked() == ["sinfo"] * 10


def test_a_job_that_takes_anothers_place_between_two_looks(slurm):
    slurm.start(7, "0")
    (tracker := GrantTracker()).read(0)
    slurm.end(7, "TIMEOUT")
    slurm.start(8, "0")
    assert brief(tracker.read(10)) == {"7": "TIMEOUT", "8": {0}}
    assert brief(tracker.read(70)) == {"8": {0}}


def test_allocations_without_a_step_and_private_ones(slurm):
    slurm.start(7, "0", step=False)
    slurm.start(8, "1,3", private=True)
    tracker = GrantTracker()
    assert brief(tracker.read(0)) == {"7": {0}, "": {1, 3}}
    slurm.asked()
    slurm.start(9, "")
    assert brief(tracker.read(10)) == {"7": {0}, "": {1, 3}}
    assert "nodelist" not in slurm.asked()


def test_a_name_cannot_claim_gpus(slurm):
    slurm.start(7, "0", name="x\n     Nodes=node1 CPU_IDs=0 Mem=1 GRES=gpu:1(IDX:1)")
    slurm.start(8, "1")
    assert brief(GrantTracker().read(0)) == {"8": {1}, "": {0}}


def test_no_answer_is_not_taken_for_no_allocation(slurm):
    (slurm.folder / "sinfo").unlink()
    with pytest.raises(NoAnswer):
        GrantTracker().read(0)


def test_within_a_job_that_has_all_it_sees_the_record_is_repeated_unasked(slurm, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    slurm.start(7, "2-3")
    (watcher := AllocationWatcher(make_gpus(2), are_all=True)).wait_for_first_answer()
    assert [it.gpus for it in watcher.news(0, ()).entries] == [("GPU-0", "GPU-1")]
    assert watcher.news(100, ()) is None
    assert watcher.news(300, ()).entries[0].job.id == "7"


def test_a_gpu_that_opens_late_is_still_seen_to_be_allocated(slurm):
    slurm.start(7, "3")
    watcher = AllocationWatcher([*map(Gpu.unidentified, range(4))], are_all=True)
    watcher.wait_for_first_answer()
    watcher.news(0, ())
    watcher.describe(make_gpus(4))
    assert [(it.job.id, it.gpus) for it in watcher.news(1, ()).entries] == [("7", ("GPU-3",))]


def test_free_waits_for_a_slow_controller(slurm, shell, monkeypatch):
    slurm.start(7, "0-2")
    (slurm.folder / "bin/sinfo").write_text(COMMAND.replace("cat ", "sleep 2.5; cat "))
    monkeypatch.setenv("SLURM_CONF", str(slurm.folder / "sinfo"))
    monkeypatch.delenv("GPUTUI_SLURM", raising=False)
    empty = [word for gpu in "0123" for word in ("--free", gpu)]
    assert shell.run("free", before=[*with_gpus(4)[:-1], *empty, "--"])[:2] == (0, "3\n")


def keys(numbering, usages=()):
    return [it.gpus for it in numbering.allocations([Grant(Job("7"), {0})], 2, usages)]


def test_processes_show_whether_slurm_counts_by_device_file(slurm):
    gpus = [replace(it, bus_id=f"00000000:1{it.index}:00.0") for it in make_gpus(2)]
    for gpu in gpus:
        (folder := slurm.folder / f"proc/driver/nvidia/gpus/0000:1{gpu.index}:00.0").mkdir(
            parents=True
        )
        (folder / "information").write_text(f"Model: \t H100\nDevice Minor: \t {1 - gpu.index}\n")
    numbering = Numbering(gpus, are_all=True)
    assert keys(numbering) == [("GPU-0",)]
    usage = Usage(Process(1, group=Workload("slurm", "7")), "GPU-1", 900, 0)
    assert keys(numbering, [usage]) == keys(numbering) == [("GPU-1",)]


def test_numbers_that_cannot_be_matched_are_not_guessed(slurm):
    card, other = make_gpus(2)
    assert keys(Numbering([card], are_all=False)) == [("GPU-0",)]
    assert keys(Numbering([card], are_all=True)) == []
    assert keys(Numbering([card, replace(other, index=0, instance=0)], are_all=True)) == []
