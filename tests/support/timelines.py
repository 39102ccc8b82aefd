"""Timelines made of given or seeded values."""

from dataclasses import replace

import numpy as np

from gputui.exporters.saving import encode
from gputui.model.blocks import DenseBlock
from gputui.model.catalogue import BUILT_IN
from gputui.model.recording import Recording
from gputui.model.samples import STATE, Group, Layout
from gputui.model.system import HOST, Gpu, System
from gputui.model.timeline import Timeline

START = 1_767_261_600.0  # 2026-01-01 10:00:00 UTC
LIMITS = {"sm_clock_max_mhz": 1980, "mem_clock_max_mhz": 2619, "pcie_max_mib_s": 60096}
_CEILINGS = {"%": 100, "MiB": 81559, "W": 700, "°C": 85, "MHz": 1980, "MiB/s": 9000, "fps": 60}
_CONSTANTS = {"mem_total_mib": 81559, "ram_total_mib": 131072, "power_limit_w": 700, "throttle": 0}
_CONSTANTS |= {"pcie_link_gen": 5, "pcie_link_width": 16}
_NOT_ON_A_SERVER = [
    "mem_shared_mib",
    "temp_hotspot_c",
    "fan_rpm",
    "protocol_latency_ms",
    "ssh_rtt_ms",
]


def make_gpus(count):
    return tuple(Gpu(f"GPU-{n}", n, "NVIDIA H100 80GB HBM3", limits=LIMITS) for n in range(count))


def make_timeline(columns, *, gpus=1, interval=1.0, times=None):
    """`columns` maps a metric to its values: one list for all GPUs, or a list for each."""
    rows = np.shape(next(iter(columns.values())))[-1]
    times = START + (np.arange(rows) * interval if times is None else np.asarray(times, float))
    system = System("trainer", make_gpus(gpus))
    keys = tuple(gpu.key for gpu in system.gpus)
    groups, values = [], []
    for metric, given in {STATE: np.zeros(rows), **columns}.items():
        if devices := (HOST,) if metric in BUILT_IN.host else keys:
            groups.append(
                Group(metric, 0 if metric == STATE else BUILT_IN[metric].decimals, devices)
            )
            values.append(np.broadcast_to(np.asarray(given, np.float32), (len(devices), rows)))
    timeline = Timeline(system)
    if rows:
        timeline.add(DenseBlock(Layout(tuple(groups)), interval, times, np.concatenate(values)))
    return timeline


def wandering_timeline(rows, *, gpus=1, seed=0, interval=1.0):
    """Every metric of an NVIDIA server, moving in slow waves with some noise."""
    random = np.random.default_rng(seed)
    columns = {}
    for metric in (it for it in BUILT_IN.values() if it.id not in _NOT_ON_A_SERVER):
        lanes = max(1, gpus) if metric.id in BUILT_IN.gpu else 1
        phases = random.uniform(0, 6, (lanes, 1)) + np.arange(rows) / random.uniform(8, 40)
        share = np.clip(0.5 + 0.4 * np.sin(phases) + random.normal(0, 0.03, phases.shape), 0, 1)
        level = share * _CEILINGS.get(metric.unit, 1)
        constant = _CONSTANTS.get(metric.id)
        columns[metric.id] = (
            level.round(metric.decimals) if constant is None else level * 0 + constant
        )
    return make_timeline(columns, gpus=gpus, interval=interval)


def described(timeline, *fields):
    """Gives each GPU its fields."""
    gpus = zip(timeline.system.gpus, fields, strict=True)
    timeline.system = replace(timeline.system, gpus=tuple(replace(g, **f) for g, f in gpus))
    return timeline


def card_beside_integrated_gpu():
    """20 s at 90% and 180 W, and at 95% beside it. All that the card reports is an estimate."""
    levels = {"gpu_util_pct": (90, 95), "mem_used_mib": (300, 10), "power_w": (180, np.nan)}
    columns = {metric: [[it] * 21 for it in pair] for metric, pair in levels.items()}
    card = {"estimates": dict.fromkeys(levels, "a guess")}
    return described(
        make_timeline(columns, gpus=2),
        card,
        {"vendor": "intel", "driver": "i915", "integrated": True},
    )


def exported(source, kind="gpd", spans=None):
    """Of a timeline, of timelines by name, or of a recording."""
    if not isinstance(source, Recording):
        source = Recording(source) if isinstance(source, dict) else Recording.of(source)
    return b"".join(encode(kind, source, spans or [source.span]))


def save(timeline, path):
    path.write_bytes(exported(timeline, "gpd", [timeline.span]))
    return path
