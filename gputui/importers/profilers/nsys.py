"""Nsight Systems' SQLite export, and its `.nsys-rep`, which only `nsys` can convert."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import median_low
from typing import Any

from gputui.errors import GputuiError
from gputui.importers import limits
from gputui.importers.limits import check_profile_limit
from gputui.importers.profilers import database as databases
from gputui.importers.profilers.converters import convert, find_tool
from gputui.importers.profilers.database import Database
from gputui.importers.profilers.profile import UNKNOWN, Profile, Reading
from gputui.importers.profilers.tables import Source, as_shape, bounded
from gputui.model.kernels import Operation, Work
from gputui.text import count

NSYS_LOCATIONS = (
    "usr/local/cuda/bin/nsys",
    "usr/local/cuda-*/bin/nsys",
    "opt/nvidia/nsight-systems*/*/bin/nsys",
    "Program Files/NVIDIA Corporation/Nsight Systems */target-windows-x64/nsys.exe",
)
# By CUPTI's numbers. Those from 11 on are migrations of unified memory.
_DIRECTIONS = dict(enumerate(("HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD"), 1))
_DIRECTIONS |= {9: "HtoH", 10: "PtoP", 11: "Unified HtoD", 12: "Unified DtoH", 13: "Unified DtoD"}
_MEMORIES = dict(enumerate(("Pageable", "Pinned", "Device", "Array", "Managed")))
_MEMORIES |= {5: "Device Static", 6: "Managed Static"}
_MARKS, _RANGES = (34, 65), (59, 60, 70, 71)
"""Types of NVTX event. The others name threads, domains and categories."""
_SHARE = r"( \[throughput %\])?"
_METRICS = {
    rf"gr active{_SHARE}": "gpu_util_pct",
    rf"sms? active{_SHARE}": "sm_active_pct",
    rf"tensor active( / fp16 active)?{_SHARE}": "tensor_active_pct",
    r"compute warps in flight \[throughput %\]": "sm_occupancy_pct",
    rf"dram (read|write) (bandwidth|throughput){_SHARE}": "dram_bw_pct",
    r"gpc clock frequency( \[mhz\])?": "sm_clock_mhz",
}
"""The two directions of DRAM add up."""
_STEP_NS, _MOST_STEPS = 2 * 10**6, 50_000


def copy_name(direction: str, source: str | None, target: str | None) -> str:
    """As PyTorch's profiler names it."""
    return f"Memcpy {direction}".strip() + f" ({source} -> {target})" * bool(source and target)


def _integer(value: Any) -> int | None:
    """A cell may hold anything."""
    return bounded(value) if type(value) is int else None


def _pid(global_id: Any) -> int | None:
    """It packs the machine, the process and the thread."""
    return global_id >> 24 & 0xFFFFFF if type(global_id) is int else None


def _call(global_id: Any, correlation: Any) -> int:
    """Each process numbers its own. Zero is none."""
    own = (_integer(correlation) or 0) & 0xFFFFFFFF
    return own and (_pid(global_id) or 0) << 32 | own


def read_report(source: Source) -> Profile:
    if not (tool := find_tool("nsys", NSYS_LOCATIONS)):
        raise GputuiError(
            "a report of Nsight Systems is read through NVIDIA's nsys; put it on PATH, or open the"
            " .sqlite that `nsys export --type sqlite FILE` writes"
        )
    with tempfile.TemporaryDirectory(prefix="gputui-") as folder:
        export = Path(folder, "report.sqlite")
        command = str(tool), "export", "--type=sqlite", f"--output={export}"
        failure = convert([*command, str(source.path.resolve())], Path(folder, "printed"))
        if failure or not export.exists():
            raise GputuiError(
                f"nsys export failed: {failure or 'it wrote nothing'}; the report may be damaged,"
                " or from a newer Nsight Systems"
            )
        exported = Source(export)
        source.bad_lines = exported.bad_lines
        return databases.read(exported)


def read_database(database: Database) -> Profile:
    return _Export(database).read()


class _Export:
    def __init__(self, database: Database) -> None:
        self._database, self._select = database, database.select
        self._profile = Profile(
            "Nsight Systems",
            "it is an export of Nsight Systems with no kernels, copies or GPU metrics; profile"
            " with --trace=cuda, and an nsys that is as new as the driver",
        )
        starts = self._select("TARGET_INFO_SESSION_START_TIME", "utcEpochNs")
        self._base = next((_integer(start) for (start,) in starts), None) or 0
        self._profile.dated = self._base > 0
        self._string = cache(self._look_up)
        self._gpus: dict[Any, str] = {}
        for number, name, uuid in self._select("TARGET_INFO_GPU", "id name uuid"):
            # The UUID keeps apart the GPUs of reports from several machines.
            self._gpus[number] = place = f"{number} {uuid}"
            self._profile.describe(place, str(name or "").strip(), _integer(number))
            check_profile_limit(len(self._gpus), limits.MAX_GPUS, "GPUs")
        # CUDA_VISIBLE_DEVICES gives each process numbers of its own.
        visible = self._select("TARGET_INFO_CUDA_DEVICE", "pid cudaId gpuId")
        self._physical = {(pid, own): gpu for pid, own, gpu in visible if gpu is not None}

    def read(self) -> Profile:
        profile = self._profile
        shape = "gridX gridY gridZ blockX blockY blockZ"
        self._read_work("KERNEL", f"demangledName shortName {shape}", self._kernel)
        self._read_work("MEMCPY", "copyKind srcKind dstKind", _copy)
        self._read_work("MEMSET", "", lambda: Operation("Memset", "", Work.COPY))
        if graphs := self._read_work("GRAPH_TRACE", "graphId", _graph):
            profile.warnings.append(
                f"{count(graphs, 'run')} of CUDA graphs, each taken as one kernel; to see into"
                " them, profile with --cuda-graph-trace=node"
            )
        self._read_metrics()
        if not profile.is_empty:
            self._read_markers()
        settings = self._select("TARGET_INFO_SYSTEM_ENV", "name value")
        profile.host = next((str(it) for name, it in settings if name == "Hostname" and it), None)
        return profile

    def _look_up(self, number: Any) -> str:
        query = "SELECT value FROM StringIds WHERE id = ?"
        return next((str(it or "") for (it,) in self._database.execute(query, (number,))), "")

    def _time(self, value: Any) -> int | None:
        """What began before the capture is negative."""
        return self._base + value if type(value) is int else None

    def _gpu(self, number: Any) -> str:
        place = self._gpus.setdefault(number, str(number))
        self._profile.describe(place, index=_integer(number))
        return place

    def _kernel(self, demangled: Any, short: Any, *sizes: Any) -> Operation:
        grid, block = (as_shape(*map(_integer, it)) for it in (sizes[:3], sizes[3:]))
        return Operation(self._string(demangled) or self._string(short), "", grid=grid, block=block)

    def _read_work(self, kind: str, columns: str, describe: Callable[..., Operation]) -> int:
        """How many launches the table has."""

        @cache
        def placed(device: Any, stream: Any, process: Any, *own: Any) -> Operation:
            pid = _pid(process)
            gpu = self._gpu(self._physical.get((pid, device), device or 0))
            return describe(*own)._replace(gpu=gpu, stream=_integer(stream), pid=pid)

        before = len(self._profile.launches)
        columns = f"start end bytes correlationId deviceId streamId globalPid {columns}"
        for row in self._select(f"CUPTI_ACTIVITY_KIND_{kind}", columns):
            start, end, size = self._time(row[0]), self._time(row[1]), _integer(row[2])
            if not self._profile.launch(placed(*row[4:]), start, end, size, _call(row[6], row[3])):
                self._database.source.skip(f"{kind} {row}")
        return len(self._profile.launches) - before

    def _read_markers(self) -> None:
        profile = self._profile
        last = max(profile.launches.ends, default=0) or profile.readings[-1].end
        columns = "eventType start end text textId globalTid"
        for kind, start, end, text, text_id, thread in self._select("NVTX_EVENTS", columns):
            if kind in (*_MARKS, *_RANGES) or (kind is None and end is not None):
                start = self._time(start)
                # A range that was open when the capture ended has no end.
                end = start if kind in _MARKS else self._time(end) or max(last, start or 0)
                if not profile.mark(str(text or self._string(text_id)), start, end, _pid(thread)):
                    self._database.source.skip(f"NVTX {text}")
        if profile.markers and profile.calls:
            profile.called_at = dict.fromkeys(profile.calls, UNKNOWN)
            calls = self._select("CUPTI_ACTIVITY_KIND_RUNTIME", "globalTid correlationId start")
            for thread, correlation, start in calls:
                if (call := _call(thread, correlation)) in profile.called_at:
                    profile.called_at[call] = bounded(self._time(start)) or UNKNOWN
            profile.move_markers()

    def _read_metrics(self) -> None:
        known: dict[tuple[Any, Any], str] = {}
        described = self._select("TARGET_INFO_GPU_METRICS", "typeId metricId metricName")
        for kind, number, name in described:
            meant = (it for shape, it in _METRICS.items() if re.fullmatch(shape, str(name), re.I))
            if type(kind) is int and type(number) is int and (metric := next(meant, None)):
                known[kind, number] = metric
            else:
                self._profile.unread[str(name)] = None
        if known and self._database.columns("GPU_METRICS"):
            self._read_samples(known)
        elif any(self._select("GENERIC_EVENTS", "typeId", "data LIKE '%GR Active%' LIMIT 1")):
            self._profile.warnings.append(
                "its GPU metrics are in the form of before 2023, which is not read; export the"
                " report again with a newer nsys"
            )

    def _read_samples(self, known: dict[tuple[Any, Any], str]) -> None:
        """There are 10,000 a second as a rule, so SQLite takes the means of longer steps."""
        usable = "typeof(timestamp) = 'integer' AND typeof(value) IN ('integer', 'real')"
        chosen = f"FROM GPU_METRICS WHERE metricId IN ({','.join(str(it) for _, it in known)})"
        extent = f"SELECT max(timestamp) - min(timestamp) {chosen} AND {usable}"
        [(duration,)] = self._database.execute(extent)
        step = _STEP_NS * (1 + int(duration or 0) // _STEP_NS // _MOST_STEPS)
        # A clock is in Hz, whatever its name says, and turns negative above 2.1 GHz.
        mean = "avg(CASE WHEN abs(value) > 1e5 THEN (value & 0xFFFFFFFF) / 1e6 END), avg(value)"
        query = (
            f"SELECT typeId, metricId, (timestamp + ? - 1) / ? + 1, {mean} {chosen} AND {usable}"
        )
        samples: dict[int, dict[int, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
        found = self._database.execute(f"{query} GROUP BY 1, 3, 2", (self._base, step))
        for kind, number, tick, megahertz, value in found:
            if metric := known.get((kind, number)):
                values = samples[kind & 0xFF][int(tick) * step]
                is_clock = metric == "sm_clock_mhz" and megahertz
                values[metric] = values.get(metric, 0) + (megahertz if is_clock else value)
        for gpu, own in samples.items():
            length = median_low([later - it for it, later in pairwise(sorted(own))] or [step])
            for end, values in own.items():
                self._profile.sample(Reading(self._gpu(gpu), max(0, end - length), end, values))


def _copy(direction: Any, source: Any, target: Any) -> Operation:
    name = copy_name(_DIRECTIONS.get(direction, ""), _MEMORIES.get(source), _MEMORIES.get(target))
    return Operation(name, "", Work.COPY)


def _graph(number: Any) -> Operation:
    return Operation(f"CUDA graph {number}", "")
