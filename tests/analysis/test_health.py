"""What the counters, the last samples and the events say of a GPU."""

from dataclasses import replace

import pytest

from gputui.analysis.health import check_health, standing_faults
from gputui.model import throttle
from gputui.model.annotations import DEGRADED, HOST_DOWN, RECOVERED, UNHEALTHY, XID, Event
from gputui.model.faults import xid_text
from gputui.model.health import COUNTERS, DECLINES
from gputui.model.processes import Page, Snapshot
from gputui.model.samples import STATE, Points
from gputui.model.system import CONTAINER
from gputui.model.timeline import Span
from gputui.reports.health import health_lines
from tests.support.timelines import START, described, make_timeline

LIMITS = {"pcie_link_width_max": 16, "pcie_link_gen_max": 5, "temp_slowdown_c": 89}
LIMITS |= {"temp_max_operating_c": 87, "temp_memory_max_c": 95}
WELL = dict.fromkeys(COUNTERS, 0) | {"health_read": 1, "nvlinks_up": 18, "temp_memory_c": 50}
LEVELS = {"gpu_util_pct": 99, "mem_used_mib": 0, "temp_c": 60, "throttle": 0}
LEVELS |= {"pcie_link_width": 16, "pcie_link_gen": 5}
HOUR = 3600
END = START + 5 * HOUR


def machine(gpus=1, limits=None, **changes):
    """Five hours. The changes are to the last GPU's counters, and to every GPU's readings."""
    levels = LEVELS | {id_: it for id_, it in changes.items() if id_ not in COUNTERS}
    timeline = make_timeline(
        {id_: [it] * 601 for id_, it in levels.items()}, gpus=gpus, interval=30
    )
    described(timeline, *[{"limits": LIMITS | (limits or {})}] * gpus)
    timeline.add(Page(START, lambda: [Snapshot(START, ())]))
    for gpu in timeline.system.gpus:
        for id_, value in (WELL | changes if gpu.index == gpus - 1 else WELL).items():
            if id_ in COUNTERS and value is not None:
                timeline.add(Points(COUNTERS[id_], gpu.key, [START], [value]))
    return timeline


def xid(code, age, gpu="GPU-0"):
    return Event(END - age, XID, xid_text(code), gpu, code)


def verdict(timeline, *events, **options):
    for event in events:
        timeline.add(event)
    found = check_health(timeline, **options).gpus[-1]
    return str(found.status), [(it.kind, it.action.value) for it in found.problems]


def test_a_sound_gpu_passes_every_check():
    (found,) = check_health(machine()).gpus
    assert (str(found.status), found.problems, found.unchecked) == ("ok", [], [])
    assert len(found.passed) == 11


@pytest.mark.parametrize(
    ("changes", "status", "kind", "action"),
    [
        ({"ecc_uncorrected": 2}, "warning", "ecc", "reset the GPU"),
        ({"remap_pending": 1}, "critical", "remap", "reset the GPU"),
        ({"remap_failed": 1}, "critical", "remap", "call the vendor"),
        ({"retirement_pending": 1}, "critical", "retirement", "reset the GPU"),
        ({"retired_pages": 61}, "warning", "retirement", "call the vendor"),
        ({"recovery_action": 1}, "critical", "recovery", "reset the GPU"),
        ({"recovery_action": 2}, "critical", "recovery", "restart the machine"),
        ({"recovery_action": 3}, "warning", "recovery", "restart the job"),
        ({"pcie_link_width": 8}, "warning", "pcie", "call the vendor"),
        ({"pcie_link_gen": 1}, "warning", "pcie", "call the vendor"),
        ({"nvlinks_up": 17}, "warning", "nvlink", "reset the GPU"),
        ({"fabric_state": 1}, "warning", "fabric", "restart the machine"),
        ({"fabric_state": 2}, "critical", "fabric", "reset the GPU"),
        ({"temp_c": 87}, "warning", "temperature", "call the vendor"),
        ({"temp_memory_c": 96}, "warning", "temperature", "call the vendor"),
        ({"throttle": throttle.POWER_BRAKE}, "warning", "power-brake", "call the vendor"),
        ({"throttle": throttle.HARDWARE_THERMAL}, "warning", "heat", "call the vendor"),
        ({"gpu_util_pct": 0, "mem_used_mib": 9000}, "warning", "orphaned-memory", "reset the GPU"),
        ({STATE: 1}, "critical", "lost", "restart the machine"),
        ({STATE: 2}, "critical", "stalled", "restart the machine"),
    ],
)
def test_each_fault_has_its_status_and_action(changes, status, kind, action):
    assert verdict(machine(2, **changes)) == (status, [(kind, action)])


@pytest.mark.parametrize(
    "changes",
    [
        {"ecc_uncorrected_lifetime": 7, "ecc_corrected": 90, "remapped_rows": 3},
        {"pcie_replays": 9000, "nvlink_errors": 10**9, "overheated_s": 500, "power_brake_s": 9},
        {"gpu_util_pct": 0, "pcie_link_gen": 1, "pcie_link_width": 2},
        {"gpu_util_pct": 0, "throttle": throttle.HARDWARE_THERMAL},
        {"throttle": throttle.POWER_CAP},
        {"limits": {"pcie_slot_width": 8}, "pcie_link_width": 8},
        {"pcie_link_gen": 4},
        {"nvlinks_up": 12},
        {"gpus": 2, "nvlinks_up": 0},
        {id_: None for id_ in COUNTERS if id_ != "health_read"},
    ],
    ids=str,
)
def test_old_totals_idle_links_and_missing_features_are_no_problem(changes):
    assert verdict(machine(**changes)) == ("ok", [])


def test_a_desktop_card_may_sit_in_a_narrow_slot():
    card = machine(pcie_link_width=8, ecc_corrected=None)
    assert verdict(card) == ("ok", [("pcie", "nothing")])


def test_in_a_container_memory_may_be_a_neighbours():
    timeline = machine(gpu_util_pct=0, mem_used_mib=9000)
    timeline.system = replace(timeline.system, details={CONTAINER: "Docker"})
    (found,) = check_health(timeline).gpus
    assert (found.problems, [it.what for it in found.unchecked]) == (
        [],
        ["orphaned memory"],
    )


def test_what_was_not_read_is_not_healthy():
    unread = machine(**dict.fromkeys(COUNTERS))
    assert verdict(unread) == verdict(machine(**{STATE: 3})) == ("unknown", [])
    assert ("ECC errors", "not recorded") in check_health(unread).gpus[0].unchecked
    first, _ = next(health_lines({"a": check_health(unread)}, END))
    assert first == "UNKNOWN: GPU 0: its health counters were not recorded"
    assert str(check_health(make_timeline({"cpu_pct": [1, 2]}, gpus=0)).status) == "unknown"


@pytest.mark.parametrize(
    ("code", "status", "action", "blame"),
    [
        (31, "ok", "restart the job", "program"),
        (63, "ok", "nothing", "hardware"),
        (69, "warning", "restart the job", "unknown"),
        (94, "warning", "restart the job", "hardware"),
        (79, "critical", "restart the machine", "hardware"),
        (119, "critical", "reset the GPU", "driver"),
        (777, "critical", "reset the GPU", "unknown"),
    ],
)
def test_an_xid_is_judged_by_its_code(code, status, action, blame):
    timeline = machine()
    assert verdict(timeline, xid(code, 90), xid(code, 60)) == (status, [("xid", action)])
    (problem,) = check_health(timeline).gpus[0].problems
    assert (problem.blame.value, problem.time) == (blame, END - 60)
    assert problem.text.endswith("(2 times)")


def test_a_warning_lasts_an_hour_and_a_critical_fault_a_day():
    replays = Event(END - 2 * HOUR, DEGRADED, "many", "GPU-0", DECLINES["pcie_replays"].code)
    assert verdict(machine(), replays) == ("ok", [("pcie", "nothing")])
    assert verdict(machine(), replays, span=Span(START, END)) == (
        "warning",
        [("pcie", "call the vendor")],
    )
    older_driver = machine(recovery_action=None)
    assert verdict(older_driver, earlier=[xid(95, 23 * HOUR)])[0] == "critical"
    assert verdict(older_driver, earlier=[xid(95, 25 * HOUR)]) == ("ok", [])
    assert verdict(machine(), earlier=[xid(95, 2 * HOUR)]) == ("ok", [("xid", "nothing")])


@pytest.mark.parametrize(
    ("then", "recovery_action", "stands"),
    [
        ([], 0, True),
        ([Event(END - 100, RECOVERED, "", "GPU-0")], None, False),
        ([Event(END - 100, RECOVERED, "", "GPU-1")], None, True),
        ([xid(154, 999)], 0, False),
        ([xid(154, 999)], None, True),
        ([Event(END - 999, UNHEALTHY, "", "GPU-0")], None, False),
    ],
)
def test_a_fault_is_over_only_on_evidence(then, recovery_action, stands):
    timeline, earlier = machine(recovery_action=recovery_action), [xid(95, 1000), *then]
    assert verdict(timeline, earlier=earlier)[0] == ("critical" if stands else "ok")
    assert list(standing_faults(timeline, earlier)) == earlier[:1] * stands


def test_a_fault_outlives_the_monitors_history():
    timeline = make_timeline({"gpu_util_pct": [0] * 9})
    timeline.add(Event(START, XID, xid_text(95), "GPU-0", 95))
    timeline.add(make_timeline({"gpu_util_pct": [0] * 9}, times=range(7200, 7209)).blocks[0])
    timeline.trim(START + 3600)
    assert (len(timeline), verdict(timeline)) == (9, ("critical", [("xid", "reset the GPU")]))


def test_only_falling_off_the_bus_counts_for_a_gpu_that_is_not_listed():
    statuses = [
        str(check_health(machine(), earlier=[xid(code, 9, "0000:3b:00")]).status)
        for code in (95, 79)
    ]
    assert statuses == ["ok", "critical"]


def test_a_host_that_went_down_is_not_well():
    timeline = machine()
    timeline.add(Event(END + 5, HOST_DOWN, "it sends no readings"))
    assert str(check_health(timeline).status) == "critical"


def test_time_lost_to_heat_is_summed_across_a_reset():
    timeline = machine(thermal_slowdown_s=500)
    timeline.add(
        Points(COUNTERS["thermal_slowdown_s"], "GPU-0", [END - 90, END - 60, END], [530, 0, 15])
    )
    (problem,) = check_health(timeline).gpus[0].problems
    assert problem.text == "the driver lowered its clocks for 45s to stay cool"
