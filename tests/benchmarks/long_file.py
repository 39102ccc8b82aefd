"""A day of 8 GPUs at 1 Hz in a 200x50 terminal: the first graph, and each step after it.

python -m tests.benchmarks.long_file [--jobs]

The file has process lists, as release 0.1.0 wrote them. With `--jobs` it is a history's 24 parts,
whose jobs come and go and are recorded every 2 s.
"""

import argparse
import os
import select
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from gputui.model.annotations import Label
from gputui.model.processes import Page, Process, Snapshot, Usage
from tests.benchmarks.simulated_month import write_month
from tests.support.shared import GPUTUI
from tests.support.terminal import Terminal
from tests.support.timelines import save, wandering_timeline

GRAPH_AXIS = "┤".encode()
SETTLE_S = 6
"""Phases are found in the first seconds. A key then can wait for one piece of that work."""
FRAME_END = b"\x1b[0m"
LEFT, PAGE_UP, PAGE_DOWN = "\x1b[D", "\x1b[5~", "\x1b[6~"
STEPS = {
    "zoom": ["+"] * 8 + ["-"] * 8,
    "pan": ["0", "+", "+", *[PAGE_UP, PAGE_DOWN] * 7],
    "cursor": ["0", *[LEFT] * 15],
}


def write_recording(path, hours):
    timeline = wandering_timeline(round(hours * 3600), gpus=8)
    times, job = timeline.times.tolist(), Process(4242, "trainer", "python train.py")
    snapshots = [
        Snapshot(
            moment,
            tuple(Usage(job, gpu.key, 9000 + n % 50, n % 100) for gpu in timeline.system.gpus),
        )
        for n, moment in enumerate(times[::5])
    ]
    timeline.add(Page(times[0], lambda: snapshots))
    for n, start in enumerate(times[::600]):
        timeline.add(Label(f"epoch {n}", start, start + 600))
    return save(timeline, path)


def step_seconds(terminal, key):
    """From the key to the last byte of its frame."""
    tail, pressed = b"", time.monotonic()
    terminal.type(key)
    while not tail.endswith(FRAME_END):
        if not select.select([terminal.master], [], [], 1)[0]:
            return None  # The key changed nothing.
        tail = tail[-4:] + os.read(terminal.master, 1 << 16)
    taken = time.monotonic() - pressed
    terminal.read(0.05, draw=False)
    return taken


def run(path, env, keys_first):
    started = time.monotonic()
    with Terminal([GPUTUI, path], (200, 50), env) as terminal:
        while GRAPH_AXIS not in terminal.output:
            if terminal.process.poll() is not None:
                raise SystemExit(f"gputui drew no graph: {terminal.output[-200:]}")
            terminal.read(0.005, draw=False)
        first = time.monotonic() - started
        terminal.type(keys_first)
        terminal.read(SETTLE_S, draw=False)
        steps = {
            name: [taken for key in keys * 2 if (taken := step_seconds(terminal, key))]
            for name, keys in STEPS.items()
        }
        return first, steps, terminal.family()[0].memory_info().rss / 2**20


def measure(hours, jobs):
    with tempfile.TemporaryDirectory() as home:
        path = write_month(home, days=1) if jobs else write_recording(Path(home, "long.gpd"), hours)
        size = sum(it.stat().st_size for it in Path(home).iterdir())
        print(f"{hours:g} hours of 8 GPUs: {size / 1e6:.0f} MB")
        env = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"), home)
        for title, keys in (("default view", ""), ("histograms and inspector", "hv")):
            firsts, steps, memory = zip(*(run(path, env, keys) for _ in range(3)), strict=True)
            print(f"{title}: first graph {statistics.median(firsts):.2f} s, {max(memory):.0f} MiB")
            for name in STEPS:
                p50, p95 = np.percentile([s for one in steps for s in one[name]], (50, 95)) * 1000
                print(f"  {name:7} p50 {p50:.0f} ms, p95 {p95:.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--hours", type=float, default=24)
    either.add_argument("--jobs", action="store_true")
    measure(**vars(parser.parse_args()))
