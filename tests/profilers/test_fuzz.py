from tests.profilers.fuzz import try_seed


def test_damaged_profiles_open_soundly_or_are_refused(tmp_path):
    opened = sum(try_seed(seed, tmp_path) for seed in range(400))
    assert 120 < opened < 360
