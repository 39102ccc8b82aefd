import pytest

from gputui.importers.loading import load
from gputui.model.kernels import Work
from tests.importers.profilers import files
from tests.importers.profilers.files import launches, ranges, summed, totals, write_database
from tests.support.shared import shared

ADD = "add(float*, int)"


def sample(name):
    return load(shared(f"samples/rocprof/{name}")).timeline


@pytest.mark.parametrize(
    ("name", "expected", "top", "time"),
    [
        ("v3-2025/kernel_trace.csv", (9, 4, 96_160), "void addition_kernel<float>(", 34_040),
        ("v3-2024/kernel_trace.csv", (7, 3, 795_453), "void addition_kernel<float>(", 413_506),
        ("v3-llm/decode_kernel_trace.csv", (144, 17, 1_857_381), "void mul_mat_vec_q<", 807_978),
        ("v3-llm/prefill_kernel_trace.csv", (1128, 27, 66_066_571), "void mul_mat_q<", 30_831_252),
        ("v1/results.csv", (56, 8, 9_025_354), "void gunrock::operators::advance", 7_603_945),
        ("v1/results.stats.csv", (56, 8, 9_025_354), "void gunrock::operators::adv", 7_603_945),
        ("v1", (56, 8, 9_025_354), "void gunrock::operators::advance", 7_603_945),
        ("compute/mi200-counters.csv", (3, 1, 52_320), "vecCopy(double*, double*, ", 52_320),
    ],
)
def test_public_kernel_traces(name, expected, top, time):
    by_name = totals(timeline := sample(name))
    assert (summed(by_name), timeline.warnings) == (expected, [])
    largest, (_, took) = next(iter(by_name.items()))
    assert (largest[: len(top)], took) == (top, time)
    assert not any(".kd" in name for name in by_name)


@pytest.mark.parametrize(
    ("name", "dispatches", "counter", "total"),
    [
        ("v3-2025/counter_collection.csv", 4, "SQ_WAVES", 65_536),
        ("v3-2024/counter_collection.csv", 7, "SQ_WAVES", 114_688),
        ("v3-llm/decode_stall_counter_collection.csv", 34, "GRBM_EA_BUSY", 886_516),
        ("compute/mi200-counters.csv", 3, "SQ_WAVES", 49_152),
        ("compute/mi300x-counters-rounded-timestamps.csv", 3, "SQ_WAVES", 49_152),
    ],
)
def test_public_counters(name, dispatches, counter, total):
    counters = (timeline := sample(name)).kernels.counters
    assert summed(totals(timeline))[0] == len(counters) == dispatches
    assert sum(launch.values[counter] for launch in counters) == total


def test_rounded_timestamps_give_no_durations():
    timeline = sample("compute/mi300x-counters-rounded-timestamps.csv")
    assert summed(totals(timeline)) == (3, 1, None)
    assert "durations are unknown" in timeline.warnings[0]


def test_public_copies_and_markers():
    copies = totals(sample("v3-2025/memory_copy_trace.csv"), Work.COPY)
    assert (summed(copies), copies["MEMORY_COPY_DEVICE_TO_HOST"]) == ((4, 2, 329_162), (2, 176_761))
    found = ranges(sample("v3-2025/marker_api_trace.csv"))
    lengths = {name: end - start for name, start, end in found}
    assert lengths["hipLaunchKernel range"] == pytest.approx(1_813_674, abs=2)
    assert (len(lengths), list(lengths.values()).count(0)) == (5, 2)


def test_grids_count_blocks_and_agents_become_gpus(read):
    first, second = launches(timeline := read(files.ROCPROF_KERNELS))
    assert first[:3] == (
        (ADD, "gpu0", Work.KERNEL, 2, None, (16, 4, 1), (64, 1, 1)),
        9007199254741001,
        9007199254743002,
    )
    assert (second[0].gpu, second[0].grid, timeline.system.dated) == ("gpu1", (16, 4, 1), False)


def test_the_files_of_one_run_count_each_launch_once(write):
    summary = "Name,Calls,TotalDurationNs\n"
    write(files.ROCPROF_KERNELS, "7_kernel_trace.csv")
    write(files.ROCPROF_COUNTERS, "7_counter_collection.csv")
    write(f'{summary}"{ADD}",2,2502\n', "7_kernel_stats.csv")
    write(f"{summary}MEMORY_COPY_HOST_TO_DEVICE,3,90\n", "7_memory_copy_stats.csv")
    write(f"{summary}my range,1,5\n", "7_marker_api_stats.csv")
    write("not a profile\n", "notes.csv")
    agents = "Logical_Node_Id,Agent_Type,Domain,Product_Name\n"
    agents += "0,CPU,0,EPYC\n3,GPU,0,A\n4,GPU,0,B\n5,GPU,0,C\n"
    timeline = load(write(agents, "7_agent_info.csv").parent).timeline
    assert totals(timeline) == {ADD: (2, 2502)}
    assert totals(timeline, Work.COPY) == {"MEMORY_COPY_HOST_TO_DEVICE": (3, 90)}
    assert [(gpu.index, gpu.name) for gpu in timeline.system.gpus] == [(1, "B"), (2, "C")]
    (counted,) = timeline.kernels.counters
    own = {"VALUBusy": 12.5, "MemUnitBusy": 91, "SQ_WAVES": 64}
    assert counted.values == {"compute_pct": 12.5, "memory_pct": 91, "registers": 8, **own}
    assert timeline.warnings == []


def test_one_run_in_two_formats_counts_once(write):
    write("".join(files.ROCPROF_KERNELS.splitlines(True)[::2]), "7_kernel_trace.csv")
    write("Kind,Operation,Start_Timestamp\nMEMORY_ALLOCATION,FREE,5\n", "7_allocation_trace.csv")
    step = "MARKER_CORE_API,step,9007199254740000,9007199254746000\n"
    write(f"Domain,Function,Start_Timestamp,End_Timestamp\n{step}", "7_marker_api_trace.csv")
    folder = write(files.ROCPROF_COUNTERS, "7_counter_collection.csv").parent
    write_database(folder / "7_results.db")
    timeline = load(*folder.iterdir()).timeline
    assert totals(timeline) == {"add(int)": (1, 2001)}
    assert (len(timeline.kernels.counters), len(timeline.labels), timeline.warnings) == (1, 2, [])


def test_what_a_spreadsheet_leaves(read):
    timeline = read(
        "Name;Calls;TotalDurationNs\nk(int,\xa0int);1,1E+01;1.234.567\nTotal;11;1234567\n"
    )
    assert totals(timeline) == {"k(int, int)": (11, 1_234_567)}
    timeline = read(files.RCP_COUNTERS.replace("12.50", "#DIV/0!"))
    assert timeline.warnings == ["1 value could not be read (line 5: '#DIV/0!')"]


def test_calls_are_no_kernels(refusal):
    assert "--kernel-trace" in refusal("Name,Calls,TotalDurationNs\nhipMalloc,2,50\nHIP_API,2,50\n")
    calls = "Domain,Function,Start_Timestamp,End_Timestamp\nHIP_RUNTIME_API,hipMalloc,1,2\n"
    assert "kernel_trace.csv" in refusal(calls)


def test_the_first_rocprofs_json(read):
    assert totals(read(files.ROCPROF_JSON)) == {"add(int)": (1, 2250)}


def test_database(tmp_path):
    timeline = load(write_database(tmp_path / "run #1?.db")).timeline
    ((operation, start, end, _),) = launches(timeline)
    assert operation == ("add(int)", "gpu1", Work.KERNEL, 5, 70, (16, 4, 1), (64, 1, 1))
    assert (start, end) == (9007199254741001, 9007199254743002)
    assert [(it.gpu, size) for it, _, _, size in launches(timeline, Work.COPY)] == [("gpu1", 4096)]
    labels = timeline.labels.values()
    assert [(it.name, it.is_instant) for it in labels] == [("step", False), ("done", True)]
    assert timeline.kernels.counters[0].values["compute_pct"] == 85.125
    assert (timeline.system.gpus[0].name, timeline.warnings) == ("MI300X", [])


def test_a_database_is_left_as_it_was(tmp_path):
    path = write_database(tmp_path / "run.db", "PRAGMA journal_mode = WAL;")
    before = path.read_bytes(), tmp_path.stat().st_mtime_ns
    assert load(path).timeline.kernels.launches == 2
    assert (path.read_bytes(), tmp_path.stat().st_mtime_ns) == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("DROP VIEW kernels;", "not one that rocprofv3 or nsys wrote"),
        ("DROP TABLE dispatches;", "SQLite cannot read it"),
        (
            "DROP VIEW kernels; CREATE VIEW kernels AS WITH RECURSIVE n(i) AS"
            " (SELECT 1 UNION ALL SELECT i + 1 FROM n)"
            " SELECT i AS agent_abs_index FROM n WHERE i < 0;",
            "far more work than its size explains",
        ),
    ],
    ids=range(3),
)
def test_other_databases(tmp_path, refusal, change, cause):
    assert cause in refusal(write_database(tmp_path / "other.db", change).read_bytes())


def test_opencl_atp(read):
    timeline = read(files.ATP.replace("\n", "\r\n"))
    assert [
        (it.name, it.grid, it.block, start, end) for it, start, end, _ in launches(timeline)
    ] == [
        ("blur", (64, 32, 1), (16, 16, 1), 3200, 8200),
        ("blur", None, None, 8300, 9300),
    ]
    assert [launch[1:] for launch in launches(timeline, Work.COPY)] == [(2200, 2900, 4096)]
    assert totals(timeline, Work.BARRIER) == {"clEnqueueMarker": (1, 10)}
    assert ranges(timeline) == [("blur, twice", 2950, 9400), ("whole frame", 1500, 9500)]
    assert [gpu.name for gpu in timeline.system.gpus] == ["Radeon RX Vega"]
    assert timeline.warnings == ["2 markers with no beginning or no end left out"]
    assert "hunter2" not in repr(timeline.system)


def test_hsa_atp_with_a_file_of_markers(write):
    markers = (
        "=====Perfmarker Output=====\n1\n2\nclBeginPerfMarker a 5 Default\nclEndPerfMarker 9\n"
    )
    timeline = load(write(files.HSA_ATP, "a.atp"), write(markers, "a.amdtperfmarker")).timeline
    assert totals(timeline) == {"void sum<int, 4>(int*)": (1, 600)}
    assert totals(timeline, Work.COPY) == {"hsa_amd_memory_async_copy": (1, 500)}
    assert [gpu.name for gpu in timeline.system.gpus] == ["gfx900"]
    assert (ranges(timeline), timeline.warnings) == ([("a", 5, 9)], [])


@pytest.mark.parametrize("marks", [",.", ";.", ";,"])
def test_rcp_counters(read, marks):
    timeline = read(files.RCP_COUNTERS.translate(str.maketrans(",.", marks)))
    first, second = timeline.kernels.counters
    assert totals(timeline) == {"scale": (2, 1_500_000)}
    assert (first.operation.grid, second.operation.grid) == ((4096, 1, 1), None)
    assert (first.values["compute_pct"], first.values["shared_bytes"]) == (12.5, 512)
    assert first.values["dram_bytes_s"] == pytest.approx(8192 * 1024 / 0.25e-3)
    assert "compute_pct" not in second.values
    assert timeline.system.gpus[0].name == "gfx900"


def test_rcps_forerunner_mixes_in_transfers(read):
    timeline = read(
        "Method, ExecutionOrder, GlobalWorkSize, GroupWorkSize, KernelTime, MemTransferSize, ALU\n"
        "BufHostToDevice, 1, , , , 324, \nmul, 2, {512; 1; 1}, {128; 1; 1}, 1.50000,, 3.25\n"
    )
    assert totals(timeline) == {"mul": (1, 1_500_000)}
    assert totals(timeline, Work.COPY) == {"BufHostToDevice": (1, None)}
    assert timeline.kernels.counters[0].operation.grid == (4, 1, 1)
