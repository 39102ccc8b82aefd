"""Nsight Compute's `--csv` pages, and its `.ncu-rep`, which only NVIDIA's tools can convert."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from gputui.errors import GputuiError
from gputui.importers import limits
from gputui.importers.limits import check_profile_limit
from gputui.importers.profilers import ncu_metrics, tables
from gputui.importers.profilers.profile import Device, Profile, as_shape, identifier, shape
from gputui.importers.profilers.tables import Header, Row, Source, key, rows
from gputui.model.kernels import Operation, Shape, Total
from gputui.text import plain

_ERROR = re.compile(r"==ERROR== +(.+)")
_AS_IN_C = re.compile(r"-?[0-9]{1,30}\.[0-9]{6}")
"""The raw page writes these alike in every locale, between others that follow it."""
_INSTANCES = re.compile(r" \(.*")
_IDENTITY = ("id", "processid", "kernelname", "blocksize", "gridsize", "device")
_THIS_MACHINE = "127.0.0.1", "localhost"

NCU_LOCATIONS = (
    "usr/local/cuda/bin/ncu",
    "usr/local/cuda-*/bin/ncu",
    "opt/nvidia/nsight-compute/*/ncu",
    "usr/local/NVIDIA-Nsight-Compute*/ncu",
)
_AS_CSV = "--csv", "--page", "raw", "--print-units", "base"
# The first entry of the path is the current folder, which may hold anything.
_READER = "import runpy, sys; del sys.path[0]; runpy.run_path(sys.argv[1], run_name='__main__')"


@dataclass
class _Launch:
    row: Row
    """Its first."""
    metrics: dict[str, float] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    extremes: tuple[float | None, float | None] = None, None
    """Of the duration, in a summary."""
    gpu_name: str = ""


def without_table(output: str) -> str | None:
    """What to say of ncu's output that has none. None if it is not ncu's."""
    if not tables.NCU_NOTICE.search(output):
        return None
    return error_in(output) or "it is ncu's output, with no rows of kernels; run ncu with --csv"


def read_csv(source: Source) -> Profile:
    profile, source.usual_decimal = Profile("Nsight Compute"), None
    for launch in _launches(source):
        _add(profile, launch)
    if not profile.counters and not source.bad_lines.amount:
        errors = "\n".join(line for line in source.lines() if tables.NCU_NOTICE.search(line))
        raise GputuiError(without_table(errors) or "its table has no rows")
    if problem := _ERROR.search(source.head) and error_in(source.head):
        profile.warnings.append(problem)
    if untimed := sum(launch.duration_ns is None for launch in profile.counters):
        profile.warnings.append(
            f"{untimed:,} of its launches lack a duration; add ncu's --section SpeedOfLight"
        )
    return profile


def error_in(output: str) -> str | None:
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
    for row in rows(source, tables.NCU_LAYOUTS):
        if row.header is not header:
            header, columns = row.header, None
            _require_columns(header)
            yield from finished.values()
            finished.clear()
        is_raw = "metricname" not in header
        if is_raw and not row["kernelname"] and not row["id"]:
            columns = ncu_metrics.raw_columns(header.names, row.cells)
        elif row.integer("id", "invocations") is None or not row["processid"][:1].isdigit():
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
                check_profile_limit(len(finished), limits.MAX_COUNTED_LAUNCHES, "launches")
            _take_detail(source, launch, row)
    yield from finished.values()
    if header and header.is_quoted and (example := source.decimal.example):
        # ncu itself never writes three decimals, so `1,234` and `1.234` are both whole.
        source.usual_decimal = "point" if "," in example else "comma"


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
    return source.value(cell) if unit else source.number(cell)


def _add(profile: Profile, launch: _Launch) -> None:
    row, metrics = launch.row, launch.metrics
    index = identifier(row.integer("device"))
    device = str(index or 0)
    if launch.gpu_name or device not in profile.devices:
        profile.devices[device] = Device(launch.gpu_name or None, index)
    if row["hostname"] not in _THIS_MACHINE:
        profile.host = row["hostname"] or None
    operation = Operation(
        row["kernelname"],
        device,
        stream=identifier(row.integer("stream")),
        pid=identifier(row.integer("processid")) or None,
        grid=shape(row["gridsize"]) or _shape(metrics, "grid"),
        block=shape(row["blocksize"]) or _shape(metrics, "block"),
    )
    duration = metrics.get(ncu_metrics.DURATION)
    if launch.units.get(ncu_metrics.DURATION, "ns") != "ns":
        unit = launch.units[ncu_metrics.DURATION]
        raise GputuiError(f"its durations are in {unit[:20]!r}, which is no unit of time")
    figures, own = ncu_metrics.split_figures(metrics)
    launches = row.integer("invocations")
    check_profile_limit(launches or 0, limits.MAX_COUNTED_LAUNCHES, "launches with counters")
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


def read_report(source: Source) -> Profile:
    problem = (
        "a report of Nsight Compute is read through NVIDIA's reader; `pip install ncu-report`, put"
        " ncu on PATH, or open what `ncu --import FILE --csv` prints"
    )
    with tempfile.TemporaryDirectory(prefix="gputui-") as folder:
        table = Path(folder, "report.csv")
        # Each reads only reports up to its own version, so the second may succeed.
        for command in _converters(str(source.path.resolve())):
            if (failure := _convert(command, table)) is None:
                return read_csv(Source(table, "point"))
            problem = f"{failure}; it may be damaged, or from a newer Nsight Compute"
    raise GputuiError(problem)


def find_ncu() -> Path | None:
    """On PATH, else in the toolkit that the environment names, else the newest installed."""
    homes = filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")))
    places = ["ncu", *(str(Path(home, "bin", "ncu")) for home in homes)]
    for pattern in NCU_LOCATIONS:
        places += sorted(map(str, Path("/").glob(pattern)), key=_version, reverse=True)
    return next((Path(found) for found in map(shutil.which, places) if found), None)


def _version(path: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]+", path)]


def _converters(report: str) -> Iterator[list[str]]:
    if find_spec("ncu_report"):
        script = str(Path(__file__).with_name("ncu_report_script.py"))
        yield [sys.executable, "-c", _READER, script, report]
    if tool := find_ncu():
        yield [str(tool), "--import", report, *_AS_CSV]


def _convert(command: list[str], table: Path) -> str | None:
    """Why it failed, if it did."""
    try:
        with table.open("wb") as output:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                env={**os.environ, "LC_ALL": "C", "PYTHONUTF8": "1"},
                timeout=limits.CONVERSION_S,
                check=False,
            )
    except subprocess.TimeoutExpired:
        raise GputuiError(f"converting it took over {limits.CONVERSION_S} s") from None
    if not done.returncode:
        return None if table.stat().st_size else "NVIDIA's reader found no kernels in it"
    said = f"{Source(table).head}\n{done.stderr.decode(errors='replace')}".strip()
    reason = said.rpartition("\n")[2].removeprefix("==ERROR== ")[:200].rstrip(".")
    return f"NVIDIA's reader failed: {plain(reason) or f'status {done.returncode}'}"
