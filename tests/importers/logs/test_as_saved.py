"""Logs with impossible readings, names of their own, and rounds or dates that are easy to miss."""

import pytest

from gputui.analysis.logged import logged_counts, logged_values
from gputui.importers.loading import load
from gputui.model.system import State
from tests.support.logged import add_logged
from tests.support.logs import LOADS, QUERY, START, seconds, series, stamp, table
from tests.support.shared import INPUTS
from tests.support.timelines import exported, make_timeline


def opened(name):
    return load(INPUTS / name).timeline


def test_counters_stuck_at_zero():
    timeline = opened("sm-stuck-at-zero.csv")
    for metric in ("sm_active_pct", "tensor_active_pct", "dram_bw_pct"):
        assert series(timeline, metric) == [[None] * 8]
    assert series(timeline, "power_w") == [[390] * 8]
    [warning] = timeline.warnings
    assert warning.startswith("GPU 0: SM activity read 0% at 390 W")


def test_power_far_over_the_limit():
    timeline = opened("power-far-over-limit.csv")
    assert series(timeline, "power_w") == [[5, 5, None, None, 5, 5]]
    [warning] = timeline.warnings
    assert warning.startswith("GPU 0: Power read 610 W, far over the limit of 90 W")


@pytest.mark.parametrize("cell", ["-5 %", "150 %", "4294967295"])
def test_a_value_out_of_range(read, cell):
    timeline = read(QUERY.replace("20 %", cell))
    assert series(timeline) == [[10, None, 30], LOADS[1]]
    [warning] = timeline.warnings
    assert warning.startswith("GPU 0: GPU utilisation read")


def test_more_memory_free_than_there_is(read):
    rows = [(stamp(0), 1000, 400), (stamp(1), 1000, 9000), (stamp(2), 1000, 1001)]
    timeline = read(table("timestamp, memory.total, memory.free", rows))
    assert series(timeline, "mem_used_mib") == [[600, None, 0]]


def test_four_gpus_that_answer_in_pairs():
    timeline = opened("four-gpus-paired-stamps.csv")
    assert series(timeline) == [[load] * 3 for load in range(4)]
    assert (len(timeline), timeline.interval) == (3, 2)


@pytest.mark.parametrize("interval", [0.2, 1, 60])
@pytest.mark.parametrize(
    "delays_ms",
    [(0, 0, 3, 3), (0, 1, 16, 17), (0, 0, 0, 15), (0, 0, 2, 2, 30, 30, 32, 32), (0, 0, 15, 15, 31)],
)
def test_a_round_may_be_a_burst_of_bursts(read, delays_ms, interval):
    rows = [
        (stamp(0.107 + turn * interval + delay / 1000), gpu)
        for turn in range(6)
        for gpu, delay in enumerate(delays_ms)
    ]
    timeline = read(table("timestamp, utilization.gpu", rows))
    assert series(timeline) == [[gpu] * 6 for gpu in range(len(delays_ms))]


def test_short_runs_of_two_gpus_are_no_burst_of_bursts(read):
    moments = [start + turn for start in (0.107, 30.107, 60.107) for turn in range(3)]
    rows = [(stamp(moment), gpu) for moment in moments for gpu in (0, 1)]
    assert series(read(table("timestamp, utilization.gpu", rows))) == [[0] * 9, [1] * 9]


def test_windows_date_and_time_lines():
    timeline = opened("windows-date-and-time-lines.log")
    assert series(timeline) == [[40, 50, 60], [5, 5, 5]]
    assert timeline.times.tolist() == [1_771_247_400 + 1800 * turn for turn in range(3)]
    [warning] = timeline.warnings
    assert "2 GPUs taking turns" in warning


@pytest.mark.parametrize(
    "above",
    [
        ("2026-01-15\n23:59:00", "2026-01-16\n00:01:00"),
        ("23:59:00\n2026-01-15", "00:01:00\n2026-01-16"),
        ("15.01.2026\n23:59:00,00", " 0:01:00,00"),
        ("Thu 01/15/2026\n11:59 PM", "Fri 01/16/2026\n12:01 AM"),
        ("Thursday, January 15, 2026\n11:59:00 PM", "Friday, January 16, 2026\n12:01:00 AM"),
    ],
)
def test_a_date_and_a_time_on_lines_of_their_own(read, above):
    timeline = read("".join(f"{lines}\nindex, utilization.gpu\n0, 7\n" for lines in above))
    assert (timeline.times - START).tolist() == [14 * 3600 - 60, 14 * 3600 + 60]
    assert timeline.warnings == []


def test_a_date_above_rows_that_have_only_a_time(read, refusal):
    log = table("time, index, utilization.gpu", [("10:00:00", 0, 1), ("10:00:05", 0, 2)])
    timeline = read(f"2026-01-12\n{log}")
    assert (timeline.times[0], seconds(timeline)[-1] - seconds(timeline)[0]) == (START - 259200, 5)
    assert timeline.warnings == []
    assert "line 1" in (message := refusal(f"01/12/2026\n{log}"))
    assert "--date-order" in message
    assert read(f"Mon 01/12/2026\n{log}").times[0] == timeline.times[0]
    assert read(f"01/12/2026\n{QUERY}").warnings == []


def test_own_column_names():
    timeline = opened("own-column-names-a.csv")
    assert series(timeline, "power_w") == [[200, 220, 240]]
    assert (series(timeline, "mem_used_mib"), timeline.warnings) == ([[5000] * 3], [])


@pytest.mark.parametrize(
    ("name", "cell", "metric", "value"),
    [
        ("Utilization", 70, "gpu_util_pct", 70),
        ("GPU (%)", 70, "gpu_util_pct", 70),
        ("gpuUsage", 70, "gpu_util_pct", 70),
        ("GPU Load [%]", 70, "gpu_util_pct", 70),
        ("power_mw", 71500, "power_w", 71.5),
        ("Power Usage (W)", 200, "power_w", 200),
        ("memory_used_gb", 1.5, "mem_used_mib", 1536),
        ("mem_used_bytes", 2**30, "mem_used_mib", 1024),
        ("memory.used [B]", 2**30, "mem_used_mib", 1024),
        ("MemoryUsedMiB", 900, "mem_used_mib", 900),
        ("gpu_temp_celsius", 60, "temp_c", 60),
        ("Fan Speed (RPM)", 1500, "fan_rpm", 1500),
        ("cpu_percent", 12, "cpu_pct", 12),
    ],
)
def test_plain_names(read, name, cell, metric, value):
    timeline = read(table(f"Timestamp,{name}", [(stamp(0), cell), (stamp(1), cell)], ","))
    assert series(timeline, metric) in ([[value] * 2], [value] * 2)
    assert timeline.warnings == []


@pytest.mark.parametrize("name", ["mem_used_pct", "memory_usage", "temp_f", "juice", "power.x"])
def test_a_column_of_numbers_is_not_passed_over_in_silence(read, name):
    rows = [(stamp(turn), 70, 45, "text") for turn in range(2)]
    timeline = read(table(f"timestamp, gpu_util, {name}, remark", rows))
    assert timeline.metrics_of("gpu0") == {"state", "gpu_util_pct"}
    [warning] = timeline.warnings
    assert warning.startswith(f"1 column with numbers left unread: {name}; ")


@pytest.mark.parametrize("name", ["Temperature (F)", "Power [% TDP]"])
def test_a_unit_of_another_kind_is_not_taken_for_the_usual(read, name):
    timeline = read(table(f"timestamp, gpu_util, {name}", [(stamp(0), 70, 95)]))
    assert timeline.metrics_of("gpu0") == {"state", "gpu_util_pct"}
    assert name in timeline.warnings[0]


@pytest.mark.parametrize(
    "names",
    [
        "gpu{}_util,gpu{}_power_w",
        "util_gpu_{},power_gpu_{}",
        "GPU {} (%),GPU {} Power (W)",
        "cuda:{}/utilization.gpu,cuda:{}/power.draw",
    ],
)
def test_columns_for_each_gpu(read, names):
    header = ",".join(["time,cpu_percent", *(names.format(it, it) for it in (0, 2))])
    rows = [(stamp(n), n, LOADS[0][n], 100, LOADS[1][n], 600 if n else "") for n in range(3)]
    timeline = read(table(header, rows, ","))
    assert [it.index for it in timeline.system.gpus] == [0, 2]
    assert (series(timeline), series(timeline, "cpu_pct")) == (LOADS, [0, 1, 2])
    assert series(timeline, "power_w") == [[100] * 3, [None, 600, 600]]
    assert (timeline.times.tolist(), timeline.warnings) == ([START, START + 1, START + 2], [])


def test_beside_columns_for_each_gpu_a_total_is_nobodys(read):
    log = table("gpu0_name,gpu0_util,gpu1_name,gpu1_util,power", [("A", 1, "B", 2, 900)] * 2, ",")
    timeline = read(log, log_interval=1)
    assert [it.name for it in timeline.system.gpus] == ["A", "B"]
    assert (series(timeline), timeline.has("gpu0", "power_w")) == ([[1, 1], [2, 2]], False)
    assert "left unread: power" in timeline.warnings[0]
    chosen = read(log, log_interval=1, log_gpus=1, columns="-,-,-,gpu_util,power")
    assert (series(chosen), series(chosen, "power_w")) == ([[2, 2]], [[900, 900]])


def test_an_export_brings_back_what_the_job_logged(read):
    timeline = make_timeline({"gpu_util_pct": [50] * 6}, gpus=2)
    own = {"loss": [-2.5, 1e-7], "index": 2**40 + 1, "temperature": 0.7, "epoch": 3, "-x": 1}
    log = exported(add_logged(timeline, [1, 3], tokens=1000, **own), "csv")
    again = read(log)
    assert (again.warnings, again.has("gpu0", "temp_c")) == ([], False)
    assert exported(again, "csv") == log
    assert [it.id for it in logged_counts(again)] == ["tokens"]
    assert {it.id for it in logged_values(again)} == own.keys()


def test_two_columns_of_one_name(read):
    log = table("timestamp, gpu_util, gpu_util", [(stamp(turn), 70, 5) for turn in range(2)])
    assert "left unread: a second gpu_util" in read(log).warnings[0]
    timeline = read(log, columns="timestamp,-,gpu_util")
    assert (series(timeline), timeline.warnings) == ([[5, 5]], [])


@pytest.mark.parametrize("words", [" 0000:B1:00.0: GPU is lost.", "1: 0000:B1:00.0: Unknown Error"])
def test_a_lost_gpu(read, words):
    rows = [(stamp(0), 0, "0000:0A:00.0", 5), (stamp(0), 1, "00000000:B1:00.0", 5)]
    rows += [(stamp(1), 0, "0000:0A:00.0", 5), (stamp(1), 1, "00000000:B1:00.0", "[GPU is lost]")]
    log = table("timestamp, index, pci.bus_id, utilization.gpu", rows)
    timeline = read(f"{log}Unable to determine the device handle for GPU{words}\n")
    [event] = timeline.events
    assert (event.kind, event.gpu) == ("lost", timeline.system.gpus[1].key)
    assert series(timeline, "state") == [[0, 0], [0, State.LOST.value]]
