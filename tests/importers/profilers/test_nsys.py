"""Nsight Systems: its SQLite export, its report through a mock of nsys, and `nsys stats`."""

import gzip
import json
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from gputui.analysis.diagnosis import diagnose
from gputui.errors import GputuiError
from gputui.importers.loading import load
from gputui.importers.profilers import nsys
from gputui.model.kernels import Work
from tests.importers.profilers.files import NSYS_SUMMARIES, NSYS_TRACE, launches, ranges, totals
from tests.support.runs import invoke
from tests.support.shared import INPUTS

EXPORT, STATS = INPUTS / "nsys-export-a.sqlite", INPUTS / "nsys-stats-a.csv"
REPORT = b"NVIDIA Tegra Profiler Report 2025@1@3@140.\n\0\1\2"
KERNELS = {"stencil(float *)": (2, 10_000), "norm(float *)": (1, 2000)}
THREAD = 500 << 24 | 501
UNDATED = "DROP TABLE TARGET_INFO_SESSION_START_TIME;"
MOCK = f"""#!{sys.executable} -S
import shutil, sys
_, verb, kind, output, report = sys.argv
assert (verb, kind) == ("export", "--type=sqlite")
if open(report, "rb").read().endswith(b"newer"):
    sys.exit("Exportation error: Version is too new.")
shutil.copy({str(EXPORT)!r}, output.removeprefix("--output="))
"""


@pytest.fixture
def export(tmp_path):
    def export(script):
        shutil.copyfile(EXPORT, path := tmp_path / "run.sqlite")
        with closing(sqlite3.connect(path)) as database:
            database.executescript(script)
        return load(path).timeline

    return export


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(nsys, "NSYS_LOCATIONS", ())
    for name in ("CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "nsys").write_text(MOCK)
    (tmp_path / "nsys").chmod(0o755)
    (path := tmp_path / "run.nsys-rep").write_bytes(REPORT)
    return path


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_an_export(read, packed):
    timeline = read(packed(EXPORT.read_bytes()))
    assert [gpu.name for gpu in timeline.system.gpus] == ["NVIDIA A10"]
    assert (totals(timeline), timeline.warnings) == (KERNELS, [])
    first, start, *_ = launches(timeline)[0]
    assert (first.pid, first.stream, first.grid, first.block) == (500, 7, (32, 1, 1), (128, 1, 1))
    assert start == 1767225600 * 10**9 + 1000
    [(copy, start, end, size)] = launches(timeline, Work.COPY)
    assert (copy.name, end - start, size) == ("Memcpy HtoD", 800, 4096)


def test_a_process_has_its_own_numbers_for_gpus(export):
    timeline = export(
        "INSERT INTO TARGET_INFO_GPU VALUES (3, 'NVIDIA L4');"
        "DROP TABLE CUPTI_ACTIVITY_KIND_MEMCPY;"
        "CREATE TABLE TARGET_INFO_CUDA_DEVICE AS SELECT 3 gpuId, 0 cudaId, 500 pid"
    )
    assert [(gpu.index, gpu.name) for gpu in timeline.system.gpus] == [(3, "NVIDIA L4")]


def test_a_range_moves_to_the_work_that_its_process_launched(export):
    timeline = export(
        f"{UNDATED} CREATE TABLE NVTX_EVENTS (start, end, eventType, text, textId, globalTid);"
        f"INSERT INTO NVTX_EVENTS VALUES (200, 400, 59, 'step', NULL, {THREAD}),"
        f" (200, 400, 59, NULL, 12, 9 << 24), (14000, NULL, 59, 'open', NULL, 9 << 24),"
        f" (50, NULL, 34, 'mark', NULL, {THREAD}), (0, NULL, 75, 'a domain', NULL, {THREAD});"
        "CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, globalTid, correlationId);"
        f"INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (150, {THREAD}, 1), (300, {THREAD}, 2),"
        f" (500, {THREAD}, 3), (300, 9 << 24, 3)"
    )
    assert set(ranges(timeline)) == {
        *(("step", 5000, 12_000), ("mark", 50, 50), ("norm", 200, 400), ("open", 14_000, 15_000))
    }


def test_gpu_metrics_become_means_that_get_a_verdict(export):
    names = "SMs Active", "DRAM Read Bandwidth", "DRAM Write Bandwidth", "SM Issue"
    described = [*(f"{it} [Throughput %]" for it in names), "GPC Clock Frequency [MHz]"]
    kind, wrapped = 1 << 48, 2_500_000_000 - 2**32
    samples = [
        (n * 200_000, kind, metric, value)
        for n in range(1, 21)
        for metric, value in enumerate((n * 2, 30, 5, 99, wrapped))
    ]
    timeline = export(
        "CREATE TABLE TARGET_INFO_GPU_METRICS (typeId, metricId, metricName);"
        "CREATE TABLE GPU_METRICS (timestamp, typeId, metricId, value);"
        f"INSERT INTO GPU_METRICS VALUES {str(samples)[1:-1]}; INSERT INTO TARGET_INFO_GPU_METRICS"
        f" VALUES {str([(kind, *it) for it in enumerate(described)])[1:-1]}"
    )
    [gpu] = timeline.system.gpus
    metrics = "sm_active_pct", "dram_bw_pct", "sm_clock_mhz"
    assert [timeline.values(gpu.key, it).tolist() for it in metrics] == [
        *([11, 31], [35, 35], [2500, 2500])
    ]
    assert timeline.system.details["Metrics not read"] == "SM Issue [Throughput %]"
    assert diagnose(timeline, gpu, timeline.span)


def test_a_graph_counts_as_one_kernel_and_a_bad_row_is_told(export):
    timeline = export(
        "CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE AS "
        "SELECT 20000 start, 90000 [end], 2 graphId;"
        "UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET [end] = 'x' WHERE start = 13000"
    )
    assert totals(timeline) == {"CUDA graph 2": (1, 70_000), "stencil(float *)": (2, 10_000)}
    graphs, bad = timeline.warnings
    assert "--cuda-graph-trace=node" in graphs
    assert bad.startswith("1 row could not be read")


def test_an_export_without_cuda_says_how_to_profile(export):
    with pytest.raises(GputuiError, match=r"Nsight Systems with no kernels.*--trace=cuda"):
        export("DROP TABLE CUPTI_ACTIVITY_KIND_KERNEL; DROP TABLE CUPTI_ACTIVITY_KIND_MEMCPY")


def test_a_report_goes_through_nsys_and_leaves_nothing_beside_it(report, refusal, tmp_path):
    before = set(tmp_path.iterdir())
    assert totals(load(report).timeline) == KERNELS
    assert set(tmp_path.iterdir()) == before
    assert "nsys export failed: Exportation error: Version is too new" in refusal(REPORT + b"newer")
    (tmp_path / "nsys").unlink()
    assert "nsys export --type sqlite" in refusal(REPORT)


def test_a_summary(read):
    expected = {"blur(float *, int)": (20, 6_000_000), "clamp_rows": (40, 2_000_000)}
    assert totals(load(STATS).timeline) == expected
    old = "Time(%),Total Time (ns),Instances,Average,Minimum,Maximum,Name\n100,90,2,45.0,40,50,k\n"
    assert read(old).kernels.untimed[0][1:] == (2, 90, 40, 50)
    scaled = "Time (%),Total Time (ms),Instances,Min (ms),Max (ms),Name\n100,1.5000,2,0.5,1.0,k\n"
    assert read(scaled).kernels.untimed[0][1:] == (2, 1_500_000, 500_000, 1_000_000)


def test_a_trace(read):
    timeline = read(NSYS_TRACE)
    assert [(gpu.index, gpu.name) for gpu in timeline.system.gpus] == [(1, "NVIDIA L4")]
    assert [(it.name, *rest) for it, *rest in launches(timeline, Work.COPY)] == [
        ("Memcpy HtoD (Pageable -> Device)", 100, 900, 4_194_000),
        ("Memset", 950, 990, None),
    ]
    [(kernel, *rest)] = launches(timeline)
    assert (kernel.name, kernel.grid, rest) == ("k(int, int)", (8, 2, 1), [1000, 5000, None])
    assert (ranges(timeline), timeline.warnings) == ([("step", 50, 6050)], [])


def test_a_spreadsheets_thousands_are_not_taken_for_decimals(read, refusal):
    saved = "Start (ns);Duration (ns);CorrId;Strm;Name\n1.000;4.000;1;7;k\n"
    assert "--decimal" in refusal(saved)
    assert totals(read(saved, decimal="comma")) == {"k": (1, 4000)}


def test_only_work_on_the_gpu_counts_and_only_once(read, tmp_path):
    (folder := tmp_path / "stats").mkdir()
    for number, table in enumerate(NSYS_SUMMARIES.split("\n\n")):
        (folder / f"{number}.csv").write_text(table)
    for timeline in (read(NSYS_SUMMARIES), load(folder).timeline):
        assert totals(timeline, *Work) == {"k": (2, 900), "Memcpy DtoH": (1, 100)}
        assert timeline.warnings == []


def test_a_report_of_the_hosts_calls_names_the_one_to_open(refusal):
    assert "--report cuda_gpu_trace" in refusal(NSYS_SUMMARIES.split("\n\n")[0])


def test_why_and_compare_take_every_form(report, write):
    for path in (EXPORT, report, STATS):
        assert json.loads(invoke("why", path, "--json").stdout)["causes"] == []
        assert "kernels took" in invoke("compare", path, EXPORT).stdout
    slow = write(STATS.read_text().replace("blur(float *, int)", "ampere_sgemm_128x64_nn"))
    assert json.loads(invoke("why", slow, "--json").stdout)["causes"][0]["kind"] == "fp32"


def test_a_folder_stands_for_the_export_and_not_for_what_it_was_made_from_or_into(tmp_path):
    shutil.copy(EXPORT, tmp_path / "run.sqlite")
    shutil.copy(STATS, tmp_path / "run_cuda_gpu_kern_sum.csv")
    (tmp_path / "run.nsys-rep").write_bytes(REPORT)
    assert totals(load(tmp_path).timeline) == KERNELS
