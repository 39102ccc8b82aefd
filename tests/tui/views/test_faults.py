"""A harmless fault never hides a serious one."""

import re
from dataclasses import replace

import pytest

from gputui.model.annotations import CORRECTED, ECC, UNCORRECTABLE, XID, Event
from gputui.model.exits import Exit
from tests.support.timelines import START, exported, make_timeline
from tests.tui.driving import make_screen, running, screen_text


def xid(at, code):
    return Event(START + at, XID, f"XID {code}: what it means", "GPU-0", code)


def ecc(at, code):
    text = "corrected ECC error" if code == CORRECTED else "uncorrectable ECC error"
    return Event(START + at, ECC, text, "GPU-0", code)


def host_with(*events, name="node"):
    timeline = make_timeline({"gpu_util_pct": [90] * 300})
    timeline.system = replace(timeline.system, host_name=name)
    for event in events:
        timeline.add(event)
    return timeline


@pytest.mark.parametrize(
    ("events", "shown"),
    [
        ([xid(280, 95), xid(290, 13)], "XID 95 at 10:04: what it means. Reset the GPU"),
        ([xid(119, 95), xid(290, 13)], "XID 95 at 10:01"),
        ([ecc(280, UNCORRECTABLE), ecc(290, CORRECTED), xid(291, 31)], "uncorrectable ECC"),
        ([xid(100, 31), xid(290, 13)], "XID 13 at 10:04: what it means. Check the job"),
    ],
)
def test_the_header_has_the_worst(events, shown):
    assert shown in screen_text(make_screen(host_with(*events))).splitlines()[1]


async def test_the_lane_the_inspector_and_the_explanation_keep_the_worst():
    before, after = [xid(149.5, 31)] * 9, [xid(150.5, 13)] * 50
    async with running(host_with(*before, xid(150, 95), *after), (120, 70)) as user:
        assert "×XID 95" in user.text
        await user.type(":150\rv")
        assert "XID 95: what it means" in user.text
        await user.press("escape", "W")
        assert "GPU 0: XID 95" in user.text


async def test_the_list_of_hosts_shows_every_xid_and_counts_the_serious(tmp_path):
    faults = {"a": ecc(290, CORRECTED), "b": xid(290, 13), "c": xid(100, 95)}
    hosts = {name: host_with(fault, name=name) for name, fault in faults.items()}
    hosts["c"].add(xid(295, 13))
    (path := tmp_path / "a.gpd").write_bytes(exported(hosts, "gpd", [hosts["a"].span]))
    async with running(path) as user:
        await user.type("\t\t\t\t")
        assert "1 fault " in user.text
        assert re.findall(r"(?m)^.(\w) .*(XID \d+)", user.text) == [
            ("c", "XID 95"),
            ("b", "XID 13"),
        ]


def test_the_recording_of_a_crash_says_so_under_the_header():
    crash = Event.of_exit(START + 299, Exit(70, name="train.py", own=True).with_code(-9))
    lines = screen_text(make_screen(host_with(crash))).splitlines()
    assert lines[1].strip() == "train.py was killed by SIGKILL at 10:04"
