"""The host that is out of step with the others of its job."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gputui.analysis.diagnosis.rules import FED_FROM, IDLE_BELOW
from gputui.analysis.findings.hardware import APART_FROM, WORKING_FROM, throttle_masks
from gputui.analysis.ranges import shared_parts
from gputui.analysis.statistics import known, rows_taken, weighted_mean, weights_of
from gputui.model.system import Gpu
from gputui.model.throttle import throttle_reasons
from gputui.model.timeline import Span, Timeline
from gputui.units import format_value

SHORTEST_S = 10.0
CLOCK_APART_FROM = 0.1
LEAST_POINTS = 15
AGREEING_FROM = 2 / 3
"""The share of the other hosts that must be alike."""
CLOCK, LOAD, ACTIVITY = _COMPARED = "sm_clock_mhz", "gpu_util_pct", "sm_active_pct"


class Peer(NamedTuple):
    host: str
    timeline: Timeline
    gpus: Sequence[Gpu]


class Outlier(NamedTuple):
    host: str
    gpus: Sequence[Gpu]
    metric: str
    own: float
    usual: float
    text: str


def find_outliers(peers: Sequence[Peer], spans: Sequence[Span]) -> list[Outlier]:
    """Of hosts that do the same work on one model of GPU, while all of them were sampled."""
    if len(peers) < 2:
        return []
    starts, ends = zip(*(peer.timeline.span for peer in peers), strict=True)
    spans = shared_parts(spans, Span(max(starts), min(ends)))
    if sum(span.duration for span in spans) < SHORTEST_S:
        return []
    found: dict[str, Outlier] = {}
    for metric in _COMPARED:
        means = [_means(peer, spans, metric) for peer in peers]
        for place, gpus, own, usual in _apart(means, metric):
            peer = peers[place]
            if peer.host not in found:
                text = _describe(peer, gpus, spans, metric, own, usual)
                found[peer.host] = Outlier(peer.host, gpus, metric, own, usual, text)
    return list(found.values())


def _means(peer: Peer, spans: Sequence[Span], metric: str) -> list[tuple[Gpu, float]]:
    """A clock counts only while its GPU works."""
    timeline, found = peer.timeline, []
    rows = rows_taken(timeline, spans)
    weights = weights_of(timeline, rows, spans)
    for gpu in peer.gpus:
        values = timeline.values(gpu.key, metric)[rows]
        if metric == CLOCK:
            values = np.where(timeline.values(gpu.key, LOAD)[rows] >= WORKING_FROM, values, np.nan)
        if (mean := weighted_mean(values, weights)) is not None:
            found.append((gpu, mean))
    return found


def _apart(
    means: Sequence[Sequence[tuple[Gpu, float]]], metric: str
) -> Iterator[tuple[int, list[Gpu], float, float]]:
    """One GPU is enough to hold up a job, and its host's mean would hide it."""
    levels = {place: np.median([it for _, it in own]) for place, own in enumerate(means) if own}
    # A lower clock or load is the slower. Of SM activity, only a majority tells which is odd.
    is_either_way = metric == ACTIVITY
    for place in levels if len(levels) >= 2 + is_either_way else ():
        others = np.array([level for at, level in levels.items() if at != place])
        usual = float(np.median(others))
        suspects = [it for _, it in means[place] if is_either_way or it < usual]
        own = max(suspects, key=lambda it: abs(it - usual), default=usual)
        least = max(APART_FROM * max(own, usual), LEAST_POINTS)
        least = CLOCK_APART_FROM * usual if metric == CLOCK else least
        agreeing = np.mean(np.abs(others - usual) <= abs(own - usual) / 3)
        if abs(own - usual) >= least and agreeing >= AGREEING_FROM and usual >= IDLE_BELOW:
            odd = [gpu for gpu, it in means[place] if np.sign(own - usual) * (it - usual) >= least]
            yield place, odd, own, usual


def _describe(
    peer: Peer, gpus: Sequence[Gpu], spans: Sequence[Span], metric: str, own: float, usual: float
) -> str:
    entry = peer.timeline.catalogue[metric]
    mine, theirs = (format_value(round(it, 1), entry.unit) for it in (own, usual))
    text = f"{entry.name} {mine} on GPU {','.join(gpu.tag for gpu in gpus)}"
    text += f", against {theirs} on the other hosts"
    if metric == CLOCK:
        rows = peer.timeline.rows(Span(spans[0].start, spans[-1].end))
        masks = (np.bitwise_or.reduce(throttle_masks(peer.timeline, it, rows)) for it in gpus)
        reasons = throttle_reasons(int(np.bitwise_or.reduce(known(masks))))
        return text + f"; it was held down by: {', '.join(reasons)}" * bool(reasons)
    if own > usual:
        return f"{text}. They may be waiting for it: see whether it has more of the work"
    if metric == LOAD and usual >= FED_FROM:
        return f"{text}. A GPU that waits for it reads as busy: look at its CPU, disk and loader"
    return text
