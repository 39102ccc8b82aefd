"""Five million kernels and copies: opening them on a 200x50 screen, zooming, and the commands.

python -m tests.benchmarks.many_kernels
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import tempfile
import time
from array import array
from pathlib import Path

import numpy as np

from gputui.gpd.encoder import Encoder
from gputui.model.annotations import Label
from gputui.model.kernels import NO_SIZE, Launches, Work
from tests.benchmarks.long_file import LEFT, PAGE_DOWN, PAGE_UP, step_seconds
from tests.support.shared import GPUTUI
from tests.support.terminal import Terminal
from tests.support.timelines import START, save, wandering_timeline
from tests.support.traces import GEMM, UPLOAD, ZERO

NAMES, SHAPES, STEP_LAUNCHES, BATCH = 300, 4, 2500, 20_000
STEPS = {
    "zoom": ["+"] * 21 + ["-"] * 21,
    "pan": ["0", "+", *[PAGE_UP, PAGE_DOWN] * 7],
    "cursor": ["0", "v", *[LEFT] * 14, "v"],
    "choose": ["0", *"}" * 8, *"{" * 7],
}


def write_trace(path, events):
    """A training step of 2,500 launches over and over, on four streams that overlap."""
    random = np.random.default_rng(0)
    template = "void at::native::kernel_{}<4, at::native::Functor<float>, {}>(int, float*)"
    operations = [UPLOAD] + [
        GEMM._replace(name=template.format(n, "T" * 150), grid=(n + shape, 1, 1), stream=n % 4)
        for n in range(NAMES)
        for shape in range(SHAPES)
    ]
    step = random.integers(1, len(operations), STEP_LAUNCHES)
    step[::50] = 0
    which = np.resize(step, events)
    lasted = random.lognormal(9.5, 1.2, len(operations))[which] * random.uniform(0.9, 1.1, events)
    starts = ZERO + (lasted * random.uniform(0.7, 1.3, events)).astype(np.int64).cumsum()
    sizes = np.where([it.work is Work.COPY for it in operations], 1 << 20, NO_SIZE)[which]
    columns = np.array([which, starts, starts + lasted.astype(np.int64), sizes])
    columns = columns[:, columns[2].argsort()]  # A tracer reports a launch when it ends.
    seconds = int(starts[-1] - ZERO) // 10**9 + 2
    timeline = wandering_timeline(seconds)
    for n, start in enumerate(starts[::STEP_LAUNCHES].tolist()[:-1]):
        timeline.add(Label("step", start / 1e9, int(starts[(n + 1) * STEP_LAUNCHES]) / 1e9))
    timeline.add(Label("train", START, START + seconds - 1))
    save(timeline, path)
    encoder, packing = Encoder(), 0.0
    with path.open("ab") as file:
        for at in range(0, events, BATCH):
            batch = (array("q", column[at : at + BATCH].tobytes()) for column in columns)
            before = time.process_time()
            encoder.add(Launches(operations, *batch))
            packing += time.process_time() - before
            file.write(encoder.take())
        file.write(encoder.finish())
    size = path.stat().st_size
    print(f"file: {seconds} s, {size / 1e6:.0f} MB, {size / events:.1f} bytes an event")
    print(f"packing: {packing / events * 1e6:.2f} us of CPU an event")


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def on_screen(path, env):
    started = time.monotonic()
    with Terminal([GPUTUI, path], (200, 50), env) as terminal:
        while b"copies in" not in terminal.output:
            assert time.monotonic() - started < 30, terminal.output[-2000:]
            terminal.read(0.005, draw=False)
        process = terminal.family()[0]
        opened = time.monotonic() - started, cpu_seconds(process)
        terminal.read(4, draw=False)
        steps = {name: [] for name in STEPS}
        for name, keys in STEPS.items():
            for key in keys:
                before = cpu_seconds(process)
                if taken := step_seconds(terminal, key):
                    steps[name].append((taken, cpu_seconds(process) - before))
        return opened, steps, peak_mb(process)


def time_command(*words):
    started = time.monotonic()
    process = subprocess.Popen([GPUTUI, *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def measure(path, env):
    opened, steps, memory = zip(*(on_screen(path, env) for _ in range(3)), strict=True)
    wall, cpu = map(statistics.median, zip(*opened, strict=True))
    print(f"screen: opens in {wall:.2f} s ({cpu:.2f} s of CPU), peak {max(memory):.0f} MB")
    for name in STEPS:
        taken = np.array([step for one in steps for step in one[name]]) * 1000
        (p50, p95, most), cpu = np.percentile(taken, (50, 95, 100), axis=0).T
        print(f"  {name:7} p50 {p50:.0f}, p95 {p95:.0f}, most {most:.0f} ms; CPU most {cpu[2]:.0f}")
    for words in (["kernels"], ["report"], ["export", "--format", "kernels"]):
        wall, cpu, memory = time_command(*words, path)
        print(f"{' '.join(words)}: {wall:.2f} s ({cpu:.2f} s of CPU), peak {memory:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=5_000_000)
    with tempfile.TemporaryDirectory() as home:
        # A process of its own, or every command would inherit this one's peak of memory.
        writer = multiprocessing.Process(
            target=write_trace, args=(Path(home, "trace.gpd"), parser.parse_args().events)
        )
        writer.start()
        writer.join()
        measure(Path(home, "trace.gpd"), dict.fromkeys(("XDG_CONFIG_HOME", "XDG_STATE_HOME"), home))


if __name__ == "__main__":
    main()
