import numpy as np
import pytest

from gputui.analysis.findings import find_findings
from gputui.analysis.ranges import select
from gputui.importers.loading import load
from gputui.model.processes import Page, Process, Snapshot, Usage
from gputui.model.system import Gpu, System
from tests.analysis.loads import between, first_gpu
from tests.support.shared import INPUTS
from tests.support.timelines import LIMITS, START, make_timeline


def steps(*parts):
    """A value for each second: (value, seconds), or (from, to, seconds) for a ramp."""
    return np.concatenate([np.linspace(part[0], part[-2], part[-1]) for part in parts])


def timeline_of(gpus=1, **columns):
    rows = max(np.shape(values)[-1] for values in columns.values() if np.ndim(values))
    columns = {"gpu_util_pct": 100} | columns
    return make_timeline(
        {m: v if np.ndim(v) else np.full(rows, v) for m, v in columns.items()}, gpus=gpus
    )


def findings(timeline, place=0):
    return find_findings(timeline, timeline.system.gpus[place], timeline.span)


def run_on(timeline, processes):
    usages = tuple(Usage(process, f"GPU-{n}", 9000, None) for n, process in processes)
    timeline.add(Page(START, lambda: [Snapshot(START, usages)]))
    return timeline


@pytest.mark.parametrize(("bits", "kind"), [(0x04, "power-capped"), (0x20, "thermal")])
def test_throttling_names_the_clock_lost(bits, kind):
    timeline = timeline_of(
        throttle=steps((0, 11), (bits, 20), (0, 10)),
        sm_clock_mhz=steps((1980, 11), (1386, 20), (1980, 10)),
    )
    [found] = findings(timeline)
    assert (found.kind, found.span) == (kind, between(10, 30))
    assert "for 20s, to 1386 of 1980 MHz (30% lost)" in found.text


@pytest.mark.parametrize(
    "columns",
    [
        {"throttle": steps((4, 30)), "sm_clock_mhz": 1950},
        {"throttle": steps((4, 30)), "sm_clock_mhz": 345, "gpu_util_pct": 0},
        {"throttle": steps((0, 20), (4, 1), (0, 20)), "sm_clock_mhz": 1400},
        {"throttle": steps((2, 30)), "sm_clock_mhz": 1400},
    ],
    ids=["costs no clock", "while idle", "a moment", "set by the user"],
)
def test_what_is_not_throttling(columns):
    assert findings(timeline_of(**columns)) == []


def test_a_log_without_reasons_shows_a_cap_by_its_power():
    [found] = findings(timeline_of(power_w=steps((699, 30)), power_limit_w=700, sm_clock_mhz=1400))
    assert found.kind == "power-capped"
    assert found.text.endswith("(estimate)")


def test_a_log_that_is_hot_throughout_needs_no_maximum_clock():
    timeline = timeline_of(throttle=steps((0x20, 31)), sm_clock_mhz=1200)
    timeline.add(System("trainer", (Gpu(first_gpu(timeline).key, 0),)))
    [found] = findings(timeline)
    assert found.text == "heat held the clock down for 30s, to 1200 MHz"


def test_throttling_that_recurs_all_day_is_one_finding():
    [found] = findings(timeline_of(throttle=steps(*[(0, 30), (4, 10)] * 50), sm_clock_mhz=1400))
    assert "for 8m20s" in found.text


def memory(used):
    return findings(timeline_of(mem_used_mib=used, mem_total_mib=81_920))


def test_a_leak_says_when_memory_will_be_full():
    [found] = memory(steps((0, 20_000, 10), (20_000, 300), (20_020, 32_000, 600)))
    assert found.kind == "memory-growth"
    assert found.span.start == pytest.approx(START + 309, abs=2)
    assert found.text.startswith("memory grew by 20 MiB/s")
    assert found.text.endswith("full in 41m36s")


@pytest.mark.parametrize(
    "used",
    [
        steps((0, 20_000, 10), (20_000, 24_000, 86_400)),
        steps((9000, 30_000, 600)) + np.arange(600) % 7 * 900,
        steps(*((9000 + 512 * n, 60) for n in range(20))),
        steps((9000, 81_900, 100), (0, 30)),
        steps((9000, 81_900, 7200), (81_900, 3000)),
        steps((9000, 80_500, 500), (80_500, 90), (0, 30)),
        steps(*((9000 + 4096 * n, 100) for n in range(5))),
    ],
    ids=["slow", "sawtooth", "epochs", "until it dies", "or hangs", "or struggles", "few epochs"],
)
def test_kinds_of_leak(used):
    assert [found.kind for found in memory(used)] == ["memory-growth"]


@pytest.mark.parametrize(
    "used",
    [
        steps((0, 5), (0, 60_000, 40), (60_000, 120)),
        steps((0, 60_000, 1200), (60_000, 600)),
        steps((0, 81_000, 150), (81_000, 600)),
        steps((0, 60_000, 60), (60_000, 15)),
        steps((0, 60_000, 60), (60_000, 100), (0, 10)),
        steps((20_000, 100), (30_000, 100), (31_000, 100)),
        steps(*[(20_000, 30_000, 20)] * 10),
        steps((20_000, 20_300, 600)),
        steps((0, 30), (0, 60_000, 4)),
        60_000 * (1 - np.exp(-np.arange(300) / 30)),
    ],
    ids=[
        "load",
        "slow load",
        "load that fills it",
        "brief plateau",
        "load and exit",
        "two steps",
        "sawtooth",
        "drift",
        "just begun",
        "cache",
    ],
)
def test_what_is_not_a_leak(used):
    assert memory(used) == []


def test_memory_that_stays_at_the_ceiling_gets_no_forecast():
    [found] = memory(steps((9000, 80_500, 500), (80_500, 90)))
    assert found.text.endswith("and is full")


@pytest.mark.parametrize("label", [None, "load", "train", "save"])
def test_the_rest_of_the_file_explains_a_load_and_a_checkpoint(label):
    timeline = load(INPUTS / "load-train-save.gpd").timeline
    [span] = select(timeline, None, None, label)
    assert find_findings(timeline, first_gpu(timeline), span) == []


def test_a_long_leak_is_found_in_any_range_though_it_stopped():
    timeline = load(INPUTS / "leak-then-eval.gpd").timeline
    [found] = findings(timeline)
    assert found.text == "memory grew by 14 MiB/s for 59m59s, to 68.4 GiB, and then stopped"
    [span] = select(timeline, "3000", "3300", None)
    assert [it.kind for it in find_findings(timeline, first_gpu(timeline), span)] == [found.kind]


@pytest.mark.parametrize("after", [0, 45_000, 70_000, 78_000])
def test_a_long_leak_is_found_whatever_follows(after):
    [found] = memory(steps((0, 20_000, 20), (20_000, 70_000, 3600), (after, 9000)))
    assert found.span.end == pytest.approx(START + 3619, abs=1)


@pytest.mark.parametrize(
    ("columns", "count"),
    [
        ({"gpu_util_pct": 0}, 0),
        ({"gpu_util_pct": 15, "sm_active_pct": 0, "pcie_rx_mib_s": 310}, 0),
        ({"gpu_util_pct": 0, "sm_active_pct": 0, "pcie_rx_mib_s": 1}, 1),
        ({"gpu_util_pct": 15, "sm_active_pct": 12, "pcie_rx_mib_s": 310}, 1),
    ],
    ids=["no work yet", "copied in", "nothing copied", "a starved job leaks"],
)
def test_a_model_that_is_still_loading_is_no_leak_and_holds_nothing_idle(columns, count):
    timeline = timeline_of(mem_used_mib=steps((500, 60_500, 200)), **columns)
    assert [found.kind for found in findings(timeline)] == ["memory-growth"] * count


def test_a_short_range_of_a_long_idle_hold_shows_it():
    timeline = timeline_of(gpu_util_pct=steps((100, 21), (0, 120)), mem_used_mib=30_720)
    [found] = find_findings(timeline, first_gpu(timeline), between(30, 40))
    assert (found.kind, found.span) == ("idle-holding-memory", between(30, 40))
    assert found.text.startswith("idle for 10s")


def test_idle_memory_names_its_process():
    timeline = timeline_of(gpu_util_pct=steps((100, 21), (0, 120)), mem_used_mib=30_720)
    assert "an unlisted process" in findings(timeline)[0].text
    [found] = findings(run_on(timeline, [(0, Process(4242, "trainer", "python -m ipykernel"))]))
    assert (found.kind, found.span) == ("idle-holding-memory", between(20, 140))
    assert found.text == "idle for 2m while PID 4242 (trainer, python -m ipykernel) held 30.0 GiB"


@pytest.mark.parametrize(
    ("load", "held"),
    [
        (steps((100, 60), (0, 10), (100, 60)), 30_000),
        (steps((0, 200)), 400),
        (steps((np.nan, 200)), 30_000),
    ],
    ids=["a checkpoint", "a desktop", "load unknown"],
)
def test_what_is_not_idle_memory(load, held):
    assert findings(timeline_of(gpu_util_pct=load, mem_used_mib=held)) == []


def four_gpus(metric, usual, odd, **more):
    values = np.full((4, 121), float(usual))
    values[2, 60:] = odd
    return timeline_of(4, **{metric: values}, **more)


def stragglers(timeline):
    return [n for n in range(4) if any(f.kind == "straggler" for f in findings(timeline, n))]


@pytest.mark.parametrize(
    ("metric", "usual", "odd"),
    [
        ("gpu_util_pct", 98, 55),
        ("gpu_util_pct", 15, 99),
        ("sm_active_pct", 45, 90),
        ("sm_clock_mhz", 1980, 1200),
    ],
)
def test_the_one_gpu_that_is_out_of_step(metric, usual, odd):
    ranks = [
        (n, Process(100 + n, "trainer", f"python train.py --local-rank {n}")) for n in range(4)
    ]
    for timeline in (four_gpus(metric, usual, odd), run_on(four_gpus(metric, usual, odd), ranks)):
        assert stragglers(timeline) == [2]
        [found] = findings(timeline, 2)
        assert found.span == between(59, 120)
        assert f"{odd}" in found.text
        assert found.text.endswith("on GPUs 0,1,3")


def test_a_straggler_may_hold_more_memory_than_its_peers():
    held = np.outer([20, 20, 32, 20], steps((1000, 121)))
    assert stragglers(four_gpus("gpu_util_pct", 98, 55, mem_used_mib=held)) == [2]


def test_other_jobs_and_unused_gpus_are_no_stragglers():
    jobs = [(n, Process(100 + n, f"user{n == 2}", "python train.py")) for n in range(4)]
    assert stragglers(run_on(four_gpus("gpu_util_pct", 98, 40), jobs)) == []
    assert stragglers(timeline_of(4, gpu_util_pct=np.outer([1, 1, 0, 1], steps((99, 100))))) == []
    assert stragglers(timeline_of(4, gpu_util_pct=np.outer([4, 5, 7, 10], steps((10, 100))))) == []
    turns = np.full((4, 400), 65.0)
    turns[1] = steps(*[(95, 50), (35, 50)] * 4)
    assert stragglers(timeline_of(4, gpu_util_pct=turns)) == []
    noise = np.random.default_rng(0).normal(85, 8, (4, 3000))
    assert stragglers(timeline_of(4, gpu_util_pct=noise)) == []


def linked(**columns):
    timeline = timeline_of(**columns)
    limits = LIMITS | {"pcie_link_gen_max": 5, "pcie_link_width_max": 16}
    timeline.add(System("trainer", (Gpu(first_gpu(timeline).key, 0, limits=limits),)))
    return timeline


def test_a_link_is_degraded_only_under_load():
    [found] = findings(linked(pcie_link_gen=steps((5, 30)), pcie_link_width=4))
    assert found.kind == "pcie-degraded"
    assert "gen 5 x4, of a possible gen 5 x16" in found.text
    waking = linked(gpu_util_pct=steps((0, 30), (99, 30)), pcie_link_gen=steps((1, 32), (5, 28)))
    assert findings(waking) == []
