"""The text that Intel's unitrace writes: its device timeline, timing summary and metrics."""

import re

from gputui.importers.profilers import intel, limits
from gputui.importers.profilers.profile import Device, Profile
from gputui.importers.profilers.source import Source
from gputui.importers.profilers.tables import Row, has_table, is_sum, layouts, rows
from gputui.model.kernels import Total

_SUMMARY_AND_METRICS = layouts("kernel calls timens", "kernel globalinstanceid")
_LAYOUTS = [*_SUMMARY_AND_METRICS, *layouts("gputimens")]
_OPENING = re.compile(r"Thread [0-9]+ Device (\w{1,40}) : ")
_TIMES = re.compile(r" ([0-9]{1,20}) \(start\) ([0-9]{1,20}) \(end\)")
_BANNER = re.compile(r"=== (Device Timing Summary|Device #[0-9]+ Metrics) ===")
_DEVICE = re.compile(r"device([0-9]{1,3})metrics")
_BETWEEN_KERNELS = "NoKernel"


def recognises(source: Source) -> bool:
    head = source.head
    is_timeline = _OPENING.search(head) and _TIMES.search(head)
    return bool(is_timeline or _BANNER.search(head) or has_table(source, _SUMMARY_AND_METRICS))


def read(source: Source) -> Profile:
    source.numerals.usual = "point"
    profile = Profile("unitrace")
    profile.lack = "it holds no kernels; run unitrace with --device-timeline or --device-timing"
    handles: dict[str, str] = {}
    has_tables = False
    for line in source.lines():
        if opening := _OPENING.search(line):
            name, _, times = line[opening.end() :].rpartition(" [ns]")
            device = handles.setdefault(opening[1], str(len(handles)))
            operation, size = intel.operation(name, device)
            found = _TIMES.search(times)
            start, end = map(int, found.groups()) if found else (None, None)
            if not (name and profile.launch(operation, start, end, size)):
                source.skip(line)
        else:
            has_tables = True
    if has_tables:
        _read_tables(source, profile)
    return profile


def _read_tables(source: Source, profile: Profile) -> None:
    launches: dict[tuple[str, ...], intel.Samples] = {}
    name = instance = ""
    for row in rows(source, _LAYOUTS):
        if "calls" in row.header:
            if not (is_sum(row["kernel"]) or _take_total(profile, row)):
                row.skip()
            continue
        # Newer versions name the launch in a table of its own, above that of its metrics.
        if "kernel" in row.header:
            name, instance = row["kernel"], row["globalinstanceid"]
        if "gputimens" not in row.header:
            continue
        if not row.is_full or row.whole("gputimens") is None:
            row.skip()
            continue
        device = _device(profile, row)
        # The metrics are on the device's own clock, and the timeline on the host's.
        if not len(profile.launches) and (reading := intel.reading(row, device)):
            profile.sample(reading)
        if name and name != _BETWEEN_KERNELS:
            operation = intel.operation(name, device)[0]
            launches.setdefault((name, instance, device), intel.Samples(operation)).add(row)
            limits.check_limit(len(launches), limits.MAX_COUNTED_LAUNCHES, "launches")
    if profile.totals:  # They are exact, where samples only add up to about a launch's time.
        profile.readings.clear()
    for samples in launches.values():
        samples.start = None if profile.totals else samples.start
        samples.count_in(profile)


def _take_total(profile: Profile, row: Row) -> bool:
    operation = intel.operation(row["kernel"], "0")[0]
    total, low, high = map(row.whole, ("timens", "minns", "maxns"))
    if total is None or not operation.name or not row.is_full:
        return False
    return profile.total(Total(operation, row.whole("calls") or 0, total, low, high))


def _device(profile: Profile, row: Row) -> str:
    found = _DEVICE.fullmatch(row.header.title)
    index = int(found[1]) if found else 0
    tile = row.whole("subdeviceid")
    device = f"{index}.{tile}" if tile else str(index)
    profile.devices[device] = Device(number=index)
    return device
