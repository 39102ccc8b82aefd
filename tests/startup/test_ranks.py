"""Labels, jobs and exceptions all know a rank by the same variables."""

import pytest

from gputui.startup.exceptions import rank_in


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        ("RANK=9 LOCAL_RANK=1 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2", "9"),
        ("LOCAL_RANK=3 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2", "3"),
        ("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2", "1"),
        ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1", None),
        ("SLURM_PROCID=0 SLURM_NTASKS=8", None),
        ("RANK=captain PMI_RANK=2", "2"),
        ("LOCAL_RANK=-1", None),
    ],
)
def test_a_rank(variables, rank):
    assert rank_in(dict(it.split("=") for it in variables.split())) == rank
