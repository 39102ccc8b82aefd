from tests.gpd.fuzz import try_seed
from tests.support.fuzzing import outcomes


def test_mutated_files_open_or_are_refused(tmp_path):
    found = outcomes(try_seed, 200, tmp_path)
    assert found["opened"] > 10
    assert found["opened with a warning"] > 10
