"""A GPU that Slurm has allocated is not free, though nothing is on it."""

from gputui.allocation.choosing import Need, candidates, choose
from gputui.analysis.occupancy import is_free, occupancy
from tests.support.lab import Stay, lab_timeline
from tests.support.timelines import START
from tests.tui.driving import make_screen, screen_text


def allocated():
    stay = Stay("user1", (), 0, 0, 1, name="interactive", slurm="77", allocated=((0,), 300, 9999))
    return lab_timeline([stay], range(0, 901, 10), interval=10)


def chosen(timeline, *need):
    return [
        it.gpu.index for it in choose([*candidates(timeline, timeline.system.gpus)], Need(*need))
    ]


def test_it_is_held_since_its_job_began():
    timeline = allocated()
    gpu = timeline.system.gpus[0]
    assert occupancy(timeline, gpu, 30).state == "free"
    assert occupancy(timeline, gpu, 90).text(START + 900) == "held idle for 10m"
    assert is_free(timeline, gpu, START + 900, timeline.readings(90)) is False
    screen = make_screen(timeline)
    screen.state.viewport.cursor = START + 900
    assert "held idle 10m user1 interactive" in " ".join(screen_text(screen).split())


def test_it_is_offered_only_within_its_job(monkeypatch):
    timeline = allocated()
    monkeypatch.setenv("SLURM_JOB_ID", "78")
    assert (chosen(timeline, 1), chosen(timeline, 2), chosen(timeline, 2, 1024)) == ([1], [], [])
    told = str(next(candidates(timeline, timeline.system.gpus)))
    assert told == "GPU 0: held idle: user1 interactive (job 77); allocated by Slurm"
    monkeypatch.setenv("SLURM_JOB_ID", "77")
    assert chosen(timeline, 2) == [0, 1]
