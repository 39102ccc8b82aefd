"""Scores recordings of model_workloads.py: `python -m tests.hardware.check_verdicts FILE...`"""

import sys
from collections import Counter
from pathlib import Path

from gputui.analysis.diagnosis import diagnose
from gputui.importers.loading import load
from tests.analysis.expected_verdicts import DEVELOPMENT, HELD_OUT


def score(path):
    timeline, outcomes = load(Path(path)).timeline, Counter()
    for label in timeline.labels.values():
        expected = (DEVELOPMENT | HELD_OUT)[label.name]
        found = diagnose(timeline, timeline.system.gpus[0], timeline.label_span(label))
        outcome = "right" if found.verdict in expected else "wrong"
        outcome = "undecided" if found.verdict == "busy" else outcome
        outcomes[outcome] += 1
        print(f"{outcome:10}{label.name:26}{found.title}: {found.evidence}")
    print(path, dict(outcomes), end="\n\n")


if __name__ == "__main__":
    for given in sys.argv[1:]:
        score(given)
