from collections import Counter

from tests.gpd.fuzz import mutated_file, outcome


def test_mutated_files_open_or_are_refused():
    outcomes = Counter(outcome(mutated_file(seed)) for seed in range(200))
    assert outcomes["opened"] > 10
    assert outcomes["opened with a warning"] > 10
