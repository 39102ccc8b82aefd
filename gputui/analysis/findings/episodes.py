"""What every finding is made of: periods of samples in which something held."""

from typing import NamedTuple

import numpy as np

from gputui.analysis.diagnosis.readings import Mask
from gputui.model.blocks import Times, Values
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline

MOST_EPISODES = 5


class Finding(NamedTuple):
    kind: str
    span: Span
    text: str


def episodes(
    timeline: Timeline, rows: slice, holds: Mask, *, shortest: float, bridged: float
) -> list[slice]:
    """Places within `rows`. Each held for `shortest` seconds, with no break over `bridged`."""
    places = np.flatnonzero(holds)
    if not len(places):
        return []
    ends, seconds = timeline.times[rows][places], timeline.weights[rows][places]
    breaks = np.flatnonzero(ends[1:] - seconds[1:] - ends[:-1] > bridged + 0.001) + 1
    firsts, lasts = np.append(0, breaks), np.append(breaks, len(places)) - 1
    long = (np.add.reduceat(seconds, firsts) >= shortest - 0.001) & (lasts > firsts)
    bounds = zip(places[firsts[long]].tolist(), places[lasts[long]].tolist(), strict=True)
    return [slice(first, last + 1) for first, last in bounds]


def few(found: list[slice]) -> list[slice]:
    """What recurs all day is one finding, not hundreds."""
    return found if len(found) <= MOST_EPISODES else [slice(found[0].start, found[-1].stop)]


def longest(found: list[slice]) -> list[slice]:
    return sorted(found, key=lambda episode: episode.start - episode.stop)[:MOST_EPISODES]


def span_of(timeline: Timeline, rows: slice, episode: slice) -> Span:
    times = timeline.times[rows][episode]
    return Span(float(times[0] - seconds_of(timeline, rows)[episode.start]), float(times[-1]))


def seconds_of(timeline: Timeline, rows: slice) -> Times:
    """The samples' weights, without what the first one stands for before it was taken."""
    return np.append(0, timeline.weights[rows][1:])


def load_of(timeline: Timeline, gpu: Gpu, rows: slice) -> Values:
    """Utilisation or, where that is missing, SM activity."""
    return np.fmax(*(timeline.values(gpu.key, m)[rows] for m in ("gpu_util_pct", "sm_active_pct")))
