"""One timeline from the files of one profiler."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from gputui.errors import GputuiError
from gputui.importers import limits
from gputui.importers.limits import check_profile_limit
from gputui.importers.profilers.profile import Device, Marker, Profile, Reading
from gputui.model.annotations import MAX_LABEL_LENGTH, Label
from gputui.model.blocks import DenseBlock
from gputui.model.catalogue import BUILT_IN
from gputui.model.kernels import MAX_NAME_LENGTH, Launches, Operation, Total, Work
from gputui.model.kernels.log import NO_ROWS, Batch
from gputui.model.plausibility import Checker
from gputui.model.samples import STATE, Group, Layout
from gputui.model.system import Gpu, State, System
from gputui.model.timeline import Timeline
from gputui.text import storable
from gputui.tracing.demangling import all_demangled

_Place = tuple[int, str]
"""The rank of a distributed job's process, and what its file calls a device."""
_MAX_TITLE_LENGTH = 200

_MS = 10**6


def assemble(profiles: Sequence[Profile]) -> Timeline:
    first, *others = profiles
    if other := next(
        (it for it in others if (it.tool, it.dated) != (first.tool, first.dated)), None
    ):
        raise GputuiError(
            f"they are from {first.tool} and {other.tool}, whose clocks do not line up; open one"
            " at a time"
        )
    if all(profile.is_empty for profile in profiles):
        raise GputuiError(first.why_empty)
    _drop_duplicates(profiles)
    _choose_kernels(profiles)
    gpus = _gpus(profiles)
    timeline = Timeline(_system(profiles, list({gpu.key: gpu for gpu in gpus.values()}.values())))
    readings = [
        reading._replace(device=gpus[it.rank or 0, reading.device].key)
        for it in profiles
        for reading in it.readings
    ]
    if readings:
        readings, warnings = _plausible(readings, timeline.system.gpus)
        timeline.add(_resampled(readings))
        timeline.warnings += warnings
    names = all_demangled(it.name for profile in profiles for it in _operations(profile))
    for profile in profiles:
        _add_work(timeline, profile, gpus, names)
        timeline.warnings += profile.warnings
    markers = [marker for it in profiles for marker in it.markers]
    for number, marker in enumerate(markers):
        timeline.add(_label(marker, number))
    if not gpus:
        timeline.add(_no_launches(markers))
        timeline.warnings.append(
            "it holds only markers; open it together with the run's kernel trace"
        )
    return timeline


def _add_work(
    timeline: Timeline, profile: Profile, gpus: dict[_Place, Gpu], names: dict[str, str]
) -> None:
    @cache
    def placed(operation: Operation) -> Operation:
        name = storable(names.get(operation.name, operation.name)[:MAX_NAME_LENGTH])
        return operation._replace(name=name, gpu=gpus[profile.rank or 0, operation.gpu].key)

    operations = list(map(placed, profile.launches.operations))
    timeline.add(replace(profile.launches, operations=operations))
    for total in profile.totals:
        timeline.add(total._replace(operation=placed(total.operation)))
    for counters in profile.counters:
        timeline.add(counters._replace(operation=placed(counters.operation)))


def _no_launches(markers: Sequence[Marker]) -> Batch:
    """Gives a timeline the extent of its markers."""
    start, end = min(it.start for it in markers), max(it.end for it in markers)
    return Batch(start, end, 0, [], lambda: NO_ROWS)


def _operations(profile: Profile) -> Iterator[Operation]:
    yield from profile.launches.operations
    yield from (total.operation for total in profile.totals)
    yield from (counters.operation for counters in profile.counters)


def _used(profile: Profile) -> Iterator[str]:
    yield from (operation.gpu for operation in _operations(profile))
    yield from (reading.device for reading in profile.readings)


def _gpus(profiles: Sequence[Profile]) -> dict[_Place, Gpu]:
    """They keep the file's own indices, if it has them and no two are the same."""
    used = {(it.rank or 0, device) for it in profiles for device in _used(it)}
    used = used - {(0, "")} or used
    check_profile_limit(len(used), limits.MAX_GPUS, "GPUs")
    places = sorted(
        used, key=lambda it: (it[0], re.sub(r"[0-9]+", lambda n: n[0].zfill(20), it[1]))
    )
    described = {
        (it.rank or 0, name): device
        for it in profiles
        for name, device in it.devices.items()
        if device != Device()
    }
    devices = [described.get(place, Device()) for place in places]
    own = [
        it.number for it in devices if it.number is not None and 0 <= it.number < limits.MAX_GPUS
    ]
    indices = own if len(set(own)) == len(places) else range(len(places))
    gpus = {
        place: replace(Gpu.unidentified(index), name=_short(device.name or "GPU"))
        for place, device, index in zip(places, devices, indices, strict=True)
    }
    # Work whose device the file does not name goes to the first.
    return {(0, ""): gpus[places[0]], **gpus} if gpus else {}


def _system(profiles: Sequence[Profile], gpus: Sequence[Gpu]) -> System:
    hosts = {profile.host for profile in profiles if profile.host}
    return System(
        host_name=_short(hosts.pop()) if len(hosts) == 1 else None,
        gpus=tuple(sorted(gpus, key=lambda gpu: gpu.order)),
        details={"Imported from": profiles[0].tool},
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
    """rocprof writes one run in several formats, if asked to."""
    by_size = sorted(profiles, key=lambda profile: -len(profile.launches))
    markers: set[Marker] = set()
    for place, profile in enumerate(by_size):
        for larger in (it for it in by_size[:place] if it.rank == profile.rank):
            own, other = profile.launches, larger.launches
            if _are_among(own.starts, other.starts) and _are_among(own.ends, other.ends):
                profile.launches = Launches()
            if _are_among(_counted_starts(profile), _counted_starts(larger)):
                profile.counters, profile.counted_starts = [], []
        profile.markers = [marker for marker in profile.markers if marker not in markers]
        markers.update(profile.markers)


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


def _plausible(readings: Sequence[Reading], gpus: Sequence[Gpu]) -> tuple[list[Reading], list[str]]:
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


def _resampled(readings: Sequence[Reading]) -> DenseBlock:
    """Whole milliseconds, each with the time-weighted mean of the readings that end within it."""
    lengths = np.array([max(1, it.end - it.start) for it in readings], np.float64)
    step = _MS * max(1, -(-int(np.median(lengths)) // _MS))
    ticks, rows = np.unique([-(-it.end // step) for it in readings], return_inverse=True)
    members: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, reading in enumerate(readings):
        for metric in (STATE, *reading.values):
            members[metric][reading.device].append(number)
    groups, columns = [], []
    for metric in (name for name in (STATE, *BUILT_IN) if name in members):
        decimals = 0 if metric == STATE else BUILT_IN[metric].decimals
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
