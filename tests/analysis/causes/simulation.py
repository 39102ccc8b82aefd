"""A loop of host code beside an asynchronous GPU, sampled at random moments as a real job is."""

from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np

from gputui.analysis.causes import explain
from gputui.model.jobs import Activity, Job, JobSnapshot
from gputui.model.processes import COMPUTE, Page, Process, Snapshot, Usage, Workload
from gputui.model.stacks import Frame, Inspection, Resources, StackSample, Thread
from gputui.sources.secrets import program_name
from tests.support.jobs import FIRST_PID, add_jobs
from tests.support.timelines import START, make_timeline

INTERVAL, CORES = 0.2, 16
TRAINING = {"sm_active_pct": 92, "sm_occupancy_pct": 45, "tensor_active_pct": 34}
TRAINING |= {"fp32_active_pct": 3, "fp16_active_pct": 0, "dram_bw_pct": 42, "mem_util_pct": 55}
TINY = dict.fromkeys(TRAINING, 0.5) | {"sm_active_pct": 10}
SPIN = dict.fromkeys(TRAINING, 0) | {"sm_active_pct": 0.8}


def own(line, source, function="train", file="/srv/train.py"):
    return (Frame(file, line, function, True, source),)


def library(*names):
    """Each as in `torch/serialization.py:save`, or `/queue.py:get` of Python's own."""
    folders = {True: "/usr/lib/python3.12", False: "/venv/lib/python3.12/site-packages/"}
    parts = (name.split(":") for name in names)
    return tuple(Frame(folders[file[0] == "/"] + file, 1, function) for file, function in parts)


@dataclass(frozen=True)
class Code:
    """One part of a step. It takes `host` seconds, and launches `gpu` seconds of work meanwhile."""

    frames: tuple
    host: float = 0
    gpu: float = 0
    syncs: bool = False
    on_cpu: bool = True
    has_gil: bool = False
    beside: tuple = ()
    """The other threads."""
    every: int = 1


_MODULE = "torch/nn/modules/module.py:_call_impl", "torch/nn/modules/linear.py:forward"
_AUTOGRAD = "torch/_tensor.py:backward", "torch/autograd/graph.py:_engine_run_backward"
_QUEUE = "/queue.py:Queue.get", "/threading.py:Condition.wait"
FORWARD = Code(own(11, "loss = model(batch)") + library(*_MODULE), 0.004, 0.016)
BACKWARD = Code(own(12, "loss.backward()") + library(*_AUTOGRAD), 0.006, 0.034, on_cpu=False)
ITEM = Code(own(14, "losses.append(loss.item())"), syncs=True)
NEXT_BATCH = own(10, "for batch in loader:") + library("torch/utils/data/dataloader.py:__next__")
AWAITS_BATCH = NEXT_BATCH + library(
    "torch/utils/data/dataloader.py:_MultiProcessingDataLoaderIter._try_get_data", *_QUEUE
)
FETCH = library("torch/utils/data/_utils/fetch.py:fetch")
AUGMENTS = own(41, "picture[row] = np.clip(row)", "__getitem__", "/srv/data.py")
_FORKED = NEXT_BATCH + library(
    "torch/utils/data/dataloader.py:_get_iterator",
    "/multiprocessing/process.py:BaseProcess._bootstrap",
    "torch/utils/data/_utils/worker.py:_worker_loop",
)
BUSY_WORKER = Thread(1, "MainThread", _FORKED + FETCH + AUGMENTS, True, True, True)
IDLE_WORKER = BUSY_WORKER._replace(
    frames=_FORKED + library("/multiprocessing/connection.py:wait", "/selectors.py:select"),
    on_cpu=False,
    has_gil=False,
)


@dataclass
class Rank:
    step: list
    before: list = ()
    """Start-up, which runs once."""
    after: tuple = None
    """From that many seconds on, it stays in that code."""
    gpu: int = 0
    workers: list = ()
    worker_cores: float = 1
    cores: float = 1
    variables: dict = field(default_factory=dict)
    rates: dict = field(default_factory=dict)
    """Of its `Resources`, for each second."""
    problem: str = None
    command: str = None
    """Makes it no rank, but another program of the same job."""


def run(rank, seconds):
    """Where the host stood until when, when the GPU worked, and the steps done."""
    stood, worked, now, free, steps = [], [], 0.0, 0.0, 0
    while now < seconds:
        parts = [it for it in rank.step if steps % it.every == it.every - 1]
        if rank.after and now >= rank.after[0]:
            parts = [replace(rank.after[1], host=seconds)]
        for code in [*(rank.before if not now else ()), *parts]:
            if code.gpu:
                start = max(now, free, now + code.host - code.gpu)
                worked += [(start, 0), (free := start + code.gpu, code.gpu)]
            now = max(now + code.host, free if code.syncs else free - 0.2)  # The queue fills.
            stood.append((now, code))
        steps += 1
    return stood, worked, steps / now


def true_speedup(slow, fixed):
    return run(Rank(fixed), 30)[2] / run(Rank(slow), 30)[2]


def recorded(
    *ranks,
    seconds=10,
    kernels=TRAINING,
    hertz=15,
    seed=0,
    allowed=16.0,
    age=600,
    wrapped=False,
    command="python train.py",
    **columns,
):
    """A rank is a `Rank`, or only its step. `columns` are steady readings."""
    ranks = [it if isinstance(it, Rank) else Rank(it) for it in ranks]
    random, times = np.random.default_rng(seed), np.arange(0, seconds + 0.01, INTERVAL)
    job = Job(
        "7", "user1", program_name(command), command, Workload("slurm", "7"), FIRST_PID, START - age
    )
    job = replace(job, cores_allowed=allowed, own=wrapped)
    gpus = 1 + max(it.gpu for it in ranks)
    load, levels = (
        np.zeros((gpus, len(times))),
        {it: np.zeros((gpus, len(times))) for it in kernels},
    )
    records, family, usages = [], [], []
    for number, rank in enumerate(ranks):
        stood, worked, _ = run(rank, seconds)
        moments, amounts = zip(*worked or [(0, 0)], strict=True)
        busy = np.diff(np.interp(times, moments, list(accumulate(amounts))), prepend=0) / INTERVAL
        busy[0] = busy[1]
        load[rank.gpu] += 100 * busy
        spins = times > rank.after[0] + 0.5 if rank.after else False
        for metric, level in kernels.items():
            levels[metric][rank.gpu] += busy * np.where(spins, SPIN.get(metric, 0), level)
        pid, role = (
            FIRST_PID + 100 * number,
            f"rank {number}" * (len(ranks) > 1 and not rank.command),
        )
        process = Process(pid, "user1", rank.command or job.command, job.started, parent=1)
        usages.append(Usage(process, f"GPU-{rank.gpu}", 8000, round(100 * busy.mean()), COMPUTE))
        family.append(Activity(process, job, role, "R", 9, round(100 * rank.cores), 900))
        ends = np.array([end for end, _ in stood])
        for time in np.sort(
            random.uniform(0, seconds, 0 if rank.problem else int(hertz * seconds))
        ):
            code = stood[ends.searchsorted(time)][1]
            main = Thread(1, "MainThread", code.frames, True, code.on_cpu, code.has_gil)
            records.append(StackSample(START + time, pid, None, (main, *code.beside), 1 / hertz))
        seen = Inspection(0, pid, None, 1, job.id, role, None, True, allowed, rank.variables)
        seen = seen._replace(
            problem=rank.problem, explanation=rank.problem and "it is another user's"
        )
        for time in (0.1, seconds / 2, seconds - 0.1) if hertz else ():
            totals = Resources(**{name: rate * time for name, rate in rank.rates.items()})
            records.append(seen._replace(time=START + time, resources=totals))
        for place, thread in enumerate(rank.workers, pid + 1):
            worker, cpu = replace(process, pid=place, parent=pid), 100 * rank.worker_cores
            family.append(Activity(worker, job, "loader worker", "R", 2, round(cpu), 500))
            for time in random.uniform(0, seconds, int(hertz * seconds / 10)):
                records.append(StackSample(START + time, place, None, (thread,)))
    columns.setdefault("cpu_pct", sum(it.cpu_pct for it in family) / CORES)
    steady = {metric: np.full(len(times), value) for metric, value in columns.items()}
    timeline = make_timeline(
        {"gpu_util_pct": load.clip(0, 100)} | levels | steady, gpus=gpus, interval=INTERVAL
    )
    timeline.system = replace(timeline.system, cpu_threads=CORES)
    timeline.add(Page(START, lambda: [Snapshot(START, tuple(usages))]))
    timeline.stacks.extend(records)
    moments = np.arange(0, seconds, 30).tolist()
    return add_jobs(timeline, [JobSnapshot(START + it, tuple(family)) for it in moments])


def why(*ranks, **settings):
    return explained(recorded(*ranks, **settings))


def explained(timeline):
    return explain(timeline, [timeline.span])


def findings(explanation):
    return [(str(it.kind), it.location and it.location.line) for it in explanation.causes]
