"""What limits a kernel, and the tables and JSON that say it."""

import pytest

from gputui.analysis.kernels.counters import by_kernel, limit_of, paired
from gputui.model.kernels import FIGURES, Counters, Operation
from gputui.reports.kernels.counters import counter_comparison_table, counter_table
from gputui.reports.kernels.json import counter_comparison_json, counter_json
from tests.importers.profilers.files import SAXPY, captured
from tests.support.shared import REPOSITORY

SLOTS = {"blocks_by_registers": 4, "blocks_by_shared_memory": 2, "blocks_by_warps": 8}


def launch(name="k", ns=1000, grid=1, **values):
    return Counters(Operation(name, "gpu0", grid=(grid, 1, 1)), ns, values, FIGURES)


@pytest.mark.parametrize(
    ("compute", "memory", "more", "expected"),
    [
        (80, 79, {}, ("compute", None)),
        (79, 80, {"dram_pct": 30, "l2_pct": 80, "l1_pct": 85}, ("memory", "L2")),
        (10, 90, {"dram_pct": 30, "l2_pct": 40}, ("memory", None)),
        (None, 80, {}, ("memory", None)),
        (79.9, None, {}, None),
        (None, None, {"waves": 0.1}, None),
        (60, 50, {"waves": 0.1}, ("compute", None)),
        (60, 50.1, {}, ("balanced", None)),
        (59.9, 5, {"waves": 0.99, "theoretical_occupancy_pct": 10}, ("small-grid", None)),
        (5, 5, {"theoretical_occupancy_pct": 49, **SLOTS}, ("occupancy", "shared memory")),
        (5, 5, {"waves": 1, "theoretical_occupancy_pct": 50, **SLOTS}, ("latency", None)),
    ],
)
def test_thresholds(compute, memory, more, expected):
    figures = {"compute_pct": compute, "memory_pct": memory, **more}
    limit = limit_of({name: value for name, value in figures.items() if value is not None})
    assert (limit and (limit.bound.value, limit.cause)) == expected


def test_shares_are_weighted_by_time_and_amounts_are_not():
    (kernel,) = by_kernel(
        [launch(ns=100, compute_pct=10, reads=1), launch(ns=900, compute_pct=90, reads=3, waves=4)]
    )
    assert (kernel.means, kernel.mean_ns) == ({"compute_pct": 82, "reads": 2, "waves": 4}, 500)


def test_the_h100s_kernels_are_judged_as_ncu_judges_them(read):
    counters = read(captured("ncu-raw.csv")).kernels.counters
    assert [row[:-1] for row in counter_table(counters).rows] == [
        ["3", "2.16 ms", "262144", "256", "16", "95/100%", "98%", "7.4%", "compute"],
        ["3", "296 us", "262144", "256", "16", "76/100%", "27%", "82%", "memory (DRAM)"],
        ["1", "2.43 us", "1", "32", "16", "1.3/50%", "0.0%", "13%", "small grid"],
    ]
    saxpy = counter_json(counters)[1]
    assert (saxpy["name"], saxpy["limit"], saxpy["limit_cause"]) == (SAXPY, "memory", "DRAM")
    assert saxpy["counters"]["launch__shared_mem_config_size"] == {"mean": 32768, "unit": "byte"}
    docs = (REPOSITORY / "docs/json.md").read_text()
    assert [field for field in saxpy if f"`{field}`" not in docs] == []


def test_without_throughputs_the_profilers_own_counters_are_shown():
    table = counter_table([launch(ns=None, launch__size=1, SQ_WAVES=16384)])
    assert table.heading == ["Count", "Grid", "SQ_WAVES", "launch__size", "Kernel"]
    assert table.rows == [["1", "1", "16,384", "1", "k"]]
    assert counter_json([launch()])[0]["compute_pct"] is None
    assert not counter_table([]).rows


def names(pairs):
    return [tuple(side and (side.name, side.grid and side.grid[0]) for side in it) for it in pairs]


def test_kernels_pair_by_shape_then_by_name():
    a = [launch("same"), launch("same", grid=2), launch("tuned", 9000), launch("gone", 2000)]
    b = [launch("same", 1100), launch("tuned", 10, grid=8), launch("tuned", 10, grid=9)]
    assert names(paired(a, b)) == [
        (("tuned", 1), ("tuned", None)),
        (("gone", 1), None),
        (("same", 2), None),
        (("same", 1), ("same", 1)),
    ]
    assert counter_comparison_json(a, b)[1]["b"] is None


def test_the_one_kernel_left_on_each_side_was_renamed():
    a = [launch("naive", 4000, compute_pct=20, memory_pct=90)]
    b = [launch("tiled", 1000, compute_pct=85, memory_pct=90.2)]
    assert counter_comparison_table(a, b).rows == [
        ["A", "1", "4.00 us", "1", "20%", "90%", "memory", "naive"],
        ["B", "1", "1.00 us", "1", "85%", "90%", "memory", "tiled"],
        ["", "", "-75%", "", "+65 pt", "same", "", ""],
    ]
