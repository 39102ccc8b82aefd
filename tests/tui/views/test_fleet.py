import re
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from rich.cells import cell_len

import gputui
from gputui.importers.loading import load
from gputui.model.recording import Recording
from gputui.model.samples import STATE
from gputui.model.system import Gpu, State
from gputui.model.timeline import Timeline
from gputui.prometheus.fleet import Fleet
from gputui.tui.documents.file import File
from gputui.tui.documents.hosts import Entry
from tests.support.jobs import busy_timeline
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
        assert "6 GPUs on 3 hosts  1 throttled" in user.text
        assert "2 unreachable  0 free" in user.text  # Nothing is known of the idle ones' memory.
        assert [host for host, _ in listed(user.text)] == ["busy", "", "spare", "", "gone", ""]
        firsts = []
        await user.press("tab")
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
        assert "unreachable" not in user.text
        await user.click(20, user.target("entry", "4").rect.y, times=2)
        assert ("gone" in user.text.splitlines()[0], " 50% " in user.text) == (True, True)
        assert "10:00:10" in user.text.splitlines()[0]


async def test_labels_and_saves_cover_every_host(cluster, tmp_path):
    async with running(cluster) as user:
        await user.type("\r:10\rasync\rScopy\r")
        await user.see("Saved")
    for path in (cluster, tmp_path / "copy.gpd"):
        assert list(load(path).hosts) == ["busy", "spare", "gone"]
        assert [label.name for label in gputui.open(path, host="gone").labels] == ["sync"]


@pytest.fixture(scope="module")
def busy_cluster(tmp_path_factory):
    """256 GPUs. Only the last host has more than one job."""
    hosts = {}
    for number in range(1, 33):
        levels = {"gpu_util_pct": [90] * 300, "mem_used_mib": [9000] * 300}
        one = busy_timeline() if number == 32 else make_timeline(levels, gpus=8)
        one.system = replace(one.system, host_name=f"node{number:02}")
        hosts[f"node{number:02}"] = one
    path = tmp_path_factory.mktemp("fleet") / "busy.gpd"
    path.write_bytes(exported(hosts, "gpd", [one.span]))
    return path


async def test_a_free_a_held_and_a_faulty_gpu_are_found_among_256(busy_cluster):
    async with running(busy_cluster, size=(80, 24)) as user:
        assert "1 fault  2 free  1 held idle" in user.text.splitlines()[0]
        assert re.search(r"\b32 ...HFX.F", user.text)
        await user.press("tab")
        assert re.search(r"▸node32 +4 .* free *\n node32 +7 .* free", user.text)
        await user.press("tab")
        assert re.search(r"▸node32 +3 .*33/80.* held idle 4m\+ +user2 ipykernel", user.text)
        await user.click(*user.target("order", "failing").rect[:2])
        assert re.search(r"▸node32 +5 +XID 79 at 10:02: the GPU has fallen off", user.text)
        y, line = next(it for it in enumerate(user.text.splitlines()) if "HFX" in it[1])
        await user.click(line.index("HFX") - 1, y)
        assert re.search(r"▸node32 +2 .*you +finetune", user.text)


def test_no_size_breaks_the_map(busy_cluster):
    main = make_screen(busy_cluster)
    for width, height in (3, 30), (9, 200), (40, 16), (79, 14), (91, 24), (200, 50):
        assert list(map(cell_len, draw(main, width, height).canvas.lines())) == [width] * height


@pytest.mark.parametrize(
    ("load_", "used", "more", "kind"),
    [
        (0, 1, {}, "free"),
        (0, None, {"verdict": "idle"}, "unknown"),
        (0, 500, {"verdict": "idle"}, "held"),
        (0, 9000, {"verdict": "compute-bound"}, "working"),
        (None, 9000, {}, "working"),
        (60, 1, {}, "working"),
        (0, 1, {"trouble": "XID 79"}, "fault"),
        (0, 1, {"trouble": "XID 13", "is_harmless": True}, "free"),
        (None, None, {"trouble": "lost"}, "fault"),
        (None, None, {"trouble": "exporter down"}, "silent"),
    ],
)
def test_what_a_scrape_can_tell(load_, used, more, kind):
    values = {"gpu_util_pct": load_, "mem_used_mib": used}
    values = {metric: value for metric, value in values.items() if value is not None}
    assert Entry("n1", Gpu("GPU-0", 0), values, **more).kind == kind


def test_a_sleeping_gpu_is_free_and_one_without_permission_is_no_fault(tmp_path):
    hosts = {}
    for name, state in ("a", State.ASLEEP), ("b", State.DENIED):
        hosts[name] = one = make_timeline({STATE: [state.value] * 5})
        one.system = replace(one.system, host_name=name)
    (path := tmp_path / "a.gpd").write_bytes(exported(hosts, "gpd", [one.span]))
    text = screen_text(make_screen(path))
    assert ("1 free" in text, "no permission" in text, "fault" in text) == (True, True, False)


def test_the_list_marks_estimates(tmp_path):
    hosts = {name: card_beside_integrated_gpu() for name in "ab"}
    for name, one in hosts.items():
        one.system = replace(one.system, host_name=name)
    (path := tmp_path / "a.gpd").write_bytes(exported(hosts, "gpd", [one.span]))
    assert re.search(
        r"~90% +~0.3( GiB)? +~180 W.*\n.* 95% +0( GiB)? +– ", screen_text(make_screen(path))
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
        terminal.wait_for(r"(?s)▸a +0 +H100.*/80.*\n b +0 +H100.*/80.*\n dead +.*refused")
        terminal.type("Rall\t200ms\r")
        terminal.wait_for(r"REC +0:0[1-9]")
        flaky.cut_off()
        terminal.wait_for("2 unreachable")
        flaky.start()
        terminal.wait_for("1 unreachable")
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
            terminal.wait_for(r"(?s)FLEET +1 free.*2 GPUs on 2 hosts  1 throttled.*n1 .*688 W")
            terminal.wait_for("n1 .*power-capped")
            terminal.type("\t")
            terminal.wait_for("▸n2 .* free")
            terminal.type("\t\t\r1m\r")
            terminal.wait_for(r"(?s)HISTORY  n1.*Tensor +91%")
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
        assert "dotted lines: before.gpd, busy" in user.text
        await user.press("H", "down", "down", "enter", "v")
        assert all(it in user.text for it in ("dotted lines: before.gpd, spare", "vs 0%"))


def test_a_frame_is_drawn_anew_when_a_late_host_s_timeline_replaces_the_empty_one():
    recording = Recording({"late": Timeline()})
    waiting = draw(main := make_screen(File(recording)))
    recording.hosts["late"] = late = make_timeline({"gpu_util_pct": [50] * 9})
    main.state.viewport.cursor = late.span.end
    assert main.advance(waiting).readings["GPU-0"]["gpu_util_pct"] == 50
