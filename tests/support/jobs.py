"""A timeline of a busy shared machine."""

from dataclasses import replace

import numpy as np

from gputui.model.annotations import XID, Event
from gputui.model.jobs import Activity, Job, JobPage, JobSnapshot
from gputui.model.processes import COMPUTE, Page, Process, Snapshot, Usage, Workload
from gputui.native.processes import own_user_name
from tests.support.timelines import START, make_timeline

ME = own_user_name()
FIRST_PID = 5_000_000
"""Above any real PID, so that no test can signal a process by mistake."""
ROLES = "pretrain", "pretrain", "finetune", "notebook", "free", "fault", "server", "free"
"""What is on each GPU, repeated past eight. One GPU alone has `finetune`."""
_PYTHON = "/opt/conda/envs/ml/bin/python"
_LEVELS = {  # Load, SM activity, MiB, watts, degrees.
    "pretrain": (99, 92, 62400, 690, 63),
    "finetune": (22, 14, 13300, 245, 41),
    "notebook": (0, 0, 33800, 120, 35),
    "server": (64, 41, 72000, 420, 52),
    "free": (0, 0, 1, 72, 31),
    "fault": (0, 0, 1, 72, 31),
}
_JOBS = {  # User, workload, age in seconds, command, loader workers.
    "pretrain": ("user1", Workload("slurm", "48211"), 187200, "pretrain.py --config 8b.yaml", 4),
    "finetune": (ME, None, 840, "finetune.py --workers 2", 2),
    "notebook": ("user2", None, 518400, "-m ipykernel_launcher -f /run/kernel-1.json", 0),
    "server": ("root", Workload("docker", "3f9a1c07be52"), 32400, "-m serving.api --port 8000", 0),
}


def add_jobs(timeline, snapshots):
    timeline.add(JobPage(snapshots[0].time, lambda _: snapshots))
    return timeline


def busy_timeline(gpus=8, rows=300, *, with_jobs=True):
    """Without `with_jobs` it has only process lists, like a file of release 0.1.0."""
    roles = [ROLES[n % 8] for n in range(gpus)] if gpus > 1 else ["finetune"] * gpus
    random = np.random.default_rng(0)
    levels = np.array([_LEVELS[role] for role in roles], float).T[:, :, None] * np.ones(rows)
    wobble = 1 + random.normal(0, 1, (gpus, rows)) * (100 - levels[0]) / 500
    load, sms = (np.clip(level * wobble, 0, 100).round() for level in levels[:2])
    steady = {"mem_total_mib": 81559, "power_limit_w": 700, "sm_clock_mhz": 1980, "throttle": 0}
    steady |= {"cpu_pct": 41, "ram_used_mib": 217000, "ram_total_mib": 524288}
    columns = {"gpu_util_pct": load, "sm_active_pct": sms, "tensor_active_pct": (sms * 0.8).round()}
    columns |= {"dram_bw_pct": (sms * 0.4).round(), "mem_util_pct": (sms * 0.5).round()}
    columns |= {"mem_used_mib": levels[2], "power_w": levels[3], "temp_c": levels[4]}
    timeline = make_timeline(columns | {k: [v] * rows for k, v in steady.items()}, gpus=gpus)
    families, on_gpus = [], {}
    for number, role in enumerate(it for it in _JOBS if it in roles):
        places = [n for n, it in enumerate(roles) if it == role]
        families += (family := _family(role, FIRST_PID + 1000 * number, len(places)))
        ranks = [it for it in family if it.threads == 40]
        on_gpus |= {place: it.process for place, it in zip(places, ranks, strict=True)}
    lists, snapshots = [], []
    for row, time in enumerate(timeline.times.tolist()):
        usages = (
            Usage(it, f"GPU-{n}", int(levels[2, n, row]), int(load[n, row]), COMPUTE, 9, 0, 0)
            for n, it in sorted(on_gpus.items())
        )
        lists.append(Snapshot(time, tuple(usages)))
        moved = (it._replace(cpu_pct=int(it.cpu_pct * random.uniform(0.9, 1))) for it in families)
        snapshots.append(JobSnapshot(time, tuple(moved)))
    timeline.add(Page(START, lambda: lists))
    for place in (n for n, role in enumerate(roles) if role == "fault"):
        text = "XID 79: the GPU has fallen off the bus"
        timeline.add(Event(START + rows // 2, XID, text, f"GPU-{place}", 79))
    return add_jobs(timeline, snapshots) if with_jobs else timeline


def _family(role, pid, ranks):
    user, workload, age, words, workers = _JOBS[role]
    command, name = f"{_PYTHON} {words}", words.removeprefix("-m ").split()[0]
    id_ = workload.id if workload else str(pid)
    limits = (16.0, 131072) if workload else (64.0, None)
    job = Job(id_, user, name, command, workload, pid, START - age, f"/home/{user}/{role}", *limits)
    root = Process(pid, user, command, job.started, workload, False, None, *limits, parent=1)
    family = []
    if ranks > 1:
        launcher = replace(root, command=f"{_PYTHON} /opt/conda/envs/ml/bin/torchrun {words}")
        family.append(Activity(launcher, job, "", "S", 3, 0, 400))
    for rank in range(ranks):
        process = replace(root, pid=pid + 10 * (rank + 1), parent=pid) if ranks > 1 else root
        state, cpu = ("S", 0) if role == "notebook" else ("R", 103)
        family.append(Activity(process, job, f"rank {rank}" * (ranks > 1), state, 40, cpu, 5200))
        for n in range(workers):
            worker = replace(process, pid=process.pid + 1 + n, parent=process.pid)
            cpu = 100 if role == "finetune" else 12
            family.append(Activity(worker, job, "loader worker", "R", 4, cpu, 4100, 2100))
    return family
