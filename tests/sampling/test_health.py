"""Health counters from the driver to events, and into files."""

import time

import pytest

from gputui.importers.loading import load
from gputui.model.annotations import CORRECTED, ECC, XID, Event
from gputui.model.health import COUNTERS
from gputui.model.samples import Points
from gputui.model.system import Gpu
from gputui.recording.retention import InForce
from gputui.sampling.health import HealthWatch
from tests.support.timelines import START, make_timeline, save


class Card:
    def __init__(self, **values):
        self.gpus = (Gpu("GPU-0", 0, limits={"temp_memory_max_c": 95}),)
        self.values, self.asked, self.now = values, [], START
        self.watch = HealthWatch(self, in_full=True)

    def read_health(self, *, in_full):
        self.asked.append(in_full)
        return dict(self.values)

    def minute(self, load=0, **changes):
        """The events of the next reading."""
        self.values |= changes
        self.now += 60
        self.watch.poll()
        news = list(self.watch.news(self.now, load))
        self.stored = {it.metric.id: it.values[0] for it in news if isinstance(it, Points)}
        return [(it.kind, it.text) for it in news if isinstance(it, Event)]


def test_the_first_frame_waits_only_for_the_urgent_counters_and_then_all_are_read_seldom():
    card, began = Card(remap_pending=0), time.monotonic()
    for _ in range(50):
        if card.watch.is_due(began):
            card.minute()
    assert card.asked == [False, True]
    assert card.watch.is_due(time.monotonic() + 61)


def test_old_totals_are_stored_once_and_are_no_event():
    card = Card(ecc_uncorrected_lifetime=7, pcie_replays=900, overheated_s=40)
    assert (card.minute(), card.stored) == ([], card.values)
    assert (card.minute(), card.stored) == ([], {})


@pytest.mark.parametrize(
    ("id_", "after", "event"),
    [
        ("pcie_replays", 12, ("counter", "PCIe replays: 2 more within 1m, 12 in all")),
        ("pcie_replays", 19, ("degraded", "PCIe replays: 9 more within 1m, 19 in all")),
        ("nvlinks_up", 9, ("degraded", "NVLink down: 9 of its 10 links are left")),
        ("power_brake_s", 13, ("degraded", "Time slowed by the power brake: 3s within 1m")),
        ("ecc_uncorrected", 11, ("ecc", "Uncorrectable ECC errors: 1 more within 1m, 11 in all")),
        ("pcie_replays", 0, None),
        ("nvlinks_up", 12, None),
    ],
)
def test_a_rise_is_an_event(id_, after, event):
    card = Card(**{id_: 10})
    card.minute()
    assert card.minute(**{id_: after}) == [event] * bool(event)
    assert card.stored == {id_: after}


def test_a_counter_that_keeps_rising_is_told_every_ten_minutes():
    card = Card()
    told = [minute for minute in range(25) if card.minute(pcie_replays=100 * minute)]
    assert told == [1, 11, 21]


def test_an_ecc_error_that_the_driver_announced_is_not_told_twice():
    card = Card(ecc_corrected=0)
    card.minute()
    card.watch.hear(Event(card.now, ECC, "corrected ECC error", "GPU-0", CORRECTED))
    assert card.minute(ecc_corrected=1) == []
    assert [kind for kind, _ in card.minute(ecc_corrected=2)] == [ECC]


def test_a_need_is_told_when_it_arises_worsens_and_ends():
    card = Card(remap_pending=1, recovery_action=0)
    steps = {}, {}, {"recovery_action": 2}, {"remap_pending": 0, "recovery_action": 0}, {}
    assert [card.minute(**it) for it in steps] == [
        [("unhealthy", "needs a reset after an earlier fault: a memory row waits to be remapped")],
        [],
        [("unhealthy", "needs a reboot: the driver asks for a reboot")],
        [("recovered", "has been put right")],
        [],
    ]


def test_after_an_xid_only_new_work_shows_that_it_has_recovered():
    card = Card(recovery_action=0)
    card.watch.hear(Event(card.now, XID, "", "GPU-0", 119))
    assert [bool(card.minute(load)) for load in (100, 100, 0, 100, 100)] == [0, 0, 0, 1, 0]


def test_the_memorys_temperature_is_stored_seldom_unless_it_crosses_its_limit():
    card, stored = Card(), []
    for celsius in (50, 55, 96, 97, 60):
        card.minute(temp_memory_c=celsius)
        stored += card.stored.values()
    assert stored == [50, 96, 60]


def test_counters_reach_an_excerpt_and_a_later_file_but_no_table(tmp_path):
    timeline, held = make_timeline({"power_w": [1] * 9}), InForce()
    points = Points(COUNTERS["pcie_replays"], "GPU-0", [START - 99, START + 4], [3, 2**40])
    timeline.add(points)
    read = load(save(timeline, tmp_path / "run.gpd")).timeline
    assert [read.health.at("GPU-0", START + it) for it in (0, 4)] == [
        {"pcie_replays": 3},
        {"pcie_replays": 2**40},
    ]
    assert "pcie_replays" not in {*read.catalogue, *read.readings(8)["GPU-0"]}
    held.put(points, 0)
    assert held.at(START + 99) == [(points._replace(times=[START + 99], values=[2**40]), 0)]
