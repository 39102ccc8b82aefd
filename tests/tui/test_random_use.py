import os
import random
from pathlib import Path

import numpy as np
import pytest
from textual import events

from gputui.model.annotations import Label
from tests.support.jobs import busy_timeline
from tests.support.timelines import START, make_timeline, wandering_timeline
from tests.tui.driving import ACTIONS, ScriptedFeed, running
from tests.tui.views.test_fleet import write_cluster

# These would end the run, stop the process, or start a real sampler.
LEFT_OUT = {"quit", "suspend", "new", "record", "palette", "open", "overlay"}
KEYS = [it.keys.split()[0] for it in ACTIONS.values() if it.id not in LEFT_OUT]
IN_DIALOG = ["escape"] * 5 + ["enter", "enter", "down", "tab", "5", "e", "d", "space"]
WHEEL = (events.MouseScrollUp, events.MouseScrollDown, events.MouseScrollLeft)


def long_timeline():
    load = np.tile(np.repeat([0, 100, np.nan, 40], 50), 30)
    times = np.arange(6000) + 900.0 * (np.arange(6000) // 2500)
    timeline = make_timeline({"gpu_util_pct": load, "cpu_pct": load}, gpus=3, times=times)
    for n in range(12):
        timeline.add(
            Label(f"学{n}", START + 600 * n, (None, START + 600 * n, START + 700 * n)[n % 3])
        )
    return timeline


SOURCES = {
    "empty": lambda: make_timeline({"gpu_util_pct": []}),
    "one sample": lambda: wandering_timeline(1),
    "no GPU": lambda: wandering_timeline(30, gpus=0),
    "jobs and a fault": lambda: busy_timeline(8, 60),
    "long": long_timeline,
    "hosts": lambda: write_cluster(Path("cluster.gpd")),
    "live": lambda: ScriptedFeed(wandering_timeline(3000, gpus=2), 0),
}


async def act(user, pick):
    width, height = user.app.size
    x, y, roll = pick.randrange(width), pick.randrange(height), pick.random()
    if user.app.in_dialog and roll < 0.9:
        user.app.post_message(
            events.Key(key := pick.choice(IN_DIALOG), key if len(key) == 1 else None)
        )
    elif roll < 0.6:
        user.app.post_message(events.Key(key := pick.choice(KEYS), key if len(key) == 1 else None))
    elif roll < 0.7:
        await user.mouse(pick.choice(WHEEL), x, y, shift=pick.random() < 0.2)
    elif roll < 0.95 and not user.app.in_dialog:
        if (target := user.frame.target_at(x, y)) and target.kind == "action":
            return
        if roll < 0.8:
            await user.drag(x, pick.randrange(width), y)
        else:
            button = pick.choice([1, 1, 3])
            for kind in (events.MouseDown, events.MouseUp) * pick.randint(1, 2):
                await user.mouse(kind, x, y, button)
    else:
        await user.resize(pick.choice([1, 9, 40, 80, 150]), pick.choice([1, 6, 24, 45]))
    await user.settle()


@pytest.mark.parametrize("name", SOURCES)
async def test_random_keys_clicks_and_resizes(name):
    pick, source = random.Random(name + os.environ.get("GPUTUI_TEST_SEED", "")), SOURCES[name]()
    async with running(source, (100, 30), history=60) as user:
        for _ in range(120):
            await act(user, pick)
            if isinstance(source, ScriptedFeed):
                source.send_rows(pick.choice([0, 1, 1, 9]))
            assert user.app.is_running
            assert user.state.viewport.span.duration > 0
