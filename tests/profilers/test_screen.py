import pytest

from tests.profilers import files
from tests.tui.driving import draw, make_bench


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        (files.captured("torch-trace.json"), "nvjet_sm90"),
        ("".join(files.ONEPROF.values()), "gemm<int, 2>"),  # Its samples are in the first second.
        (files.ATP, "blur"),
    ],
    ids=["torch", "oneprof", "atp"],
)
def test_the_screen_shows_the_kernels(read, content, shown):
    assert shown in "\n".join(draw(make_bench(read(content)), 120, 40).canvas.lines())


def test_on_a_narrow_screen_counters_leave_room_for_the_name(read):
    lines = draw(make_bench(read(files.captured("ncu-raw.csv"))), 80, 24).canvas.lines()
    assert any("horner<512, float>" in line and "compute" in line for line in lines)
