import numpy as np
import pytest

from gputui.gpd.reader import FileRecording
from tests.support.timelines import save, wandering_timeline


@pytest.mark.parametrize("folder_exists", [True, False])
def test_a_long_file_reads_the_same_after_it_is_gone(tmp_path, monkeypatch, folder_exists):
    path = save(wandering_timeline(2000, gpus=2), tmp_path / "long.gpd")
    held = FileRecording([path]).timeline
    monkeypatch.setattr("gputui.gpd.frames.sample_arrays.HELD_BYTES", 1)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path if folder_exists else tmp_path / "no"))
    stored = FileRecording([path]).timeline
    path.unlink()
    assert isinstance(stored.blocks[-1]._chunks, list) != folder_exists
    for metric in held.metrics_of("GPU-1"):
        assert np.array_equal(stored.values("GPU-1", metric), held.values("GPU-1", metric))
