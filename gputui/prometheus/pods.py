"""One value for a GPU that has several series.

dcgm-exporter labels a GPU's series with the pod or job that holds it, so each new holder starts a
new series. Where several hold it, each gets a copy of the device's value. Load and memory may
instead be split: then each pod has its own part, beside a series for the whole device.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gputui.prometheus.client import Track
from gputui.prometheus.dialects import Labels

HOLDER_LABELS = "pod", "exported_pod", "pod_name", "pod_uid", "vgpu", "hpc_job"
"""Prometheus may give all of a target's series a `pod`, so the device's has the fewest of these."""
SPLIT = "gpu_util_pct", "mem_used_mib"


class _Series(NamedTuple):
    holder: tuple[str, ...]
    target: str | None


class _Point(NamedTuple):
    series: _Series
    value: float
    scrapes: float


def device_value(metric: str, readings: Sequence[tuple[Labels, float]]) -> float:
    """From the series of one GPU in one scrape."""
    if len(readings) == 1:
        return readings[0][1]
    tracks = [Track(labels, [0.0], [value]) for labels, value in readings]
    return device_track(metric, tracks, (), "max").values[0]


def device_track(
    metric: str, tracks: Sequence[Track], counts: Sequence[Track], over_time: str
) -> Track:
    """From the series of one GPU. If their values sum up steps, `counts` has each one's scrapes."""
    counted = {
        (series, time): scrapes
        for track in counts
        for series in [_series(track.labels)]
        for time, scrapes in zip(track.times, track.values, strict=True)
    }
    steps: defaultdict[float, dict[_Series, _Point]] = defaultdict(dict)
    for track in tracks:
        series = _series(track.labels)
        for time, value in zip(track.times, track.values, strict=True):
            steps[time][series] = _Point(series, value, counted.get((series, time), 1))
    full = max(counted.values(), default=1)
    # More scrapes than a step holds show that two series ran side by side, and not in turn.
    parts = {
        point.series
        for points in steps.values()
        for point, whole in _covered(points)
        if point.scrapes + whole > full
    }
    times, values = sorted(steps), []
    for points in map(steps.__getitem__, times):
        dropped = parts.intersection(point.series for point, _ in _covered(points))
        kept = [point for point in points.values() if point.series not in dropped]
        values.append(_combined(metric, kept, full, over_time))
    return Track(tracks[-1].labels, times, values)


def _series(labels: Labels) -> _Series:
    return _Series(tuple(filter(None, map(labels.get, HOLDER_LABELS))), labels.get("instance"))


def _covered(points: Mapping[_Series, _Point]) -> list[tuple[_Point, float]]:
    """The pods' points that have no more scrapes than the device's, with how many that has."""
    fewest = min(len(series.holder) for series in points)
    whole = max(it.scrapes for it in points.values() if len(it.series.holder) == fewest)
    pods = (it for it in points.values() if len(it.series.holder) > fewest)
    return [(point, whole) for point in pods if point.scrapes <= whole]


def _combined(metric: str, points: Sequence[_Point], full: float, over_time: str) -> float:
    if len(points) == 1:
        return points[0].value
    longest = max(point.scrapes for point in points)
    throughout = {it.value for it in points if it.scrapes == longest > max(full / 2, full - 2)}
    if metric in SPLIT and len(throughout) > 1 and len({it.series.target for it in points}) == 1:
        # Copies would be equal, so these are parts, of a device whose own series was dropped.
        if metric == "mem_used_mib":
            return sum(point.value for point in points)
        return min(100, sum(point.value * point.scrapes for point in points) / longest)
    if over_time == "avg":
        return sum(it.value * it.scrapes for it in points) / sum(it.scrapes for it in points)
    if over_time == "last":
        return max(points, key=lambda point: point.scrapes).value
    return (min if over_time == "min" else max)(point.value for point in points)
