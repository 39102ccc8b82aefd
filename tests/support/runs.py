"""A small recording with one of everything, and the command line to run on it."""

import subprocess

from click.testing import CliRunner

from gputui.cli.main import root
from gputui.model.annotations import Event, Label
from gputui.model.processes import Page, Process, Snapshot, Usage, Workload
from gputui.model.system import Gpu, System
from tests.support.shared import GPUTUI
from tests.support.timelines import START, make_timeline

UUID = "GPU-0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0"
JOB = Process(4242, "mluser", "python train.py --lr 3", group=Workload("slurm", "77"), own=True)


def small_run():
    """Ten samples of two GPUs, a second apart."""
    timeline = make_timeline(
        {
            "gpu_util_pct": [range(10), [96.3, float("nan"), *[100] * 8]],
            "power_w": [70.5] * 10,
            "cpu_pct": range(50, 60),
        },
        gpus=2,
    )
    first, second = timeline.system.gpus
    first = Gpu(first.key, 0, first.name, uuid=UUID, details={"Note": "card of trainer"})
    timeline.system = System("trainer.example", (first, second))
    for name, start, end in (
        ("epoch", 1, 3),
        ("eval", 3, 5),
        ("epoch", 6, None),
        ("saved", 7.5, 7.5),
    ):
        timeline.add(Label(name, START + start, end and START + end))
    timeline.add(Event(START + 4, "xid", "XID 79", second.key))
    snapshots = [Snapshot(START + 2, (Usage(JOB, first.key, 900, 80),))]
    timeline.add(Page(START + 2, lambda: snapshots))
    return timeline


def invoke(*words):
    return CliRunner().invoke(root, list(map(str, words)), catch_exceptions=False)


def run(*words):
    return subprocess.run([GPUTUI, *map(str, words)], capture_output=True, text=True, timeout=60)
