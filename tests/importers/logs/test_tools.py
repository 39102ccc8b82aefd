"""The logs of tools other than nvidia-smi's queries and dmon."""

import gzip
import json
from math import nan

import numpy as np
import pytest

from gputui.importers.loading import load
from tests.support.logs import QUERY
from tests.support.shared import INPUTS

RIGHT = {
    "smi-table-a.log": (
        {"gpu_util_pct": [60, 70, 80], "power_w": [200, 220, 240], "power_limit_w": 350}
        | {"mem_used_mib": 9000, "mem_total_mib": 46068, "temp_c": 52},
        {"gpu_util_pct": 0, "power_w": 35},
    ),
    "dcgmi-dmon-a.log": (
        {"gpu_util_pct": [nan, 90, 91], "sm_active_pct": [nan, 80, 80]}
        | {"tensor_active_pct": [nan, 40, 40], "dram_bw_pct": [nan, 30, 30]},
        {"gpu_util_pct": [nan, 10, 10], "dram_bw_pct": [nan, 2, 2]},
    ),
    "amd-smi-a.csv": (
        {"gpu_util_pct": [90, 91, 92], "power_w": [600, 610, 620], "temp_hotspot_c": 75}
        | {"mem_util_pct": 10, "temp_c": nan},
        {"power_w": 140},
    ),
    "rocm-smi-a.csv": (
        {"gpu_util_pct": [70, 80, 90], "power_w": [200, 210, 220]}
        | {"mem_used_mib": 4096, "mem_total_mib": 16384},
        {"power_w": 20},
    ),
    "tegrastats-a.log": ({"gpu_util_pct": [50, 70, 90], "temp_c": 49.5, "power_w": 8},),
    "gpuz-a.txt": (
        {"gpu_util_pct": [80, 85, 90, 95], "power_w": [140, 150, 160, 170], "fan_rpm": 1500}
        | {"temp_c": [60, 61, 62, 63], "mem_used_mib": [3000, 3100, 3200, 3300], "fan_pct": 40},
    ),
}
OLD_TABLE = """\
Mon Jan  4 10:00:0{} 2016
+------------------------------------------------------+
| NVIDIA-SMI 352.63     Driver Version: 352.63         |
|-------------------------------+----------------------+----------------------+
|   0  GeForce GTX 680    WDDM  | 0000:01:00.0     N/A |                  N/A |
| 30%   42C    P8    N/A /  N/A |     70MiB /  2047MiB |     N/A      Default |
+-------------------------------+----------------------+----------------------+
| Processes:                                                       GPU Memory |
|=============================================================================|
| {} |
+-----------------------------------------------------------------------------+
"""


def check(timeline, *gpus):
    for gpu, expected in zip(timeline.system.gpus, gpus, strict=True):
        for metric, values in expected.items():
            np.testing.assert_allclose(
                timeline.values(gpu.key, metric), values, 1e-6, 0, True, metric
            )


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
@pytest.mark.parametrize("name", RIGHT)
def test_each_tools_log(read, name, packed):
    timeline = read(packed((INPUTS / name).read_bytes()))
    check(timeline, *RIGHT[name])
    assert len(timeline.warnings) == name.startswith("dcgmi")  # It has no timestamps.
    is_amd = name.startswith(("amd", "rocm"))
    assert timeline.system.gpus[0].vendor == ("amd" if is_amd else None)


def test_the_table_gives_times_names_and_processes(zone):
    zone("UTC")
    timeline = load(INPUTS / "smi-table-a.log").timeline
    assert timeline.times.tolist() == [1772528400, 1772528402, 1772528404]
    gpu = timeline.system.gpus[0]
    assert (gpu.name, gpu.driver) == ("NVIDIA L40S", "570.86.10")
    [(process, *usage)] = timeline.processes.at(timeline.times[1])
    assert (process.pid, process.command) == (4100, "python")
    assert usage[:4] == [gpu.key, 8990, None, "compute"]


def test_an_old_table_among_a_jobs_output(read):
    listed = r"   0      812  C+G   C:\Program Files\a b.exe    N/A", " No running processes found"
    timeline = read("epoch 1, 2, 3\n".join(OLD_TABLE.format(*it) for it in enumerate(listed)))
    check(timeline, {"fan_pct": 30, "mem_used_mib": 70, "power_w": nan, "gpu_util_pct": nan})
    assert (timeline.system.gpus[0].name, timeline.warnings) == ("GeForce GTX 680", [])
    [usage], after = map(timeline.processes.at, timeline.times)
    assert (usage.process.command, usage.mem_used_mib) == (r"C:\Program Files\a b.exe", None)
    assert (usage.kind, after) == ("both", ())


def test_processes_that_the_driver_cannot_list_are_unknown(read):
    timeline = read(OLD_TABLE.format(0, "   0      Not Supported"))
    assert timeline.processes.at(timeline.times[0]) is None


def test_a_query_log_that_starts_with_the_table_is_still_a_query_log(read):
    assert read(OLD_TABLE.format(0, "") + QUERY).times.tolist() == read(QUERY).times.tolist()


def test_dcgmi_with_times_units_and_an_instance(read):
    lines = "#Entity  POWER  PCITX  GRACT  GPUTL", "ID  W", "GPU 0  99.500  2097152  0.500  70"
    lines += ("GPU-I 0  N/A  N/A  0.900  N/A",)
    timeline = read("".join(f"2026-01-15 10:00:00 {line}\n" for line in lines))
    check(timeline, {"power_w": 99.5, "pcie_tx_mib_s": 2, "gpu_util_pct": 70})
    assert timeline.warnings == ["1 row without a readable GPU index left out (line 4)"]


@pytest.mark.parametrize("before", ["", "2026-01-15 10:00:00 "])
def test_dcgmi_with_names_that_have_spaces(read, before):
    lines = "#Entity  POWER  DVNAM  GPUTL  SMCLK", "ID  W", "GPU 0  99.5  NVIDIA RTX 6000  70  900 "
    lines += "GPU 1  50.0  T4  10  300 ", "GPU 2  60.0  NVIDIA RTX 6000  20"
    timeline = read("\n".join(before + line for line in lines))
    assert [it.name for it in timeline.system.gpus] == ["NVIDIA RTX 6000", "T4"]
    first = {"power_w": 99.5, "gpu_util_pct": 70, "sm_clock_mhz": 900}
    check(timeline, first, {"power_w": 50, "gpu_util_pct": 10, "sm_clock_mhz": 300})
    assert timeline.warnings[0] == "it is cut off in line 5, and whole up to there"


@pytest.mark.parametrize("sizes", ["1536,196608", "1.5,192.0"])
def test_in_amd_smi_monitor_mem_is_a_load_and_sizes_have_either_unit(read, sizes):
    header = "timestamp,gpu,xcp,power_usage,memory_temperature,gfx,mem,vram_used,vram_total"
    timeline = read(f"{header}\n1772700000,0,0,600,66,90,40,{sizes}\n")
    check(timeline, {"gpu_util_pct": 90, "mem_util_pct": 40, "temp_c": nan, "power_w": 600})
    check(timeline, {"mem_used_mib": 1536, "mem_total_mib": 196608})


@pytest.mark.parametrize("indent", [None, 4])
@pytest.mark.parametrize("form", ["lists", "one list", "wrapped"])
def test_amd_smis_json(read, form, indent):
    def gpu(second):
        return {
            "timestamp": 1772700000 + second,
            "gpu": 0,
            "usage": {"gfx_activity": {"value": 90 + second, "unit": "%"}, "vcn_activity": [0, 0]},
            "clock": {"gfx_0": {"clk": {"value": 2.05, "unit": "GHz"}}},
            "temperature": {
                "edge": {"value": "N/A", "unit": "C"},
                "mem": {"value": 66, "unit": "C"},
            },
        }

    documents = {
        "lists": [[gpu(0)], [gpu(1)]],
        "one list": [[gpu(0), gpu(1)]],
        "wrapped": [{"gpu_data": [gpu(0)]}, {"gpu_data": [gpu(1)]}],
    }[form]
    timeline = read("\n".join(json.dumps(it, indent=indent) for it in documents))
    check(timeline, {"gpu_util_pct": [90, 91], "sm_clock_mhz": 2050, "mem_util_pct": nan})
    assert (timeline.times.tolist(), timeline.warnings) == ([1772700000, 1772700001], [])


def test_rocm_smis_json_with_a_sample_cut_off(read):
    card = {"GPU use (%)": "70", "sclk clock speed:": "(1700Mhz)", "Card Series": "MI210"}
    card |= {"Fan speed (level)": "51", "Fan speed (%)": "20", "GPU ID": "0x740f"}
    line = json.dumps({"card1": card, "system": {"Driver version": "6.8.5"}})
    timeline = read(f"2026-01-15 10:00:00\n{line}\n{line[:40]}\n2026-01-15 10:00:05\n{line}\n")
    check(timeline, {"gpu_util_pct": [70, 70], "sm_clock_mhz": 1700, "fan_pct": 20})
    assert [(it.index, it.name) for it in timeline.system.gpus] == [(1, "MI210")]
    assert (timeline.interval, len(timeline.warnings)) == (5, 1)


def test_tegrastats_has_the_month_first_and_says_whose_power_it_is(read, zone):
    zone("UTC")
    timeline = read(
        "01-02-2026 00:00:00 RAM 3000/7620MB (lfb 1x4MB) CPU [20%@1510,60%@1510,off] GR3D_FREQ"
        " 7%@[611,0] gpu@-256C VDD_GPU_SOC 2500mW/2000mW VDD_CPU_CV 400mW/400mW\n"
    )
    check(timeline, {"sm_clock_mhz": 611, "temp_c": nan, "power_w": 2.5})
    assert (timeline.times.tolist(), timeline.warnings) == ([1767312000], [])
    host = "cpu_pct", "ram_used_mib", "ram_total_mib"
    assert [timeline.values("host", it)[0] for it in host] == [40, 3000, 7620]
    assert "SoC" in timeline.system.gpus[0].estimates["power_w"]


def test_gpu_z_prefers_the_boards_power_and_takes_no_fahrenheit_for_celsius(read):
    timeline = read(
        b"Date , GPU Load [%] , GPU Temperature [\xb0F] , GPU Chip Power Draw [W] ,"
        b" Board Power Draw [W] , Power Consumption (%) [% TDP] ,"
        + bytes(40)
        + b"2025-05-06 20:10:00 , 9 , 98.0 , 40 , 70 , 20 ,\r\n"
    )
    check(timeline, {"power_w": 70, "temp_c": nan})
    assert not timeline.system.gpus[0].estimates
    assert "left unread: GPU Temperature" in timeline.warnings[0]


def test_a_header_that_names_no_metric_is_not_called_absent(refusal):
    assert "no header" not in refusal("Run 7\nalpha,beta,gamma\n" + "1,2,3\n" * 3)
