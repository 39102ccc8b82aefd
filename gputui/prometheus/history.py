"""One host's past, as a timeline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gputui.model.annotations import Event
from gputui.model.blocks import DenseBlock, Times
from gputui.model.metrics import HOST_METRICS, METRICS
from gputui.model.samples import STATE, Group, Layout
from gputui.model.system import HOST, STATE_TEXT, Gpu, State, System
from gputui.model.timeline import Timeline
from gputui.prometheus.client import Track, in_parallel
from gputui.prometheus.dialects import MEM_FREE, MEM_RESERVED, Dialect, ceiling
from gputui.prometheus.tracks import Tracks
from gputui.units import format_duration

_USUAL_SCRAPE_S = 15.0
_XID = "xid"
_OVER_TIME = {"mem_used_mib": "max", MEM_FREE: "min"}
Lanes = dict[str, dict[str, Times]]
"""A value for each time, by metric and device."""


def read_history(host: str, tracks: Tracks) -> Timeline:
    dialect = tracks.dialect
    metrics = dict.fromkeys(dialect.rosters, "") | {dialect.xid: _XID}
    metrics |= {one.name: one.id for one in (*dialect.fields, *dialect.limits)}
    metrics |= {dialect.state: STATE} if dialect.state else {}
    answers = in_parallel(lambda name: tracks.of(name, _over_time(metrics[name])), metrics)
    found = dict(zip(metrics, answers, strict=True))
    listed = [track for name in dialect.rosters for track in found[name]]
    gpus = {gpu.key: gpu for track in listed if (gpu := dialect.gpu_of(track.labels))}
    times = np.unique(np.concatenate([[], *(track.times for track in listed)]))
    lanes = _lanes(dialect, found, times)
    described = (_described(gpu, dialect, lanes) for gpu in gpus.values())
    details = {"Source": f"{dialect.exporter}, through Prometheus"}
    timeline = Timeline(System(host, tuple(sorted(described, key=lambda g: g.order)), details))
    if not len(times):
        return timeline
    usual = round(float(np.median(np.diff(times))), 2) if len(times) > 1 else _USUAL_SCRAPE_S
    timeline.add(_block(lanes, [*gpus, HOST], times, tracks.step or max(usual, 0.01)))
    for key in gpus:
        for event in _events(key, lanes, times, dialect):
            timeline.add(event)
    if tracks.step:
        timeline.warnings.append(
            f"each sample sums up {format_duration(tracks.step)}; "
            "choose a shorter range to get every scrape"
        )
    return timeline


def _over_time(metric: str) -> str:
    """A mean would hide the peak of memory, and make no sense of a bit mask."""
    known = METRICS.get(metric)
    return _OVER_TIME.get(metric, "avg" if known and known.unit else "last")


def _lanes(dialect: Dialect, found: Mapping[str, Sequence[Track]], times: Times) -> Lanes:
    lanes: Lanes = {}

    def fill(metric: str, track: Track, values: Times) -> None:
        rows = times.searchsorted(track.times).clip(max=len(times) - 1)
        kept = (times[rows] == track.times) & (values >= 0) & (values < ceiling(metric))
        if kept.any():
            device = HOST if metric in HOST_METRICS else dialect.key_of(track.labels)
            lane = lanes.setdefault(metric, {}).setdefault(device, np.full(len(times), np.nan))
            kept &= np.isnan(lane[rows])
            lane[rows[kept]] = values[kept]

    if not len(times):
        return lanes
    for metric, name, factor in (*dialect.fields, *dialect.limits, (_XID, dialect.xid, 1.0)):
        for track in found[name]:
            fill(metric, track, np.array(track.values) * factor)
    codes = {str(state): state.value for state in State}
    for track in found.get(dialect.state or "", ()):
        code = codes.get(track.labels.get("state", ""), State.LOST.value)
        fill(STATE, track, np.where(np.array(track.values) == 1, code, np.nan))
    for key, free in lanes.get(MEM_FREE, {}).items():
        if (used := lanes.get("mem_used_mib", {}).get(key)) is not None:
            reserved = np.nan_to_num(lanes.get(MEM_RESERVED, {}).get(key, 0.0))
            lanes.setdefault("mem_total_mib", {}).setdefault(key, used + free + reserved)
    return lanes


def _described(gpu: Gpu, dialect: Dialect, lanes: Lanes) -> Gpu:
    limits = {
        limit.id: round(float(np.nanmax(lane)))
        for limit in dialect.limits
        if (lane := lanes.get(limit.id, {}).get(gpu.key)) is not None
    }
    absent = (m for m in METRICS if m not in HOST_METRICS and gpu.key not in lanes.get(m, {}))
    missing = dict.fromkeys((*absent, "processes"), "not in Prometheus")
    return replace(gpu, limits=limits, missing=missing)


def _block(lanes: Lanes, devices: Sequence[str], times: Times, interval: float) -> DenseBlock:
    gpus = tuple(device for device in devices if device != HOST)
    fine = np.full(len(times), float(State.OK.value))
    groups = [Group(STATE, 0, gpus)] if gpus else []
    columns = [lanes.get(STATE, {}).get(key, fine) for key in gpus]
    for metric in METRICS.values():
        if present := tuple(key for key in devices if key in lanes.get(metric.id, {})):
            groups.append(Group(metric.id, metric.decimals, present))
            columns += [lanes[metric.id][key].round(metric.decimals) for key in present]
    values = np.array(columns, np.float32).reshape(len(columns), len(times))
    return DenseBlock(Layout(tuple(groups)), interval, times, values)


def _events(key: str, lanes: Lanes, times: Times, dialect: Dialect) -> Iterator[Event]:
    if (states := lanes.get(STATE, {}).get(key)) is not None:
        for time, code in _changes(times, states, State.OK.value):
            yield Event(time, str(State(code)), STATE_TEXT[State(code)], key)
    if (xids := lanes.get(_XID, {}).get(key)) is not None:
        # A code that is there from the first sample is from before the range.
        xids = xids if dialect.xid_lingers and not np.isnan(xids[0]) else np.nan_to_num(xids)
        for time, code in _changes(times, xids, xids[0]):
            if code:
                yield Event(time, "xid", f"XID {code}", key, code)


def _changes(times: Times, lane: Times, before: float) -> Iterator[tuple[float, int]]:
    known = ~np.isnan(lane)
    times, lane = times[known], lane[known]
    for row in np.flatnonzero(np.diff(lane, prepend=before)):
        yield float(times[row]), int(lane[row])
