"""The suite's own arithmetic, since a wrong score would be found out only on a GPU."""

import pytest

from tests.hardware.why.cases import CASES
from tests.hardware.why.scoring import Score, figures


def steps(*stretches):
    times = [0.0]
    for seconds, per_second in stretches:
        times += [times[-1] + (n + 1) / per_second for n in range(seconds * per_second)]
    return {"steps": times, "samples": 1}


def cause(kind="checkpoints", line=7, speedup=3.0):
    return {
        "kind": kind,
        "speedup": speedup,
        "location": {"file": "/a/torch_host.py", "line": line},
    }


def test_each_line_that_must_be_named_is_marked():
    assert all(case.marked_lines() for case in CASES.values() if case.at_line)


@pytest.mark.parametrize(
    ("causes", "met"),
    [
        ([cause()], [True, True]),
        ([cause(line=8)], [False, True]),
        ([cause("slow-line", speedup=2.6), cause()], [False, False]),
        ([cause(speedup=6.1)], [True, False]),
        (None, [False, False]),
    ],
)
def test_the_first_cause_is_held_against_the_line_and_the_twin(causes, met):
    result = {"lines": [7], "job": steps((1, 40), (5, 10)), "twin": steps((2, 40))}
    score = Score(CASES["frequent_checkpoints"], result, causes)
    assert score.gain == pytest.approx(4)
    assert [is_met for _, is_met in figures([score])] == met


@pytest.mark.parametrize(("causes", "met"), [([], True), ([cause()], False), (None, False)])
def test_a_healthy_job_must_get_an_answer_without_a_cause(causes, met):
    score = Score(CASES["healthy_language"], {"job": steps((6, 100))}, causes)
    assert [is_met for _, is_met in figures([score])] == [met]
