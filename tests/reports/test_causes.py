"""The same causes lead a report and a comparison, and can fail a gate."""

import json

import pytest

from gputui.model.annotations import Label
from tests.analysis.causes.simulation import Rank, recorded
from tests.analysis.causes.test_host import HISTOGRAM, STEP
from tests.analysis.loads import between
from tests.support.timelines import save


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """One job logs too much for its first 10 s. The other is sound, and has no stacks."""
    folder = tmp_path_factory.mktemp("causes")
    slow = recorded(Rank(STEP, before=[*STEP, HISTOGRAM] * 77), seconds=20)
    slow.add(Label("early", *between(0, 10)))
    slow.add(Label("late", *between(11, 20)))
    blind = recorded([*STEP, HISTOGRAM], hertz=0)
    return save(slow, folder / "slow.gpd"), save(blind, folder / "blind.gpd")


def test_a_report_opens_with_the_cause_and_drops_the_verdicts_advice(gputui, files):
    lines = gputui("report", files[0], "--label", "early").out.splitlines()
    assert lines[0].startswith("train.py (7): GPU 0 waits 6")
    assert lines[2] == "     train.py:20 in train    log(np.histogram(grad))"
    assert not any("Find the line" in line for line in lines)
    assert "Find the line" in gputui("report", files[1]).out


def test_each_label_has_its_own_causes(gputui, files):
    document = json.loads(gputui("report", files[0], "--json").out)
    (cause,) = document["causes"]
    assert (cause["kind"], cause["job"], cause["gpus"]) == ("slow-line", "7", [0])
    assert cause["advice"] in document["gpus"][0]["advice"]
    assert {it["name"]: len(it["causes"]) for it in document["labels"]} == {"early": 1, "late": 0}


def test_a_comparison_says_which_side_has_the_cause(gputui, files):
    assert "In A, train.py (7): GPU 0 waits" in gputui("compare", *files).out
    document = json.loads(gputui("compare", *files, "--json").out)
    assert [len(document[side]["causes"]) for side in "ab"] == [1, 0]


def test_a_comparison_has_the_causes_of_each_label(gputui, tmp_path):
    files = []
    for name, step in ("a", [*STEP, HISTOGRAM]), ("b", STEP):
        run = recorded(Rank(STEP, before=step * 39), seconds=30)
        run.add(Label("eval", *between(0, 5)))
        run.add(Label("train", *between(6, 30)))
        files.append(save(run, tmp_path / f"{name}.gpd"))
    (told,) = (it for it in gputui("compare", *files).out.splitlines() if it.startswith("In "))
    assert told.startswith("In A, under eval: GPU 0 waits 6")
    labels = json.loads(gputui("compare", *files, "--json").out)["labels"]
    assert [[len(it[side]["causes"]) for side in "ab"] for it in labels] == [[1, 0], [0, 0]]


@pytest.mark.parametrize(
    ("file", "words", "kind", "status"),
    [
        (0, [], "slow-line", 3),
        (0, [], "any", 3),
        (0, [], "gil", 0),
        (0, ["--label", "late"], "any", 0),
        (0, [], "unaligned-shapes", 1),
        (1, [], "slow-line", 1),
        (1, [], "any", 1),
        (0, [], "slow-lines", 2),
    ],
)
def test_a_gate_fails_on_a_cause_and_never_passes_unseen(gputui, files, file, words, kind, status):
    assert gputui("report", files[file], *words, "--fail-if", f"cause == {kind}").status == status
