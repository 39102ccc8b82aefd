"""Traces whose figures are known by construction, and one from an H100."""

import random
from dataclasses import replace

from gputui.model.annotations import Label
from gputui.model.kernels import Counters, Dropped, Launches, Operation, Total, Work
from gputui.model.system import System
from gputui.model.timeline import Timeline
from tests.support.shared import CAPTURES
from tests.support.timelines import START, make_gpus, make_timeline

H100 = CAPTURES / "h100/h100-training.gpd"
"""Real: steps of a transformer under the label "train", after a warm-up."""
US, MS, S = 10**3, 10**6, 10**9
ZERO = int(START) * S
GEMM = Operation("sm90_gemm_bf16", "GPU-0", Work.KERNEL, 7, 4242, (132, 1, 1), (384, 1, 1))
ADD = GEMM._replace(
    name="void at::native::elementwise_kernel<4, at::native::Add<float> >(int, float*)",
    grid=(4096, 2, 1),
)
RELU = GEMM._replace(name="relu", block=(128, 1, 1))
UPLOAD = Operation("Memcpy HtoD", "GPU-0", Work.COPY, 9, 4242)
BARRIER = Operation("clEnqueueBarrier", "GPU-0", Work.BARRIER, 7, 4242)
ALLOCATE = Operation("clCreateBuffer", "GPU-0", Work.MEMORY, None, 4242)
NOTES = [
    Total(GEMM, 4, 4000, 900, 1100),
    Total(RELU, 7, None),
    Counters(GEMM, 900, {"compute_pct": 81.5, "CC": "9.0"}, {"compute_pct": "%"}),
    Dropped(ZERO, 12),
]


def launches(rows, *, zero=ZERO):
    """Each row is an operation, its start and duration, and perhaps its size."""
    batch = Launches()
    for operation, start, duration, *size in rows:
        batch.add(operation, zero + start, zero + start + duration, *size)
    return batch


def only_kernels(*items, gpus=1):
    timeline = Timeline(System("trainer", make_gpus(gpus)))
    for item in items:
        timeline.add(item)
    return timeline


def training():
    """30 s. Matrix products fill the first 15; steps of three small kernels leave the rest idle."""

    def levels(busy, starved):
        return [busy] * 16 + [starved] * 15

    timeline = make_timeline(
        {
            "gpu_util_pct": levels(100, 20),
            "sm_active_pct": levels(96, 15),
            "tensor_active_pct": levels(90, 5),
            "dram_bw_pct": levels(24, 4),
            "power_w": levels(690, 200),
            "mem_used_mib": levels(20_480, 20_480),
            "mem_total_mib": levels(81_920, 81_920),
        }
    )
    rows = [(GEMM, n * 10 * MS, 9990 * US) for n in range(1500)]
    for step in range(15 * S, 30 * S, 100 * MS):
        rows += [
            (UPLOAD, step, 2 * MS, 64 << 20),
            (ADD, step + 50 * MS, 15 * MS),
            (RELU, step + 65 * MS + 3 * US, 8 * US),
            (GEMM, step + 65 * MS + 20 * US, 5 * MS),
        ]
    timeline.add(launches(rows))
    timeline.add(Label("dense", START, START + 15))
    timeline.add(Label("starved", START + 15, START + 30))
    return timeline


def profiled():
    """Another profiler's: 2 ms on a clock of its own, with labels that are microseconds apart."""
    zero, rows = 81_097 * S, []
    for step in range(0, 2 * MS, 200 * US):
        rows += [
            (GEMM, step, 100 * US),
            (RELU, step + 100 * US, 20 * US),
            (ADD._replace(stream=8), step + 110 * US, 60 * US),
            (UPLOAD, step + 180 * US, 10 * US, 4096),
        ]
    timeline = only_kernels(launches(rows, zero=zero))
    timeline.add(replace(timeline.system, dated=False))
    for step in range(zero, zero + 2 * MS, 200 * US):
        timeline.add(Label("forward", step / 1e9, (step + 100 * US) / 1e9))
    return timeline


def counted():
    values, units = {"compute_pct": 81.5, "memory_pct": 30.0, "CC": "9.0"}, {"compute_pct": "%"}
    return only_kernels(
        *(Counters(it, ns, values, units) for it, ns in ((GEMM, 900), (GEMM, 1100), (RELU, 50)))
    )


def summed_up():
    return only_kernels(Total(GEMM, 4, 4000, 900, 1100), Total(RELU, 7, None))


def random_rows(seed, count):
    """On two GPUs, in no order, overlapping, and now and then very long."""
    dice = random.Random(seed)
    operations = [
        it._replace(gpu=gpu, stream=dice.choice([None, 1, 2]))
        for it in (GEMM, ADD, RELU, UPLOAD, BARRIER)
        for gpu in ("GPU-0", "GPU-1")
    ]
    return [
        (
            operation := dice.choice(operations),
            dice.randrange(count * 20) * US,
            dice.randrange(dice.choice([2] + [50] * 50 + [5000])) * US,
            dice.randrange(1 << 40) if operation.work is Work.COPY else None,
        )
        for _ in range(count)
    ]


def rows_of(timeline, zero=ZERO):
    """As `launches` takes them, in a fixed order."""
    log, found = timeline.kernels, []
    for track in log.tracks.values():
        columns = (it.tolist() for it in (*track.rows[:3], track.rows.all_sizes()))
        found += [
            (log.operations[place], start - zero, end - start, None if size < 0 else size)
            for place, start, end, size in zip(*columns, strict=True)
        ]
    return sorted(found, key=repr)
