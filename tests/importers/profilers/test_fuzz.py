from tests.importers.profilers.fuzz import try_seed
from tests.support.fuzzing import outcomes


def test_damaged_profiles_open_soundly_or_are_refused(tmp_path):
    assert 40 < outcomes(try_seed, 400, tmp_path)["refused"] < 280
