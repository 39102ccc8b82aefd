"""`gputui label` returns in under 100 ms, and `gputui.label` and `log` cost under 100 µs.

    python -m tests.benchmarks.label_cost

It exits with 1 if a median of CPU time is over its limit.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gputui

GPUTUI = str(Path(sys.executable).with_name("gputui"))
RUNS, BLOCKS = 40, 2000


def report(name, unit, limit, **clocks):
    figures = []
    for clock, values in clocks.items():
        twentieths = statistics.quantiles(values, n=20)
        figures.append(f"{clock} median {twentieths[9]:.0f} {unit}, p95 {twentieths[18]:.0f}")
    print(f"{name}: {'; '.join(figures)} (limit {limit})")
    return statistics.median(clocks["CPU"]) < limit


def time_command():
    def cpu_of_children():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    wall, cpu = [], []
    for run in range(RUNS):
        before = time.perf_counter(), cpu_of_children()
        subprocess.run([GPUTUI, "label", f"epoch {run}"], check=True)
        wall.append((time.perf_counter() - before[0]) * 1e3)
        cpu.append((cpu_of_children() - before[1]) * 1e3)
    return report("gputui label", "ms", 100, wall=wall, CPU=cpu)


def time_blocks(name, pause):
    """A pause lets the caches cool and the sampler sleep, as a training step does."""
    wall, cpu = [], []
    for _ in range(BLOCKS):
        before = time.thread_time(), time.perf_counter()
        with gputui.label("step"):
            pass
        after = time.perf_counter(), time.thread_time()
        wall.append((after[0] - before[1]) * 1e6)
        cpu.append((after[1] - before[0]) * 1e6)
        if pause:
            time.sleep(pause)
    return report(f"gputui.label, {name}", "µs", 100, wall=wall, CPU=cpu)


def time_logs(name, pause):
    wall, cpu = [], []
    for step in range(BLOCKS):
        before = time.thread_time(), time.perf_counter()
        gputui.log(loss=1 / (step + 1), tokens=4096)
        after = time.perf_counter(), time.thread_time()
        wall.append((after[0] - before[1]) * 1e6)
        cpu.append((after[1] - before[0]) * 1e6)
        if pause:
            time.sleep(pause)
    return report(f"gputui.log, {name}", "µs", 100, wall=wall, CPU=cpu)


def main():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.environ["GPUTUI_RUNTIME_DIR"] = folder
        os.environ.pop("GPUTUI_RECORDER", None)
        # An installed package has its bytecode, which a checkout may lack.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = f"{folder}/bytecode"
        subprocess.run([GPUTUI, "label", "warm"], stderr=subprocess.DEVNULL)
        time.sleep(2)
        results = [time_blocks("no recorder", 0.002), time_logs("no recorder", 0.002)]
        with gputui.record(path := Path(folder, "run.gpd")):
            results += [time_blocks("in a recording", 0.002), time_blocks("in a tight loop", 0)]
            results += [time_logs("in a recording", 0.002), time_logs("in a tight loop", 0)]
            del os.environ["GPUTUI_RECORDER"]
            results += [time_blocks("beside a recorder", 0.002), time_command()]
        arrived, sent = len(gputui.open(path).labels), 3 * BLOCKS + RUNS
    print(f"{arrived} of {sent} labels are in the file")
    return not (all(results) and arrived == sent)


if __name__ == "__main__":
    sys.exit(main())
