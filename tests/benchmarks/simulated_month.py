"""Writes a month of 8 GPUs at one sample a second, in hourly parts.

    python -m tests.benchmarks.simulated_month FOLDER [DAYS]

One day is simulated, with every metric, jobs of 20 minutes to 9 hours, and their processes every
2 s. The other days are its frames with later times and other job ids, so PIDs come round again.
"""

import random
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from gputui.gpd.encoder import Encoder
from gputui.gpd.files import part_path
from gputui.gpd.frames.sample_arrays import column_steps
from gputui.gpd.framing import SIGNATURE, Kind, deflate, frame, inflate, pack, unpack, whole_frames
from gputui.model.annotations import Event
from gputui.model.exits import Exit
from gputui.model.jobs import Activity, Job, JobSnapshot
from gputui.model.processes import COMPUTE, Process, Snapshot, Usage, Workload
from tests.support.timelines import START, wandering_timeline

HOUR_S, DAY_S = 3600, 86400
_GPU_SETS = (0, 1, 2, 3), (4, 5), (6,), (7,)
_AT_REST = {"power_w": 72, "mem_used_mib": 1, "temp_c": 31}
_LOADS = {"pretrain.py": 0.95, "finetune.py": 0.6, "evaluate.py": 0.25, "notebook.py": 0.0}


def _schedule():
    """Each job's start, end, GPUs, and processes."""
    dice, jobs = random.Random(0), []
    for gpus in _GPU_SETS:
        start = dice.randrange(600)
        while (end := start + dice.choice([1200, 3000, 7000, 15000, 32400])) < DAY_S or start < 8e4:
            end, pid = min(end, DAY_S - 60), 100_000 + 100 * len(jobs)
            user, name = f"user{dice.randrange(6)}", dice.choice(list(_LOADS))
            slurm, command = Workload("slurm", str(1000 + len(jobs))), f"python {name} --seed {pid}"
            job = Job(
                slurm.id, user, name, command, slurm, pid, START + start, f"/home/{user}", 16.0
            )
            root = Process(pid, user, command, job.started, slurm, cores_allowed=16.0, parent=1)
            family = [
                Activity(replace(root, pid=pid + n), job, "loader worker" * bool(n % 3), "R", 8)
                for n in range(3 * len(gpus))
            ]
            jobs.append((start, end, gpus, family))
            start = end + dice.choice([30, 300, 4000])
    return jobs


def _hour(hour, jobs):
    timeline = wandering_timeline(HOUR_S, gpus=8, seed=hour)
    (block,), dice = timeline.blocks, random.Random(hour)
    seconds, values = hour * HOUR_S + np.arange(HOUR_S), block.values
    loads, held = np.zeros((8, HOUR_S)), np.zeros((8, HOUR_S), bool)
    for start, end, gpus, family in jobs:
        cells = np.ix_(gpus, (start <= seconds) & (seconds < end))
        loads[cells], held[cells] = _LOADS[family[0].job.name], True
    for metric, (first, devices) in block.layout.places.items():
        lanes = values[first : first + len(devices)]
        if metric.startswith(("enc", "dec", "fp", "pcie_rx", "pcie_tx", "nvlink")):
            lanes[:] = (lanes * loads / 20).round()
        elif len(devices) == 8 and metric.endswith("_pct"):
            lanes[:] = (loads * (90 + lanes / 10) * (1 if "util" in metric else 0.7)).round(1)
        elif metric in _AT_REST:
            busy = 40_000 * held if metric == "mem_used_mib" else loads * (0.8 + lanes / 3500) * 50
            lanes[:] = (_AT_REST[metric] + busy * (12 if metric == "power_w" else 1)).round()
    encoder = Encoder()
    encoder.add(timeline.system)
    for second in seconds[::2].tolist():
        running = [it for it in jobs if it[0] <= second < it[1]]
        usages, activities = [], []
        for _, _, gpus, family in running:
            load = round(_LOADS[family[0].job.name] * dice.uniform(90, 100))
            for gpu, it in zip(gpus, family[::3], strict=True):
                usages.append(Usage(it.process, f"GPU-{gpu}", 40_000, load, COMPUTE, 9, 0, 0))
            activities += (
                it._replace(cpu_pct=load and dice.randrange(90, 104), ram_mib=5200) for it in family
            )
        encoder.add(Snapshot(START + second, tuple(usages)))
        encoder.add(JobSnapshot(START + second, tuple(activities)))
    for _, end, _, (first, *_) in jobs:
        if end // HOUR_S == hour:
            job = first.job
            exit_ = Exit(job.pid, job.started, job.name).with_code(dice.choice([0, 0, 0, 1, -9]))
            encoder.add(Event.of_exit(START + end, exit_))
    for row in range(0, HOUR_S, 256):
        times = (START + seconds[row : row + 256]).tolist()
        steps = column_steps(block.layout, values[:, row : row + 256])
        encoder.add_block(block.layout, times, 1.0, steps)
    return list(whole_frames(encoder.finish()))


def _later(fields, days):
    for name, value in fields.items():
        if name in ("start", "time", "started"):
            fields[name] += days * DAY_S * 10**6
        elif name in ("id", "group", "workload"):
            fields[name] = f"{value[:-4]}{int(value[-4:]) + 1000 * days}"
        elif name == "body":
            fields[name] = deflate(pack(_later(unpack(inflate(value)), days)), 1)
        elif name in ("processes", "jobs", "exit"):
            for entry in [value] if name == "exit" else value:
                _later(entry, days)
    return fields


def write_month(folder, days=30):
    """Returns the name of the series."""
    base, jobs = Path(folder, "month.gpd"), _schedule()
    base.parent.mkdir(parents=True, exist_ok=True)
    for hour in range(24):
        frames = _hour(hour, jobs)
        for day in range(int(days)):
            moved = (
                it.encoded()
                if it.kind in (Kind.SYSTEM, Kind.LAYOUT)
                else frame(it.kind, _later(it.fields(), day))
                for it in frames
            )
            part_path(base, 1 + 24 * day + hour).write_bytes(SIGNATURE + b"".join(moved))
    return base


if __name__ == "__main__":
    write_month(*sys.argv[1:])
