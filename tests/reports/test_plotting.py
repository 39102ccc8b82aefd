import math

import pytest

from gputui.plotting import bar_rows, line_rows


@pytest.mark.parametrize("width", [1, 4, 10, 23, 64])
@pytest.mark.parametrize("height", [1, 5])
def test_bars_have_their_exact_size_and_the_tallest_reaches_the_top(width, height):
    rows = bar_rows([1, 0, 3, math.nan, 5, 2, 0, math.inf, 1, 9], width, height)
    assert [len(row) for row in rows] == [width] * height
    assert rows[0][-1] == "█"


def test_a_small_bar_shows_and_an_empty_one_does_not():
    assert bar_rows([0.001, 0, 1, 2], 4, 2) == ["   █", "▁ ██"]
    assert bar_rows([], 3, 1) == bar_rows([0, 0], 3, 1) == ["   "]


def test_points_that_would_abort_plotext_are_left_out_or_clipped():
    rows = line_rows([("x", [math.nan, 1e30, math.inf, -1e30]), ("o", [math.nan])], {0: "0"}, 40, 8)
    assert [row.count("x") for row in rows] == [0, 1, 0, 0, 0, 1, 0, 0]
