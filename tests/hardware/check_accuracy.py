"""Checks the installed gputui against nvidia-smi, on an H100 with PyTorch.

    python tests/hardware/check_accuracy.py FOLDER [WORKLOAD.py]

It takes two minutes, leaves its recordings in FOLDER, and exits with 1 on a disagreement.
"""

import csv
import json
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import numpy as np

import gputui

# For each metric: nvidia-smi's name, and by how much the means over a phase may differ.
CLASSIC = {
    "mem_used_mib": ("memory.used", 400),  # The leak adds 512 MiB at a time.
    "power_w": ("power.draw", 7),
    "temp_c": ("temperature.gpu", 1),
    "gpu_util_pct": ("utilization.gpu", 3),
}
ACTIVITY = ("sm_active_pct", "tensor_active_pct", "dram_bw_pct")
# Read from GPM on another H100, with no gputui code.
REFERENCE = {
    "idle": (0, 0, 0),
    "one-thread-spin": (0.8, 0, 0),
    "bf16-matmul": (96, 94, 24),
    "fp32-matmul": (96, 0, 4),
    "memory-copy": (99, 0, 90),
    "cpu-starved": (15, 15, 5),
    "host-to-device": (0, 0, 1),
    "tiny-kernels": (0, 0, 0),
    "memory-leak": (0.6, 0.5, 0),
}
SETTLE_S = 1.5
MAX_BYTES_A_VALUE = 1.5


def run_workload(folder, workload):
    shutil.copy(workload, folder / "workload.py")
    fields = ",".join(["timestamp", *(name for name, _ in CLASSIC.values())])
    query = ["nvidia-smi", "-i", "0", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    job = ["python", "workload.py", "phases.json", "10"]
    for name, interval in (("fine.gpd", "250ms"), ("default.gpd", "1s")):
        job = ["gputui", "record", "--force", "--gpus", "0", "-i", interval, "-o", name, "--", *job]
    with (folder / "nvidia-smi.csv").open("w") as log:
        logger = subprocess.Popen([*query, "-lms", "250"], stdout=log)
        try:
            subprocess.run(job, cwd=folder, check=True)
        finally:
            logger.terminate()
            logger.wait()


def read_log(path):
    rows = [row for row in csv.reader(path.read_text().splitlines()) if len(row) > len(CLASSIC)]
    times = [datetime.fromisoformat(row[0].replace("/", "-")).timestamp() for row in rows]
    return np.array(times), np.array([row[1:] for row in rows], float).T


def phase_mean(times, values, phase):
    return np.nanmean(values[(times > phase["start"] + SETTLE_S) & (times < phase["end"])])


def compare(folder):
    recording = gputui.open(folder / "fine.gpd")
    times = recording.time.astype(np.int64) / 1000
    log_times, log_columns = read_log(folder / "nvidia-smi.csv")
    agreed = True
    print(f"{recording.gpus[0].name}: gputui / reference")
    print(f"{'':16}" + "".join(f"{metric:>20}" for metric in (*CLASSIC, *ACTIVITY)))
    for phase in json.loads((folder / "phases.json").read_text()):
        expected = [
            (metric, phase_mean(log_times, column, phase), tolerance)
            for (metric, (_, tolerance)), column in zip(CLASSIC.items(), log_columns, strict=True)
        ]
        for metric, value in zip(ACTIVITY, REFERENCE[phase["phase"]], strict=True):
            expected.append((metric, value, 4 if value > 1 else 0.7))
        line = f"{phase['phase']:16}"
        for metric, value, tolerance in expected:
            ours = phase_mean(times, recording.column(metric), phase)
            agrees = bool(abs(ours - value) <= tolerance)
            agreed &= agrees
            line += f"{ours:.1f} / {value:.1f}{'' if agrees else ' !'}".rjust(20)
        print(line)
    return agreed


def check_size(path):
    table = gputui.open(path).to_pandas().drop(columns=["time", "elapsed_s", "gpu", "label"])
    values = int(table.count().sum())
    cost = path.stat().st_size / values
    print(f"{path.name}: {path.stat().st_size} bytes, {values} values, {cost:.2f} bytes a value")
    return cost <= MAX_BYTES_A_VALUE


def main(folder, workload=None):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    run_workload(folder, workload or Path(__file__).with_name("workload.py"))
    results = [compare(folder), check_size(folder / "fine.gpd"), check_size(folder / "default.gpd")]
    print("agrees" if all(results) else "DISAGREES")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
