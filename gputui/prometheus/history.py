"""One host's past, as a timeline."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gputui.model.annotations import XID, Event
from gputui.model.blocks import DenseBlock, Times
from gputui.model.catalogue import BUILT_IN
from gputui.model.checked_blocks import add_checked
from gputui.model.samples import STATE, Group, Layout
from gputui.model.system import HOST, STATE_TEXT, Gpu, State, System
from gputui.model.timeline import Timeline
from gputui.prometheus.client import Track, in_parallel
from gputui.prometheus.dialects import MEM_FREE, MEM_RESERVED, Dialect, Field, factor_of, is_given
from gputui.prometheus.pods import SPLIT, device_track
from gputui.prometheus.tracks import Tracks
from gputui.units import format_duration

_USUAL_SCRAPE_S = 15.0
_OVER_TIME = {"mem_used_mib": "max", MEM_FREE: "min"}
Lanes = dict[str, dict[str, Times]]
"""A value for each time, by metric and device."""


def read_history(host: str, tracks: Tracks) -> Timeline:
    dialect = tracks.dialect
    fields = {name: Field("", name) for name in dialect.rosters}
    fields |= {one.name: one for one in (*dialect.fields, *dialect.limits)}
    fields |= {dialect.state: Field(STATE, dialect.state)} if dialect.state else {}
    found = dict(zip(fields, in_parallel(partial(_read, tracks), fields.values()), strict=True))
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
    add_checked(timeline, [_block(lanes, [*gpus, HOST], times, tracks.step or max(usual, 0.01))])
    xids = _by_gpu(dialect, [track for name in dialect.xids for track in tracks.changes(name)])
    for key, gpu in gpus.items():
        for event in _state_events(key, lanes, times):
            timeline.add(event)
        for event in _xid_events(key, xids.get(key, []), times):
            if event.time > -math.inf:
                timeline.add(event)
            elif event.is_serious:
                timeline.warnings.append(f"GPU {gpu.tag} had {event.text} before its first sample")
    if tracks.step:
        advice = "choose a shorter range to get every scrape"
        timeline.warnings.append(f"each sample sums up {format_duration(tracks.step)}; {advice}")
    return timeline


def _read(tracks: Tracks, field: Field) -> list[Track]:
    """In our unit. No two of a GPU's tracks disagree, whatever pods it had."""
    over_time, dialect = _over_time(field.id), tracks.dialect
    found = [_converted(field, track) for track in tracks.of(field.name, over_time)]
    gpus = _by_gpu(dialect, found)
    are_copies = not tracks.step and field.id not in SPLIT
    one_each = all(track.labels == own[0].labels for own in gpus.values() for track in own)
    if are_copies or one_each or field.id in ("", STATE):
        return found
    counts = _by_gpu(dialect, tracks.of(field.name, "count") if tracks.step else [])
    return [
        device_track(field.id, own, counts.get(key, []), over_time) for key, own in gpus.items()
    ]


def _converted(field: Field, track: Track) -> Track:
    factor = factor_of(field, () if "pod_uid" in track.labels else track.values)
    return track if factor == 1 else track._replace(values=[it * factor for it in track.values])


def _by_gpu(dialect: Dialect, tracks: Sequence[Track]) -> dict[str, list[Track]]:
    found = defaultdict(list)
    for track in tracks:
        found[dialect.key_of(track.labels)].append(track)
    return found


def _over_time(metric: str) -> str:
    """A mean would hide the peak of memory, and make no sense of a bit mask."""
    known = BUILT_IN.get(metric)
    return _OVER_TIME.get(metric, "avg" if known and known.unit else "last")


def _lanes(dialect: Dialect, found: Mapping[str, Sequence[Track]], times: Times) -> Lanes:
    lanes: Lanes = {}

    def fill(metric: str, track: Track, values: Times) -> None:
        rows = times.searchsorted(track.times).clip(max=len(times) - 1)
        kept = (times[rows] == track.times) & is_given(metric, values)
        if kept.any():
            device = HOST if metric in BUILT_IN.host else dialect.key_of(track.labels)
            lane = lanes.setdefault(metric, {}).setdefault(device, np.full(len(times), np.nan))
            kept &= np.isnan(lane[rows])
            lane[rows[kept]] = values[kept]

    if not len(times):
        return lanes
    for metric, name, _ in (*dialect.fields, *dialect.limits):
        for track in found[name]:
            fill(metric, track, np.array(track.values))
    codes = {str(state): state.value for state in State}
    for track in found.get(dialect.state or "", ()):
        code = codes.get(track.labels.get("state", ""), State.LOST.value)
        fill(STATE, track, np.where(np.array(track.values) == 1, code, np.nan))
    for key, free in lanes.get(MEM_FREE, {}).items():
        if (used := lanes.get("mem_used_mib", {}).get(key)) is not None:
            reserved = np.nan_to_num(lanes.get(MEM_RESERVED, {}).get(key, 0.0))
            total = lanes.setdefault("mem_total_mib", {}).setdefault(key, used + free + reserved)
            np.copyto(total, used + free + reserved, where=np.isnan(total))
    return lanes


def _described(gpu: Gpu, dialect: Dialect, lanes: Lanes) -> Gpu:
    limits = {
        limit.id: round(float(np.nanmax(lane)))
        for limit in dialect.limits
        if (lane := lanes.get(limit.id, {}).get(gpu.key)) is not None
    }
    absent = (m for m in BUILT_IN if m not in BUILT_IN.host and gpu.key not in lanes.get(m, {}))
    missing = dict.fromkeys((*absent, "processes"), "not in Prometheus")
    return replace(gpu, limits=limits, missing=missing)


def _block(lanes: Lanes, devices: Sequence[str], times: Times, interval: float) -> DenseBlock:
    gpus = tuple(device for device in devices if device != HOST)
    fine = np.full(len(times), float(State.OK.value))
    groups = [Group(STATE, 0, gpus)] if gpus else []
    columns = [lanes.get(STATE, {}).get(key, fine) for key in gpus]
    for metric in BUILT_IN.values():
        if present := tuple(key for key in devices if key in lanes.get(metric.id, {})):
            groups.append(Group(metric.id, metric.decimals, present))
            columns += [lanes[metric.id][key].round(metric.decimals) for key in present]
    values = np.array(columns, np.float32).reshape(len(columns), len(times))
    return DenseBlock(Layout(tuple(groups)), interval, times, values)


def _state_events(key: str, lanes: Lanes, times: Times) -> Iterator[Event]:
    if (states := lanes.get(STATE, {}).get(key)) is not None:
        times, states = times[states >= 0], states[states >= 0]
        for row in np.flatnonzero(np.diff(states, prepend=State.OK.value)):
            state = State(int(states[row]))
            yield Event(float(times[row]), str(state), STATE_TEXT[state], key)


def _xid_events(key: str, own: Sequence[Track], times: Times) -> Iterator[Event]:
    """One for each code that appears. One that was there from the start is dated minus infinity."""
    codes: defaultdict[float, set[int]] = defaultdict(set)
    for track in own:
        for time, value in zip(track.times, track.values, strict=True):
            codes[time].update([int(value)] if is_given(XID, value) else [])
    moments = sorted({*codes, *times.tolist()}) if codes else []
    before: set[int] = set()
    for time in moments:
        now = codes.get(time, set())
        for code in sorted(now - before - {0}):
            yield Event(-math.inf if time == moments[0] else time, XID, f"XID {code}", key, code)
        if now or time not in codes:  # Else the series is there, with DCGM's "no reading".
            before = now
