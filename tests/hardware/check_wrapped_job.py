"""Checks a wrapped PyTorch job: its labels, its energy against NVML's counter, and its speed.

    python tests/hardware/check_wrapped_job.py FOLDER

It takes two minutes on an H100, and exits with 1 if a figure is missed.
"""

import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pynvml

import gputui
from gputui.importers.loading import load
from gputui.reports.run.period import Period

JOB = [sys.executable, str(Path(__file__).with_name("training_job.py"))]
PAIRS = 3


def speed(command):
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def wrapped(path):
    return ["gputui", "record", "--force", "--gpus", "0", "-o", str(path), "--", *JOB]


def check_energy(path):
    pynvml.nvmlInit()
    gpu = pynvml.nvmlDeviceGetHandleByIndex(0)
    readings, done = [], threading.Event()

    def read_counter():
        while not done.wait(0.1):
            readings.append((time.time(), pynvml.nvmlDeviceGetTotalEnergyConsumption(gpu) / 3.6e6))

    reader = threading.Thread(target=read_counter)
    reader.start()
    time.sleep(0.3)
    speed(wrapped(path))
    time.sleep(0.3)
    done.set()
    reader.join()
    timeline = load(path).timeline
    before, after = np.interp(timeline.span, *zip(*readings, strict=True))
    ours = Period(timeline, [timeline.span], timeline.system.gpus[:1]).energy_wh
    error = ours / (after - before) - 1
    print(f"energy over {timeline.span.duration:.0f} s: {ours:.4f} Wh", end=", ")
    print(f"counter {after - before:.4f} Wh, {error:+.2%}")
    return abs(error) <= 0.02


def check_labels(path):
    names = [label.name for label in gputui.open(path).labels]
    counts = {name: names.count(name) for name in dict.fromkeys(names)}
    print("labels:", counts)
    return counts == {"step": 130, "measured": 1, "train": 1}


def check_speed(path):
    plain, recorded = [], []
    for pair in range(PAIRS):
        runs = [(plain, JOB), (recorded, wrapped(path))]
        for speeds, command in runs[:: -1 if pair % 2 else 1]:
            speeds.append(speed(command))
    change = statistics.median(recorded) / statistics.median(plain) - 1
    print(f"steps a second: {np.round(plain, 3)}, recorded {np.round(recorded, 3)}, {change:+.2%}")
    return abs(change) <= 0.01


def main(folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    path = Path(folder, "job.gpd")
    results = [check_energy(path), check_labels(path), check_speed(path)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
