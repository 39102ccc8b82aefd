"""A GPU's pane gives the advice of a known cause, in place of its verdict's."""

import pytest

from gputui.importers.loading import load
from tests.analysis.causes.simulation import Rank, recorded
from tests.analysis.causes.test_gpu import CAPTURES
from tests.analysis.causes.test_host import HISTOGRAM, STEP
from tests.tui.driving import running


@pytest.mark.parametrize(("hertz", "advice"), [(35, "train.py:20"), (0, "Find the line")])
async def test_a_line_is_named_only_where_stacks_were_taken(hertz, advice):
    async with running(
        recorded(Rank([*STEP, HISTOGRAM]), seconds=15, hertz=hertz), (150, 40)
    ) as user:
        await user.see(advice)


async def test_a_hung_job_is_not_told_to_use_a_bigger_batch():
    async with running(load(CAPTURES / "h200/hung-collective.gpd").timeline, (150, 40)) as user:
        await user.see("No progress for")
        assert "batch" not in user.text
