"""Nsight Compute's `--csv` output: the details page, the raw page, and per-kernel summaries."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from gputui.errors import GputuiError
from gputui.importers.profilers import limits, ncu_metrics
from gputui.importers.profilers.numerals import as_shape, shape
from gputui.importers.profilers.profile import Device, Profile, identifier
from gputui.importers.profilers.source import Source
from gputui.importers.profilers.tables import Header, Row, has_table, key, layouts, rows
from gputui.model.kernels import Operation, Shape, Total
from gputui.text import plain

_LAYOUTS = layouts(
    "id processid kernelname", "id processid processname cc", "invocations kernelname metricname"
)
_NOTICE = re.compile(r"==(PROF|WARNING|ERROR)== ")
_ERROR = re.compile(r"==ERROR== +(.+)")
_AS_IN_C = re.compile(r"-?[0-9]{1,30}\.[0-9]{6}")
"""The raw page writes these alike in every locale, between others that follow it."""
_INSTANCES = re.compile(r" \(.*")
_IDENTITY = ("id", "processid", "kernelname", "blocksize", "gridsize", "device")
_THIS_MACHINE = "127.0.0.1", "localhost"


@dataclass
class _Launch:
    row: Row
    """Its first."""
    metrics: dict[str, float] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    extremes: tuple[float | None, float | None] = None, None
    """Of the duration, in a summary."""
    gpu_name: str = ""


def recognises(source: Source) -> bool:
    """The table comes last, after all that the program printed."""
    if has_table(source, _LAYOUTS):
        return True
    return bool(_NOTICE.search(source.head)) and any("Process ID" in it for it in source.lines())


def without_table(output: str) -> str | None:
    """What to say of ncu's output that has none. None if it is not ncu's."""
    if not _NOTICE.search(output):
        return None
    return complaint(output) or "it is ncu's output, with no rows of kernels; run ncu with --csv"


def read(source: Source) -> Profile:
    profile = Profile("Nsight Compute")
    for launch in _launches(source):
        _add(profile, launch)
    if not profile.counters and not source.flaws.amount:
        errors = "\n".join(line for line in source.lines() if _NOTICE.search(line))
        raise GputuiError(without_table(errors) or "its table has no rows")
    if problem := _ERROR.search(source.head) and complaint(source.head):
        profile.warnings.append(problem)
    if untimed := sum(launch.duration_ns is None for launch in profile.counters):
        profile.warnings.append(
            f"{untimed:,} of its launches lack a duration; add ncu's --section SpeedOfLight"
        )
    return profile


def complaint(output: str) -> str | None:
    """Why ncu, by its own messages, profiled nothing."""
    if "ERR_NVGPUCTRPERM" in output:
        return (
            "ncu may not read the GPU's counters (ERR_NVGPUCTRPERM); an administrator allows it"
            " with the nvidia module's option NVreg_RestrictProfilingToAdminUsers=0, or in a"
            " container with --cap-add SYS_ADMIN"
        )
    if error := _ERROR.search(output):
        # It calls the program's own exit status an error too.
        verb = "says" if "application returned" in error[1] else "failed"
        return f"ncu {verb}: {plain(error[1].strip()[:300])}"
    if "No kernels were profiled" in output:
        return "ncu profiled no kernels; check its filters, and that the program launches any"
    return None


def _launches(source: Source) -> Iterator[_Launch]:
    finished: dict[tuple[str, ...], _Launch] = {}
    header: Header | None = None
    columns: list[ncu_metrics.Column] | None = None
    for row in rows(source, _LAYOUTS):
        if row.header is not header:
            header, columns = row.header, None
            _require_columns(header)
            yield from finished.values()
            finished.clear()
        is_raw = "metricname" not in header
        if is_raw and not row["kernelname"] and not row["id"]:
            columns = ncu_metrics.raw_columns(header.names, row.cells)
        elif row.whole("id", "invocations") is None or not row["processid"][:1].isdigit():
            continue  # The program's own output, or a section's own table.
        elif not row["kernelname"] or not _is_whole(row):
            row.skip()
        elif is_raw:
            if columns is None:
                raise GputuiError(f"line {source.line}: the row of units under the header is gone")
            yield _raw_launch(source, row, columns)
        else:
            # Rows that a spreadsheet has sorted no longer come launch by launch.
            if (launch := finished.get(identity := row.picked(_IDENTITY))) is None:
                launch = finished[identity] = _Launch(row)
                limits.check_limit(len(finished), limits.MAX_COUNTED_LAUNCHES, "launches")
            _take_detail(source, launch, row)
    yield from finished.values()
    if header and header.is_quoted and (doubt := source.numerals.doubt):
        # ncu itself never writes three decimals, so `1,234` and `1.234` are both whole.
        source.numerals.usual = "point" if "," in doubt else "comma"


def _require_columns(header: Header) -> None:
    header.require("Kernel Name")
    details = "Metric Name", "Metric Unit", "Average" if "invocations" in header else "Metric Value"
    if any(key(name) in header for name in ("Section Name", *details)):
        for name in details:
            header.require(name)


def _is_whole(row: Row) -> bool:
    """The details page leaves out the cells of advice that a row has none of."""
    last = row.header.places.get("metricvalue")
    return row.is_full if last is None else len(row.cells) > last


def _raw_launch(source: Source, row: Row, columns: list[ncu_metrics.Column]) -> _Launch:
    launch = _Launch(row, gpu_name=row[key(ncu_metrics.GPU_NAME)])
    for place, name, unit, factor in columns:
        if (value := _value(source, row.cells[place], unit)) is not None:
            launch.metrics[name], launch.units[name] = value * factor, unit
    return launch


def _take_detail(source: Source, launch: _Launch, row: Row) -> None:
    unit, factor = ncu_metrics.base_unit(row["metricunit"])
    name = ncu_metrics.metric_name(row["sectionname"], row["metricname"], unit)
    text = row.first("metricvalue", "average")
    if name == ncu_metrics.GPU_NAME:
        launch.gpu_name = text
    if not ncu_metrics.is_kept(name) or (value := _value(source, text, unit)) is None:
        return
    launch.metrics[name], launch.units[name] = value * factor, unit
    if name == ncu_metrics.DURATION and "minimum" in row.header:
        low, high = (_value(source, row[column], unit) for column in ("minimum", "maximum"))
        launch.extremes = low and low * factor, high and high * factor


def _value(source: Source, cell: str, unit: str) -> float | None:
    if _AS_IN_C.fullmatch(cell := cell.strip()):
        return float(cell)
    cell = _INSTANCES.sub("", cell) if "(" in cell else cell
    # What has no unit may well be text, such as a list of ids.
    return source.value(cell) if unit else source.numerals.number(cell, source.line)


def _add(profile: Profile, launch: _Launch) -> None:
    row, metrics = launch.row, launch.metrics
    index = identifier(row.whole("device"))
    device = str(index or 0)
    if launch.gpu_name or device not in profile.devices:
        profile.devices[device] = Device(launch.gpu_name or None, index)
    if row["hostname"] not in _THIS_MACHINE:
        profile.host = row["hostname"] or None
    operation = Operation(
        row["kernelname"],
        device,
        stream=identifier(row.whole("stream")),
        pid=identifier(row.whole("processid")) or None,
        grid=shape(row["gridsize"]) or _shape(metrics, "grid"),
        block=shape(row["blocksize"]) or _shape(metrics, "block"),
    )
    duration = metrics.get(ncu_metrics.DURATION)
    if launch.units.get(ncu_metrics.DURATION, "ns") != "ns":
        unit = launch.units[ncu_metrics.DURATION]
        raise GputuiError(f"its durations are in {unit[:20]!r}, which is no unit of time")
    figures, own = ncu_metrics.sorted_out(metrics)
    launches = row.whole("invocations")
    limits.check_limit(launches or 0, limits.MAX_COUNTED_LAUNCHES, "launches with counters")
    for _ in range(1 if launches is None else launches):
        profile.count(operation, duration, figures, own, launch.units)
    if launches:
        times = duration and duration * launches, *launch.extremes
        profile.total(
            Total(operation, launches, *(it if it is None else round(it) for it in times))
        )


def _shape(metrics: dict[str, float], of: str) -> Shape | None:
    """Before 2023 no column held it, and the details page gave only the product."""
    sizes = [metrics.get(f"launch__{of}_dim_{axis}") for axis in "xyz"]
    if None in sizes:
        sizes = [metrics.get(f"launch__{of}_size")]
    return as_shape(*(max(0, round(size or 0)) for size in sizes))
