"""Why a GPU waits, on simulated loops whose true gain is known."""

from dataclasses import replace

import numpy as np
import pytest

from gputui.model.stacks import NOT_PYTHON, REFUSED, TORN, Frame, Thread
from tests.analysis.causes.simulation import (
    AUGMENTS,
    AWAITS_BATCH,
    BACKWARD,
    BUSY_WORKER,
    FETCH,
    FORWARD,
    IDLE_WORKER,
    ITEM,
    NEXT_BATCH,
    TINY,
    TRAINING,
    Code,
    Rank,
    findings,
    library,
    own,
    recorded,
    true_speedup,
    why,
)

STEP = [FORWARD, BACKWARD, ITEM]
SMALL_STEP = [replace(FORWARD, gpu=0.001), replace(BACKWARD, gpu=0.001), ITEM]
STARVED = [Code(AWAITS_BATCH, 0.15, on_cpu=False), *STEP]
SAVE = Code(own(20, "torch.save(state, path)") + library("torch/serialization.py:save"), 1.0)
COMPILER = library("torch/_dynamo/convert_frame.py:_compile", "torch/fx/graph.py:lint")
HISTOGRAM = Code(own(20, "log(np.histogram(grad))") + library("numpy/lib/_h.py:histogram"), 0.08)
HOG = Thread(2, "scorer", own(70, "total += a * b", "score"), False, True, True)
PLANTED = {
    "slow-line": HISTOGRAM,
    "slow-line python": Code(own(20, "best = max(int(it) for it in ids)"), 0.08, has_gil=True),
    "slow-line opaque": Code(own(20, "scores.sort()  # No .item() or sleep() here."), 0.08),
    "slow-line torch": Code(own(20, "noise = torch.randn(4096, 4096)"), 0.08),
    "slow-line made on the host": Code(own(20, "x = torch.randn(256, 3, 224, 224).cuda()"), 0.08),
    "slow-line in a framework": Code(
        own(20, "small = F.interpolate(pictures, 64)")
        + library("torch/nn/functional.py:interpolate"),
        0.08,
    ),
    "checkpoints": replace(SAVE, every=15),
    "garbage-collection": Code(own(20, "gc.collect()"), 0.1, has_gil=True),
    "blocked": Code(own(20, "post(url)") + library("/socket.py:readinto"), 0.1, on_cpu=False),
    "blocked in C": Code(own(20, "chunk = pipe.read(4096)"), 0.1, on_cpu=False),
    "synchronisation": Code(own(20, "if guess[i] == answer[i]:"), 0.1, 0.005),
    "synchronisation with the GIL": Code(own(20, "total += losses[i].item()"), 0.1, has_gil=True),
    "recompilation": Code(own(20, "z = compiled(x)") + COMPILER, 0.6, has_gil=True, every=3),
}


@pytest.mark.parametrize("planted", PLANTED)
@pytest.mark.parametrize("step", [STEP, STEP[:2]], ids=["synchronous", "running ahead"])
def test_the_planted_line_is_the_only_cause_and_its_gain_is_right(planted, step):
    slow = [*step, PLANTED[planted]]
    for seed in range(3):
        found = why(slow, seed=seed)
        assert findings(found) == [(planted.split()[0], 20)]
        assert found.speedup == pytest.approx(true_speedup(slow, step), rel=0.25)


@pytest.mark.parametrize(
    "step",
    [
        STEP,
        STEP[:2],
        [FORWARD, BACKWARD, replace(HISTOGRAM, host=0.035), ITEM],
        [*STEP, replace(SAVE, every=150)],
        [Code(AWAITS_BATCH, 0.003, on_cpu=False), *STEP],
        [replace(it, beside=(HOG,)) for it in STEP],
    ],
    ids=["waits in item", "waits in backward", "hidden work", "checkpoints", "loader", "thread"],
)
def test_a_job_that_keeps_its_gpu_busy_has_no_cause(step):
    found = why(step)
    assert (found.causes, found.speedup) == ((), None)
    assert found.headline.endswith("No cause of lost time was found.")


def test_the_line_with_most_samples_is_innocent_if_the_gpu_works_meanwhile():
    found = why([FORWARD, replace(BACKWARD, gpu=0.11), ITEM, replace(HISTOGRAM, host=0.06)])
    assert findings(found) == [("slow-line", 20)]
    assert found.causes[0].of_wait > 0.85


def test_a_wait_for_each_element_is_told_from_a_longer_one_for_the_step():
    line = PLANTED["synchronisation"]
    each = [replace(line, host=0.03, gpu=0), replace(line, host=0.01, gpu=0, has_gil=True)]
    assert findings(why([FORWARD, replace(BACKWARD, gpu=0.06), ITEM, *each])) == [
        ("synchronisation", 20)
    ]


def test_causes_are_ranked_by_time_lost_and_their_gains_add_up():
    collects = replace(PLANTED["garbage-collection"], frames=own(30, "gc.collect()"), host=0.16)
    found = why(slow := [*STEP, HISTOGRAM, collects])
    assert findings(found) == [("garbage-collection", 30), ("slow-line", 20)]
    assert found.causes[0].speedup == pytest.approx(true_speedup(slow, slow[:-1]), rel=0.2)
    assert found.speedup == pytest.approx(true_speedup(slow, STEP), rel=0.25)


def test_a_slow_function_is_one_cause_at_its_hottest_line():
    call = own(20, "metrics = evaluate(out)")
    lines = [
        Code(call + own(50 + 9 * n, "x = f(x)", "evaluate"), 0.012, has_gil=True) for n in range(8)
    ]
    found = why([*STEP, *lines, replace(lines[3], host=0.04)])
    assert findings(found) == [("slow-line", 77)]
    assert found.causes[0].of_wait > 0.9


def test_loading_in_the_main_process_names_the_data_set_and_the_idle_cores():
    found = why([Code(NEXT_BATCH + FETCH + AUGMENTS, 0.3), *STEP])
    assert findings(found) == [("main-process-loading", 41)]
    assert "15 of your 16 cores are idle" in found.causes[0].advice


@pytest.mark.parametrize(
    ("workers", "cores", "allowed", "kind", "advice"),
    [
        (6, 1, 16, "slow-workers", "that line cheaper, or use more workers: 10 of your 16 cores"),
        (2, 1, 16, "too-few-workers", "Set num_workers=12: 14 of your 16 cores are idle"),
        (16, 0.98, 16, "slow-workers", "More workers will not help: no core is idle"),
        (8, 0.11, 1, "too-few-cores", "Allow it 10 cores"),
    ],
)
def test_a_wait_for_the_loader_is_followed_into_its_workers(workers, cores, allowed, kind, advice):
    rank = Rank(STARVED, workers=[BUSY_WORKER] * workers, worker_cores=cores, cores=0.1)
    found = why(rank, allowed=allowed)
    assert findings(found) == [(kind, 41)]
    assert advice in found.causes[0].advice
    assert findings(why(rank, allowed=allowed, hertz=0)) == [(kind, None)]


def test_workers_that_wait_on_a_disk_are_not_told_to_compute_less():
    reading = BUSY_WORKER._replace(on_cpu=False, has_gil=False, in_disk_wait=True)
    (cause,) = why(Rank(STARVED, workers=[reading] * 4, worker_cores=0.02, cores=0.1)).causes
    assert cause.text == "the 4 loader workers wait on a disk, the network or a timer"


def test_idle_workers_are_not_blamed():
    (cause,) = why(Rank(STARVED, workers=[IDLE_WORKER] * 4, worker_cores=0.05, cores=0.1)).causes
    assert (cause.text, cause.location.line) == ("it waits for the loader's next batch", 10)


def test_a_wait_for_a_thread_is_followed_into_it():
    waits = own(10, "batch = ready.get()") + library("/queue.py:get", "/threading.py:wait")
    found = why([Code(waits, 0.1, on_cpu=False, beside=(HOG,)), *STEP])
    assert findings(found) == [("slow-workers", 70)]


def test_the_thread_that_holds_the_gil_is_blamed_and_not_the_lines_that_wait_for_it():
    found = why([replace(it, host=0.1, on_cpu=False, beside=(HOG,)) for it in STEP[:2]])
    assert findings(found) == [("gil", 70)]
    assert "'scorer'" in found.causes[0].text


def test_work_in_another_thread_than_the_main_one_is_followed():
    joins = own(90, "worker.join()") + library("/threading.py:join")
    step = [
        replace(it, frames=joins, on_cpu=False, beside=(Thread(2, "loop", it.frames, False, True),))
        for it in [*STEP, HISTOGRAM]
    ]
    assert findings(why(step)) == [("slow-line", 20)]


def test_a_debug_mode_is_read_from_the_frames_beneath_innocent_lines():
    checks = library("torch/fx/traceback.py:format_stack", "/linecache.py:checkcache")
    step = [
        replace(FORWARD, frames=FORWARD.frames + checks, host=0.05),
        replace(BACKWARD, host=0.1),
    ]
    (cause,) = why(step).causes
    assert (cause.kind, cause.text) == ("debug-mode", "autograd's anomaly detection is on")
    assert cause.speedup == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize(("value", "kind"), [("1", "debug-mode"), ("0", "small-batch")])
def test_a_debug_variable_counts_only_if_it_is_on(value, kind):
    found = why(Rank(SMALL_STEP, variables={"CUDA_LAUNCH_BLOCKING": value}), kernels=TINY)
    assert [it.kind for it in found.causes] == [kind]


def test_small_kernels_are_not_put_down_to_the_lines_that_launch_them():
    assert findings(why(SMALL_STEP, kernels=TINY)) == [("small-batch", 11)]


def test_stacks_too_quick_to_read_do_not_inflate_a_line_that_stays_put():
    churn = [
        replace(
            FORWARD, frames=FORWARD.frames + library(f"torch/a.py:f{n}"), host=0.001, gpu=0.0002
        )
        for n in range(20)
    ]
    step = [*churn, Code((TORN,), 0.04, has_gil=True), replace(HISTOGRAM, host=0.03)]
    found = why(step, kernels=TINY, seconds=30)
    assert findings(found) == [("small-batch", 11), ("slow-line", 20)]
    assert found.causes[1].share == pytest.approx(1 / 3, abs=0.05)


def test_swapping_is_the_cause_of_whichever_line_it_slows():
    rates = {"major_faults": 3000, "swap_mib": 400}
    assert findings(why(Rank([*STEP, HISTOGRAM], rates=rates))) == [("swapping", 20)]


def test_a_main_thread_without_a_core_is_not_told_to_use_a_bigger_batch():
    rank = Rank(SMALL_STEP, rates={"main_queued_s": 0.7})
    assert findings(why(rank, kernels=TINY, allowed=1)) == [
        ("too-few-cores", None),
        ("small-batch", 11),
    ]


def test_on_a_crowded_machine_a_slow_line_is_still_the_cause():
    (cause,) = why(Rank([*STEP, HISTOGRAM], rates={"main_queued_s": 0.7}), cpu_pct=100).causes
    assert cause.kind == "slow-line"
    assert cause.evidence[-1] == "For 70% of the time it is ready to run, and has no core."


@pytest.mark.parametrize(("mib_s", "kind"), [(7000, "pageable-copies"), (34000, "copies")])
def test_a_copy_is_judged_by_its_rate(mib_s, kind):
    found = why([Code(own(9, "batch = batch.to(device)"), 0.1), *STEP], pcie_rx_mib_s=mib_s)
    assert findings(found) == [(kind, 9)]


def test_a_jitted_call_that_copies_its_arguments_is_told_by_the_link():
    found = why([Code(own(9, "state = step(state, batch)"), 0.1), *STEP], pcie_rx_mib_s=7000)
    assert findings(found) == [("pageable-copies", 9)]


def test_a_server_that_waits_for_requests_loses_nothing():
    serves = own(5, "uvicorn.run(app)") + library(
        "uvicorn/main.py:run", "/asyncio/base_events.py:_run_once", "/selectors.py:select"
    )
    assert why([Code(serves, 0.3, on_cpu=False), *STEP]).causes == ()


def test_start_up_is_left_out():
    imports = Code(own(1, "import torch") + library("/importlib/__init__.py:import_module"), 6)
    tunes = Code(FORWARD.frames + COMPILER, 2, 0.3)
    timeline = Rank(STEP, before=[imports, tunes, tunes, tunes])
    found = why(timeline, seconds=20, age=0)
    assert found.causes == ()
    assert found.spans[0].duration == pytest.approx(8, abs=0.7)


def test_a_last_checkpoint_and_a_blip_at_the_exit_are_left_out():
    end = [
        replace(SAVE, host=6, every=140),
        replace(FORWARD, gpu=0.1, every=140),
        replace(SAVE, host=9, every=140),
    ]
    found = why([*STEP, *end], seconds=15, wrapped=True)
    assert (found.causes, found.spans[0].duration) == ((), pytest.approx(7, abs=0.5))


def test_a_busy_warm_up_does_not_dilute_a_slow_loop():
    slow = [*STEP, replace(HISTOGRAM, host=0.4)]
    found = why(Rank(slow, before=[replace(FORWARD, host=3, gpu=3)]), seconds=13, age=0)
    assert found.spans[0].duration == pytest.approx(10, abs=0.5)
    assert 1 / (1 - found.waiting) == pytest.approx(true_speedup(slow, STEP), rel=0.05)


def test_compiling_that_keeps_coming_back_is_no_start_up():
    found = why([*STEP, Code(own(20, "z = f(x)") + COMPILER, 2.5, every=50)], seconds=17.4, age=0)
    assert findings(found) == [("recompilation", 20)]


def test_one_checkpoint_in_a_short_look_says_nothing_of_how_often_they_come():
    found = why([*STEP, replace(SAVE, host=2.5, every=100)])
    assert found.causes == ()
    assert found.unseen[0].startswith("How often it pauses: it did so once, for 2.")
    assert "at train.py:20 in train" in found.unseen[0]


def test_a_few_samples_name_no_line():
    found = why([*STEP, HISTOGRAM], hertz=1)
    assert all(it.location is None for it in found.causes)
    assert found.unseen == ("Which line it waits for: 10 stacks will not do. Watch for longer.",)


@pytest.mark.parametrize(
    ("problem", "cores", "kind"),
    [(NOT_PYTHON, 1, "host-work"), (REFUSED, 1, "host-work"), (NOT_PYTHON, 0.2, "blocked")],
)
def test_without_stacks_it_says_what_remains_and_how_to_see_more(problem, cores, kind):
    found = why(Rank([*STEP, HISTOGRAM], problem=problem, cores=cores))
    assert findings(found) == [(kind, None)]
    assert found.unseen == ("Its Python stacks: it is another user's.",)


def test_a_program_that_waits_for_a_core_is_not_said_to_sleep():
    rank = Rank([*STEP, HISTOGRAM], problem=NOT_PYTHON, cores=0.2, rates={"main_queued_s": 0.75})
    assert [it.kind for it in why(rank, cpu_pct=100).causes] == ["too-few-cores", "host-work"]


def test_a_program_given_with_dash_c_is_told_by_whether_it_is_on_the_cpu():
    sleeps = Code((Frame("<string>", 3, "<module>"),), 0.1, on_cpu=False)
    assert findings(why([*STEP, sleeps])) == [("blocked", 3)]


def test_a_card_without_gpm_gets_the_same_line():
    assert findings(why([*STEP, HISTOGRAM], kernels={})) == [("slow-line", 20)]


def ending_in(frames, source):
    return (*frames[:-1], frames[-1]._replace(source=source))


@pytest.mark.parametrize(
    ("path", "source"),
    [
        (
            ["torch/utils/tensorboard/writer.py:add_scalar", "torch/utils/tensorboard/_c.py:np"],
            "x = x.detach().cpu().numpy()",
        ),
        (["wandb/sdk/wandb_run.py:log", "wandb/util.py:json_friendly"], "return obj.item(), True"),
        (
            [
                "lightning/pytorch/callbacks/progress/tqdm_progress.py:on_train_batch_end",
                "lightning/fabric/utilities/apply_func.py:to_item",
            ],
            "return value.item()",
        ),
    ],
    ids=["tensorboard", "wandb", "lightning"],
)
def test_a_logger_that_is_handed_the_loss_only_waits_for_the_step(path, source):
    logs = replace(ITEM, frames=ending_in(own(30, "log(loss)") + library(*path), source))
    found = why([FORWARD, replace(BACKWARD, gpu=0.11), logs, HISTOGRAM])
    assert findings(found) == [("slow-line", 20)]
    assert found.causes[0].of_wait > 0.85


def test_a_thread_whose_name_was_not_read_is_not_taken_for_the_backward_pass():
    frames = library("/threading.py:_bootstrap", "tqdm/_monitor.py:run", "/threading.py:wait")
    idle = Thread(2, None, frames, False, False, False)
    step = [FORWARD, replace(BACKWARD, host=0.1, gpu=0.1, beside=(idle,)), ITEM, HISTOGRAM]
    assert findings(why(step)) == [("slow-line", 20)]


def test_the_tiny_kernels_of_a_wait_for_each_element_are_no_work():
    line = replace(PLANTED["synchronisation"], host=0.2, gpu=0.07)
    step = [*STEP, line, replace(line, host=0.1, gpu=0.035, has_gil=True)]
    found = why(step, kernels=TINY | {"sm_active_pct": 92 * 0.05 / 0.155})
    assert findings(found) == [("synchronisation", 20)]
    assert found.speedup == pytest.approx(true_speedup(step, STEP), rel=0.25)


@pytest.mark.parametrize(("lines", "kind"), [(20, "small-batch"), (2, "slow-line")])
def test_launches_all_over_a_model_are_too_many_even_if_each_fills_the_gpu(lines, kind):
    frames = (FORWARD.frames + library(f"transformers/a.py:f{n}") for n in range(lines))
    assert findings(why([Code(it, 0.003, 0.001) for it in frames])) == [(kind, 11)]


@pytest.mark.parametrize(
    ("called", "cores", "kind"),
    [
        ("transformers/tokenization_utils_fast.py:_batch_encode_plus", 5, "slow-line"),
        ("datasets/table.py:fast_gather", 0.5, "blocked"),
        ("/socket.py:readinto", 5, "blocked"),
    ],
)
def test_a_thread_that_sleeps_while_a_native_pool_works_waits_for_no_disk(called, cores, kind):
    waits = Code(own(20, "batch = prepare(texts)") + library(called), 0.1, on_cpu=False)
    rank = Rank([waits, *STEP], cores=cores, rates={"main_cpu_s": 0.3})
    assert findings(why(rank)) == [(kind, 20)]


def test_on_one_core_with_its_workers_slow_launches_are_the_cores_fault():
    stretched = [replace(FORWARD, host=0.08), replace(BACKWARD, host=0.1), ITEM]
    for waits in 0.001, 0.1:
        rank = Rank(
            [replace(STARVED[0], host=waits), *stretched],
            workers=[BUSY_WORKER] * 8,
            worker_cores=0.11,
            cores=0.1,
            rates={"main_queued_s": 0.35, "main_cpu_s": 0.04},
        )
        found = why(rank, allowed=1, kernels=TRAINING | {"sm_active_pct": 70})
        assert [it.kind for it in found.causes] == ["too-few-cores"]
        assert found.speedup == pytest.approx(true_speedup(rank.step, STEP), rel=0.3)


def test_more_workers_gain_no_more_than_their_number():
    loads = why([Code(NEXT_BATCH + FETCH + AUGMENTS, 0.8), *STEP], allowed=5)
    assert "num_workers=3 " in loads.causes[0].advice
    assert loads.speedup == pytest.approx(3.2, abs=0.15)
    starved = Rank([replace(STARVED[0], host=0.8), *STEP], workers=[BUSY_WORKER], cores=0.1)
    assert why(starved, allowed=5).speedup == pytest.approx(4)


@pytest.mark.parametrize(("steps", "pause", "rows"), [(4, 0.8, 1), (20, 2, 1), (20, 2, 2)])
def test_bursts_are_judged_rightly_though_the_load_shows_them_late(steps, pause, rows):
    slow = [*STEP * steps, replace(HISTOGRAM, host=pause)]
    late = np.roll(recorded(slow, seconds=12).values("GPU-0", "gpu_util_pct"), rows)
    found = why(slow, seconds=12, hertz=60, gpu_util_pct=late)  # So that chance plays no part.
    assert findings(found) == [("slow-line", 20)]
    assert found.speedup == pytest.approx(true_speedup(slow, STEP * steps), rel=0.2)
