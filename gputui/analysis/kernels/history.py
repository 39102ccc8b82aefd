"""One kernel over time: in which samples it ran, and what they read."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from gputui.analysis.kernels.metrics import KERNEL_METRICS, owners, samples_within
from gputui.analysis.kernels.range import Device, KernelRange
from gputui.analysis.kernels.steps import shares
from gputui.model.kernels import Operation, Work


class Moment(NamedTuple):
    time: float
    device: Device
    launches: int
    share: float
    """Of the sample's time."""
    readings: dict[str, float]
    """Only those that can be put down to the kernel."""


class Variant(NamedTuple):
    """The launches of a name that have one shape, device and stream."""

    operation: Operation
    launches: int
    total_ns: int


def history(kernels: KernelRange, name: str) -> list[Moment]:
    timeline, log, found = kernels.timeline, kernels.log, []
    if not (len(timeline) and kernels.devices and name in log.names):
        return []
    wanted = log.names.index(name)
    for device, _, track in kernels.tracks(Work.KERNEL):
        known = owners(timeline, log, track)
        own, _, launches = shares(log, track, known.steps, np.full(len(timeline), wanted))
        columns = {
            metric: np.where(
                known.of_metric(metric) == wanted, timeline.values(device.key, metric), np.nan
            )
            for metric in KERNEL_METRICS
        }
        for row in np.flatnonzero((launches > 0) & samples_within(known.steps, kernels.windows)):
            readings = {m: float(v[row]) for m, v in columns.items() if not np.isnan(v[row])}
            time, share = float(timeline.times[row]), min(1.0, float(own[row]))
            found.append(Moment(time, device, int(launches[row]), share, readings))
    return sorted(found, key=lambda moment: moment.time)


def variants(kernels: KernelRange, name: str) -> list[Variant]:
    """The largest total comes first."""
    log = kernels.log
    counts: Counter[Operation] = Counter()
    times: Counter[Operation] = Counter()
    for _, _, track in kernels.tracks(Work.KERNEL):
        for choice in kernels.windows.rows(track):
            which, starts, ends, _ = track.rows.taken(choice)
            launches, lasted = np.bincount(which), np.bincount(which, ends - starts)
            for place in np.flatnonzero(launches):
                if (operation := log.operations[place]).name == name:
                    counts[operation := operation._replace(pid=None)] += int(launches[place])
                    times[operation] += int(lasted[place])
    return [Variant(operation, counts[operation], time) for operation, time in times.most_common()]
