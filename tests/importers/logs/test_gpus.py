"""Which GPU each row of a log is about, in one log or several."""

import pytest

from gputui.errors import GputuiError
from gputui.gpd.reader import FileRecording
from gputui.importers.loading import load
from tests.support.logs import DMON, LOADS, QUERY, seconds, series, stamp, table
from tests.support.timelines import save, wandering_timeline


def two_gpus(column, marks, times=lambda turn, gpu: stamp(turn + gpu * 0.023)):
    rows = [(times(t, gpu), marks[gpu], LOADS[gpu][t]) for t in range(3) for gpu in (0, 1)]
    return table(f"timestamp, {column}, utilization.gpu [%]", rows)


@pytest.mark.parametrize(
    ("column", "marks"),
    [
        ("uuid", ("GPU-bb", "GPU-aa")),
        ("pci.bus_id", ("00000000:0A:00.0", "00000000:11:00.0")),
        ("serial", ("165", "164")),
        ("index", ("2.0", "5.0")),
        ("index, serial", ("0, 165", "1, 165")),
        ("index, uuid", ("0, [N/A]", "1, [N/A]")),
    ],
)
def test_told_apart_by_a_mark(read, column, marks):
    timeline = read(two_gpus(column, marks))
    assert (series(timeline), timeline.warnings) == (LOADS, [])


def test_order_in_the_log_does_not_matter(read):
    for column, marks in (("index", (1, 0)), ("pci.bus_id", ("0:B1:00.0", "0:0A:00.0"))):
        for times in (lambda t, gpu: stamp(t + gpu * 0.023), lambda t, gpu: stamp(t)):
            assert series(read(two_gpus(column, marks, times))) == LOADS[::-1]


def test_the_padding_of_a_bus_id_counts_neither_for_order_nor_for_identity(read):
    log = two_gpus("pci.bus_id", ("0000:0A:00.0", "00000000:B1:00.0"))
    assert series(read(log.replace("0000:0A", "00000000:0a", 1))) == LOADS
    assert series(read(log)) == LOADS


@pytest.mark.parametrize(
    "log",
    [
        two_gpus("name", ("H100", "H100")),
        two_gpus("name", ("H100", "T4")),
        two_gpus("name", ("H100", "T4"), lambda turn, gpu: stamp(turn)),
        two_gpus("pstate", ("P0", "P0"), lambda turn, gpu: stamp(turn * 5)),
        "".join(f"{stamp(t)}\nutilization.gpu\n{LOADS[0][t]}\n{LOADS[1][t]}\n" for t in range(3)),
    ],
    ids=["bursts", "names", "names alone", "shared seconds", "loop"],
)
def test_told_apart_by_turn(read, log):
    timeline = read(log)
    assert series(timeline) == LOADS
    [warning] = timeline.warnings
    assert "2 GPUs taking turns" in warning
    assert "--log-gpus" in warning


@pytest.mark.parametrize("interval", [0.1, 1, 60])
def test_evenly_spaced_rows_are_one_gpu(read, interval):
    runs = [[(stamp(start + n * interval), n) for n in range(70)] for start in (0, 9000)]
    timeline = read("".join(table("timestamp, utilization.gpu", rows) for rows in runs))
    assert (series(timeline), timeline.warnings) == ([list(range(70)) * 2], [])


@pytest.mark.parametrize("lost", [3, 4, 5])
def test_a_lost_row_swaps_no_gpus(read, lost):
    rows = [(stamp(t + gpu * 0.02), gpu) for t in range(9) for gpu in range(3)]
    del rows[lost]
    timeline = read(table("timestamp, utilization.gpu", rows))
    assert series(timeline) == [[0] * 8, [1] * 8, [2] * 8]
    assert timeline.warnings[0].startswith("2 rows left out, as a round lacks a GPU")


def test_a_gpu_that_drops_out_for_good(read, refusal):
    rows = [(stamp(t + gpu * 0.02), gpu) for t in range(8) for gpu in range(3 if t < 4 else 2)]
    assert "--log-gpus" in refusal(log := table("timestamp, utilization.gpu", rows))
    assert series(read(log, log_gpus=3)) == [[0] * 4, [1] * 4, [2] * 4]


def test_runs_of_one_gpu_are_not_rounds(read):
    rows = [(stamp(n * 0.25 + n // 30 * 20), n) for n in range(90)]
    assert series(read(table("timestamp, utilization.gpu", rows))) == [list(range(90))]


def test_no_clear_rounds(read, refusal):
    log = two_gpus("pstate", ("P0", "P0"), lambda turn, gpu: stamp(turn))
    assert refusal(log).endswith("--log-gpus N")
    timeline = read(log, log_gpus=2)
    assert (series(timeline), timeline.warnings) == (LOADS, [])
    assert seconds(read(log, log_gpus=1)) == [0, 0.5, 1, 1.5, 2, 2.5]


def test_neither_times_nor_marks_asks_for_both_at_once(read, refusal):
    log = "utilization.gpu [%]\n10\n90\n20\n95\n30\n100\n"
    assert "--log-gpus" in refusal(log)
    assert "--log-interval" in refusal(log)
    assert series(read(log, log_gpus=2, log_interval=1)) == LOADS


def test_log_begins_within_a_round(read):
    lines = QUERY.splitlines(keepends=True)
    assert series(read("".join(lines[:1] + lines[2:]))) == [[None, 20, 30], LOADS[1]]


def test_gpu_that_loses_its_uuid_stays_itself(read):
    log = table(
        "timestamp, index, uuid, power.draw",
        [(stamp(0), 0, "GPU-a", 70), (stamp(1), 0, "[GPU is lost]", "[GPU is lost]")],
    )
    timeline = read(log)
    assert [gpu.key for gpu in timeline.system.gpus] == ["GPU-a"]
    assert series(timeline, "power_w") == [[70, None]]


def test_two_gpus_with_one_index(read):
    timeline = read(two_gpus("index, uuid", ("0, GPU-a", "0, GPU-b")))
    assert series(timeline) == LOADS
    assert timeline.warnings == ["several GPUs have index 0; GPU-b is shown as 1"]


def test_unreadable_index(read, refusal):
    timeline = read(QUERY.replace("01.104, 0", "01.104, x"))
    assert series(timeline) == [[10, None, 30], LOADS[1]]
    assert "line 4" in timeline.warnings[0]
    assert "no index" in refusal(two_gpus("gpu", ("left", "right")))


def test_several_machines_are_refused(refusal):
    assert "several machines (a, b)" in refusal(two_gpus("host, index", ("a, 0", "b, 0")))


def test_logs_that_follow_one_another(write):
    loaded = load(write(DMON.replace("10:00:", "10:01:"), "b.txt"), write(QUERY[:-30], "a.csv"))
    assert not isinstance(loaded, FileRecording)
    assert not loaded.catch_up()
    assert series(loaded.timeline) == [LOADS[0] * 2, [90, 95, None, *LOADS[1]]]
    assert loaded.timeline.warnings[0].startswith("a.csv: it is cut off")


def test_a_log_for_each_gpu(write):
    header, *rows = QUERY.splitlines(keepends=True)
    paths = [write(header + "".join(rows[gpu::2]), f"{gpu}.csv") for gpu in (1, 0)]
    assert series(load(*paths).timeline) == LOADS


def test_logs_of_the_same_gpu_and_time_are_refused(write):
    with pytest.raises(GputuiError, match="b and a cover the same GPU at the same time"):
        load(write(QUERY, "a"), write(DMON, "b"))


def test_log_with_a_recording_is_refused(write, tmp_path):
    with pytest.raises(GputuiError, match=r"together with a recording.*gputui export"):
        load(save(wandering_timeline(3), tmp_path / "run.gpd"), write(QUERY))
