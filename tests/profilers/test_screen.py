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
    assert any("horner<512, flo" in line and "262144" in line for line in lines)


def test_the_lanes_of_several_gpus_do_not_read_as_counts(read):
    content = files.trace(*(files.event("kernel", "k", 0, 5, device=n) for n in (0, 1)))
    assert "GPU 1 kern" in "".join(draw(make_bench(read(content)), 80, 24).canvas.lines())
