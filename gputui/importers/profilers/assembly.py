"""One timeline from the profiles of a run's files, with nothing counted twice."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from gputui.errors import GputuiError
from gputui.importers import limits
from gputui.importers.limits import check_profile_limit
from gputui.importers.profilers.profile import Marker, Profile, Reading
from gputui.model.annotations import MAX_LABEL_LENGTH, Label
from gputui.model.blocks import DenseBlock, Times
from gputui.model.kernels import (
    MAX_NAME_LENGTH,
    Counters,
    Launches,
    Operation,
    Total,
    Work,
)
from gputui.model.kernels.log import NO_ROWS, Batch
from gputui.model.plausibility import Checker
from gputui.model.samples import STATE, Layout
from gputui.model.system import Gpu, State, System
from gputui.model.timeline import Timeline
from gputui.text import natural_key, storable
from gputui.tracing.demangling import all_demangled

_MAX_TITLE_LENGTH = 200
_MS = 10**6


def assemble(profiles: Sequence[Profile]) -> Timeline:
    first = profiles[0]
    if others := [it for it in profiles if (it.tool, it.dated) != (first.tool, first.dated)]:
        raise GputuiError(
            f"they are from {first.tool} and {others[0].tool}, whose clocks do not line up;"
            " open one at a time"
        )
    if all(profile.is_empty for profile in profiles):
        raise GputuiError(first.why_empty)
    _drop_duplicates(profiles)
    _choose_kernels(profiles)
    gpus = _gpus(profiles)
    timeline = Timeline(_system(profiles, {gpu.key: gpu for gpu in gpus.values()}.values()))
    if readings := [(gpus[it.rank, one.device], one) for it in profiles for one in it.readings]:
        _add_samples(timeline, readings)
    names = all_demangled(it.name for profile in profiles for it in profile.operations())

    @cache
    def placed(rank: int, operation: Operation) -> Operation:
        name = storable(names.get(operation.name, operation.name)[:MAX_NAME_LENGTH])
        return operation._replace(name=name, gpu=gpus[rank, operation.gpu].key)

    for profile in profiles:
        operations = [placed(profile.rank, it) for it in profile.launches.operations]
        timeline.add(replace(profile.launches, operations=operations))
        notes: list[Total | Counters] = [*profile.totals, *profile.counters]
        for note in notes:
            timeline.add(note._replace(operation=placed(profile.rank, note.operation)))
        timeline.warnings += profile.warnings
    markers = [marker for it in profiles for marker in it.markers]
    for number, marker in enumerate(markers):
        timeline.add(_label(marker, number))
    if not gpus:
        start, end = min(it.start for it in markers), max(it.end for it in markers)
        timeline.add(Batch(start, end, 0, [], lambda: NO_ROWS))  # For its extent.
        timeline.warnings.append(
            "it holds only markers; open it together with the run's kernel trace"
        )
    return timeline


def _gpus(profiles: Sequence[Profile]) -> dict[tuple[int, str], Gpu]:
    """By rank and device. They keep the file's own indices, if no two of those are the same."""
    used = {(it.rank, operation.gpu) for it in profiles for operation in it.operations()}
    used |= {(it.rank, reading.device) for it in profiles for reading in it.readings}
    used = used - {(0, "")} or used
    check_profile_limit(len(used), limits.MAX_GPUS, "GPUs")
    places = sorted(used, key=lambda it: (it[0], natural_key(it[1])))
    described = {
        (it.rank, device): known for it in profiles for device, known in it.devices.items()
    }
    devices = [described.get(place, (None, None)) for place in places]
    own = [index for _, index in devices if index is not None and 0 <= index < limits.MAX_GPUS]
    indices = own if len(set(own)) == len(places) else range(len(places))
    gpus = {
        place: replace(Gpu.unidentified(index), name=_short(name or "GPU"))
        for place, (name, _), index in zip(places, devices, indices, strict=True)
    }
    # Work whose device the file does not name goes to the first.
    return {(0, ""): gpus[places[0]], **gpus} if gpus else {}


def _system(profiles: Sequence[Profile], gpus: Iterable[Gpu]) -> System:
    hosts = {profile.host for profile in profiles if profile.host}
    unread = storable(", ".join({name: None for it in profiles for name in it.unread})[:1000])
    return System(
        host_name=_short(hosts.pop()) if len(hosts) == 1 else None,
        gpus=tuple(sorted(gpus, key=lambda gpu: gpu.order)),
        details={"Imported from": profiles[0].tool}
        | ({"Metrics not read": unread} if unread else {}),
        dated=profiles[0].dated,
    )


def _short(text: str) -> str:
    return storable(text[:_MAX_TITLE_LENGTH])


def _label(marker: Marker, number: int) -> Label:
    """Seconds since 1970 are good to 0.24 µs, so a range is rounded outwards."""
    name = storable(marker.name.strip()[:MAX_LABEL_LENGTH]) or "marker"
    start, end = marker.start / 10**9, marker.end / 10**9
    if marker.end > marker.start:
        start, end = math.nextafter(start, 0), math.nextafter(end, math.inf)
    return Label(name, start, end, f"{number:012x}")


def _drop_duplicates(profiles: Sequence[Profile]) -> None:
    """rocprof writes one run in several formats, if asked to, and nsys in several summaries."""
    by_size = sorted(profiles, key=lambda profile: -len(profile.launches))
    markers: set[Marker] = set()
    summaries: set[tuple[Work, int, int]] = set()
    for place, profile in enumerate(by_size):
        for larger in (it for it in by_size[:place] if it.rank == profile.rank):
            own, other = profile.launches, larger.launches
            if _are_among(own.starts, other.starts) and _are_among(own.ends, other.ends):
                profile.launches = Launches()
            if _are_among(_counted_starts(profile), _counted_starts(larger)):
                profile.counters, profile.counted_starts = [], []
        profile.markers = [marker for marker in profile.markers if marker not in markers]
        markers.update(profile.markers)
        sums = {work: _summed(profile.totals, work) for work in Work}
        profile.totals = [it for it in profile.totals if sums[it.operation.work] not in summaries]
        summaries.update(it for it in sums.values() if it[2])


def _summed(totals: Sequence[Total], work: Work) -> tuple[Work, int, int]:
    own = [it for it in totals if it.operation.work is work]
    return work, sum(it.launches for it in own), sum(it.total_ns or 0 for it in own)


def _choose_kernels(profiles: Sequence[Profile]) -> None:
    """The trace is preferred, then the launches that have counters, and then the summary."""
    if Work.KERNEL not in _traced(profiles):
        _fill_in_from_counters(profiles)
    traced = _traced(profiles)
    for profile in profiles:
        # A total without a time stands for rows of a trace that lacked theirs.
        profile.totals = [
            it for it in profile.totals if it.operation.work not in traced or it.total_ns is None
        ]


def _fill_in_from_counters(profiles: Sequence[Profile]) -> None:
    summed = any(total.operation.work is Work.KERNEL for it in profiles for total in it.totals)
    counted = [
        (profile, counters.operation, start, counters.duration_ns)
        for profile in profiles
        for counters, start in zip(profile.counters, profile.counted_starts, strict=True)
    ]
    if all(start is not None and duration is not None for *_, start, duration in counted):
        for profile, operation, start, duration in counted:
            profile.launch(operation, start, (start or 0) + (duration or 0))
    # Where a timeline has nothing else, it counts the launches with counters by itself.
    elif not summed and any(it.launches or it.totals for it in profiles):
        for profile, operation, _, duration in counted:
            profile.total(Total(operation, 1, duration, duration, duration))


def _traced(profiles: Sequence[Profile]) -> set[Work]:
    return {operation.work for it in profiles for operation in it.launches.operations}


def _counted_starts(profile: Profile) -> list[int]:
    return [start for start in profile.counted_starts if start]


def _are_among(times: Sequence[int], others: Sequence[int]) -> bool:
    return bool(times and times[0] in np.asarray(others) and np.isin(times, others).all())


def _add_samples(timeline: Timeline, readings: list[tuple[Gpu, Reading]]) -> None:
    """Whole milliseconds, each with the time-weighted mean of the readings that end within it."""
    readings.sort(key=lambda pair: pair[1].end)
    lengths = np.array([max(1, it.end - it.start) for _, it in readings], np.float64)
    step = _MS * max(1, -(-int(np.median(lengths)) // _MS))
    ticks, rows = np.unique([-(-it.end // step) for _, it in readings], return_inverse=True)
    (checker := Checker()).describe(timeline.system.gpus)
    columns: dict[str, Times] = defaultdict(lambda: np.full(len(readings), np.nan))
    # They are checked one by one, since a mean would hide an impossible value.
    for number, (gpu, (_, start, end, values)) in enumerate(readings):
        kept, events = checker.checked({gpu.key: values}, end / 1e9, (end - start) / 1e9)
        timeline.warnings += (f"GPU {gpu.tag}: {event.text}" for event in events)
        for metric, value in {STATE: State.OK.value, **kept[gpu.key]}.items():
            columns[metric][number] = value
    keys = np.array([gpu.key for gpu, _ in readings], object)
    sampled = [gpu for gpu in timeline.system.gpus if gpu.key in keys]
    layout, cells = Layout.for_gpus(sampled, columns), []
    for (device, metric), scale in zip(layout.columns, layout.scales, strict=True):
        own = (keys == device) & ~np.isnan(columns[metric])
        sums = np.bincount(rows[own], lengths[own] * columns[metric][own], len(ticks))
        with np.errstate(invalid="ignore"):
            means = sums / np.bincount(rows[own], lengths[own], len(ticks))
        # Active and stalled time are rounded apart, so their sum may pass the whole.
        means = means.clip(max=100) if metric == "sm_active_pct" else means
        cells.append(np.rint(means * scale) / scale)
    times = ticks * (step // _MS) / 1000
    timeline.add(DenseBlock(layout, step / 1e9, times, np.array(cells, np.float32)))
