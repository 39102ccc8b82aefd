import math

from gputui.plotting import Trace, as_lines, chart_rows, histogram_rows


def test_points_that_would_abort_plotext_are_left_out_or_clipped():
    trace = Trace([math.nan, 1e30, math.inf, -1e30, 25], "█")
    rows = chart_rows([trace], 100, {0: "0", 99: "far"}, {0: "0", 1e9: "9"}, 5, marks=[-5, 2, 99])
    assert as_lines(rows)[:3] == ["9┤ █┊", " │ █┊", "0┤ █┊_▆"]


def test_a_histogram_has_axes_and_shows_the_smallest_share():
    edges = [*map(str, range(0, 700, 70)), "700 W"]
    *bars, _, ticks = as_lines(histogram_rows([0.001, *[0] * 8, 0.4], edges, 35, 6, "power"))
    assert (bars[0], bars[-1]) == (" 40%┤" + " " * 27 + "██", "   0┤▁▁" + " " * 25 + "██")
    assert ticks.split() == ["0", "350", "700", "W"]
