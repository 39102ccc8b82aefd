"""Loads with a known verdict, as timelines: made up, or recorded on an H100."""

from pathlib import Path

import numpy as np

from gputui.importers.loading import load
from gputui.model.blocks import DenseBlock
from gputui.model.catalogue import BUILT_IN
from gputui.model.samples import Group, Layout
from gputui.model.timeline import Span, Timeline
from gputui.reports.run.period import Period
from tests.support.timelines import START, make_timeline

RECORDINGS = Path(__file__).with_name("recordings")
GPM = ("sm_active_pct", "tensor_active_pct", "fp32_active_pct", "dram_bw_pct")
METRICS = ("gpu_util_pct", *GPM, "mem_util_pct", "power_w", "pcie_rx_mib_s")
LOADS = {
    "idle": (0, 0, 0, 0, 0, 0, 120, 1),
    "host-bound": (40, 36, 20, 1, 15, 20, 300, 200),
    "launch-bound": (30, 4, 0, 0, 1, 1, 135, 100),
    "underfilled": (100, 12, 1, 1, 2, 3, 170, 2),
    "transfer-bound": (100, 0, 0, 0, 1, 2, 130, 42000),
    "memory-bound": (100, 97, 3, 2, 85, 99, 520, 20),
    "compute-bound": (100, 96, 85, 1, 25, 32, 690, 20),
    "balanced": (99, 91, 34, 4, 42, 55, 620, 40),
}


def play(*parts, interval=1.0, noise=0.0, seed=0, without=()):
    """Each part is a load, by name or as values, and its seconds. The first sample is at 0 s.

    Like the driver's, utilisation covers only the last 200 ms, and the rest the whole interval.
    """
    fine = np.concatenate(
        [np.tile(LOADS.get(kind, kind), (round(seconds * 10), 1)) for kind, seconds in parts]
    ).astype(float)
    size = round(interval * 10)
    ticks = fine[: len(fine) // size * size].reshape(-1, size, len(METRICS))
    values = ticks.mean(axis=1)
    for metric in ("gpu_util_pct", "mem_util_pct"):
        values[:, METRICS.index(metric)] = ticks[:, -2:, METRICS.index(metric)].mean(axis=1)
    values = np.vstack([values[:1], values])
    values *= 1 + np.random.default_rng(seed).normal(0, noise, (len(values), 1))
    columns = {
        metric: lane.clip(0, 100) if metric.endswith("_pct") else lane
        for metric, lane in zip(METRICS, values.T, strict=True)
        if metric not in without
    }
    if "power_limit_w" not in without:
        columns["power_limit_w"] = np.full(len(values), 700)
    return make_timeline(columns, interval=interval)


def stuttering(work, wait, *, seconds=180, seed=0):
    """Parts for a job whose loader keeps it waiting, each time for a little more or less."""
    random = np.random.default_rng(seed)
    return [
        (kind, length * random.uniform(0.7, 1.3))
        for _ in range(round(seconds / (work + wait)))
        for kind, length in (("balanced", work), ("idle", wait))
    ]


def first_gpu(timeline):
    return timeline.system.gpus[0]


def recording(name):
    return load(RECORDINGS / f"{name}.gpd").timeline


def between(start, end):
    return Span(START + start, START + end)


def stripped(timeline, metrics):
    """A copy of a one-GPU timeline that lacks those columns."""
    gpu, copy = first_gpu(timeline), Timeline(timeline.system)
    kept = [m for m in BUILT_IN.gpu if timeline.has(gpu.key, m) and m not in metrics]
    layout = Layout(tuple(Group(metric, 1, (gpu.key,)) for metric in kept))
    values = np.array([timeline.values(gpu.key, metric) for metric in kept])
    copy.add(DenseBlock(layout, timeline.interval, timeline.times, values))
    return copy


def energy_wh(timeline, span):
    return Period(timeline, [span], timeline.system.gpus[:1]).energy_wh
