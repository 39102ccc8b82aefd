"""A track in steps of time, such as the cells of a lane or the samples: how full, and of what."""

from typing import NamedTuple

import numpy as np

from gputui.model.blocks import Times
from gputui.model.kernels.log import Integers, KernelLog, Track

NOBODY = -1
_PROBES = 15
_PLACES = np.sort(np.arange(1, _PROBES + 1) * (5**0.5 - 1) / 2 % 1)
"""Uneven, so that they cannot fall in with the rhythm of a loop."""
_CHUNK_ROWS = 1 << 16
_MOST_PIECES = 1 << 21


class Steps(NamedTuple):
    """In order, and apart."""

    starts: Integers
    ends: Integers

    @property
    def lengths(self) -> Integers:
        lengths: Integers = np.maximum(self.ends - self.starts, 1)
        return lengths


class Occupation(NamedTuple):
    busy: Times
    """The share of each step in which anything ran."""
    names: Integers
    """What ran most, judged at a few moments; or `NOBODY`."""


def occupation(log: KernelLog, track: Track, steps: Steps) -> Occupation:
    before, after = track.busy_until(steps.starts), track.busy_until(steps.ends)
    probes = before[:, None] + ((after - before)[:, None] * _PLACES).astype(np.int64)
    rows = np.minimum(track.busy.searchsorted(probes, "right"), len(track) - 1)
    seen = log.name_of[track.rows.which[rows]]
    votes = np.array([(seen == one[:, None]).sum(axis=1) for one in seen.T])
    names = seen[np.arange(len(seen)), votes.argmax(axis=0)]
    return Occupation((after - before) / steps.lengths, np.where(after > before, names, NOBODY))


class Shares(NamedTuple):
    """Of each step. Launches that overlap count twice."""

    own: Times
    others: Times
    launches: Integers
    """Of its own, that ran in the step."""


def shares(log: KernelLog, track: Track, steps: Steps, names: Integers) -> Shares:
    """`names` says whose each step is."""
    own, others, launches = np.zeros((3, len(names)))
    for at in range(0, len(track), _CHUNK_ROWS):
        which, starts, ends, _ = track.rows.taken(slice(at, at + _CHUNK_ROWS))
        first = steps.ends.searchsorted(starts, "right")
        crossed = np.maximum(steps.starts.searchsorted(ends) - first, 0)
        if crossed.sum() > _MOST_PIECES:  # So many run at once that no step is any one's.
            others[first.min() : (first + crossed).max()] = np.inf
            continue
        row = np.repeat(np.arange(len(first)), crossed)
        if not len(row):
            continue
        step = np.arange(len(row)) + (first - crossed.cumsum() + crossed)[row]
        lasted = np.minimum(ends[row], steps.ends[step])
        lasted -= np.maximum(starts[row], steps.starts[step])
        is_own, low = log.name_of[which[row]] == names[step], step.min()
        for total, amounts in (
            (own, lasted * is_own),
            (others, lasted * ~is_own),
            (launches, is_own),
        ):
            added = np.bincount(step - low, amounts)
            total[low : low + len(added)] += added
    return Shares(own / steps.lengths, others / steps.lengths, launches.astype(np.int64))
