"""What sampling stacks costs: `python -m tests.benchmarks.stacks_cost [ROUNDS]`.

It needs root, or kernel.yama.ptrace_scope=0.
"""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from gputui.control.protocol import Options, Plan
from gputui.live.feed import Feed
from gputui.live.recording import sample_once
from gputui.sources.stacks import pyspy
from tests.support.shared import standin_variables

COUNTING = """
import sys, threading, time
steps = 0
def work(depth):
    return work(depth - 1) if depth else sum(range(20_000))
def answer():
    for _ in sys.stdin:
        print(steps, time.monotonic(), time.process_time(), flush=True)
threading.Thread(target=answer, daemon=True).start()
while True:
    work(40)
    steps += 1
"""
WAITING = """
import os, time
def wait(depth):
    return wait(depth - 1) if depth else time.sleep(600)
for _ in range(8):
    if not os.fork():
        break
wait(40)
"""
_ROUND_S = 3.0


@contextmanager
def started(program, count=1):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}
    jobs = [subprocess.Popen([sys.executable, "-c", program], **options) for _ in range(count)]
    try:
        os.environ.update(standin_variables(count, pids=[job.pid for job in jobs]))
        yield jobs
    finally:
        for job in jobs:
            os.killpg(job.pid, signal.SIGKILL)
            job.communicate()


def cpu_s(process):
    return sum(process.cpu_times()[:4])


def compare_commands(job):
    me, looks, lost = psutil.Process(), 200, 0
    before = cpu_s(me)
    for _ in range(looks):
        try:
            pyspy.dump(job.pid)
        except pyspy.Unreadable:
            lost += 1
    print(f"dump: {1000 * (cpu_s(me) - before) / looks:.1f} ms of CPU a sample, {lost} torn")
    before, words = cpu_s(me), ["-f", "raw", "-o", os.devnull, "-r", "50", "-d", "1", "--idle"]
    for _ in range(looks // 50):
        command = [pyspy.program(), "record", *words, "--nonblocking", "--pid", str(job.pid)]
        subprocess.run(command, capture_output=True, check=True)
    print(f"record, in runs of 1 s: {1000 * (cpu_s(me) - before) / looks:.1f} ms of CPU a sample")


def slowdown(job, rounds):
    def progress():
        job.stdin.write(b"\n")
        job.stdin.flush()
        return [float(word) for word in job.stdout.readline().split()]

    def speeds(seconds):
        feed.sampler.take_stacks(job.pid, seconds)
        live.receive_until(lambda: False, 0.7)
        first = progress()
        live.receive_until(lambda: False, _ROUND_S)
        steps, wall, cpu = (b - a for a, b in zip(first, progress(), strict=True))
        return steps / wall, steps / cpu

    with closing(Feed(Options(0.2))) as feed:
        live = sample_once(feed)
        pairs = [(speeds(0), speeds(60)) for _ in range(rounds)]
    taken = len(list(live.timeline.stacks.samples(*live.timeline.span))) / rounds / (_ROUND_S + 0.7)
    for place, clock in enumerate(("wall", "CPU")):
        changes = [100 * (watched[place] / alone[place] - 1) for alone, watched in pairs]
        mean, error = statistics.mean(changes), 2 * statistics.stdev(changes) / rounds**0.5
        median = statistics.median(changes)
        print(f"job's speed by {clock} time: {mean:+.1f}% ± {error:.1f}, median {median:+.1f}%")
    print(f"at {taken:.0f} samples a second")


def many_ranks(jobs, seconds=10):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.gpd")
        with closing(Feed(Options(0.2))) as feed:
            live, sampler = sample_once(feed), psutil.Process(feed.sampler.pid)
            feed.sampler.record(Plan(str(path), 0.2))
            before, start = cpu_s(sampler), time.time()
            for job in jobs:
                feed.sampler.take_stacks(job.pid, seconds)
            live.receive_until(lambda: False, seconds)
            cores, memory = (cpu_s(sampler) - before) / seconds, sampler.memory_info().rss
        size = path.stat().st_size
    counts = Counter(it.pid for it in live.timeline.stacks.samples(start, start + seconds))
    ranks = [counts.pop(job.pid, 0) for job in jobs]
    print(
        f"{len(jobs)} ranks of 8 workers for {seconds} s: {cores:.2f} cores, {memory >> 20} MiB, "
        f"a file of {size // 1000} kB; samples of each rank {ranks}, of workers {counts.total()}"
    )


if __name__ == "__main__":
    print(f"{os.cpu_count()} cores, {psutil.cpu_percent(1):.0f}% busy beforehand")
    with started(COUNTING) as (counting,):
        compare_commands(counting)
        slowdown(counting, int(sys.argv[1]) if sys.argv[1:] else 10)
    for count in 1, 8:
        with started(WAITING, count) as waiting:
            many_ranks(waiting)
