"""Release 0.1.0 stored whatever the driver said."""

import numpy as np
import pytest

from gputui.control.protocol import Options
from gputui.gpd.framing import SIGNATURE, Kind, frame
from gputui.hosts.intake import Intake
from gputui.hosts.streams import Round
from gputui.importers.loading import load
from gputui.model.annotations import Event
from gputui.model.checked_blocks import check_now
from gputui.model.plausibility import STUCK
from gputui.model.system import ClockOffset
from tests.gpd.building import SYSTEM, encode, frames_of, steady_sample
from tests.support.timelines import make_timeline, save

SPIKE = 4_294_967


def unchecked(path):
    frames = [
        frame(Kind.SAMPLES, {name: it for name, it in found.fields().items() if name != "checked"})
        if found.kind == Kind.SAMPLES
        else found.encoded()
        for found in frames_of(path.read_bytes())
    ]
    path.write_bytes(SIGNATURE + b"".join(frames))
    return path


def spiked(tmp_path, rows, gpus):
    power = np.full((gpus, rows), 300.0)
    power[-1, rows // 2 : rows // 2 + 2] = SPIKE
    timeline = make_timeline({"power_w": power, "temp_c": np.full(rows, 60)}, gpus=gpus)
    return unchecked(save(timeline, tmp_path / "old.gpd"))


def test_a_stored_spike_is_a_gap_with_one_warning(tmp_path):
    timeline = load(spiked(tmp_path, 8, 2)).timeline
    assert timeline.warnings == [
        "GPU 1: Power read 4,294,967 W, outside 0 to 5,000 W; such readings are taken as missing"
    ]
    assert np.flatnonzero(np.isnan(timeline.values("GPU-1", "power_w"))).tolist() == [4, 5]
    assert timeline.readings(4)["GPU-1"] == {"state": 0, "temp_c": 60}
    assert timeline.values("GPU-0", "power_w").tolist() == [300] * 8


@pytest.mark.parametrize("read", [False, True])
def test_a_long_file_is_checked_on_first_use(tmp_path, read):
    timeline = load(spiked(tmp_path, 50_000, 8)).timeline
    assert timeline.values("GPU-7", "temp_c").min() == 60
    assert timeline.warnings == []
    if read:
        assert np.nanmax(timeline.values("GPU-7", "power_w")) == 300
    else:
        check_now(timeline.blocks)
    assert len(timeline.warnings) == 1


def test_the_frames_of_a_killed_recorder(tmp_path):
    samples = [steady_sample(second) for second in range(300)]
    (path := tmp_path / "old.gpd").write_bytes(encode([SYSTEM, *samples], loose=True))
    timeline = load(unchecked(path)).timeline
    loads = timeline.values("GPU-0", "gpu_util_pct")
    np.testing.assert_array_equal(loads, [*range(106), *[np.nan] * 194])
    assert len(timeline.warnings) == 1


def test_one_gpus_broken_counters_leave_no_figure_for_all(tmp_path, gputui):
    load, sound = np.full((2, 12), 100.0), np.full((2, 12), 90.0)
    stuck = np.array([sound[0], [0] * 3 + [np.nan] * 9])
    for name, active in (("a", sound), ("b", stuck)):
        timeline = make_timeline({"gpu_util_pct": load, "sm_active_pct": active}, gpus=2)
        if name == "b":
            timeline.add(Event(timeline.times[3], "implausible", "stuck", "GPU-1", STUCK))
        save(timeline, tmp_path / f"{name}.gpd")
    assert " pt" not in gputui("compare", tmp_path / "a.gpd", tmp_path / "b.gpd").out
    for name, is_sized in (("a", True), ("b", False)):
        assert ("by SM activity" in gputui("report", tmp_path / f"{name}.gpd").out) == is_sized


def test_another_host_sends_a_spike():
    class Clock:
        def now(self):
            return 100.0

    intake, offset = Intake("far", Options(1.0), Clock()), ClockOffset(0, 0)
    rounds = [Round(90 + n, {"GPU-0": {"power_w": SPIKE, "temp_c": 60}}) for n in range(3)]
    records = [it for report in (SYSTEM, *rounds) for it in intake.records(report, offset, "x")]
    [event] = [record for record in records if isinstance(record, Event)]
    assert (event.kind, event.gpu, event.time) == ("implausible", "GPU-0", 90)
    assert intake.sample.layout.readings(intake.sample.values) == {"GPU-0": {"temp_c": 60}}
