"""v1-exits.gpd: a wrapped job that ran out of GPU memory, and another that the OOM killer took."""

from pathlib import Path

from gputui.importers.loading import load
from gputui.model.exits import Exit, Uncaught

GOLDEN = Path(__file__).with_name("v1-exits.gpd")
START = 1_767_261_600
RAISED = Uncaught(
    "torch.OutOfMemoryError", "CUDA out of memory.", "/src/t.py", 41, "step", "f(x)", 2, "gpu"
)
EXITS = [
    Exit(70, START + 1, "t.py", 1, None, None, RAISED, None, True, "70", "user1"),
    Exit(80, START - 9.5, "serve", None, 9, "SIGKILL", None, "cgroup", False, "48211", "user2"),
]


def test_it_opens_whole():
    timeline = load(GOLDEN).timeline
    assert (timeline.warnings, [it.exit for it in timeline.events]) == ([], EXITS)
    assert [(it.time - START, it.kind, it.text) for it in timeline.events] == [
        (1.5, "exit", "t.py failed with status 1: torch.OutOfMemoryError"),
        (2.5, "exit", "serve was killed by SIGKILL"),
    ]
