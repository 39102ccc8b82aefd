"""Impossible readings, judged alike one sample at a time and as arrays."""

import json
import math
import random
from dataclasses import replace

import numpy as np
import pytest

from gputui.importers.loading import load
from gputui.model.blocks import DenseBlock
from gputui.model.checked_blocks import BlockChecker, add_checked
from gputui.model.plausibility import Checker
from gputui.model.samples import Layout
from gputui.model.system import HOST, Gpu, System
from gputui.model.timeline import Timeline
from tests.support.shared import CAPTURES, REPOSITORY
from tests.support.timelines import make_timeline

GPU = Gpu("a", 0)
AVERAGED = replace(GPU, averaged=frozenset({"gpu_util_pct", "mem_util_pct"}))
BUSY = {
    "gpu_util_pct": 100,
    "sm_active_pct": 96,
    "dram_bw_pct": 24,
    "power_w": 390,
    "power_limit_w": 400,
}
STUCK = BUSY | {"sm_active_pct": 0, "dram_bw_pct": 0}
COUNTERS = {"sm_active_pct", "dram_bw_pct"}


def live(samples, gpu, interval, device):
    checker, lost, reasons = Checker(), [], []
    checker.describe([gpu])
    for row, values in enumerate(samples):
        kept, events = checker.checked({device: values}, 1000 + row * interval, interval)
        lost.append(set(values) - set(kept[device]))
        reasons += [event.text for event in events]
    return lost, reasons


def add_as_they_come(timeline, blocks):
    checker = BlockChecker(lambda: timeline.system.gpus, timeline.warnings.append)
    for block in checker.checked(blocks):
        timeline.add(block)


def stored(samples, gpu, interval, device, add=add_as_they_come):
    layout, timeline = Layout.for_gpus([gpu]), Timeline(System(gpus=(gpu,)))
    values = np.array([layout.arrange({device: it}) for it in samples], np.float32).T
    times = 1000 + np.arange(len(samples)) * interval
    parts = [slice(first, first + 7) for first in range(0, len(samples), 7)]
    add(timeline, [DenseBlock(layout, interval, times[p], values[:, p]) for p in parts])
    kept = (timeline.readings(row).get(device, {}) for row in range(len(samples)))
    lost = [set(given) - set(left) for given, left in zip(samples, kept, strict=True)]
    return lost, [warning.removeprefix("GPU 0: ") for warning in timeline.warnings]


def judged(samples, gpu=GPU, interval=1.0, device="a"):
    """What each sample loses, and the reasons."""
    lost, reasons = live(samples, gpu, interval, device)
    also_lost, warnings = stored(samples, gpu, interval, device)
    assert (lost, sorted(reasons)) == (also_lost, sorted(warnings))
    return lost, reasons


@pytest.mark.parametrize(
    ("metric", "value", "reason"),
    [
        ("gpu_util_pct", 255, "GPU utilisation read 255%, outside 0 to 105%"),
        ("enc_util_pct", -1, "Encoder read -1%, outside 0 to 105%"),
        ("power_w", 4_294_967, "Power read 4,294,967 W, outside 0 to 5,000 W"),
        ("power_w", math.inf, "Power read inf W, outside 0 to 5,000 W"),
        ("temp_c", -273, "Temperature read -273°C, outside 0 to 150°C"),
        ("temp_c", 511, "Temperature read 511°C, outside 0 to 150°C"),
        ("sm_clock_mhz", 65535, "SM clock read 65,535 MHz, outside 0 to 10,000 MHz"),
        ("mem_used_mib", 2**44, "Framebuffer used read 17,592,186,044,416 MiB, outside 0 to"),
        ("pcie_link_width", 255, "PCIe width read 255, outside 0 to 32"),
    ],
)
def test_a_value_out_of_range_is_missing_and_told_once(metric, value, reason):
    lost, (told,) = judged([{metric: 8}, {metric: value}, {metric: value}, {metric: 8}])
    assert lost == [set(), {metric}, {metric}, set()]
    assert told.startswith(reason)


def test_a_live_nan_is_missing():
    lost, (told,) = live([{"temp_c": math.nan}], GPU, 1, "a")
    assert lost == [{"temp_c"}]
    assert "read nan" in told


def test_the_host_is_checked_too():
    sample = {"cpu_pct": 400, "ram_used_mib": 9000, "ram_total_mib": 4000, "net_rx_mib_s": -3}
    assert judged([sample], device=HOST)[0] == [set(sample) - {"ram_total_mib"}]


@pytest.mark.parametrize(
    ("sample", "lost"),
    [
        ({"power_w": 610, "power_limit_w": 90}, {"power_w"}),
        ({"power_w": 520, "power_limit_w": 350}, set()),
        ({"power_w": 54, "power_limit_w": 15}, set()),
        ({"power_w": 300, "power_limit_w": 0}, {"power_limit_w"}),
        ({"power_w": 1400}, set()),
        ({"mem_used_mib": 90_000, "mem_total_mib": 16_384}, {"mem_used_mib"}),
        ({"mem_used_mib": 16_384, "mem_total_mib": 16_384}, set()),
        ({"fan_pct": 115, "gpu_util_pct": 100.4}, set()),
        ({"power_w": 0, "gpu_util_pct": 90}, {"power_w"}),
        ({"power_w": 0, "gpu_util_pct": 0}, set()),
        (STUCK, COUNTERS),
        ({"sm_active_pct": 0, "power_w": 690}, {"sm_active_pct"}),
        (STUCK | {"power_w": 132, "power_limit_w": 700}, set()),
        (STUCK | {"power_w": 132, "power_limit_w": 200}, set()),
        (STUCK | {"dram_bw_pct": 90}, set()),
        (STUCK | {"power_w": 4000}, {"power_w"}),
        (BUSY | {"sm_active_pct": 289, "dram_bw_pct": 72}, COUNTERS),
    ],
)
def test_readings_that_contradict_each_other(sample, lost):
    assert judged([sample])[0] == [lost]


def test_a_laptop_without_a_limit_does_not_draw_590_watts():
    laptop = replace(GPU, name="NVIDIA GeForce RTX 4060 Laptop GPU")
    assert judged([{"power_w": 140}, {"power_w": 590}], laptop)[0] == [set(), {"power_w"}]


def test_power_may_trail_the_end_of_a_phase():
    assert judged([BUSY] * 5 + [STUCK] * 12, interval=0.1) == ([set()] * 17, [])


def test_power_may_trail_the_end_of_a_copy_that_needed_no_sm():
    copy, after = STUCK | {"dram_bw_pct": 90, "mem_util_pct": 95}, STUCK | {"mem_util_pct": 95}
    assert judged([copy] * 30 + [after] * 12, AVERAGED, 0.1) == ([set()] * 42, [])


def test_a_busy_memory_controller_shows_stuck_counters_at_low_power():
    starved = STUCK | {"gpu_util_pct": 18, "mem_util_pct": 7, "power_w": 150}
    assert judged([starved] * 5, AVERAGED)[0] == [set()] * 3 + [COUNTERS] * 2
    assert judged([starved] * 5, GPU)[0] == [set()] * 5


def test_a_phase_may_end_or_begin_just_before_the_first_sample():
    ended = STUCK | {"mem_util_pct": 30}
    assert judged([ended, ended | {"gpu_util_pct": 60}], AVERAGED, 0.5) == ([set()] * 2, [])
    assert judged([ended, ended], AVERAGED, 0.5)[0] == [set(), COUNTERS]
    begun = [BUSY | {"gpu_util_pct": load} for load in (0, 40)]
    assert judged(begun, AVERAGED, 0.5) == ([set()] * 2, [])


def test_stuck_counters_are_not_believed_until_they_move():
    low = STUCK | {"power_w": 150}
    lost, reasons = judged([low, *[STUCK] * 3, *[low] * 20, BUSY, low])
    assert lost == [set(), *[COUNTERS] * 23, set(), set()]
    assert reasons == [
        "SM activity read 0% at 390 W, so the activity counters are stuck; "
        "such readings are taken as missing"
    ]


def test_sm_activity_cannot_stay_above_a_mean_load():
    over = {"gpu_util_pct": 19, "sm_active_pct": 45, "dram_bw_pct": 15}
    assert judged([over] * 9, AVERAGED)[0] == [set()] * 3 + [COUNTERS] * 6
    assert judged([over] * 9, GPU) == ([set()] * 9, [])
    assert judged([BUSY, over, BUSY], AVERAGED) == ([set()] * 3, [])


def test_counters_that_ran_over_are_never_believed():
    samples = [BUSY, BUSY | {"sm_active_pct": 289}, *[BUSY] * 20]
    assert judged(samples)[0] == [set()] + [COUNTERS] * 21
    assert stored(samples, GPU, 1, "a", add_checked)[0] == [COUNTERS] * 22


def test_the_whole_run_of_zeros_goes_once_counters_are_shown_stuck():
    low = STUCK | {"power_w": 150}
    samples = [low, BUSY, *[low] * 9, STUCK, BUSY, low, BUSY, *[low] * 5, STUCK]
    lost, _ = stored(samples, GPU, 1, "a", add_checked)
    assert lost == [set()] * 2 + [COUNTERS] * 10 + [set()] * 3 + [COUNTERS] * 6


def test_both_forms_agree_on_any_mixture():
    choose = random.Random(5).choice
    kinds = [BUSY, STUCK, STUCK, STUCK | {"power_w": 90}, BUSY | {"gpu_util_pct": 5}, {}]
    kinds += [BUSY | {"sm_active_pct": 300}, STUCK | {"power_w": 9e6}]
    samples = [kind for _ in range(100) for kind in [choose(kinds)] * choose((1, 2, 6))]
    lost, _ = judged(samples, AVERAGED)
    judged([it for it in samples if it.get("sm_active_pct") != 300], GPU)
    assert {frozenset(it) for it in lost} >= {frozenset(), frozenset(COUNTERS)}


REAL = [*CAPTURES.glob("*/*.gpd"), *(REPOSITORY / "tests/analysis/recordings").glob("*.gpd")]
REAL += [CAPTURES / "h100/dmon.txt", CAPTURES / "h100/query-gpu.csv"]


@pytest.mark.parametrize("path", sorted(REAL), ids=lambda path: path.name)
def test_nothing_is_taken_from_a_real_recording(path):
    timeline = load(path).timeline
    again = Timeline(timeline.system)
    add_checked(again, timeline.blocks)
    assert not [it for it in timeline.warnings + again.warnings if "such readings" in it]


def test_nothing_is_taken_from_what_the_driver_answered():
    lines = (CAPTURES / "h100/trace.jsonl").read_text().splitlines()
    samples = [
        {
            "gpu_util_pct": row["util_gpu"],
            "mem_util_pct": row["util_memory"],
            "sm_active_pct": row["gpm"]["SM_UTIL"],
            "dram_bw_pct": row["gpm"]["DRAM_BW_UTIL"],
            "power_w": row["power_mw"] / 1000,
            "power_limit_w": 700,
        }
        for row in map(json.loads, lines)
    ]
    assert judged(samples, AVERAGED, 0.25) == ([set()] * len(lines), [])


def test_one_glitch_of_the_counters_costs_only_the_minutes_around_it():
    active = np.full(3600, 80.0)
    active[1800] = 289
    source = make_timeline({"gpu_util_pct": [90] * 3600, "sm_active_pct": active})
    add_checked(timeline := Timeline(source.system), source.blocks)
    missing = np.flatnonzero(np.isnan(timeline.values("GPU-0", "sm_active_pct")))
    assert missing.tolist() == list(range(1201, 2400))
