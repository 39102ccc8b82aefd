"""The processes on AMD and Intel cards, from captured fdinfo texts."""

import os
import shutil
from pathlib import Path

import pytest

from gputui.sources.drm import scanner
from gputui.sources.drm.clients import Engine, parse_fdinfo
from gputui.sources.drm.scanner import FdScanner
from tests.support.drm import fdinfo, write

KIB, MIB, SECOND_NS = 2**10, 2**20, 10**9
XE_CLOCK = 7655183225


@pytest.mark.parametrize(
    ("name", "id_", "engine", "counters", "region", "kib"),
    [
        ("i915-unraid", "940", "render", (315136210141, None, 1), "system0", 164476),
        ("amdgpu-new-keys", "4", "compute", (46464671, None, 1), "vram", 44564),
        ("amdgpu-legacy-keys", "217", "gfx", (107322799, None, 1), "vram", 2068),
        ("xe-kernel-doc", "3", "rcs", (28257900, XE_CLOCK, 1), "vram0", 23992),
        ("xe-kernel-doc", "3", "ccs", (0, XE_CLOCK, 4), "gtt", 192),
        ("amdxdna-npu", "287", "npu-amdxdna", (76360, None, 1), "memory", 8192),
    ],
)
def test_a_captured_text_gives_its_values(name, id_, engine, counters, region, kib):
    client = parse_fdinfo(fdinfo(name))
    assert (client.id, client.engines[engine]) == (id_, Engine(*counters))
    assert client.memory[region] == kib * KIB
    assert not [
        key for key in (*client.engines, *client.memory) if "-cycles" in key or "capac" in key
    ]


@pytest.fixture
def card(machine, find):
    """Gives a function that waits, and then reads each process's memory and load."""

    def card(tree, bus_id):
        machine.add_card(tree, bus_id)
        (source,) = find()
        source.read()

        def read(seconds=1):
            machine.wait(seconds)
            readings, usages = source.read_slow()
            read.totals = readings[bus_id]
            return {it.process.pid: (it.mem_used_mib, it.gpu_util_pct) for it in usages}

        return read

    return card


def amd(busy_s=0.0, **changes):
    return fdinfo(
        "amdgpu-new-keys", engine_compute=f"{round(busy_s * SECOND_NS) + 1} ns", **changes
    )


def test_load_through_a_step_back_a_new_engine_and_a_new_client(machine, card):
    read = card("amd/rx6900xt", "0000:04:00.0")
    loads = []
    for text in (
        amd(10),
        amd(10.5),
        amd(10.2),  # It steps back,
        amd(10.75),  # and only what passes the highest value counts.
        amd(10.75, engine_gfx=f"{SECOND_NS // 10} ns"),
        amd(15),
        amd(0.1, client_id=5),
        amd(0.4, client_id=5),
    ):
        machine.add_process(7, "python", [text])
        loads.append(read()[7])
    assert loads == [(44, load) for load in (None, 50, 0, 25, 10, 100, None, 30)]


def test_xe_counts_cycles_against_its_own_clock_and_capacity(machine, card):
    read = card("intel/b580", "0000:03:00.0")
    loads = []
    for busy, passed in ((0, 0), (2000, 1000), (2000, 1000), (2400, 2000)):
        changes = {
            f"total_cycles_{it}": XE_CLOCK + passed for it in ("rcs", "bcs", "vcs", "vecs", "ccs")
        }
        machine.add_process(7, "python", [fdinfo("xe-kernel-doc", cycles_ccs=busy, **changes)])
        loads.append(read()[7])
    assert loads == [(23, load) for load in (None, 50, None, 10)]
    assert read.totals["mem_used_mib"] == 23992 / 1024


def test_an_integrated_gpu_counts_system_memory_and_sums_its_clients(machine, card):
    read = card("intel/cometlake", "0000:00:02.0")
    for seconds in (0, 0.3):
        busy = dict.fromkeys(
            ("engine_render", "engine_video"), f"{round(seconds * SECOND_NS) + 1} ns"
        )
        for pid in (7, 8):
            machine.add_process(pid, "ffmpeg", [fdinfo("i915-unraid", client_id=pid, **busy)])
        found = read()
    assert found == {7: (161, 30), 8: (161, 30)}
    assert read.totals == {
        "mem_used_mib": 2 * 164476 / 1024,
        "gpu_util_pct": 60,
        "dec_util_pct": 60,
    }


def test_a_shared_handle_counts_once_and_not_for_systemd(machine, card):
    read = card("amd/rx6900xt", "0000:04:00.0")
    machine.add_process(1, "systemd", [amd()])
    machine.add_process(700, "systemd-logind", [amd()])
    machine.add_process(900, "gnome-shell", [amd(), amd(), amd(client_id=5)])
    machine.add_process(901, "its-child", [amd(client_id=5)])
    assert read() == {900: (round(2 * 44564 / 1024), None)}


def test_other_cards_other_drivers_and_mere_lookers_are_left_out(machine, card):
    read = card("amd/rx6900xt", "0000:03:00.0")
    machine.add_process(7, "elsewhere", [amd()])
    machine.add_process(8, "npu", [fdinfo("amdxdna-npu")])
    machine.add_process(
        9, "looker", ["drm-driver: amdgpu\ndrm-pdev: 0000:03:00.0\ndrm-memory-vram: 12 KiB"]
    )
    machine.add_process(10, "junk", ["drm-driver\ndrm-engine-gfx: ² ns\n\0", ""])
    machine.add_process(11, "legacy", [fdinfo("amdgpu-legacy-keys", pdev="0000:03:00.0")])
    assert read() == {11: (2, None)}
    shutil.rmtree(machine.proc / "11/fdinfo")
    assert read() == {}


def test_a_handle_to_a_sleeping_card_is_not_asked_about_for_another(machine, find, monkeypatch):
    machine.add_card("intel/tigerlake")
    write(machine.add_card("intel/b580") / "device/power/runtime_status", "suspended")
    machine.add_process(7, "desktop", [fdinfo("xe-kernel-doc")])
    machine.add_process(8, "game", [fdinfo("xe-kernel-doc")], node="renderD129")
    _, awake = find()
    awake.read()
    paths, read_bytes = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: paths.append(path) or read_bytes(path))
    awake.read_slow()
    assert [path.parts[-3] for path in paths if path.parent.name == "fdinfo"] == ["7"]


def test_rocm_processes_of_any_user_have_memory_but_no_load(machine, card):
    machine.add_rocm_node(0, 0, 0)  # The CPU.
    machine.add_rocm_node(1, 111, 0x0400)
    machine.add_rocm_node(2, 112, 0x0401)  # A second partition.
    machine.add_rocm_node(3, 222, 0x0500)
    read = card("amd/rx6900xt", "0000:04:00.0")
    machine.add_process(7, "ours", [amd()])
    machine.add_rocm_process(7, {111: 900 * MIB, 112: 100 * MIB, 222: 5 * MIB})
    machine.add_rocm_process(8, {111: 300 * MIB})
    machine.add_rocm_process(9, {111: 0, 222: 70 * MIB})
    read()
    assert read() == {7: (1000, None), 8: (300, None)}


@pytest.mark.parametrize("counts_open_files", [True, False])
def test_old_processes_are_not_searched_every_round_yet_are_found(
    machine, monkeypatch, counts_open_files
):
    def count(_, pid):
        return counts_open_files and len(list((machine.proc / pid).glob("fd/*")))

    monkeypatch.setattr(FdScanner, "count_open_files", count)
    for pid in range(100, 120):
        machine.add_process(pid, "old")
        (machine.proc / f"{pid}/fd/0").symlink_to("/dev/null")
    finder = FdScanner()
    assert finder.find() == {}
    with monkeypatch.context() as patch:
        patch.setattr(scanner, "SWEEP_S", 0)
        links, readlink = [], os.readlink
        patch.setattr(os, "readlink", lambda path: links.append(path) or readlink(path))
        machine.add_process(200, "new", [""])
        machine.add_process(201, "importing")
        machine.wait(1)
        assert (finder.find(), len(links)) == ({200: {"3": "renderD128"}}, 1)
        machine.add_process(201, "importing", [""])
        machine.add_process(110, "old", [""])
        machine.wait(1)
        assert set(finder.find()) == {200, 201}
    monkeypatch.setattr(scanner, "SWEEP_S", 60)
    shutil.rmtree(machine.proc / "200")
    for _ in range(2):
        machine.wait(1)
        found = finder.find()
    assert set(found) == {110, 201}
