"""v1-logged.gpd: two counts and a value from `gputui.log`."""

from pathlib import Path

import gputui


def test_it_opens_whole():
    run = gputui.open(Path(__file__).with_name("v1-logged.gpd"))
    assert run.warnings == []
    assert [it.tolist() for it in run.points("loss")] == [[10.5, 11], [1, 0.5]]
    assert run.column("tokens")[11] == run.column("tokens_per_s")[11] == 2000
    assert run.throughput["steps"][1:3] == (2, 2)
