"""Who is charged for what, how jobs ended, and what is said of the waste."""

from dataclasses import replace

import numpy as np
import pytest

from gputui.analysis.usage.totals import grand_total, totals
from gputui.analysis.usage.waste import waste
from gputui.model.allocations import Allocation, Allocations
from gputui.model.jobs import Job
from gputui.model.processes import GRAPHICS, Page, Process, Snapshot, Usage, Workload
from gputui.model.recording import Recording
from gputui.model.samples import STATE
from gputui.model.system import State
from gputui.reports.usage.reading import book_of_recording
from tests.support.lab import Stay, lab_timeline
from tests.support.timelines import START, described, make_timeline

HOUR = range(0, 3601, 30)
NAN = np.nan


def hour(*stays, **more):
    return lab_timeline(stays, HOUR, interval=30, **more)


def book(*timelines):
    return book_of_recording(Recording({f"h{n}": it for n, it in enumerate(timelines)}))


def hours(timeline, by="user"):
    found = totals(book(timeline), by)
    return {it.key: pytest.approx((it.held_h, it.busy_h, it.idle_h)) for it in found}


def steady(gpus=1, **levels):
    columns = {id_: np.outer(level, np.ones(len(HOUR))) for id_, level in levels.items()}
    return make_timeline(columns, gpus=gpus, interval=30)


def listing(timeline, *usages):
    timeline.add(Page(START, lambda: [Snapshot(START, usages)]))
    return timeline


def test_a_job_that_rests_beside_work_pays_for_the_memory_that_it_fills():
    timeline = hour(
        Stay("busy", (0,), 0, 3600, 1, load=60),
        Stay("light", (0,), 0, 3600, 2, load=30),
        Stay("parked", (0,), 0, 3600, 3, load=0, mib=20_000),
    )
    assert hours(timeline) == {
        "busy": (0.5, 0.5, 0),
        "light": (0.25, 0.25, 0),
        "parked": (0.25, 0, 0.25),
    }


def test_mig_instances_are_parts_of_their_card():
    timeline = steady(
        4,
        mem_total_mib=[80, 40, 20, 10],
        mem_used_mib=[30, 20, 10, 0],
        sm_active_pct=[NAN, 80, 0, 0],
        power_w=[400, NAN, NAN, NAN],
    )
    described(timeline, {}, *({"index": 0, "instance": n} for n in range(3)))
    listing(timeline, *(Usage(Process(n, f"user{n}"), f"GPU-{n}", 10, None) for n in (1, 2)))
    assert hours(timeline) == {"user1": (0.5, 0.5, 0), "user2": (0.25, 0, 0.25)}
    (card,) = totals(book(timeline), "gpu")
    found = card.free_h, card.sm_h, card.energy_wh, card.free_energy_wh
    assert found == pytest.approx((0.25, 0.4, 300, 100))


def test_a_log_has_no_users_and_what_it_lacks_is_not_zero():
    (row,) = totals(book(steady(mem_used_mib=5000)), "user")
    assert (row.key, row.held_h, row.peak_mib) == ("unknown", pytest.approx(1), 5000)
    assert (row.busy_h, row.idle_h, row.sm_h, row.energy_wh) == (None,) * 4


def test_with_only_a_load_a_gpu_at_rest_is_neither_held_nor_free():
    total = grand_total(book(make_timeline({"gpu_util_pct": [0, 90, 0, 0]}, interval=3600)))
    assert (total.busy_h, total.idle_h, total.free_h) == (1, 0, 0)
    assert (total.unclear_h, total.unmeasured_h) == (2, 0)


def test_a_lost_gpu_is_not_measured_though_its_job_is_still_listed():
    timeline = steady(**{STATE: State.LOST.value, "gpu_util_pct": NAN})
    total = grand_total(book(listing(timeline, Usage(Process(1, "a"), "GPU-0", 900, None))))
    assert (total.held_h, total.free_h, total.unmeasured_h) == (0, 0, 1)


def test_a_desktop_holds_nothing():
    xorg = Usage(Process(1, "root", "/usr/lib/xorg/Xorg"), "GPU-0", 400, 3, GRAPHICS)
    assert hours(listing(steady(gpu_util_pct=3, mem_used_mib=450), xorg)) == {}


def test_memory_that_is_seen_just_before_its_process_is_that_process_s():
    timeline = make_timeline({"gpu_util_pct": [0] * 9, "mem_used_mib": [0, 0, *[9000] * 6, 0]})
    usage = Usage(Process(1, "a"), "GPU-0", 900, 0)
    lists = [Snapshot(START, ()), Snapshot(START + 4, (usage,)), Snapshot(START + 7, ())]
    timeline.add(Page(START, lambda: lists))
    assert hours(timeline) == {"a": (6 / 3600, 0, 6 / 3600)}


def test_of_two_recorders_of_one_gpu_the_one_that_names_jobs_counts():
    named = lab_timeline([Stay("a", (0,), 0, 1800, 1)], range(0, 1801, 30), interval=30, gpus=1)
    found = totals(book(steady(gpu_util_pct=90), named), "user")
    assert {it.key: it.held_h for it in found} == pytest.approx({"a": 0.5, "unknown": 0.5})


def test_a_slurm_job_is_one_on_all_hosts_and_a_pid_is_not():
    stays = Stay("a", (0,), 0, 3600, 1, slurm="77"), Stay("b", (1,), 0, 3600, 2)
    found = totals(book(hour(*stays, host="n1"), hour(*stays, host="n2")), "job")
    assert {it.key: round(it.held_h) for it in found} == {"77": 2, "2 (n1)": 1, "2 (n2)": 1}


def test_its_owners_process_is_part_of_an_allocation_without_cgroups_and_an_old_one_lapses():
    timeline = hour(Stay("a", (0,), 0, 300, 1))
    job = Job("77", "a", workload=Workload("slurm", "77"))
    timeline.add(Allocations(START, (Allocation(job, ("GPU-0",)),)))
    assert hours(timeline, "job") == {"77": (630 / 3600, 300 / 3600, 330 / 3600)}


def test_a_private_allocation_is_its_processes_job_while_it_has_any():
    timeline = hour(Stay("a", (0,), 0, 300, 1, slurm="77"))
    private = Job("", workload=Workload("slurm", ""))
    timeline.add(Allocations(START, (Allocation(private, ("GPU-0",)),)))
    assert hours(timeline) == {"a": (1 / 12, 1 / 12, 0), "unknown": (330 / 3600, 0, 330 / 3600)}


def test_how_jobs_ended():
    def slurms(id_, ended_as, code=None):
        allocated = (1,), 600 * id_, 600 * id_ + 300
        stay = Stay("a", *allocated, id_, slurm=str(id_), allocated=allocated, code=code)
        return replace(stay, ended_as=ended_as)

    timeline = hour(
        Stay("a", (0,), 0, 600, 9, code=0),
        Stay("a", (0,), 630, 900, 9),
        Stay("a", (0,), 930, 1200, 9, code=-9),
        Stay("a", (0,), 3000, 3600, 9),
        slurms(1, "TIMEOUT", -15),
        slurms(2, "FAILED", 3),
        slurms(3, "OUT_OF_MEMORY"),
    )
    assert {
        it.key: (it.jobs[0].outcome, it.jobs[0].how) for it in totals(book(timeline), "job")
    } == {
        "9": ("finished", "finished with status 0"),
        "9 (2)": ("ended", "ended"),
        "9 (3)": ("killed", "was killed by SIGKILL"),
        "9 (4)": ("running", "still ran"),
        "1": ("timed-out", "reached its time limit"),
        "2": ("failed", "failed with status 3"),
        "3": ("out-of-ram", "ran out of RAM"),
    }


WHOLE = {"slurm": "7", "allocated": ((0,), 0, 3600)}


@pytest.mark.parametrize(
    ("changes", "verdict", "wasted", "advice"),
    [
        ({"slurm": "7", "allocated": ((0, 1), 0, 3600)}, "unused GPUs", 1, "--gres=gpu:1,"),
        (WHOLE | {"gpus": ()}, "held idle", 1, "Leave out --gres"),
        (WHOLE | {"end": 720}, "held idle", 0.8, "--time=0:15:00"),
        (WHOLE | {"start": 1800}, "held idle", 0.5, "--dependency=afterok"),
        (WHOLE | {"load": 20, "cores": 4, "cpu_pct": 390}, "host-bound", 0.8, "--cpus-per-task=8"),
        (WHOLE | {"load": 20, "cores": 4, "cpu_pct": 100}, "host-bound", 0.8, "gputui why"),
        (WHOLE | {"load": 100, "sms": 0.1}, "underfilled", 0.9, "19.5 GiB, a MIG instance"),
        ({"rests": [(900, 1800)]}, "held idle", 0.25, "gputui report --job 1"),
        ({"rests": [(900, 1800)], "name": "ipykernel"}, "held idle", 0.25, "cull_idle_timeout"),
    ],
)
def test_waste_has_a_verdict_and_what_to_change(changes, verdict, wasted, advice):
    (found,) = waste(book(hour(replace(Stay("a", (0,), 0, 3600, 1), **changes))))
    assert (found.verdict.split(" (")[0], found.hours) == (verdict, pytest.approx(wasted))
    assert advice in found.advice


def test_a_healthy_job_wastes_nothing():
    assert waste(book(hour(Stay("a", (0, 1), 0, 3600, 1, rests=[(0, 120), (900, 1020)])))) == []
