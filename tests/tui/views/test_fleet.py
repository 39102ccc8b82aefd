import re
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from rich.cells import cell_len

import gputui
from gputui.importers.loading import load
from gputui.model.system import Gpu
from gputui.prometheus.fleet import Fleet
from gputui.tui.documents.hosts import Entry
from tests.support.prometheus import (
    DCGM_BUSY,
    DCGM_IDLE,
    dcgm_series,
    eventually,
    exporters,
    page_of,
    prometheus,
)
from tests.support.shared import GPUTUI
from tests.support.ssh import network  # noqa: F401
from tests.support.terminal import Terminal
from tests.support.timelines import (
    card_beside_integrated_gpu,
    exported,
    make_timeline,
    wandering_timeline,
)
from tests.tui.driving import ScriptedFeed, as_source, draw, make_screen, running, screen_text


def write_cluster(path):
    """`busy` has one GPU that is throttled, `spare` is idle, and `gone` stops early."""
    loads = {
        "busy": ([[90] * 60, [80] * 60], [[0] * 60, [32] * 60]),
        "spare": ([0] * 60, [1] * 60),
        "gone": ([50] * 20, [0] * 20),
    }
    hosts = {}
    for name, (load_, throttle) in loads.items():
        hosts[name] = one = make_timeline({"gpu_util_pct": load_, "throttle": throttle}, gpus=2)
        one.system = replace(one.system, host_name=name)
    path.write_bytes(exported(hosts, "gpd", [hosts["busy"].span]))
    return path


@pytest.fixture
def cluster(tmp_path):
    return write_cluster(tmp_path / "cluster.gpd")


def listed(text):
    return re.findall(r"^[ ▸](\w*) +(\d) ", text, re.MULTILINE)


async def test_hosts_are_grouped_sorted_and_filtered(cluster):
    async with running(cluster) as user:
        assert "6 GPUs on 3 hosts  2 idle  1 throttled  2 failing" in user.text
        assert [host for host, _ in listed(user.text)] == ["busy", "", "spare", "", "gone", ""]
        firsts = []
        for _ in range(3):
            await user.press("tab")
            firsts.append(listed(user.text)[0])
        assert firsts == [("spare", "0"), ("busy", "1"), ("gone", "0")]
        await user.type("/SPA\r")
        assert listed(user.text) == [("spare", "0"), ("spare", "1")]


async def test_any_host_opens_at_the_same_moment_and_the_list_follows_the_cursor(cluster):
    async with running(cluster) as user:
        await user.press("down", "enter")
        assert ("▸ GPU 1" in user.text, "busy" in user.text.splitlines()[0]) == (True, True)
        await user.type(":10\rH")
        assert "0 failing" in user.text
        await user.click(20, user.target("entry", "4").rect.y, times=2)
        assert ("gone" in user.text.splitlines()[0], "g─GPU 50%" in user.text) == (True, True)
        assert "10:00:10" in user.text.splitlines()[0]


async def test_labels_and_saves_cover_every_host(cluster, tmp_path):
    async with running(cluster) as user:
        await user.type("\r:10\rasync\rScopy\r")
        await user.see("Saved")
    for path in (cluster, tmp_path / "copy.gpd"):
        assert list(load(path).hosts) == ["busy", "spare", "gone"]
        assert [label.name for label in gputui.open(path, host="gone").labels] == ["sync"]


def test_a_sleeping_gpu_does_not_count_as_failing():
    assert [Entry("host", None, {}, it).is_failing for it in ("asleep", "lost")] == [False, True]


def test_the_list_marks_estimates(tmp_path):
    hosts = {name: card_beside_integrated_gpu() for name in "ab"}
    for name, one in hosts.items():
        one.system = replace(one.system, host_name=name)
    (path := tmp_path / "a.gpd").write_bytes(exported(hosts, "gpd", [one.span]))
    assert re.search(
        r"~90% +– +~300 MiB +~180 W.*\n.* 95% +– +10 MiB +– ", screen_text(make_screen(path))
    )


async def test_the_list_of_a_prometheus_lies_over_the_monitor_and_has_none_of_its_keys():
    entries = [Entry("n1", Gpu("GPU-0", 0), {"gpu_util_pct": 50})]
    scraped = SimpleNamespace(
        url="prometheus", entries=entries, read_at=time.time(), problem=None, refresh=lambda: None
    )
    async with running(ScriptedFeed(wandering_timeline(5), 5), scraped=scraped) as user:
        footer = user.text.splitlines()[-1]
        assert "enter open" in footer
        assert not re.search("record|label|save|pause", footer)
        await user.press("N")
        assert ("● LIVE" in user.text, user.app.in_dialog) == (True, False)


def test_no_size_breaks_the_list(cluster):
    main = make_screen(cluster)
    for width in (0, 1, 7, 31, 45, 79, 101, 125, 200):
        for height in (0, 1, 2, 3, 5, 9, 14):
            assert list(map(cell_len, draw(main, width, height).canvas.lines())) == [width] * height


def test_live_hosts_through_ssh_with_one_that_is_cut_off(network):  # noqa: F811
    network.add("a", gpus=2)
    flaky = network.add("b", gputui=False)
    with Terminal([GPUTUI, "--host", "a,b,dead", "-i", "200ms"], (140, 30)) as terminal:
        terminal.wait_for(r"(?s)▸a +0 +H100.*GiB.*\n b +0 +H100.*GiB.*\n dead +.*refused")
        terminal.type("Rall\t200ms\r")
        terminal.wait_for(r"REC +0:0[1-9]")
        flaky.cut_off()
        terminal.wait_for("2 failing")
        flaky.start()
        terminal.wait_for("1 failing")
        terminal.type("\rPk")
        terminal.wait_for("another host cannot be signalled")
        terminal.type("qq")
        assert terminal.wait_for_exit() == 0
    hosts = load(Path("all.gpd")).hosts
    assert (list(hosts), len(hosts["a"]) > 5, len(hosts["b"]) > 2) == (
        ["a", "b", "dead"],
        True,
        True,
    )
    assert [event.kind for event in hosts["dead"].events] == ["host-down"]
    assert "refused" in as_source(Path("all.gpd")).problem_of("dead", hosts["a"].span.end)


def test_a_fleet_opens_from_prometheus_and_so_does_a_hosts_history(tmp_path):
    pages = {
        "n1": page_of(dcgm_series("n1", 0, DCGM_BUSY)),
        "n2": page_of(dcgm_series("n2", 0, DCGM_IDLE)),
    }
    with exporters(pages) as targets, prometheus(tmp_path, targets) as url:
        eventually(lambda: len(Fleet(url).overview()) == 2)
        with Terminal([GPUTUI, "--prometheus", url], (120, 30)) as terminal:
            terminal.wait_for(r"(?s)FLEET.*2 GPUs on 2 hosts  1 idle  1 throttled.*n1 .*688/700 W")
            terminal.wait_for("n1 .*compute-bound")
            terminal.type("\t")
            terminal.wait_for("▸n2")
            terminal.type("\t\r1m\r")
            terminal.wait_for(r"(?s)HISTORY  n1.*Tensor +\S+ +91%")
            terminal.type("R")
            terminal.wait_for("(?s)HISTORY.*Prometheus has it already")
            terminal.type("H")
            terminal.wait_for("FLEET")
            terminal.type("q")
            assert terminal.wait_for_exit() == 0


async def test_an_overlay_of_several_hosts_follows_the_host_on_view(cluster, tmp_path):
    other = as_source(write_cluster(tmp_path / "before.gpd"))
    async with running(cluster, overlay=other) as user:
        await user.press("enter")
        assert "pale lines: before.gpd, busy" in user.text
        await user.press("H", "down", "down", "enter", "v")
        assert all(it in user.text for it in ("pale lines: before.gpd, spare", "vs 0%"))
