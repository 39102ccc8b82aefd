"""Measures how much `gputui why PID` slows a job.

    python -m tests.hardware.why.slowing FOLDER tiny_batches=30 healthy_vision=15

A job's speed drifts by more than that, so gputui is stopped and continued every half second, and
neighbouring halves are compared. It catches up on looks as it wakes, which counts against it.
"""

import random
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from gputui.importers.loading import load
from tests.hardware.why.cases import CASES
from tests.hardware.why.running import LONG_S, Launch, Machine

HALF_S, STARTS_WITHIN_S, SLOWED_BY_AT_MOST = 0.5, 2, 0.02


def alternate(why, seconds):
    """For each pair, the half in which it ran and the one in which it stood."""
    family = [why, *(it for it in why.children() if it.name() != "py-spy")]
    pairs = []
    for _ in range(round(seconds / HALF_S / 2)):
        halves = {}
        for order in random.sample(["resume", "suspend"], 2):
            for process in family:
                getattr(process, order)()
            began = time.time()
            time.sleep(HALF_S)
            halves[order] = began, time.time()
        pairs.append((halves["resume"], halves["suspend"]))
    for process in family:
        process.resume()
    return np.array(pairs)


def measure(machine, name, job, seconds):
    pid, path = job.begin(), machine.folder / f"{name}.gpd"
    watch = f"{STARTS_WITHIN_S + seconds}s"
    why = Launch(machine, f"{name}.why", ["gputui", "why", pid, "-d", watch, "-o", path, "--force"])
    try:
        time.sleep(STARTS_WITHIN_S)
        pairs = alternate(why.process, seconds)
        steps = job.finish()["steps"]
        why.process.wait(machine.patience_s)
    finally:
        why.kill()
    done = np.interp(pairs, steps, range(len(steps)))
    watched, alone = (np.diff(done) / np.diff(pairs))[:, :, 0].T
    slowing = 1 - watched.mean() / alone.mean()
    error = np.std(alone - watched, ddof=1) / alone.mean() / len(pairs) ** 0.5
    looks = len(list(load(path).timeline.stacks.samples(pairs.min(), pairs.max())))
    print(
        f"{name}: {slowing:+.1%} slower, with a standard error of {error:.1%}, in {len(pairs)} "
        f"pairs at {looks / len(pairs) / HALF_S:.0f} stacks a second",
        flush=True,
    )
    return looks and slowing <= SLOWED_BY_AT_MOST


def main(folder, *words):
    Path(folder).mkdir(parents=True, exist_ok=True)
    seconds = dict(word.split("=") for word in words)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="why-")))
        machine = Machine(Path(folder).resolve(), scratch, sys.executable, rehearsal=False)
        jobs = {}
        for name in seconds:
            command = machine.command(CASES[name], LONG_S, fixed=False)
            jobs[name] = Launch(machine, f"{name}.job", command)
            stack.callback(jobs[name].kill)
        for job in jobs.values():
            job.wait_for("ready")
        met = [measure(machine, name, job, float(seconds[name])) for name, job in jobs.items()]
    return 0 if met and all(met) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
