"""What the monitor costs beside nvitop, each in turn in a 200x50 terminal at 1 Hz.

python -m tests.benchmarks.monitor_cost [--gpus 8] [--real]     (needs `pip install nvitop`)
"""

import argparse
import re
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.shared import GPUTUI, standin_variables
from tests.support.terminal import Terminal

COMMANDS = {
    "gputui": [shutil.which("gputui") or GPUTUI],
    "nvitop": ["nvitop", "-m", "full", "--interval", "1"],
}
POWER_LIMIT = re.compile(rb"/ ?\d+ ?W")
FIGURES = ("CPU, % of a core", "first readings, s", "memory (PSS), MiB", "output, kB/s")


def cpu_seconds(processes):
    """From the scheduler's nanoseconds: clock ticks are too coarse for a hundredth of a core."""
    files = (path for it in processes for path in Path(f"/proc/{it.pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in files) / 1e9


def measure(command, env, settle, seconds):
    started = time.monotonic()
    with Terminal(command, (200, 50), env) as terminal:
        while not POWER_LIMIT.search(terminal.output) and terminal.process.poll() is None:
            terminal.read(0.005, draw=False)
        first = time.monotonic() - started
        terminal.read(settle, draw=False)
        family = terminal.family()
        cpu, sent = cpu_seconds(family), len(terminal.output)
        terminal.read(seconds, draw=False)
        cpu, sent = cpu_seconds(family) - cpu, len(terminal.output) - sent
        memory = sum(process.memory_full_info().pss for process in family)
    return 100 * cpu / seconds, first, memory / 2**20, sent / seconds / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", type=int, default=8, help="of the stand-in driver")
    parser.add_argument("--real", action="store_true", help="use this machine's GPUs")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--settle", type=float, default=30)
    parser.add_argument("--seconds", type=float, default=30)
    args = parser.parse_args()
    results = {name: [] for name in COMMANDS}
    with tempfile.TemporaryDirectory() as home:
        env = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_STATE_HOME", "GPUTUI_RUNTIME_DIR"), home)
        for _ in range(args.runs):
            for name, command in COMMANDS.items():
                driver = {} if args.real else standin_variables(args.gpus)
                results[name].append(measure(command, env | driver, args.settle, args.seconds))
    print(f"{'median of ' + str(args.runs):20}{'gputui':>8}{'nvitop':>8}{'ratio':>8}")
    for place, figure in enumerate(FIGURES):
        ours, theirs = (statistics.median(run[place] for run in runs) for runs in results.values())
        print(f"{figure:20}{ours:8.2f}{theirs:8.2f}{ours / theirs:8.2f}")


if __name__ == "__main__":
    main()
