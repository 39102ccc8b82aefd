"""A profiler's samples, which may be microseconds apart, as a timeline's."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from gputui.importers.profilers.profile import Reading
from gputui.model.blocks import DenseBlock
from gputui.model.catalogue import METRICS
from gputui.model.plausibility import Checker
from gputui.model.samples import STATE, Group, Layout
from gputui.model.system import Gpu, State

_MS = 10**6


def plausible(readings: Sequence[Reading], gpus: Sequence[Gpu]) -> tuple[list[Reading], list[str]]:
    """Checked one by one, since a mean would hide an impossible value. Also gives the warnings."""
    (checker := Checker()).describe(gpus)
    warnings: list[str] = []
    kept, tags = [], {gpu.key: gpu.tag for gpu in gpus}
    for it in sorted(readings, key=lambda it: it.end):
        seconds = (it.end - it.start) / 1e9
        values, events = checker.checked({it.device: dict(it.values)}, it.end / 1e9, seconds)
        kept.append(it._replace(values=values[it.device]) if values[it.device] != it.values else it)
        warnings += (f"GPU {tags[it.device]}: {event.text}" for event in events)
    return kept, warnings


def resampled(readings: Sequence[Reading]) -> DenseBlock:
    """Whole milliseconds, each with the time-weighted mean of the readings that end within it."""
    lengths = np.array([max(1, it.end - it.start) for it in readings], np.float64)
    step = _MS * max(1, -(-int(np.median(lengths)) // _MS))
    ticks, rows = np.unique([-(-it.end // step) for it in readings], return_inverse=True)
    members: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, reading in enumerate(readings):
        for metric in (STATE, *reading.values):
            members[metric][reading.device].append(number)
    groups, columns = [], []
    for metric in (name for name in (STATE, *METRICS) if name in members):
        decimals = 0 if metric == STATE else METRICS[metric].decimals
        groups.append(Group(metric, decimals, tuple(members[metric])))
        for own in members[metric].values():
            values = np.array([readings[it].values.get(metric, State.OK.value) for it in own])
            sums = np.bincount(rows[own], values * lengths[own], len(ticks))
            with np.errstate(invalid="ignore"):
                means = sums / np.bincount(rows[own], lengths[own], len(ticks))
            # Active and stalled time are rounded apart, so their sum may pass the whole.
            columns.append(
                (means.clip(max=100) if metric == "sm_active_pct" else means).round(decimals)
            )
    times = ticks * (step // _MS) / 1000
    return DenseBlock(Layout(tuple(groups)), step / 1e9, times, np.array(columns, np.float32))
