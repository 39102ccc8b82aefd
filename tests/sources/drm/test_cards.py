"""AMD and Intel cards, on captured sysfs trees."""

import shutil
import struct
from pathlib import Path

import pytest

from gputui.model.catalogue import BUILT_IN, GROUPS
from gputui.model.plausibility import Checker
from gputui.model.system import State
from gputui.model.throttle import throttle_reasons
from gputui.sources.drm.amd import read_table
from tests.sources.asking import state_of
from tests.support.drm import advance, file_of, write
from tests.support.shared import shared

MIB = 2**20
HWMON = "device/hwmon/*/"
XE_IDLE = "device/tile0/gt0/gtidle/idle_residency_ms"
I915_IDLE = "gt/gt0/rc6_residency_ms"
# The driver, PCI id, load, watts, °C, and bytes used and in all.
AMD = {
    "rx580": ("amdgpu", "67DF", 11, 41.045, 44, 536870912, 4294967296),
    "vega56": ("amdgpu", "687F", 0, 8, 38, 16613376, 8573157376),
    "rx6900xt": ("amdgpu", "73BF", 3, 36, 56, 668274688, 17163091968),
    "rx7600s": ("amdgpu", "7480", 0, 1, 53, None, None),
    "rx7800xt": ("amdgpu", "747E", 2, 32, 24, None, None),
    "rx9070": ("amdgpu", "7550", 25, 49, 48, None, None),
    "phoenix": ("amdgpu", "15BF", 0, 3.103, 25, 1272893440, 4294967296),
    "strixpoint": ("amdgpu", "150E", 3, 9.087, 38, 514580480, 536870912),
    "vangogh": ("amdgpu", "163F", 0, 3.218, 56, None, None),
    "hd7870": ("radeon", "6818", None, None, 27, None, None),
    "procfs-card0": ("amdgpu", "687F", 4, None, None, 1490378752, 8573157376),
}
# The driver, PCI id, °C, MHz, and the energy and idle counters with their captured values.
INTEL = {
    "a380-i915": ("i915", "56A5", 55, 600, ("energy1", 25637161804), (I915_IDLE, 6534)),
    "cometlake": ("i915", "9B41", None, 300, None, None),
    "a380-xe": ("xe", "56A5", 56, 0, ("energy2", 59540970520), (XE_IDLE, 2547784)),
    "b580": ("xe", "E20B", 54, 0, ("energy1", 11031745544), (XE_IDLE, 308607)),
    "b580-6.16": ("xe", "E20B", 46, 400, ("energy2", 29523753173), (XE_IDLE, 848095)),
    "tigerlake": ("xe", "9A49", None, 0, None, (XE_IDLE, 5708894)),
}


def values(source):
    key = source.gpus[0].key
    return {**source.read()[key], **source.read_slow().readings[key]}


@pytest.fixture
def opened(machine, find):
    def opened(tree):
        card = machine.add_card(tree)
        (source,) = find()
        source.read()
        return card, source

    return opened


def test_no_captured_tree_is_left_out():
    trees = {f"{path.parent.name}/{path.name}" for path in shared("samples/sysfs").glob("*/*")}
    assert trees == {*(f"amd/{name}" for name in AMD), *(f"intel/{name}" for name in INTEL)}


@pytest.mark.parametrize("name", AMD)
def test_an_amd_tree_gives_its_captured_values(opened, name):
    driver, model, load, watts, degrees, used, total = AMD[name]
    _, source = opened(f"amd/{name}")
    found, gpu = values(source), source.gpus[0]
    assert (gpu.details["Driver"], gpu.details["PCI id"]) == (driver, f"1002:{model}")
    metrics = "gpu_util_pct", "power_w", "temp_c", "mem_used_mib", "mem_total_mib"
    expected = load, watts, degrees, used and used / MIB, total and total / MIB
    assert tuple(map(found.get, metrics)) == expected
    assert set(BUILT_IN.gpu) - set(gpu.missing) - set(gpu.estimates) == set(found) - set(
        gpu.estimates
    )
    assert gpu.is_estimated("power_w") == (name in ("phoenix", "strixpoint", "vangogh"))


@pytest.mark.parametrize("name", INTEL)
def test_an_intel_tree_gives_its_captured_values_and_rates(machine, opened, name):
    driver, model, degrees, clock, energy, idle = INTEL[name]
    card, source = opened(f"intel/{name}")
    if energy:
        write(file_of(card, f"{HWMON}{energy[0]}_input"), energy[1] + 90_000_000)
    if idle:
        write(card / idle[0], idle[1] + 500)
    machine.wait(2)
    found, gpu = values(source), source.gpus[0]
    assert (gpu.details["Driver"], gpu.details["PCI id"]) == (driver, f"8086:{model}")
    metrics = "temp_c", "sm_clock_mhz", "power_w", "gpu_util_pct"
    assert tuple(map(found.get, metrics)) == (degrees, clock, energy and 45, idle and 75)
    assert gpu.is_estimated("gpu_util_pct")
    assert gpu.is_estimated("power_w") == (name in ("a380-xe", "b580-6.16"))
    assert {"pcie_link_gen", "mem_total_mib"} <= set(gpu.missing)
    assert "mem_used_mib" not in found  # No process is visible, which is not the same as none.


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rx6900xt", (56, 3, 36)),
        ("rx7600s", (53, 0, 1)),
        ("rx7800xt", (24, 24, 32)),
        ("rx9070", (48, 25, 49)),
        ("phoenix", (25, 0.79, 3.401)),
        ("strixpoint", (38.12, 3, 9.839)),
    ],
)
def test_the_binary_table_stands_in_for_missing_text_files(machine, find, name, expected):
    card = machine.add_card(f"amd/{name}")
    (card / "device/gpu_busy_percent").unlink()
    shutil.rmtree(card / "device/hwmon")
    found = values(*find())
    assert (found["temp_c"], found["gpu_util_pct"], found["power_w"]) == expected


@pytest.mark.parametrize(
    "blob", [b"", b"\x78", b"\x78\0\1\x09" + bytes(116), b"\4\0\1\3" + bytes(116)]
)
def test_a_short_or_unknown_table_gives_nothing(tmp_path, blob):
    (path := tmp_path / "gpu_metrics").write_bytes(blob)
    assert set(read_table(path)) == {None}


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        ("amd/rx9070", {"pcie_link_gen": 4, "pcie_link_width": 16, "sm_clock_mhz": 900}),
        ("amd/rx9070", {"mem_clock_mhz": 1124, "fan_rpm": 1944, "fan_pct": 117 / 2.55}),
        ("amd/rx7800xt", {"sm_clock_max_mhz": 2254, "power_limit_w": 236}),
        ("amd/rx6900xt", {"temp_hotspot_c": 59, "temp_slowdown_c": 100}),
        ("amd/procfs-card0", {"sm_clock_mhz": 852, "mem_clock_mhz": 167}),
        ("amd/strixpoint", {"mem_shared_mib": 3946811392 / MIB, "dec_util_pct": 0}),
        ("intel/b580", {"fan_rpm": 1235, "power_limit_w": 190, "temp_slowdown_c": 100}),
        ("intel/a380-xe", {"power_limit_w": 55, "throttle": 0}),
        ("intel/cometlake", {"sm_clock_max_mhz": 1150}),
    ],
)
def test_clocks_fans_links_and_limits(opened, tree, expected):
    _, source = opened(tree)
    found = values(source) | dict(source.gpus[0].limits)
    assert {name: found[name] for name in expected} == expected


@pytest.mark.parametrize(("name", "mhz"), [("a380-xe", 300), ("b580", 400), ("tigerlake", 1100)])
def test_the_requested_clock_is_only_an_estimate(machine, find, name, mhz):
    (machine.add_card(f"intel/{name}") / "device/tile0/gt0/freq0/act_freq").unlink()
    (source,) = find()
    assert values(source)["sm_clock_mhz"] == mhz
    assert source.gpus[0].is_estimated("sm_clock_mhz")


@pytest.mark.parametrize(
    ("busy", "hotspot", "bit", "reasons"),
    [
        (0, 54, 36, []),  # As captured.
        (99, 54, 36, []),
        (99, 99, 36, ["thermal"]),
        (99, 54, 38, ["thermal"]),  # A voltage regulator, which has no sensor to check by.
        (99, 54, 0, ["power cap"]),
        (0, 54, 0, []),
        (99, 54, 16, ["board limit"]),
    ],
)
def test_an_amd_flag_counts_only_where_it_can_be_true(opened, busy, hotspot, bit, reasons):
    card, source = opened("amd/rx7600s")
    blob = bytearray((path := card / "device/gpu_metrics").read_bytes())
    for kind, offset, value in (("<H", 16, busy), ("<H", 6, hotspot), ("<Q", 112, 1 << bit)):
        struct.pack_into(kind, blob, offset, value)
    path.write_bytes(blob)
    assert throttle_reasons(values(source)["throttle"]) == reasons


@pytest.mark.parametrize(
    ("tree", "status", "prefix"),
    [
        ("a380-i915", "gt/gt0/throttle_reason_status", "throttle_reason_"),
        ("b580", "device/tile0/gt0/freq0/throttle/status", "reason_"),
    ],
)
def test_intel_throttle_reasons(opened, tree, status, prefix):
    card, source = opened(f"intel/{tree}")
    write(card / status, 1)
    assert throttle_reasons(values(source)["throttle"]) == ["hardware slowdown"]
    for reason in ("pl1", "pl2", "thermal"):
        write((card / status).with_name(prefix + reason), 1)
    assert throttle_reasons(values(source)["throttle"]) == ["thermal", "power cap"]


def test_idle_time_through_a_wrap_and_a_reset(machine, opened):
    card, source = opened("intel/a380-i915")
    loads = []
    for count in (2**32 - 100, 300, 1300, 2310, 5, 255):
        write(card / I915_IDLE, count)
        machine.wait(1)
        loads.append(values(source).get("gpu_util_pct"))
    assert loads == [None, 60, 0, 0, None, 75]


def test_energy_through_a_reset_a_failed_read_and_a_long_pause(machine, opened):
    card, source = opened("intel/b580")
    watts = []
    for seconds, joules in ((1, 9), (1, 59), (1, None), (1, 200), (2, 260), (300, 900), (1, 910)):
        write(file_of(card, f"{HWMON}energy1_input"), "" if joules is None else joules * 10**6)
        machine.wait(seconds)
        watts.append(values(source).get("power_w"))
    assert watts == [None, 50, None, None, 30, None, 10]


def test_with_idle_states_off_the_card_does_not_read_as_fully_loaded(machine, find):
    write(machine.add_card("intel/a380-i915") / "gt/gt0/rc6_enable", 0)
    (source,) = find()
    source.read()
    machine.wait(1)
    assert "gpu_util_pct" not in values(source)


def believed(source):
    checker, readings = Checker(), source.read()
    checker.describe(source.gpus)
    return checker.checked(readings, 0, 1)[0][source.gpus[0].key]


def test_a_failed_read_is_a_gap_and_a_card_that_has_gone_is_lost(opened):
    card, source = opened("amd/rx580")
    (busy := card / "device/gpu_busy_percent").unlink()
    assert "gpu_util_pct" not in values(source)
    write(busy, 65535)
    assert "gpu_util_pct" not in believed(source)
    write(busy, 40)
    assert values(source)["gpu_util_pct"] == 40
    gone = card.rename(card.with_name("gone"))
    assert [state_of(source) for _ in range(4)] == [State.OK] + [State.LOST] * 3
    gone.rename(card)
    assert values(source)["gpu_util_pct"] == 40


@pytest.mark.parametrize("junk", [-273150, 2**64 - 1, "9" * 400])
@pytest.mark.parametrize("tree", ["amd/rx580", "intel/b580"])
def test_an_impossible_figure_is_neither_a_reading_nor_a_limit(machine, find, tree, junk):
    card = machine.add_card(tree)
    for path in [it for it in card.rglob("*") if it.is_file()]:
        if path.read_bytes().strip().isdigit():
            write(path, junk)
    (source,) = find()
    assert (believed(source), source.gpus[0].limits.get("temp_slowdown_c")) == ({}, None)


def test_power_comes_from_whichever_file_answers(opened):
    card, source = opened("amd/vangogh")
    write(file_of(card, f"{HWMON}power1_average"), "")
    assert values(source)["power_w"] == 4.057


def test_an_energy_counter_that_stands_still_is_not_zero_watts(machine, opened):
    _, source = opened("intel/b580")
    machine.wait(1)
    assert "power_w" not in values(source)


@pytest.mark.parametrize(
    ("file", "metric"), [("gpu_metrics", "throttle"), ("pp_dpm_pcie", "pcie_link_gen")]
)
def test_a_file_that_fails_at_the_start_is_not_given_up(machine, find, file, metric):
    path = machine.add_card("amd/rx6900xt") / "device" / file
    captured = path.rename(path.with_name("captured"))
    path.mkdir()
    (source,) = find()
    assert metric not in values(source)
    path.rmdir()
    captured.rename(path)
    assert metric in values(source)


def test_cards_come_before_integrated_gpus_and_other_drivers_are_left_out(machine, find):
    first = machine.add_card("amd/rx6900xt")
    machine.add_card("intel/tigerlake")
    other = machine.add_card("amd/rx580")
    write(other / "device/uevent", "DRIVER=ast\nPCI_SLOT_NAME=0000:01:00.0")
    shutil.copytree(first, first.with_name("card0-DP-1"))
    found = [(gpu.index, gpu.key, gpu.name) for source in find() for gpu in source.gpus]
    assert found == [
        (0, "0000:0c:00.0", "AMD 1002:73bf"),
        (1, "0000:00:02.0", "Intel 8086:9a49"),
    ]


def test_names_come_from_the_card_then_from_the_systems_lists(machine, find, tmp_path):
    write(
        tmp_path / "pci.ids",
        "1002  AMD\n\t73bf  Navi 21 [Radeon RX 6800/6900 XT]\n\t67df  Ellesmere\n"
        "8086  Intel\n# A remark\n\t56a5  DG2 [Arc A380]\n9005  Adaptec\n\t9a49  A disk controller",
    )
    write(
        tmp_path / "amdgpu.ids",
        "73BF,\tC1,\tAMD Radeon RX 6800 XT\n73BF,\tC0,\tAMD Radeon RX 6900 XT",
    )
    for bus, tree in enumerate(("amd/rx6900xt", "amd/rx580", "intel/a380-xe", "intel/tigerlake")):
        machine.add_card(tree, f"0000:0{bus}:00.0")
    write(machine.add_card("amd/vega56") / "device/product_name", "Instinct MI210")
    assert [source.gpus[0].name for source in find()] == [
        "AMD Radeon RX 6900 XT",
        "AMD Ellesmere",
        "Intel Arc A380",
        "Intel 8086:9a49",
        "AMD Instinct MI210",
    ]


@pytest.fixture
def files_read(monkeypatch):
    names, read_bytes = set(), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: names.add(path.name) or read_bytes(path))
    return names


@pytest.mark.parametrize("tree", ["amd/rx6900xt", "intel/b580"])
def test_a_sleeping_card_is_not_touched_until_it_wakes(machine, find, files_read, tree):
    status = machine.add_card(tree) / "device/power/runtime_status"
    write(status, "suspended")
    machine.add_process(7, "game", ["drm-driver: xe"])
    files_read.clear()
    (source,) = find()
    assert (state_of(source), source.read_slow()) == (State.ASLEEP, ({}, ()))
    harmless = {"uevent", "runtime_status", "product_name", "revision", "pci.ids", "amdgpu.ids"}
    assert files_read <= harmless | {"name", "in0_label", "chassis_type"}
    write(status, "active")
    assert "temp_c" in values(source)


def test_no_rate_reaches_across_a_sleep(machine, opened):
    card, source = opened("intel/b580")
    write(status := card / "device/power/runtime_status", "suspended")
    assert state_of(source) is State.ASLEEP
    machine.wait(60)
    advance(card / XE_IDLE, 100)
    write(status, "active")
    assert not {"gpu_util_pct", "power_w"} & set(values(source))


def test_groups_that_are_not_chosen_are_not_read(machine, find, files_read):
    machine.add_card("amd/rx6900xt")
    machine.add_process(7, "game", ["drm-driver: amdgpu"])
    (source,) = find(["power"])
    source.read()
    files_read.clear()
    values(source)
    always = {"runtime_status", "gpu_busy_percent", "freq1_input"}
    assert files_read == always | {"power1_average", "power1_cap"}


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize("tree", ["intel/tigerlake", "intel/a380-i915", "amd/hd7870"])
def test_no_choice_of_groups_makes_a_card_seem_lost(machine, find, tree, group):
    machine.add_card(tree)
    (source,) = find([group])
    assert {(state_of(source), machine.wait(1))[0] for _ in range(5)} == {State.OK}
