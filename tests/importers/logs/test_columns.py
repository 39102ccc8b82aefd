"""Columns are found by name, and cells read as what they mean."""

import pytest

from gputui.model.throttle import throttle_reasons
from tests.support.logs import DMON, LOADS, QUERY, seconds, series, stamp, table, without_header

QUERY_FIELDS = "timestamp,index,name,utilization.gpu,memory.used,power.draw,temperature.gpu"


def one_row(header, cells):
    return table(f"timestamp, {header}", [(stamp(0), cells)])


def test_query_log(read):
    timeline = read(QUERY)
    assert seconds(timeline) == [0.1, 1.104, 2.108]
    assert timeline.interval == 1
    assert [(gpu.index, gpu.name) for gpu in timeline.system.gpus] == [
        (0, "NVIDIA H100"),
        (1, "NVIDIA H100"),
    ]
    assert series(timeline) == LOADS
    assert series(timeline, "power_w") == [[71.72, 80, 99.5], [650.1, None, 699.99]]
    assert timeline.warnings == []


@pytest.mark.parametrize(
    "log",
    [
        DMON,
        "".join(", ".join(line.split()) + "\n" for line in DMON.splitlines()),
        DMON.replace("#YYYYMMDD", "YYYYMMDD"),
    ],
    ids=["plain", "csv", "bare units"],
)
def test_dmon_log(read, log):
    timeline = read(log)
    assert seconds(timeline) == [0, 1, 2]
    assert series(timeline) == LOADS
    assert series(timeline, "mem_util_pct")[1] == [40, 41, 42]
    assert series(timeline, "mem_used_mib")[1] == [70000, 70001, 70002]
    assert series(timeline, "power_w")[1] == [650, None, 699]
    assert not timeline.has("gpu0", "sm_active_pct")
    assert timeline.warnings == []


def test_dmon_gpm_metrics(read):
    timeline = read(
        "# gpu  sm  rxpci  gract  smutil  smocc  mmaact   dram   fp64   fp32   fp16"
        "      pcitx      pcirx      nvlrx      nvltx\n"
        "# Idx   %   MB/s  GPM:%   GPM:%  GPM:%   GPM:%  GPM:%  GPM:%  GPM:%  GPM:%"
        "  GPM:MiB/s  GPM:MiB/s  GPM:MiB/s  GPM:MiB/s\n"
        "0  99  500  -   -  -  -  -  -  -  -  -  -  -  -\n"
        "0  99  500  98  1  2  3  4  5  6  7  8  9  10  11\n"
    )
    names = "sm_active sm_occupancy tensor_active dram_bw fp64_active fp32_active fp16_active"
    for value, name in enumerate(names.split(), 1):
        assert series(timeline, f"{name}_pct") == [[None, value]]
    assert series(timeline, "pcie_rx_mib_s") == [[500, 9]]
    assert series(timeline, "nvlink_tx_mib_s") == [[None, 11]]


@pytest.mark.parametrize(
    "cell", ["N/A", "[N/A]", "[Not Supported]", "[Unknown Error]", "[GPU is lost]", "", "-", "#N/A"]
)
def test_missing_is_never_zero(read, cell):
    timeline = read(one_row("utilization.gpu [%], fan.speed [%]", f"5 %, {cell}"))
    assert series(timeline, "fan_pct") == [[None]]
    assert timeline.system.gpus[0].missing == {"fan_pct": "the log has no value for it"}
    assert timeline.warnings == []


@pytest.mark.parametrize(
    ("header", "cells", "metric", "value"),
    [
        ("power.draw.instant [W], power.draw [W]", "1, 2", "power_w", 2),
        ("power.draw.average [W], power.draw.instant [W]", "[N/A], 9.31", "power_w", 9.31),
        ("power.limit [W], enforced.power.limit [W]", "700, 500", "power_limit_w", 500),
        ("clocks.current.graphics [MHz]", "1500 MHz", "sm_clock_mhz", 1500),
        ("memory.free [MiB], memory.total [MiB]", "300, 1000", "mem_used_mib", 700),
        ("memory.free, memory.total, memory.reserved", "300, 1000, 50", "mem_used_mib", 650),
        ("memory.free, memory.total, memory.used", "300, 1000, 0", "mem_used_mib", 0),
        ("memory.used [GiB]", "1.5", "mem_used_mib", 1536),
        ("memory.used [MiB]", "2 GiB", "mem_used_mib", 2048),
        ("pcie.link.gen.current", "5", "pcie_link_gen", 5),
        ("PowermW", "1500", "power_w", 1.5),
        ("GPU util (%)", "45%", "gpu_util_pct", 45),
        ("mem_used_mb", "8.1559E+04", "mem_used_mib", 81559),
        ("Temperature", "６１ °C", "temp_c", 61),
    ],
)
def test_names_and_units(read, header, cells, metric, value):
    assert series(read(one_row(header, cells)), metric) == [[value]]


@pytest.mark.parametrize(
    ("header", "cells", "reasons"),
    [
        ("clocks_event_reasons.active", "0x0000000000000024", ["thermal", "power cap"]),
        ("clocks_throttle_reasons.active", "0x0000000000000001", []),
        (
            "clocks_throttle_reasons.hw_slowdown, clocks_event_reasons.sw_power_cap,"
            " clocks_event_reasons.hw_power_brake_slowdown, clocks_event_reasons.sync_boost",
            "Active, Not Active, Active, [N/A]",
            ["power brake", "hardware slowdown"],
        ),
        ("gpu, pviol, tviol", "0, 37, 0", ["power cap"]),
        ("gpu, pviol, tviol", "0, 0, 1", ["thermal"]),
    ],
)
def test_throttle_reasons(read, header, cells, reasons):
    [[mask]] = series(read(one_row(header, cells)), "throttle")
    assert mask is not None
    assert throttle_reasons(mask) == reasons


def test_facts_about_the_machine(read):
    header = "hostname, driver_version, clocks.max.sm [MHz], pstate, power.draw [W]"
    system = read(one_row(header, "node7, 580.1, 1980 MHz, P0, 70 W")).system
    assert system.host_name == "node7"
    assert system.details == {"Columns not read": "pstate"}
    assert system.gpus[0].details == {"Driver": "580.1"}
    assert system.gpus[0].limits == {"sm_clock_max_mhz": 1980}


def test_the_best_that_the_link_can_do(read):
    header = "pcie.link.gen.current, pcie.link.gen.max, pcie.link.width.max"
    [gpu] = read(one_row(header, "3, 5, 16")).system.gpus
    assert gpu.limits == {"pcie_link_gen_max": 5, "pcie_link_width_max": 16}


@pytest.mark.parametrize("cell", ["#VALUE!", "inf", "1e99", "20 MiB", "1.2.3"])
def test_unreadable_value_is_missing_and_named(read, cell):
    timeline = read(QUERY.replace("20 %", cell))
    assert series(timeline)[0] == [10, None, 30]
    [warning] = timeline.warnings
    assert f"line 4: '{cell}' as utilization.gpu" in warning


def test_fields_may_change_between_runs(read):
    timeline = read(QUERY + table("index, timestamp, fan.speed [%]", [(0, stamp(3), "40 %")]))
    assert series(timeline)[0] == [10, 20, 30, None]
    assert series(timeline, "fan_pct") == [[None, None, None, 40], [None] * 4]


@pytest.mark.parametrize(
    ("log", "guess"),
    [
        (QUERY, QUERY_FIELDS),
        (
            "#\n#\n10:00:00  0 71 35 - 10 1 0 0 2619 345\n",
            "time,gpu,pwr,gtemp,mtemp,sm,mem,enc,dec,mclk,pclk",
        ),
    ],
)
def test_without_a_header_the_message_offers_columns_that_work(read, refusal, log, guess):
    message = refusal(without_header(log))
    assert "no header" in message
    assert message.endswith(f"--columns {guess}")
    assert series(read(without_header(log), columns=guess))[0][0] == 10


def test_columns_replace_a_header_that_is_not_understood(read, refusal):
    log = "when,card,model,load,vram,draw,heat\n" + without_header(QUERY)
    assert "names no metric that gputui knows" in refusal(log)
    for given in (log, log.replace("when", "time").replace("draw", "power")):
        timeline = read(given, columns=QUERY_FIELDS)
        assert (series(timeline), timeline.warnings) == (LOADS, [])


def test_a_full_header_wins_over_columns(read):
    assert series(read(QUERY, columns="timestamp,index,name,fan.speed,-,-,-")) == LOADS


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("timestamp,index", "--columns names 2 columns"),
        ("a,b,c,d,e,f,g", "names no metric"),
        ("timestamp,index,name,memory.used,utilization.gpu,-,-", "'10 %' as memory.used"),
    ],
)
def test_wrong_columns_are_refused(refusal, columns, cause):
    assert cause in refusal(without_header(QUERY), columns=columns)


def test_mistyped_column_is_named(read):
    timeline = read(without_header(QUERY), columns=QUERY_FIELDS.replace("utiliz", "utliz"))
    assert timeline.warnings == ["--columns has names that gputui does not know: utlization.gpu"]


def test_a_long_log_without_a_header(read):
    log = without_header(table("", [(stamp(n), f"{n % 100} %") for n in range(3000)]))
    timeline = read(log, columns="timestamp,utilization.gpu")
    assert series(timeline) == [[n % 100 for n in range(3000)]]


@pytest.mark.parametrize("name", ["ts", "epoch", "timestamp_utc", "unix_ts", "utc_epoch_s"])
def test_a_scripts_name_for_the_time(read, name):
    timeline = read(table(f"{name},Utilization", [(1794248980 + 2 * n, n) for n in range(3)]))
    assert (timeline.times[0], timeline.interval, timeline.warnings) == (1794248980, 2, [])


@pytest.mark.parametrize(("name", "step"), [("t", 2), ("elapsed", 2), ("Time (ms)", 2000)])
def test_a_time_may_count_from_the_start(read, name, step):
    log = table(f"{name},Utilization", [(step * n, 10 * n) for n in range(3)])
    timeline = read(log)
    assert (series(timeline), timeline.interval) == ([[0, 10, 20]], 2)
    assert "only seconds since its start" in timeline.warnings[0]
    assert read(log, log_interval=5, log_gpus=1).interval == 5


@pytest.mark.parametrize(("name", "cells"), [("epoch", (1, 2, 3)), ("time", (0.31, 0.29, 0.3))])
def test_neither_epochs_nor_durations_are_a_clock(refusal, name, cells):
    assert "--log-interval" in refusal(table(f"{name},gpu,util", [(it, 0, 5) for it in cells]))


def test_one_known_name_is_a_header(read):
    assert series(read("Utilization\n10\n20\n", log_interval=1, log_gpus=1)) == [[10, 20]]


def test_a_log_whose_every_reading_is_impossible_is_refused(refusal):
    message = refusal(one_row("utilization.gpu", "400"))
    assert "none of its rows holds a reading that can be true: GPU 0: GPU util" in message


@pytest.mark.parametrize(
    ("log", "metric", "value"),
    [
        ("#Entity  DVCCTR  POWER\nID   W\nGPU 0  4  700\n", "throttle", 4),
        ("gpu,gfx_usage,current_power\n0,80,300\n", "power_w", 300),
        ('[{"gpu": 0, "clock": {"gfx": {"cur_clk": 900}}, "gfx_usage": 8}]', "sm_clock_mhz", 900),
    ],
)
def test_names_of_other_versions(read, log, metric, value):
    assert series(read(log), metric) == [[value]]


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("#Entity  SMACT\nID\nGPU-I 0   0.9\n", "a log of MIG instances"),
        ('[{"gpu": 0, "asic": {"market_name": "MI355X"}}]', "amd-smi static"),
    ],
)
def test_what_else_the_same_tools_write_is_named(refusal, log, name):
    assert name in refusal(log)
