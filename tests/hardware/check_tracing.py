"""Checks `record --kernels` and `--ncu` on an NVIDIA GPU. It needs PyTorch, nvcc and ncu.

    python tests/hardware/check_tracing.py FOLDER [CHECK...]

It takes two minutes on an H100, prints a line for each check, and exits with 1 if one fails.
"""

import json
import os
import statistics
import subprocess
import sys
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from gputui.importers.loading import load
from gputui.model.kernels import Work

HERE = Path(__file__).resolve().parent
JOB = [sys.executable, str(HERE / "traced_job.py")]
PROGRAM = "./traced_program"
SAXPY, HORNER = "saxpy(int, float, float const*, float*)", "void horner<512, float>(float*)"
ROUNDS = 7


class Run:
    """A command, under `gputui record` if there are options."""

    def __init__(self, name, command, options=None):
        self.path = Path(f"{name}.gpd")
        if options is not None:
            command = ["gputui", "record", "--force", "-o", self.path, *options, "--", *command]
        with Path(f"{name}.log").open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self._process = subprocess.Popen(command, text=True, bufsize=1, **pipes)

    def order(self, task):
        self._process.stdin.write(f"{task}\n")

    def answer(self):
        return json.loads(self._process.stdout.readline())

    def ask(self, task):
        self.order(task)
        return self.answer()

    def finish(self):
        self.output = self._process.communicate(timeout=45)[0]
        self.status = self._process.returncode
        self.timeline = load(self.path).timeline if self.path.exists() else None
        return self

    def rows(self, work=Work.KERNEL):
        """Those of the sampled GPU."""
        return self.timeline.kernels.tracks[self.timeline.system.gpus[0].key, work].rows

    def names(self, work=Work.KERNEL):
        which, operations = self.rows(work).which, self.timeline.kernels.operations
        return np.array([operation.name for operation in operations], object)[which]

    def labels(self, name):
        found = [label for label in self.timeline.labels.values() if label.name == name]
        return sorted(found, key=lambda label: label.start)

    @property
    def dropped(self):
        return sum(it.events for it in self.timeline.kernels.dropped)


def traced(name, *command, options=()):
    return Run(name, command, ["--kernels", *options]).finish()


def compare_speeds(runs, task):
    """The runs take turns, so that heat and other drift fall on all alike."""
    times = {name: [] for name in runs}
    for turn in range(ROUNDS + 1):
        for name in list(runs)[:: -1 if turn % 2 else 1]:
            times[name].append(runs[name].ask(task))
    medians = {name: statistics.median(found[1:]) for name, found in times.items()}
    costs = {name: median / medians["plain"] - 1 for name, median in medians.items()}
    told = ", ".join(
        f"{name} {medians[name] * 1e6:.2f} us ({costs[name]:+.1%}, "
        f"{min(found[1:]) * 1e6:.2f} to {max(found[1:]) * 1e6:.2f})"
        for name, found in times.items()
    )
    return costs["traced"], told


def start_jobs(name, command):
    ways = {"plain": None, "traced": ["--kernels"], "paused": ["--trace-paused"]}
    return {way: Run(f"{name}-{way}", command, options) for way, options in ways.items()}


def large(jobs):
    cost, told = compare_speeds(jobs, "large")
    return cost < 0.03, told


def tiny(jobs):
    cost, told = compare_speeds(jobs, "tiny")
    return cost < 0.25, told


def tiny_in_c(_):
    """Empty kernels from C are the worst case, for which there is no target."""
    runs = start_jobs("c", [PROGRAM, "serve"])
    _, told = compare_speeds(runs, "go")
    counted = len([run.finish() for run in runs.values()][1].rows().starts)
    return counted == (ROUNDS + 1) * 100_000, f"{told}; {counted} traced"


def agreement(jobs):
    run = jobs["traced"]
    for job in run, jobs["plain"]:
        job.order("build_model")
    run.answer(), jobs["plain"].answer()
    counts, totals = jobs["plain"].ask("profile")
    Path("pytorch-profile.json").write_text(json.dumps({"counts": counts, "ns": totals}))
    run.ask("train")
    (label,), rows = run.finish().labels("train"), run.rows()
    # Labels are rounded to a millisecond, and the GPU rests for longer on both sides.
    inside = rows.starts / 1e9 > label.start - 0.01
    ours, total = Counter(run.names()[inside]), (rows.ends - rows.starts)[inside].sum()
    error = total / sum(totals.values()) - 1
    return sorted(ours.values()) == sorted(counts.values()) and abs(error) < 0.03, (
        f"{ours.total()} kernels against {sum(counts.values())}, {len(ours.keys() & counts)} of "
        f"{len(counts)} names the same, {total / 1e6:.2f} ms ({error:+.2%}), {run.dropped} dropped"
    )


def alignment(run):
    run.ask("bursts")
    return line_up(run.finish().timeline, run.labels("nvtx burst"))


def line_up(timeline, ranges):
    """The ranges test the clock. The driver's SM activity comes late, which is measured here."""
    key, times = timeline.system.gpus[0].key, timeline.times
    track = timeline.kernels.tracks[key, Work.KERNEL]
    near = (times[1:] > ranges[0].start - 0.5) & (times[1:] < ranges[-1].end + 0.5)
    sampled = timeline.values(key, "sm_active_pct")[1:][near]

    def fit(lag_ms):
        busy = np.diff(track.busy_until((times * 1e9).astype(np.int64) - lag_ms * 10**6))
        return np.corrcoef((busy / np.diff(times))[near], sampled)[0, 1]

    lag = max(range(-500, 500, 5), key=fit)
    starts, ends = track.rows.starts / 1e9, track.rows.ends / 1e9
    margins = []
    for it in ranges:
        inside = (starts > it.start - 0.1) & (starts < it.end + 0.1)
        margins += starts[inside].min() - it.start, it.end - ends[inside].max()
    return fit(lag) > 0.99 and 0 <= lag < 250 and all(0 <= it < 0.002 for it in margins), (
        f"SM activity follows {lag} ms late with correlation {fit(lag):.4f} ({fit(0):.4f} with no "
        f"lag) over {near.sum()} samples; kernels are {np.round(margins, 6) * 1e6} us inside ranges"
    )


def binary():
    run = traced("binary", "sh", "-c", f"{PROGRAM} compute; {PROGRAM} reset")
    kernels, copies = Counter(run.names()), Counter(run.names(Work.COPY))
    shapes = {(it.grid, it.block) for it in run.timeline.kernels.operations if it.name == HORNER}
    return (
        (run.status, run.output, kernels) == (3, "0.5\n0.5\n", {SAXPY: 8, HORNER: 6})
        and copies == {"Memcpy HtoD": 2, "Memset": 2, "Memcpy DtoH": 2}
        and sorted(run.rows(Work.COPY).sizes) == [4, 4, *[1 << 26] * 4]
        and shapes == {((64, 32, 1), (128, 1, 1))}
        and len(run.labels("axpy")) == len(run.labels("before CUDA")) == 2
    ), f"{kernels}, {copies}, status {run.status}"


def counted(name, expected, *words, status=3, options=()):
    run = traced(name, PROGRAM, *words, options=options)
    found = len(run.rows().starts)
    return (found, run.status) == (expected, status), (
        f"{found} of {expected} kernels, {run.dropped} dropped, status {run.status}"
    )


def unfinished():
    run = traced("unfinished", PROGRAM, "unfinished", "10")
    found = len(run.rows().starts)
    return (found + run.dropped, run.status) == (11, 3), f"{found} kernels, {run.dropped} dropped"


def children():
    run = traced("children", *JOB, "children")
    operations = run.timeline.kernels.operations
    found = Counter(operations[it].pid for it in run.rows().which if "cos" in operations[it].name)
    return list(found.values()) == [100, 100], f"kernels by process {dict(found)}"


def switches():
    run = Run("switches", JOB, ["--trace-paused"])
    run.ask("switches")
    found = len(run.finish().rows().starts)
    return (found, run.dropped) == (300, 0), f"{found} of 300 kernels, {run.dropped} dropped"


def own_profiler():
    run = Run("own-profiler", JOB, ["--kernels"])
    run.ask("build_model")
    found = sum(run.ask("profile")[0].values())
    run.ask("train")
    events = [it.text for it in run.finish().timeline.events if it.kind == "tracer"]
    is_told = any("profiler of its own" in text for text in events)
    return found and is_told and not run.status, f"it saw {found} kernels; {events}"


def paused_profiler():
    """With tracing off, the program's own profiler misses nothing: both runs count the same."""
    runs = [Run("paused-profiler", JOB, ["--trace-paused"]), Run("plain-profiler", JOB)]
    for run in runs:
        run.order("build_model"), run.order("profile")
    found = [sum((run.answer() or run.answer())[0].values()) for run in runs]
    return found[0] == found[1] and not runs[0].finish().status, f"{found} kernels"


def ncu():
    """One after the other, since ncu takes a lock for the whole machine."""
    passed, told = True, []
    for options, expected in (
        ([], [4, 3]),
        (["--ncu-kernel", "horner.*float", "--ncu-count", "2"], [0, 2]),
        (["--ncu-skip", "3", "--ncu-replay", "application"], [1, 3]),
    ):
        status = 0 if options else 3  # After a failure, ncu replays no further.
        command = ["sh", "-c", f"{PROGRAM} compute; exit {status}"]
        run = Run(f"ncu-{len(told)}", command, ["--ncu", *options]).finish()
        found, gpu = run.timeline.kernels.counters, run.timeline.system.gpus[0].key
        counts = [sum(name in it.operation.name for it in found) for name in ("saxpy", "horner")]
        passed &= (run.status, counts, set(run.output.split())) == (status, expected, {"0.5"})
        passed &= all(it.operation.gpu == gpu and it.values["occupancy_pct"] for it in found)
        told.append(f"{counts} of {expected}, status {run.status}")
    return passed, "; ".join(told)


ALONE = {check.__name__: check for check in (large, tiny, tiny_in_c, agreement)}
TOGETHER = {
    **{it.__name__: it for it in (binary, unfinished, children, switches)},
    **{it.__name__: it for it in (own_profiler, paused_profiler, ncu)},
    "threads": lambda: counted("threads", 80_000, "threads", "10000"),
    "graph": lambda: counted("graph", 1_000_000, "graph", "2000"),
    "crash": lambda: counted("crash", 1000, "crash", "1000", status=-11),
    "range": lambda: counted("range", 4, "compute", options=["--trace-label", "axpy"]),
}


def judge(name, check, *arguments):
    try:
        passed, told = check(*arguments)
    except Exception:
        passed, told = False, traceback.format_exc(-2)
    print(f"{'pass' if passed else 'FAIL'} {name}: {told}\n", end="", flush=True)
    return bool(passed)


def main(chosen):
    chosen = chosen or [*ALONE, "alignment", *TOGETHER]
    jobs = start_jobs("job", JOB) if ALONE.keys() & set(chosen) else {}
    bursts = "alignment" in chosen and Run("bursts", JOB, ["--kernels", "-i", "100ms"])
    if not Path(PROGRAM).exists():
        source = HERE / "traced_program.cu"
        subprocess.run(["nvcc", "-arch=native", source, "-ldl", "-o", PROGRAM], check=True)
    results = []
    if bursts:  # This also waits until it has started, which must not disturb the others.
        results.append(judge("start", lambda: (bursts.ask("large"), "PyTorch runs")))
    results += [judge(name, check, jobs) for name, check in ALONE.items() if name in chosen]
    if bursts:
        results.append(judge("alignment", alignment, bursts))
    names = [name for name in TOGETHER if name in chosen]
    with ThreadPoolExecutor(len(TOGETHER)) as pool:
        results += pool.map(judge, names, map(TOGETHER.get, names))
    return 0 if all(results) else 1


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    os.chdir(sys.argv[1])
    sys.exit(main(sys.argv[2:]))
