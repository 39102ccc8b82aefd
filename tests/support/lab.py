"""Timelines of a machine on which jobs come and go, as they are told."""

from dataclasses import dataclass, replace

import numpy as np

from gputui.model.allocations import REPEAT_EVERY_S, Allocation, Allocations
from gputui.model.annotations import Event
from gputui.model.exits import Exit
from gputui.model.jobs import Activity, Job, JobSnapshot
from gputui.model.processes import COMPUTE, Page, Process, Snapshot, Usage, Workload
from tests.support.jobs import add_jobs
from tests.support.timelines import START, make_timeline

SIZE_MIB, RESTING_W, W_PER_PCT = 80_000, 100, 6


@dataclass
class Stay:
    """A job, from the sample after `start` up to that at `end`. Times are seconds from START."""

    user: str
    gpus: tuple
    start: float
    end: float
    pid: int
    load: int = 90
    sms: float = 0.9
    """As a share of its load."""
    mib: int = 20_000
    rests: tuple = ()
    """Pairs of times."""
    name: str = "train.py"
    slurm: str | None = None
    allocated: tuple | None = None
    """The GPUs, the start and the end."""
    ended_as: str | None = None
    code: int | None = None
    cores: float | None = None
    cpu_pct: int = 100

    def load_at(self, moment):
        return 0 if any(first < moment <= last for first, last in self.rests) else self.load

    @property
    def job(self):
        workload = self.slurm and Workload("slurm", self.slurm)
        command = f"python {self.name} --data /private/set"
        known = self.user, self.name, command, workload, self.pid, START + self.start
        return Job(
            self.slurm or str(self.pid), *known, cores_allowed=self.cores and float(self.cores)
        )

    @property
    def process(self):
        job = self.job
        return Process(self.pid, self.user, job.command, job.started, job.workload)


def lab_timeline(stays, times, *, gpus=2, interval=1.0, host="trainer", with_jobs=True):
    """Without `with_jobs` it has only process lists, like a file of release 0.1.0."""
    load, sms, mib = np.zeros((3, gpus, len(times)))
    lists, snapshots = [], []
    for row, moment in enumerate(times):
        present = [it for it in stays if it.gpus and it.start < moment <= it.end]
        usages = []
        for stay in present:
            own = stay.load_at(moment)
            for gpu in stay.gpus:
                load[gpu, row] += own
                sms[gpu, row] += own * stay.sms
                mib[gpu, row] += stay.mib
                usages.append(Usage(stay.process, f"GPU-{gpu}", stay.mib, own, COMPUTE))
        if not lists or lists[-1].usages != tuple(usages):
            lists.append(Snapshot(START + moment, tuple(usages)))
        activities = (Activity(it.process, it.job, "", "R", 4, it.cpu_pct, 900) for it in present)
        snapshots.append(JobSnapshot(START + moment, tuple(activities)))
    load, sms = np.minimum(load, 100), np.minimum(sms, 100).round()
    columns = {"gpu_util_pct": load, "sm_active_pct": sms, "tensor_active_pct": (0.8 * sms).round()}
    columns |= {"mem_used_mib": mib, "mem_total_mib": mib * 0 + SIZE_MIB}
    columns |= {"power_w": RESTING_W + W_PER_PCT * load}
    timeline = make_timeline(columns, gpus=gpus, interval=interval, times=times)
    timeline.system = replace(timeline.system, host_name=host)
    timeline.add(Page(lists[0].time, lambda: lists))
    for stay in (it for it in stays if it.code is not None):
        exit_ = Exit(stay.pid, START + stay.start, stay.name).with_code(stay.code)
        timeline.add(Event.of_exit(START + stay.end + interval / 2, exit_))
    _allocate(timeline, [it for it in stays if it.allocated], times)
    return add_jobs(timeline, snapshots) if with_jobs else timeline


def _allocate(timeline, stays, times):
    told, running = Allocations(0, ()), []
    for moment in times:
        before, running = (
            running,
            [it for it in stays if it.allocated[1] < moment <= it.allocated[2]],
        )
        entries = [
            Allocation(_as_slurm_has_it(it), tuple(f"GPU-{gpu}" for gpu in it.allocated[0]))
            for it in running
        ]
        ended = [it for it in before if it not in running and it.ended_as]
        entries += [Allocation(_as_slurm_has_it(it), (), it.ended_as) for it in ended]
        is_old = entries and START + moment - told.time >= REPEAT_EVERY_S
        if is_old or tuple(entries) != told.entries:
            timeline.add(told := Allocations(START + moment, tuple(entries)))


def _as_slurm_has_it(stay):
    return replace(stay.job, command=None, pid=None, started=START + stay.allocated[1])


def shared_day(stays=None):
    """Three GPUs from 10:00, with nothing measured from 06:00 to 07:00."""
    hour = 3600
    stays = stays or [
        Stay("user1", (0,), 0, 9 * hour, 1, slurm="77", allocated=((0, 1), 0, 9 * hour), code=0),
        Stay("user2", (2,), 0, 24 * hour, 2, name="ipykernel", rests=[(2 * hour, 24 * hour)]),
        Stay("user3", (0,), 10 * hour, 19 * hour, 3, load=25, name="finetune.py", code=1),
    ]
    times = [it for it in range(0, 24 * hour + 1, 600) if not 20 * hour < it <= 21 * hour]
    return lab_timeline(stays, times, gpus=3, interval=600)
