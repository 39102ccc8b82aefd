import gzip
import json
import re

import pytest

from gputui.importers.loading import load
from gputui.model.kernels import Work
from tests.importers.profilers.files import captured, event, launches, summed, totals, trace
from tests.support.shared import shared

TRACE = captured("torch-trace.json")


@pytest.mark.parametrize(
    ("name", "kernels", "top", "copies", "labels"),
    [
        ("a100-alexnet", (79, 16, 10_692_000), ("ampere_sgemm_32x32", 2_621_000), 19, 8),
        ("a100-multistream", (3, 1, 369_000), ("ampere_sgemm_128x64_nn", 369_000), 3, 0),
        ("mi250-rocm62", (14, 12, 110_881), ("Cijk_Alik_Bljk_SB_Bias", 17_600), 2, 3),
        ("h100-bert-small", (60, 11, 307_197), ("void cutlass::Kernel2<", 98_718), 1, 1),
    ],
)
def test_public_traces(name, kernels, top, copies, labels):
    timeline = load(shared(f"samples/torch/{name}.json.gz")).timeline
    by_name = totals(timeline)
    assert summed(by_name) == kernels
    largest, (_, time) = next(iter(by_name.items()))
    assert (largest[: len(top[0])], time) == top
    assert (len(launches(timeline, Work.COPY)), len(timeline.labels)) == (copies, labels)
    assert (timeline.warnings, timeline.system.dated) == ([], True)


def test_times_are_exact_to_the_nanosecond(read):
    timeline = read(TRACE)
    operation, start, end, _ = launches(timeline)[0]
    assert start == 1790857026000000000 + 7337379384283310
    assert (end - start, operation.stream) == (192_421, 7)
    assert (operation.grid, operation.block) == ((2, 64, 1), (384, 1, 1))
    assert timeline.system.gpus[0].name == "NVIDIA H100 80GB HBM3"


def test_each_step_holds_the_kernels_that_it_launched(read):
    timeline = read(TRACE)
    starts = [start / 10**9 for _, start, _, _ in launches(timeline)]
    held = [sum(it.start <= start < it.end for start in starts) for it in timeline.labels.values()]
    assert held == [5, 5, 5]


def test_a_range_follows_its_work_onto_a_gpu_that_runs_behind(read):
    events = []
    for n, (name, asked, ran) in enumerate([("a", 10, 100), ("b", 20, 200)], 1):
        events.append(event("user_annotation", name, asked - 1, 5))
        events.append(event("cuda_runtime", "cudaLaunchKernel", asked, 1, correlation=n))
        events.append(event("kernel", name, ran, 90, correlation=n))
    labels = read(trace(*events, event("user_annotation", "idle", 400, 50))).labels.values()
    assert [(round(it.start * 1e6), round(it.end * 1e6)) for it in labels] == [
        (9, 190),
        (190, 290),
        (400, 450),
    ]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.encode("utf-16"),
        lambda text: re.sub(r"(?<=: )(\d+),", r"\1.0,", text),
        lambda text: json.dumps(dict(reversed(json.loads(text).items())), separators=(",", ":")),
    ],
)
def test_as_people_save_it(read, change):
    expected = [(it, end - start) for it, start, end, _ in launches(read(TRACE))]
    timeline = read(change(TRACE))
    assert [(it, end - start) for it, start, end, _ in launches(timeline)] == expected
    assert (timeline.warnings, timeline.system.dated) == ([], True)


def test_events_that_straddle_the_portions_read(read):
    """Some are longer than what is read ahead, and one is longer than a portion."""
    lengths = [*range(1, 1500), 100_000, 70_000, 90_000, 600_000, 1]
    events = (event("kernel", "k", 10 * n, 5, note="é" * size) for n, size in enumerate(lengths))
    timeline = read(trace(*events).replace("\\u00e9", "é"))
    assert (totals(timeline), timeline.warnings) == ({"k": (1504, 1504 * 5000)}, [])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_trace_gives_what_it_has(read, pack):
    whole = pack(trace(*(event("kernel", f"k{n * n}", n, 1) for n in range(900))).encode())
    timeline = read(whole[: len(whole) // 2])
    assert 300 < len(launches(timeline)) < 600
    assert timeline.warnings == ["the file is cut off; what came before the cut was read"]


@pytest.mark.parametrize("length", [1, 600_000])
def test_an_event_that_is_no_json_costs_only_itself(read, length):
    timeline = read(TRACE.replace("aten::matmul", 'C:\\Users\\"' + "m" * length, 1))
    assert len(launches(timeline)) == 15
    opening = TRACE.count("\n", 0, TRACE.index("aten::matmul"))
    assert timeline.warnings[0].startswith(f"1 line could not be read (line {opening}: ")


def test_ranks_that_each_see_one_device_become_gpus_of_their_own(write):
    for rank in (1, 0):
        written = trace(event("kernel", f"k{rank}", 1, 1, device=0), distributedInfo={"rank": rank})
        folder = write(written, f"{1 - rank}.pt.trace.json").parent
    found = launches(load(folder).timeline)
    assert sorted((it.name, it.gpu) for it, *_ in found) == [("k0", "gpu0"), ("k1", "gpu1")]


def test_a_trace_of_the_cpu_alone(refusal):
    only_cpu = trace(event("cpu_op", "aten::mm", 1, 1), event("user_annotation", "step", 1, 1))
    assert "add ProfilerActivity.CUDA" in refusal(only_cpu)
