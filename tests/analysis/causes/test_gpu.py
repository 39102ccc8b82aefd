"""Causes on the GPU: in recordings of real cards, and in traces made of real kernels' names."""

from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import pytest

from gputui.analysis.causes import explain, explain_all
from gputui.analysis.causes.traces import Trace
from gputui.analysis.kernels.windows import to_ns
from gputui.importers.loading import load
from gputui.model.annotations import TRACING_OFF, TRACING_ON, Event
from gputui.model.kernels import Launches, Operation, Work
from gputui.model.processes import COMPUTE, GRAPHICS, Page, Process, Snapshot, Usage
from gputui.model.timeline import Timeline
from tests.analysis.causes.simulation import (
    TINY,
    Code,
    Rank,
    explained,
    findings,
    own,
    recorded,
    why,
)
from tests.analysis.causes.test_host import HISTOGRAM, SMALL_STEP, STEP
from tests.analysis.expected_verdicts import DEVELOPMENT, FED, HELD_OUT
from tests.analysis.loads import recording, stripped
from tests.support.timelines import LIMITS, START, described

CAPTURES = Path(__file__).parents[2] / "captures"
PRODUCT = "nvjet_sm90_tst_256x128_64x4_1x2_h_bz_coopA_NNT"
FLASH = "cudnn_generated_fort_native_sdpa_sm90_flash_fprop_wgmma_f16_knob_7_64x128x64_4x1x1"
SOFTMAX = "void softmax_warp_forward<float, float, float, 11, {}, false>(float*, float const*)"
CONVERSION = "void cudnn::engines_precompiled::nchwToNhwcKernel<__half, __half, float, false>"
STRIDED = (
    "void at::native::elementwise_kernel<128, 4, gpu_kernel_impl_nocast<direct_copy_kernel_cuda>"
)
CAUSES = {
    "gpt2-train-8-fp32": "fp32",
    "vit-train-64-fp32": "fp32",
    "resnet50-infer-1-graph": "small-batch",
    "offload-pageable": "pageable-copies",
    "offload-pinned": "copies",
}


def elementwise(*functors):
    return [f"void at::native::vectorized_elementwise_kernel<8, {it}<BFloat16>>" for it in functors]


def traced(timeline, microseconds, gap=2, until=1.0):
    """A burst of those kernels in turn, from the second second on."""
    launches, now = Launches(), to_ns(START + 2)
    while now < to_ns(START + 2 + until):
        for name, lasts in microseconds.items():
            work = Work.COPY if name.startswith("Memcpy") else Work.KERNEL
            size = 4 if work is Work.COPY else None
            launches.add(Operation(name, "GPU-0", work), now, now + 1000 * lasts, size)
            now += 1000 * (lasts + gap)
    timeline.add(launches)
    return timeline


def by_label(name):
    timeline = recording(name)
    spans = {it.name: timeline.label_span(it) for it in timeline.labels.values()}
    return {
        name: [it.kind for it in explain(timeline, [span]).causes] for name, span in spans.items()
    }


@pytest.mark.parametrize("sampling", ["100ms", "1s", "no-gpm"])
def test_no_workload_on_the_h100_gets_a_wrong_cause(sampling):
    found = by_label(f"development-{sampling}") | by_label(f"held-out-{sampling}")
    for name, verdicts in (DEVELOPMENT | HELD_OUT).items():
        if name in CAUSES:
            assert found[name] == [CAUSES[name]] or (sampling == "no-gpm" and not found[name]), name
        elif verdicts == {"launch-bound"}:
            assert found[name] in ([], ["small-batch"]), name
        else:
            assert verdicts <= FED | {"host-bound"}
            assert found[name] == [], name


def test_each_job_of_a_shared_h200_is_judged_apart():
    timeline = load(Path(str(files("gputui") / "demo.gpd"))).timeline
    found = {it.job.name: it for it in explain_all(timeline, [timeline.span])}
    assert {name: [cause.kind for cause in it.causes] for name, it in found.items()} == {
        "pretrain.py": [],
        "finetune.py": ["too-few-workers"],
        "sample.py": ["small-batch"],
        "explore.py": [],
    }
    assert found["explore.py"].headline == "The job runs nothing on GPU 0."


def test_the_odd_vocabulary_is_found_by_its_kernels_and_by_its_counters():
    timeline = load(CAPTURES / "h200/odd-vocabulary.gpd").timeline
    for source in timeline, stripped(timeline, ()):
        (cause,) = explained(source).causes
        assert cause.kind == "unaligned-shapes"
        assert 3.9 / 1.5 < cause.speedup < 3.9 * 1.5


@pytest.mark.parametrize(
    "name", ["h100/h100-training.gpd", "h100/torch-trace.json", "h200/out-of-memory.gpd"]
)
def test_real_training_has_no_cause(name):
    assert explained(load(CAPTURES / name).timeline).causes == ()


@pytest.mark.parametrize(
    ("kernels", "kind"),
    [
        ({"sm80_xmma_gemm_f32f32_f32f32_f32_tn_n_tilesize128x128x8_ffma": 800, FLASH: 200}, "fp32"),
        ({"void cutlass::Kernel2<cutlass_80_simt_sgemm_256x128_8x4_nt_align1>": 900}, "fp32"),
        ({"sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n_tilesize128x128x32": 900}, None),
        ({"cutlass_80_tensorop_s1688gemm_128x256_32x3_tn_align4": 900}, None),
        (
            {"cutlass_80_tensorop_f16_s16816gemm_f16_256x128_32x3_nn_align2": 900},
            "unaligned-shapes",
        ),
        ({"cutlass3x_sm90_tensorop_s64x128x32gemm_e4m3_64x128x128_tnn_align16_tma": 900}, None),
        (
            {SOFTMAX.format("false"): 250, elementwise("Mul")[0]: 400, PRODUCT: 350},
            "unfused-attention",
        ),
        ({SOFTMAX.format("true"): 250, elementwise("Mul")[0]: 250, PRODUCT: 500}, None),
        (
            dict.fromkeys([*elementwise("Mul", "Add", "Tanh", "Pow"), PRODUCT], 200),
            "unfused-elementwise",
        ),
        (dict.fromkeys(elementwise("Mul", "Add"), 400), None),
        (
            {CONVERSION: 200, "sm90_xmma_fprop_implicit_gemm_f16f16_f16f32_f32": 800},
            "layout-conversion",
        ),
        ({CONVERSION: 30, "sm90_xmma_fprop_implicit_gemm_f16f16_f16f32_f32": 970}, None),
        (dict.fromkeys(["loop_add_fusion", "loop_tanh_fusion", "loop_add_fusion_1"], 300), None),
        (
            {"void multi_tensor_apply_kernel<FusedAdamMathFunctor>": 700, PRODUCT: 300},
            "small-batch",
        ),
        ({STRIDED: 600, PRODUCT: 400}, "layout-conversion"),
    ],
)
def test_kernels_are_told_by_their_names(kernels, kind):
    found = explained(traced(recorded(STEP), kernels))
    assert findings(found) == [(kind, 11)] * bool(kind)


def test_a_trace_tells_reading_back_from_small_kernels_in_any_language():
    def of(kernels):
        timeline = recorded(Rank(SMALL_STEP, problem="not-python"), kernels=TINY)
        return findings(explained(traced(timeline, kernels, gap=50, until=0.5)))

    assert of({"step": 3}) == [("small-batch", None)]
    assert of({"step": 3, "Memcpy DtoH": 1}) == [("synchronisation", None)]


@pytest.mark.parametrize(("short", "kind"), [(1, "debug-mode"), (100, "small-batch")])
def test_gaps_after_a_few_long_kernels_are_no_sign_that_launches_block(short, kind):
    kernels = {f"step{n}": 5 for n in range(short)} | {"optimiser": 120}
    timeline = traced(recorded(SMALL_STEP, kernels=TINY), kernels, gap=20, until=0.5)
    assert [it.kind for it in explained(timeline).causes] == [kind]


def test_a_trace_clears_a_line_that_only_waits_for_the_gpu():
    hidden = Code(own(15, "report(loss)"), 0, syncs=True)
    step = [replace(STEP[0], gpu=0.5), hidden, Code(own(40, "table.rebuild()"), 0.5)]
    timeline, launches = recorded(step), Launches()
    assert len(explained(timeline).causes) == 2
    for second in range(10):
        launches.add(
            Operation(PRODUCT, "GPU-0"), to_ns(START + second), to_ns(START + second + 0.5)
        )
    timeline.add(launches)
    assert findings(explained(timeline)) == [("slow-line", 40)]


@pytest.mark.parametrize(
    ("bits", "clock", "limit", "kind"),
    [
        (4, 1360, 700, None),
        (4, 900, 700, None),
        (4, 900, 300, "power-cap"),
        (32, 900, 700, "thermal-cap"),
        (32, 1700, 700, None),
    ],
)
def test_a_cap_is_a_cause_only_if_it_is_not_the_usual_one(bits, clock, limit, kind):
    timeline = recorded(STEP, throttle=bits, sm_clock_mhz=clock, power_limit_w=limit, temp_c=86)
    described(timeline, {"limits": LIMITS | {"power_default_limit_w": 700}})
    assert findings(explained(timeline)) == [(kind, None)] * bool(kind)


def test_a_reading_that_is_missing_is_left_out_of_the_text():
    kernels = {
        "sm_active_pct": 95,
        "sm_occupancy_pct": 15,
        "tensor_active_pct": 0,
        "fp32_active_pct": 70,
    }
    fp32, heat = why(STEP, kernels=kernels, throttle=32, sm_clock_mhz=900).causes
    assert fp32.evidence == ("While it is busy: tensor cores 0%, FP32 70%.",)
    assert heat.text == "GPU 0 is too hot and slows down"


def beside(timeline, own_load, load, kind=COMPUTE):
    (usage,) = timeline.processes.at(START)
    other = Usage(Process(99, "user2", "python /home/user2/other.py"), "GPU-0", 900, load, kind)
    timeline.add(
        Page(START, lambda: [Snapshot(START, (usage._replace(gpu_util_pct=own_load), other))])
    )
    return next(it for it in explain_all(timeline, [timeline.span]) if it.job.id == "7")


def test_another_process_that_takes_turns_is_named():
    (cause,) = beside(recorded(STEP), 49, 50).causes
    assert (cause.kind, round(cause.speedup, 1)) == ("shared-gpu", 2)
    assert cause.evidence == ("PID 99, user2, other.py loads it 50%, and this job 49%.",)
    assert beside(recorded(STEP), 99, 0).causes == ()
    assert beside(recorded(STEP), 80, 20, GRAPHICS).causes == ()


def test_a_neighbour_that_fills_the_gaps_does_not_hide_a_slow_line():
    timeline = recorded([*STEP, replace(HISTOGRAM, host=0.4)], gpu_util_pct=100, sm_active_pct=92)
    assert findings(beside(timeline, 6, 94))[0] == ("slow-line", 20)


def test_a_job_that_is_memory_bound_by_nature_has_no_cause():
    streams = {"sm_active_pct": 99, "tensor_active_pct": 0, "fp32_active_pct": 1, "dram_bw_pct": 90}
    assert why(STEP, kernels=streams).causes == ()


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("return 0.5 * x * (1 + torch.tanh(0.8 * (x + 0.04 * x**3)))", "unfused-elementwise"),
        ("weights = scores.softmax(-1)", "unfused-attention"),
    ],
)
def test_without_a_trace_it_takes_both_the_line_and_the_counters(source, kind):
    step = [replace(STEP[0], frames=own(33, source, "Block.forward")), *STEP]
    streams = {"sm_active_pct": 97, "tensor_active_pct": 8, "fp32_active_pct": 4, "dram_bw_pct": 80}
    assert findings(why(step, kernels=streams)) == [(kind, 33)]
    assert why(step).causes == ()


@pytest.mark.parametrize(
    ("memory", "kind"), [("Pinned", "copies"), ("Pageable", "pageable-copies")]
)
def test_a_trace_alone_tells_a_wait_for_copies(memory, kind):
    timeline, launches = Timeline(recorded(STEP).system), Launches()
    for start in range(to_ns(START), to_ns(START + 1), 10**7):
        copy = Operation(f"Memcpy HtoD ({memory})", "GPU-0", Work.COPY)
        launches.add(copy, start, start + 9 * 10**6, 2**28)
        launches.add(Operation(PRODUCT, "GPU-0"), start + 9 * 10**6, start + 10**7)
    timeline.add(launches)
    assert findings(explained(timeline)) == [(kind, None)]


def test_the_start_of_a_burst_that_queued_kernels_hide_is_not_traced_time():
    timeline = recorded(STEP)
    for time, kind in (0, TRACING_OFF), (1.5, TRACING_ON), (3, TRACING_OFF), (5.5, TRACING_ON):
        timeline.add(Event(START + time, kind, ""))
    traced(timeline, {PRODUCT: 98})
    launches = Launches()
    for start in range(to_ns(START + 6), to_ns(START + 7), 100_000):
        launches.add(Operation(PRODUCT, "GPU-0"), start, start + 98_000)
    timeline.add(launches)
    trace = Trace(timeline, [timeline.span], timeline.system.gpus)
    assert trace.traced_ns == pytest.approx(2e9, rel=0.001)
    assert trace.describe_launches().endswith(" 10,000 a second.")
