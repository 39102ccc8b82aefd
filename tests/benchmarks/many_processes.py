"""What following and storing a job's processes costs, on the real /proc.

It starts them, and ends them. The large job replaces ten of its processes in each round, and
since its processes only sleep, each gets a new CPU figure in every round before it is stored.
"""

import argparse
import gc
import random
import statistics
import subprocess
import sys
import time
import tracemalloc

import psutil

from gputui.gpd.frames.jobs import JobPacker
from gputui.model.jobs import JobSnapshot
from gputui.model.processes import Process
from gputui.sampling.sampler import JOBS_EVERY_S
from gputui.sources.jobs import JobTracker

WARM_UP_ROUNDS = 6
JOB = """
import subprocess, sys
start = lambda: subprocess.Popen(["sleep", "600"])
children = [start() for _ in range(int(sys.argv[1]) - 1)]
def end(count):
    for child in [children.pop(0) for _ in range(count)]:
        child.kill()
        child.wait()
print(flush=True)
for line in sys.stdin:
    end(int(line))
    children += [start() for _ in range(int(line))]
    print(flush=True)
end(len(children))
"""


def measure(size, replaced, rounds, pause):
    command, pipe = [sys.executable, "-c", JOB, str(size)], subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, text=True, start_new_session=True
    ) as job:
        job.stdout.readline()
        root = Process(job.pid, started=psutil.Process(job.pid).create_time())
        now, dice, costs, small, packed = 0.0, random.Random(0), [], 0, 0
        tracker, loose, dense = JobTracker(lambda: now), JobPacker(), JobPacker()

        def one_round():
            nonlocal now, small, packed
            now += 2
            print(replaced, file=job.stdin, flush=True)
            job.stdout.readline()
            start = time.process_time()
            found = tracker.read([root])
            read = time.process_time() - start
            moved = tuple(it._replace(cpu_pct=dice.randrange(100)) for it in found)
            start = time.process_time()
            small += len(loose.add(JobSnapshot(now, moved)) + loose.flush())
            costs.append((read, time.process_time() - start))
            packed += len(dense.add(JobSnapshot(now, moved)))
            return len(found)

        for _ in range(rounds):
            time.sleep(pause)
            followed = one_round()
        packed += len(dense.flush())
        first, later = costs[0][0], costs[WARM_UP_ROUNDS:]
        read, store = (1000 * statistics.mean(it) for it in zip(*later, strict=True))
        print(
            f"{followed} processes, {replaced} new a round: the first round {1000 * first:.0f} ms; "
            f"then {read:.2f} ms to read and {store:.2f} ms to encode, every {JOBS_EVERY_S:.0f} s; "
            f"{small / now:.0f} bytes a second as written, {packed / now:.0f} once packed"
        )
        tracemalloc.start()
        held = []
        for _ in range(3):
            for _ in range(60):
                one_round()
            dense.flush()
            costs.clear()
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0] >> 10)
        tracemalloc.stop()
        print(f"  KiB held after each 60 more rounds: {held}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=62)
    parser.add_argument("--pause", type=float, default=0.1, help="seconds; 2 is real time")
    args = parser.parse_args()
    for size, replaced in ((5, 0), (500, 10)):
        measure(size, replaced, args.rounds, args.pause)


if __name__ == "__main__":
    main()
