from dataclasses import replace

import pytest

from gputui.reports.status import Status
from gputui.reports.status_table import status_table
from tests.support.timelines import make_timeline


@pytest.mark.parametrize(
    ("name", "short"),
    [("NVIDIA L4", "L4"), ("AMD Radeon RX 6900 XT", "RX 6900 XT"), ("Intel Arc B580", "Arc B580")],
)
def test_a_name_is_as_short_as_on_the_screen(name, short):
    timeline = make_timeline({"gpu_util_pct": [50]})
    (gpu,) = timeline.system.gpus
    timeline.system = replace(timeline.system, gpus=(replace(gpu, name=name),))
    assert status_table(Status(timeline), None)[3].startswith(f"0    {short}  ")
