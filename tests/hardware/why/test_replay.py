"""Today's rules on the suite's recordings from real GPUs."""

import json
from pathlib import Path

import numpy as np
import pytest

from gputui.analysis.causes import explain, explaining
from gputui.importers.loading import load
from gputui.model.timeline import Timeline
from tests.hardware.why.scoring import figures, score

RECORDINGS = Path(__file__).with_name("recordings")
RESULTS = json.loads((RECORDINGS / "results.json").read_text())
GPM = "sm_active", "sm_occupancy", "tensor_active", "fp", "dram_bw"


def answer(name):
    timeline = load(RECORDINGS / f"{name}.gpd").timeline
    return explain(timeline, [timeline.span])


def test_each_job_gets_its_planted_cause_and_no_other():
    scores = [score(RECORDINGS, name, result) for name, result in RESULTS.items()]
    assert [str(it) for it in scores if not it.is_right or len(it.causes) > 1] == []
    assert [text for text, is_met in figures(scores) if not is_met] == []


@pytest.mark.parametrize("lacks", ["gpm", "kernels"])
def test_with_less_to_go_on_it_may_find_no_cause_but_finds_no_wrong_one(lacks, monkeypatch):
    def values(timeline, key, metric, *rows, whole=Timeline.values):
        return whole(timeline, key, metric, *rows) * (np.nan if metric.startswith(GPM) else 1)

    if lacks == "gpm":
        monkeypatch.setattr(Timeline, "values", values)
    else:
        monkeypatch.setattr(explaining.Trace, "of", lambda *_: None)
    scores = [score(RECORDINGS, name, result) for name, result in RESULTS.items()]
    assert [str(it) for it in scores if it.causes and not it.is_right] == []
    assert sum(it.is_right for it in scores) >= 0.9 * len(scores)


@pytest.mark.parametrize("name", ["full_precision", "odd_vocabulary"])
def test_a_cause_of_the_whole_model_points_at_its_call(name):
    assert "model(tokens)" in answer(name).causes[0].location.source


@pytest.mark.parametrize(
    ("name", "words"),
    [("trainer_tokenises", "dataloader_num_workers=9"), ("two_cores", "Allow it 10 cores")],
)
def test_the_advice_is_enough_for_the_gain_and_fits_the_framework(name, words):
    assert words in answer(name).causes[0].advice


def test_moving_the_model_off_the_gpu_at_the_end_is_not_judged():
    assert answer("lightning_collects_garbage").speedup == pytest.approx(10.1, rel=0.15)


def test_the_answer_does_not_contradict_itself():
    assert answer("shared_card").headline == "GPU 0 is shared. About 2.0x to gain."
    assert "would go too" in answer("accuracy_by_element").causes[0].evidence[-1]
    assert answer("stuck_collective").stacks > 100
    assert answer("similarities_outside_autocast").causes[0].location is None
