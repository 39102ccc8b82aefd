"""One timeline from the files of one profiler."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from gputui.errors import GputuiError
from gputui.importers.profilers import limits
from gputui.importers.profilers.profile import Device, Marker, Profile
from gputui.importers.profilers.readings import plausible, resampled
from gputui.importers.profilers.repeats import choose_kernels, drop_repeats
from gputui.model.annotations import MAX_LABEL_LENGTH, Label
from gputui.model.kernels import MAX_NAME_LENGTH, Operation
from gputui.model.kernels.log import NO_ROWS, Batch
from gputui.model.system import Gpu, System
from gputui.model.timeline import Timeline
from gputui.text import storable
from gputui.tracing.demangling import all_demangled

_Place = tuple[int, str]
"""The rank of a distributed job's process, and what its file calls a device."""
_MAX_TITLE_LENGTH = 200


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
        raise GputuiError(first.lack)
    drop_repeats(profiles)
    choose_kernels(profiles)
    gpus = _gpus(profiles)
    timeline = Timeline(_system(profiles, list({gpu.key: gpu for gpu in gpus.values()}.values())))
    readings = [
        reading._replace(device=gpus[it.rank or 0, reading.device].key)
        for it in profiles
        for reading in it.readings
    ]
    if readings:
        readings, warnings = plausible(readings, timeline.system.gpus)
        timeline.add(resampled(readings))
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
    limits.check_limit(len(used), limits.MAX_GPUS, "GPUs")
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
