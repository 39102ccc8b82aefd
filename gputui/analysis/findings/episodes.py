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


class Samples(NamedTuple):
    """Some rows of one GPU. An episode is a slice of those rows."""

    timeline: Timeline
    gpu: Gpu
    rows: slice

    def column(self, metric: str) -> Values:
        return self.timeline.values(self.gpu.key, metric, self.rows)

    def load(self) -> Values:
        """Utilisation or, where that is missing, SM activity."""
        return np.fmax(self.column("gpu_util_pct"), self.column("sm_active_pct"))

    def seconds(self) -> Times:
        """The weights, without what the first sample stands for before it was taken."""
        return np.append(0, self.timeline.weights[self.rows][1:])

    def span(self, episode: slice) -> Span:
        times = self.timeline.times[self.rows][episode]
        return Span(float(times[0] - self.seconds()[episode.start]), float(times[-1]))

    def episodes(self, holds: Mask, *, shortest: float, bridged: float) -> list[slice]:
        """Each held for `shortest` seconds, with no break over `bridged`."""
        if not len(places := np.flatnonzero(holds)):
            return []
        ends = self.timeline.times[self.rows][places]
        seconds = self.timeline.weights[self.rows][places]
        breaks = np.flatnonzero(ends[1:] - seconds[1:] - ends[:-1] > bridged + 0.001) + 1
        firsts, lasts = np.append(0, breaks), np.append(breaks, len(places)) - 1
        long = (np.add.reduceat(seconds, firsts) >= shortest - 0.001) & (lasts > firsts)
        bounds = zip(places[firsts[long]].tolist(), places[lasts[long]].tolist(), strict=True)
        return [slice(first, last + 1) for first, last in bounds]


def few(found: list[slice]) -> list[slice]:
    """What recurs all day is one finding, not hundreds."""
    return found if len(found) <= MOST_EPISODES else [slice(found[0].start, found[-1].stop)]
