"""v1-points.gpd: a column that is not built in, a counter, and a sparse series."""

from pathlib import Path

import gputui

GOLDEN = Path(__file__).with_name("v1-points.gpd")


def test_it_opens_whole():
    run = gputui.open(GOLDEN)
    assert run.warnings == []
    assert list(run.metrics.items())[-3:] == [
        ("tokens", "token"),
        ("loss", ""),
        ("replays", "packet"),
    ]
    assert run.column("replays").tolist() == [123_456_789, 123_456_790, 123_456_791, 123_456_792]
    assert [it.tolist() for it in run.points("tokens")] == [[0.5, 2.25], [3e9, 3_000_000_000_001]]
    assert run.column("tokens")[1:].tolist() == [3e9, 3e9, 3_000_000_000_001]
    assert [it.tolist() for it in run.points("loss")] == [[1.2, 1.7], [0.123456789012, 1e-300]]
