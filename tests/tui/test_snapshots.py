"""After a deliberate change, run this file with `-n0 --snapshot-update`, and look."""

import pytest

from gputui.tui.documents.file import Demo
from tests.kernels.traces import H100
from tests.support.timelines import wandering_timeline
from tests.tui.driving import ScriptedFeed, User, make_app

SCREENS = {
    "demo-80x24": (Demo, (80, 24), "0:30\r"),
    "demo-light-histograms": (Demo, (140, 40), "0Dgh:25\r....."),
    "demo-resources": (Demo, (100, 30), "0zzwk:35\rv"),
    "demo-labels": (Demo, (80, 24), "0L"),
    "eight-gpus-200x50": (lambda: ScriptedFeed(wandering_timeline(60, gpus=8), 60), (200, 50), ""),
    "sixteen-gpus-80x24": (
        lambda: ScriptedFeed(wandering_timeline(60, gpus=16), 60),
        (80, 24),
        " ",
    ),
    "kernels-80x24": (lambda: H100, (80, 24), ""),
    "kernels-up-close": (lambda: H100, (140, 40), "}}\r--"),
    "help": (Demo, (140, 44), "0?"),
}


@pytest.mark.parametrize("name", SCREENS)
def test_snapshots(snap_compare, name):
    source, size, typed = SCREENS[name]

    async def use(pilot):
        await User(pilot).type(typed)

    assert snap_compare(make_app(source()), terminal_size=size, run_before=use)
