import math

from gputui.plotting import line_rows


def test_points_that_would_abort_plotext_are_left_out_or_clipped():
    rows = line_rows([("x", [math.nan, 1e30, math.inf, -1e30]), ("o", [math.nan])], {0: "0"}, 40, 8)
    assert [row.count("x") for row in rows] == [0, 1, 0, 0, 0, 1, 0, 0]
