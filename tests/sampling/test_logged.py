"""From the calls of `gputui.log` to points."""

import math
from collections import defaultdict

import pytest

from gputui.model.annotations import Event
from gputui.model.logged import logged_metric
from gputui.sampling.logged import BURST_POINTS, MAX_NAMES, POINTS_A_SECOND, LogMerger

T = 1_767_261_600.0


def merged(calls):
    """Of (seconds, sender, values): each name's points, and the events' texts."""
    merger, found, due = LogMerger(), defaultdict(list), 1

    def take(now, **how):
        for item in merger.take(T + now, **how):
            if isinstance(item, Event):
                found["events"].append(f"{item.kind}: {item.text}")
            else:
                times = (round(it - T, 3) for it in item.times)
                found[item.metric.id] += zip(times, item.values, strict=True)

    for seconds, sender, values in calls:
        while seconds > due:
            take(due)
            due += 1
        merger.add(sender, T + seconds, values) if values else merger.forget(sender)
    take(due, is_last=True)
    return found


def total(points):
    return sum(value for _, value in points)


@pytest.mark.parametrize(
    ("name", "id_", "is_count"),
    [
        ("tokens", "tokens", True),
        ("eval/samples", "eval/samples", True),
        ("total_tokens", "total_tokens", False),
        ("tokens_seen", "tokens_seen", False),
        ("step", "step", False),
        ("power_w", "logged_power_w", False),
        ("time", "logged_time", False),
        ("=top 5\x1b[2J", "_top_5__2J", False),
    ],
)
def test_what_a_name_is_taken_for(name, id_, is_count):
    metric = logged_metric(name)
    assert (metric.id, metric.is_count) == (id_, is_count)


def test_ranks_add_their_tokens_average_their_loss_and_take_a_step_together():
    calls = [
        (5 * step + rank / 100, rank, {"tokens": 10, "loss": rank, "steps": 1})
        for step in (1, 2)
        for rank in range(4)
    ]
    assert merged(calls) == {
        "tokens": [(5, 40), (10, 40)],
        "loss": [(5, 1.5), (10, 1.5)],
        "steps": [(5, 1), (10, 1)],
    }


def test_steps_come_once_in_whatever_order_ranks_are_read_and_leave():
    order = [0, 0, 0, None, 1, 1, 1]
    calls = [(n / 10, it or 0, it is not None and {"steps": 1}) for n, it in enumerate(order)]
    calls.insert(0, calls.pop(4))
    later = [(0.9, 1, None), (3, 2, {"steps": 1}), (4, 2, {"steps": 1})]
    assert total(merged(calls + later)["steps"]) == 3 + 2


def test_a_step_number_counts_by_its_rise_from_wherever_it_begins():
    found = merged((n, 0, {"step": it}) for n, it in enumerate([5000, 5010, 5010, 5020, 0, 10]))
    assert [value for _, value in found["steps"]] == [1, 10, 10, 1, 10]


def test_what_is_no_number_is_told_once_and_stored_never():
    calls = [(n, 0, {"loss": math.nan if n else 1.0, "tokens": -n, "x": "1"}) for n in range(200)]
    assert merged([*calls, (200, 0, {"huge": 10**400})]) == {
        "loss": [(0, 1)],
        "tokens": [(0, 0)],
        "events": [
            "not-finite: loss = nan",
            "dropped: tokens is a count, so -1 is left out",
            "not-finite: huge = too large",
        ],
    }


def test_a_flood_is_thinned_to_the_stated_rate_and_no_work_is_lost():
    seconds, calls = 400, 40_000
    found = merged((n * seconds / calls, 0, {"tokens": 3, "loss": n}) for n in range(calls))
    assert total(found["tokens"]) == 3 * calls
    assert found["loss"][-1][1] == calls - 1
    assert sum(map(len, found.values())) <= BURST_POINTS + POINTS_A_SECOND * seconds + 10
    assert all(sum(time > 390 for time, _ in points) >= 10 for points in found.values())


def test_names_past_the_limit_are_refused_once():
    found = merged((0, 0, {f"v{n}": 1}) for n in range(MAX_NAMES + 5))
    assert found.pop("events") == [
        "dropped: v512 and later names are left out: a recorder takes 512"
    ]
    assert len(found) == MAX_NAMES
