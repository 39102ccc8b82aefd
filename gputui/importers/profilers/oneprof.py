"""The five sections of Intel oneprof's log."""

from collections.abc import Iterator

from gputui.importers.profilers import intel
from gputui.importers.profilers.profile import Device, Profile, Reading
from gputui.importers.profilers.source import Source
from gputui.importers.profilers.tables import Header, Row, has_table, layouts, rows

_LAYOUTS = layouts("subdeviceid gputimens", "kernel subdeviceid startns endns")


def recognises(source: Source) -> bool:
    return has_table(source, _LAYOUTS)


def read(source: Source) -> Profile:
    """Several sections may tell of the same launches and samples, so the best of each is kept."""
    source.numerals.usual = "point"
    profile = Profile("oneprof")
    sampled: dict[tuple[Header, str, str], intel.Samples] = {}
    raw: list[Reading] = []
    for row, device in _rows(source, profile):
        operation, size = intel.operation(row["kernel"], device)
        if "kernel" not in row.header:
            raw += filter(None, [intel.reading(row, device)])
        elif "startns" in row.header:
            if not profile.launch(operation, row.whole("startns"), row.whole("endns"), size):
                row.skip()
        elif _is_whole_launch(row.header):
            (samples := intel.Samples(operation)).add(row)
            samples.count_in(profile, row.whole("kerneltimens"))
        else:
            # The header repeats before each launch.
            place = row.header, row["kernel"], device
            sampled.setdefault(place, intel.Samples(operation)).add(row)
            if reading := intel.reading(row, device):
                profile.sample(reading)
    if raw:
        profile.readings.clear()
        for reading in raw:
            profile.sample(reading)
    if not profile.counters:
        for samples in sampled.values():
            samples.count_in(profile)
    return profile


def _rows(source: Source, profile: Profile) -> Iterator[tuple[Row, str]]:
    for row in rows(source, _LAYOUTS, spills="kernel"):
        tile = row.whole("subdeviceid")
        if tile is None or not row.is_full or ("kernel" in row.header and not row["kernel"]):
            row.skip()
        else:
            profile.devices[str(tile)] = Device(number=tile)
            yield row, str(tile)


def _is_whole_launch(header: Header) -> bool:
    is_query = header.title == "querykernelmetrics" or "reportscount" in header
    return is_query or "kerneltimens" in header
