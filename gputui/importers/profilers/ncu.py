"""Nsight Compute's `--csv` pages, and its `.ncu-rep`, which only NVIDIA's tools can convert."""

import re
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from gputui.errors import GputuiError
from gputui.importers import limits
from gputui.importers.formats import NCU_NOTICE, NCU_TABLES
from gputui.importers.limits import check_profile_limit
from gputui.importers.profilers.converters import convert, find_tool
from gputui.importers.profilers.profile import Profile
from gputui.importers.profilers.tables import UNITS, Header, Row, Source, as_shape, key, rows
from gputui.model.kernels import Shape, Total
from gputui.text import plain

DURATION = "gpu__time_duration.sum"
_GPU_NAME = "device__attribute_display_name"

_OF_PEAK = ".avg.pct_of_peak_sustained_elapsed"
_WHILE_ACTIVE = ".avg.pct_of_peak_sustained_active"
# The figure, its metric, and the metric's labels on the details page.
_FIGURES = (
    ("compute_pct", f"sm__throughput{_OF_PEAK}", "Compute (SM) Throughput", "Compute (SM) [%]",
     "SM [%]"),
    ("memory_pct", f"gpu__compute_memory_throughput{_OF_PEAK}", "Memory Throughput", "Memory [%]"),
    ("dram_pct", f"gpu__dram_throughput{_OF_PEAK}", "DRAM Throughput", "SOL DRAM", "SOL FB"),
    ("l1_pct", f"l1tex__throughput{_WHILE_ACTIVE}", "L1/TEX Cache Throughput", "SOL L1/TEX Cache",
     "SOL TEX"),
    ("l2_pct", f"lts__throughput{_OF_PEAK}", "L2 Cache Throughput", "SOL L2 Cache", "SOL L2"),
    ("l1_hit_pct", "l1tex__t_sector_hit_rate.pct", "L1/TEX Hit Rate", "L1 Hit Rate"),
    ("l2_hit_pct", "lts__t_sector_hit_rate.pct", "L2 Hit Rate"),
    ("dram_bytes_s", "dram__bytes.sum.per_second"),
    ("occupancy_pct", f"sm__warps_active{_WHILE_ACTIVE}", "Achieved Occupancy"),
    ("theoretical_occupancy_pct", "sm__maximum_warps_per_active_cycle_pct",
     "Theoretical Occupancy"),
    ("waves", "launch__waves_per_multiprocessor", "Waves Per SM"),
    ("sm_count", "launch__sm_count", "# SMs"),
    ("registers", "launch__registers_per_thread", "Registers Per Thread"),
    ("blocks_by_registers", "launch__occupancy_limit_registers", "Block Limit Registers"),
    ("blocks_by_shared_memory", "launch__occupancy_limit_shared_mem", "Block Limit Shared Mem"),
    ("blocks_by_warps", "launch__occupancy_limit_warps", "Block Limit Warps"),
    ("blocks_by_slots", "launch__occupancy_limit_blocks", "Block Limit SM"),
)  # fmt: skip
_METRIC_OF = {figure: metric for figure, metric, *_ in _FIGURES}
_SHARED = "launch__shared_mem_per_block_static", "launch__shared_mem_per_block_dynamic"
_LABELLED = {key(label): metric for _, metric, *labels in _FIGURES for label in labels} | {
    "duration": DURATION,
    "staticsharedmemoryperblock": _SHARED[0],
    "dynamicsharedmemoryperblock": _SHARED[1],
    "gridsize": "launch__grid_size",
    "blocksize": "launch__block_size",
}
_TAKEN = {*_LABELLED.values(), *_METRIC_OF.values()}
_SECTIONS = "speedoflight", "memoryworkloadanalysis", "launchstat", "occupancy"
"""Others use the same labels for other things."""
_METRIC = re.compile(r"(?:.* \()?([a-z0-9]+__[\w.]+)\)?")
_CONSTANT = ("device__", "numa__", "nvlink__", "c2clink__", "profiler__", "breakdown:", "group:")
_ROLL_UP = re.compile(r"\.(min|max)\b|\.sum(?=\.pct)")

_Column = tuple[int, str, str, float]
"""Its place, its metric, and the unit and factor that `_base_unit` gives."""

_ERROR = re.compile(r"==ERROR== +(.+)")
_AS_IN_C = re.compile(r"-?[0-9]{1,30}\.[0-9]{6}")
"""The raw page writes these alike in every locale, between others that follow it."""
_INSTANCES = re.compile(r" \(.*")
_IDENTITY = "id processid kernelname blocksize gridsize device"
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


@lru_cache(1024)
def _base_unit(written: str) -> tuple[str, float]:
    """ncu scales units to suit each value. Times become ns, and rates are by the second."""
    above, _, below = written.partition("/")
    unit, factor = UNITS.get(above.lower(), (above, 1))
    if not below:
        return unit, factor
    per, divisor = UNITS.get(below.lower(), (below, 1))
    if per != "ns":
        return f"{unit}/{per}", factor / divisor
    return "hz" if unit == "cycle" else f"{unit}/s", factor * 1e9 / divisor


@lru_cache(8192)
def _metric_name(section: str, label: str, unit: str) -> str:
    """The raw page's name where it is known, so that the two pages give the same."""
    if found := _METRIC.fullmatch(label.lower()):
        return found[1]
    if any(word in key(section) for word in _SECTIONS) and (name := _LABELLED.get(key(label))):
        is_rate = name == _METRIC_OF["memory_pct"] and unit != "%"
        return _METRIC_OF["dram_bytes_s"] if is_rate else name
    return f"{section}: {label}" if section and label else label


def _raw_columns(names: Sequence[str], units: Sequence[str]) -> list[_Column]:
    """Without the hundreds that describe the machine, or repeat an average."""
    known = {name.lower() for name in names}
    return [
        (place, name, *_base_unit(units[place].strip() if place < len(units) else ""))
        for place, name in enumerate(map(str.lower, names))
        if "__" in name and not name.startswith(_CONSTANT)
        if not (_ROLL_UP.search(name) and _ROLL_UP.sub(".avg", name) in known)
    ]


def split_figures(metrics: Mapping[str, float]) -> tuple[dict[str, float | None], dict[str, float]]:
    """The figures that all profilers share, and the rest."""
    figures = {figure: metrics.get(metric) for figure, metric in _METRIC_OF.items()}
    if figures["dram_pct"] is None:
        figures["dram_pct"] = metrics.get(f"dram__throughput{_OF_PEAK}")
    if all(part in metrics for part in _SHARED):
        figures["shared_bytes"] = sum(metrics[part] for part in _SHARED)
    return figures, {name: value for name, value in metrics.items() if name not in _TAKEN}


@dataclass
class _Launch:
    row: Row
    """Its first."""
    gpu_name: str
    metrics: dict[str, float] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    extremes: tuple[float | None, float | None] = None, None
    """Of the duration, in a summary."""


def without_table(output: str) -> str:
    return error_in(output) or "it is ncu's output, with no rows of kernels; run ncu with --csv"


def read_csv(source: Source) -> Profile:
    profile, source.usual_decimal = Profile("Nsight Compute"), None
    for launch in _launches(source):
        _add(profile, launch)
    if not profile.counters and not source.bad_lines.amount:
        errors = "\n".join(line for line in source.lines() if NCU_NOTICE.search(line))
        raise GputuiError(without_table(errors) if errors else "its table has no rows")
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
    columns: list[_Column] | None = None
    for row in rows(source, NCU_TABLES):
        if row.header is not header:
            header, columns = row.header, None
            _require_columns(header)
            yield from finished.values()
            finished.clear()
        is_raw = "metricname" not in header
        # The details page leaves out the cells of advice that a row has none of.
        is_whole = len(row.cells) > header.keys.get("metricvalue", len(header.names) - 1)
        if is_raw and not row["kernelname id"]:
            columns = _raw_columns(header.names, row.cells)
        elif row.integer("id invocations") is None or not row["processid"][:1].isdigit():
            continue  # The program's own output, or a section's own table.
        elif not row["kernelname"] or not is_whole:
            row.skip()
        elif is_raw:
            if columns is None:
                raise GputuiError(f"line {source.line}: the row of units under the header is gone")
            yield _raw_launch(source, row, columns)
        else:
            # Rows that a spreadsheet has sorted no longer come launch by launch.
            if (launch := finished.get(identity := row.picked(_IDENTITY))) is None:
                launch = finished[identity] = _Launch(row, "")
                check_profile_limit(len(finished), limits.MAX_COUNTED_LAUNCHES, "launches")
            _read_detail(source, launch, row)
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


def _raw_launch(source: Source, row: Row, columns: list[_Column]) -> _Launch:
    launch = _Launch(row, row[key(_GPU_NAME)])
    for place, name, unit, factor in columns:
        if (value := _value(source, row.cells[place], unit)) is not None:
            launch.metrics[name], launch.units[name] = value * factor, unit
    return launch


def _read_detail(source: Source, launch: _Launch, row: Row) -> None:
    unit, factor = _base_unit(row["metricunit"])
    name = _metric_name(row["sectionname"], row["metricname"], unit)
    text = row["metricvalue average"]
    if name == _GPU_NAME:
        launch.gpu_name = text
    if not name or name.startswith(_CONSTANT) or (value := _value(source, text, unit)) is None:
        return
    launch.metrics[name], launch.units[name] = value * factor, unit
    if name == DURATION and "minimum" in row.header:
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
    index, written = row.integer("device"), row.operation()
    profile.describe(device := str(index or 0), launch.gpu_name, index)
    if row["hostname"] not in _THIS_MACHINE:
        profile.host = row["hostname"] or None
    grid, block = written.grid or _shape(metrics, "grid"), written.block or _shape(metrics, "block")
    operation = written._replace(gpu=device, pid=written.pid or None, grid=grid, block=block)
    duration = metrics.get(DURATION)
    if launch.units.get(DURATION, "ns") != "ns":
        unit = launch.units[DURATION]
        raise GputuiError(f"its durations are in {unit[:20]!r}, which is no unit of time")
    figures, own = split_figures(metrics)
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
            if (failure := convert(command, table)) is None and table.stat().st_size:
                return read_csv(Source(table, "point"))
            failure = f"failed: {failure}" if failure else "found no kernels in it"
            problem = (
                f"NVIDIA's reader {failure}; it may be damaged, or from a newer Nsight Compute"
            )
    raise GputuiError(problem)


def find_ncu() -> Path | None:
    return find_tool("ncu", NCU_LOCATIONS)


def _converters(report: str) -> Iterator[list[str]]:
    if find_spec("ncu_report"):
        script = str(Path(__file__).with_name("ncu_report_script.py"))
        yield [sys.executable, "-c", _READER, script, report]
    if tool := find_ncu():
        yield [str(tool), "--import", report, *_AS_CSV]
