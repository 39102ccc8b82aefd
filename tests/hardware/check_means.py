"""Checks the installed gputui's load and energy on a job whose rhythm is known.

    python tests/hardware/check_means.py FOLDER

Needs PyTorch and a GPU with GPM. A job is busy for 30% of each period of 1, 0.5 and 2 s, while
eight recorders watch: at four offsets, with and without GPM. Four more record the whole check at
intervals of 1 s and 30 s. It takes 80 s, and exits with 1 on a miss.
"""

import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pynvml
import torch

import gputui

DUTY, PERIODS_S, OFFSETS_S = 0.3, (1.0, 0.5, 2.0), (0.0, 0.25, 0.5, 0.75)
RECORD_S, JOB_S = 16, 22
WITHIN_POINTS, ENERGY_WITHIN = 3, 0.02


def run_job(period, until, busy):
    """Appends each span in which the GPU had work."""
    matrix = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)
    start = time.time()
    for beat in range(round((until - start) / period)):
        due = start + beat * period
        time.sleep(max(0, due - time.time()))
        began = time.time()
        while time.time() < due + DUTY * period - 0.001:
            for _ in range(10):
                matrix @ matrix
            torch.cuda.synchronize()
        busy.append((began, time.time()))


def record(path, *options):
    command = ["gputui", "record", "--force", "--gpus", "0", "-o", str(path), *options]
    return subprocess.Popen(command, stderr=subprocess.DEVNULL)


def read(path):
    """Its first and last time, and its report."""
    times = gputui.open(path).time.astype(np.int64) / 1000
    report = json.loads(subprocess.check_output(["gputui", "report", "--json", path]))
    return times[0], times[-1], report["gpus"][0]


def check_period(folder, period):
    busy, start, recorders = [], time.time(), {}
    job = threading.Thread(target=run_job, args=(period, start + JOB_S, busy))
    job.start()
    for second, gpm in ((1, "--gpm"), (3, "--no-gpm")):
        for offset in OFFSETS_S:
            time.sleep(max(0, start + second + offset - time.time()))
            path = folder / f"period-{period}-offset-{offset}{gpm[1:]}.gpd"
            recorders[path] = record(path, "-d", f"{RECORD_S}s", gpm)
    time.sleep(3)
    status = json.loads(subprocess.check_output(["gputui", "status", "--json"]))["gpus"][0]
    job.join()
    agreed, verdicts = True, set()
    for path, recorder in recorders.items():
        recorder.wait()
        first, last, gpu = read(path)
        true = 100 * sum(max(0, min(b, last) - max(a, first)) for a, b in busy) / (last - first)
        ours, memory = (gpu["metrics"][m]["mean"] for m in ("gpu_util_pct", "mem_util_pct"))
        agreed &= abs(ours - true) <= WITHIN_POINTS
        verdicts.add(gpu["verdict"])
        phase = (first - busy[0][0]) % 1
        print(
            f"{path.stem:34} at {phase:.2f}: {ours:.1f}% of {true:.1f}%, memory {memory:.1f}%,",
            end=" ",
        )
        print(gpu["verdict"])
    print(f"status: {status['metrics']['gpu_util_pct']}%, {status['verdict']}")
    if period <= 1:  # It looks for a second.
        agreed &= abs(status["metrics"]["gpu_util_pct"] - 100 * DUTY) <= WITHIN_POINTS
    return agreed and len(verdicts) == 1


def check_energy(path, counter):
    first, last, gpu = read(path)
    before, after = np.interp((first, last), *zip(*counter, strict=True))
    error = gpu["energy_wh"] / (after - before) - 1
    print(f"{path.stem}: {gpu['energy_wh']:.4f} Wh in {last - first:.0f} s, {error:+.2%}")
    return abs(error) <= ENERGY_WITHIN


def main(folder):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    pynvml.nvmlInit()
    gpu, counter = pynvml.nvmlDeviceGetHandleByIndex(0), []

    def read_counter():
        while True:
            counter.append((time.time(), pynvml.nvmlDeviceGetTotalEnergyConsumption(gpu) / 3.6e6))
            time.sleep(0.25)

    threading.Thread(target=read_counter, daemon=True).start()
    run_job(1.0, time.time() + 1, [])
    recorders = {}
    for interval in ("1s", "30s"):
        for gpm in ("--gpm", "--no-gpm"):
            path = folder / f"energy-{interval}{gpm[1:]}.gpd"
            recorders[path] = record(path, "-i", interval, "-d", f"{len(PERIODS_S) * JOB_S}s", gpm)
    results = [check_period(folder, period) for period in PERIODS_S]
    for path, recorder in recorders.items():
        recorder.wait()
        results.append(check_energy(path, counter))
    print("agrees" if all(results) else "DISAGREES")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
