import json

import numpy as np
import pytest

from tests.reports.runs import saved, training
from tests.support.timelines import described, make_timeline


def desktop(name, size=4096, load=4, encoder=2, used=2900, rows=601):
    levels = {"gpu_util_pct": load, "enc_util_pct": encoder, "mem_used_mib": used}
    columns = {metric: np.broadcast_to(it, rows) for metric, it in levels.items() if it is not None}
    timeline = make_timeline(columns | {"mem_total_mib": [size] * rows})
    return described(timeline, {"name": name})


@pytest.fixture
def fit(gputui, tmp_path):
    return lambda it, *more: json.loads(gputui("report", saved(it, tmp_path), "--json", *more).out)[
        "desktops"
    ]


@pytest.mark.parametrize(
    ("timeline", "users", "limit", "profile"),
    [
        (desktop("NVIDIA A40-4Q"), 12, "framebuffer", 4),
        (desktop("NVIDIA A40-4Q", used=4090), 8, "framebuffer", 6),
        (desktop("GRID T4-2B", 2048, used=700, load=10), 8, "load", 1),
        (desktop("NVIDIA L4", 24576, encoder=20), 4, "encoder", None),
        (desktop("NVIDIA L4", 24576), 7, "framebuffer", None),
    ],
)
def test_the_scarcest_resource_sets_the_number(fit, timeline, users, limit, profile):
    found = fit(timeline)
    assert (found["users"], found["limit"], found["profile_gib"]) == (users, limit, profile)


def test_that_many_independent_users_do_fit(fit):
    random = np.random.default_rng(0)
    load = random.choice([1, 3, 15], 3001, p=[0.6, 0.3, 0.1])
    found = fit(desktop("NVIDIA A40-1Q", load=load, rows=3001))["load"]
    together = random.choice(load, (found["users"], 20000)).sum(axis=0)
    assert np.percentile(together, 95) == pytest.approx(100 / 1.2, rel=0.06)
    assert found["at_once"] == 6


def test_an_idle_night_does_not_make_room(fit):
    load = [0] * 7200 + [10] * 3600 + [0] * 7200
    assert fit(desktop("NVIDIA A40-4Q", load=load, rows=len(load)))["load"]["users"] == 8


def test_what_is_not_known_makes_it_an_upper_bound(gputui, tmp_path):
    text = gputui("report", saved(desktop("NVIDIA Z9-4Q", encoder=None), tmp_path)).out
    said = (
        "At most 20 such users fit on one Z9; load runs out first. Not known: framebuffer, encoder."
    )
    assert " ".join(text.split()).startswith(said)


def test_a_training_run_is_sized_as_a_desktop_only_on_request(fit):
    assert fit(training()) is None
    assert fit(training(), "--desktops")["users"] == 1
