"""What gputui costs beside its peers, each in turn in a 200x50 terminal at 1 Hz.

python -m tests.benchmarks.cost [--real] [PART...]

Peers that are not on the PATH are left out: nvitop, nvtop 3.2 or later, and nvidia-smi.
"""

import argparse
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import gputui
from tests.benchmarks import long_file, slow_link
from tests.support.shared import GPUTUI, standin_variables
from tests.support.terminal import Terminal

SIZE = 200, 50
WATTS = re.compile(rb"/ ?\d+(?: |\x1b\[\d+G)?W")
"""A painter that sends only what has changed moves past the blank."""
MONITORS = {
    "gputui": ([GPUTUI], WATTS),
    "nvitop": (["nvitop", "-m", "full", "--interval", "1"], WATTS),
    "nvtop": (["nvtop", "--delay", "10"], WATTS),
}
"""Each one's command, and what its first real readings look like."""
RECORDERS = {
    "gputui": ([GPUTUI, "record", "--force", "-o", "cost.gpd"], re.compile(rb"[1-9] sample")),
    "dmon": (["nvidia-smi", "dmon", "-s", "pucmt"], re.compile(rb"\n +\d+ +\d")),
}
FIGURES = (
    "CPU, % of a core",
    "first readings, s",
    "memory (PSS), MiB",
    "after ?, MiB",
    "output, kB/s",
)


def cpu_seconds(processes):
    """From the scheduler's nanoseconds: clock ticks are too coarse for a hundredth of a core."""
    files = (path for it in processes for path in Path(f"/proc/{it.pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in files) / 1e9


def pss_mib(processes):
    return sum(process.memory_full_info().pss for process in processes) / 2**20


def measure(command, sign, env, args):
    started = time.monotonic()
    with Terminal(command, SIZE, env, args.home) as terminal:
        while not sign.search(terminal.output):
            if terminal.process.poll() is not None or time.monotonic() > started + 10:
                print(f"{command[0]} gave no readings: {terminal.output[-200:]}")
                return (np.nan,) * len(FIGURES)
            terminal.read(0.005, draw=False)
        first = time.monotonic() - started
        terminal.read(args.settle, draw=False)
        family = terminal.family()
        cpu, sent = cpu_seconds(family), len(terminal.output)
        terminal.read(args.seconds, draw=False)
        cpu, sent = cpu_seconds(family) - cpu, len(terminal.output) - sent
        if terminal.process.poll() is not None:
            print(f"{command[0]} ended early: {terminal.output[-200:]}")
            return (np.nan,) * len(FIGURES)
        mib = pss_mib(family)
        terminal.type("?")  # gputui loads Textual for its first dialog.
        terminal.read(1.5, draw=False)
        with_help = pss_mib(family)
    return 100 * cpu / args.seconds, first, mib, with_help, sent / args.seconds / 1000


def environment(args, gpus, pids=()):
    own = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_STATE_HOME", "GPUTUI_RUNTIME_DIR"), args.home)
    if args.real:
        return own
    if pids:  # In a container, gputui would doubt PIDs that have no GPU open.
        return own | standin_variables(gpus, pids=pids) | {"GPUTUI_PROCFS": "/proc"}
    return own | standin_variables(gpus)


def compare(title, programs, gpus, args, pids=()):
    results = {name: [] for name, (command, _) in programs.items() if shutil.which(command[0])}
    for _ in range(args.runs):
        for name, runs in results.items():
            runs.append(measure(*programs[name], environment(args, gpus, pids), args))
    own, *peers = results
    driver = "this machine's GPUs" if args.real else f"{gpus} on the stand-in"
    print(f"\n{title}, {driver}, median of {args.runs}")
    print(f"{'':20}{own:>8}" + "".join(f"{peer:>9}{'ratio':>7}" for peer in peers))
    for place, figure in enumerate(FIGURES):
        ours, *theirs = (statistics.median(run[place] for run in runs) for runs in results.values())
        others = "".join(f"{it:9.2f}{ours / it if it else np.inf:7.2f}" for it in theirs)
        print(f"{figure:20}{ours:8.2f}{others}", flush=True)


def monitors(args):
    for gpus in args.gpus[: 1 if args.real else None]:
        compare("Monitor", MONITORS, gpus, args)


def crowded(args):
    """Each of 8 stand-in GPUs has 8 processes, and each of those is a job of its own."""
    if args.real:
        return
    with ExitStack() as stack:
        pids = []
        for number in range(64):
            process = subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True)
            pids.append(f"{stack.enter_context(process).pid}@{number % 8}")
        compare("Monitor with 64 processes", MONITORS, 8, args, pids)


def recorders(args):
    compare("Recorder", RECORDERS, 1, args)


def ticks(args):
    """Against a grid that begins at the first sample, so that drift would show as error."""
    path = Path(args.home, "ticks.gpd")
    command = [GPUTUI, "record", "-o", path, "-i", "100ms", "-d", str(args.seconds)]
    with Terminal(command, SIZE, environment(args, 8)) as terminal:
        while terminal.process.poll() is None:
            terminal.read(0.5, draw=False)
        if terminal.process.returncode:
            raise subprocess.CalledProcessError(terminal.process.returncode, command)
    elapsed = gputui.open(path).elapsed_s
    errors = 1000 * (elapsed - np.round(elapsed / 0.1) * 0.1)
    first, *_, last = (np.median(part) for part in np.array_split(errors, 5))
    print(
        f"\nTicks at 100 ms: {len(elapsed)} of {round(elapsed[-1] / 0.1) + 1}, "
        f"error p99 {np.percentile(abs(errors), 99):.1f} ms, drift {last - first:+.1f} ms"
    )


def memory(args):
    """At ten times the speed, so that the default history of 3,600 samples fills three times."""
    command = [GPUTUI, "-i", "100ms", "--history", "6m"]
    print("\nMemory (PSS) of the monitor, 8 GPUs")
    with Terminal(command, SIZE, environment(args, 8), args.home) as terminal:
        for step in range(1, 7):
            for _ in range(180):
                terminal.read(1, draw=False)
                terminal.output = b""
            print(
                f"after {1800 * step:6,} samples: {pss_mib(terminal.family()):.1f} MiB", flush=True
            )


def link(args):
    print()
    slow_link.measure(environment(args, 8))


def ten_days(_):
    print()
    long_file.measure(hours=240)


PARTS = {it.__name__: it for it in (monitors, crowded, recorders, ticks, memory, link, ten_days)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--gpus", type=int, nargs="+", default=[8, 1], help="of the stand-in")
    parser.add_argument("--real", action="store_true", help="use this machine's GPUs")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--settle", type=float, default=15)
    parser.add_argument("--seconds", type=float, default=30)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as args.home:
        for name in args.parts or PARTS:
            PARTS[name](args)


if __name__ == "__main__":
    main()
