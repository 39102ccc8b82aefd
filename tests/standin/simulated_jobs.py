"""Jobs for the simulated GPU, which need no framework: simulated_jobs.py NAME SECONDS [fixed].

The line that a user must change ends in `# cause`. The last line of output has the rate.
"""

import gc
import json
import multiprocessing
import os
import sys
import threading
import time

import gpu

NAME, SECONDS, FIXED = sys.argv[1], float(sys.argv[2]), "fixed" in sys.argv[3:]
STEP_S = 0.02


def train(sort=gpu.BF16, seconds=STEP_S):
    for _ in range(20):
        gpu.launch(seconds / 20, sort)


def healthy():
    return train


def healthy_with_logging():
    """The host is busy too, but behind the GPU's back."""

    def step():
        train(seconds=3 * STEP_S)
        json.dumps([str(number) for number in range(20_000)])
        gpu.synchronize()

    return step


def slow_line():
    def step():
        train()
        gpu.synchronize()
        if not FIXED:
            sorted(str(number) for number in range(300_000))  # cause

    return step


def waiting():
    """As for a disk or a server. It uses no CPU, so a loaded machine does not change it."""

    def step():
        train()
        gpu.synchronize()
        if not FIXED:
            time.sleep(3 * STEP_S)  # cause

    return step


def decode(index):
    total = 0
    for pixel in range(1000 if FIXED else 1_500_000):  # cause
        total += pixel * index  # cause
    return total


def slow_workers():
    pool = multiprocessing.get_context("fork").Pool(2)
    pending = [pool.apply_async(decode, [index]) for index in range(4)]

    def step():
        pending.append(pool.apply_async(decode, [pending.pop(0).get() % 7]))
        train()

    return step


def gil_thread():
    def tally():
        while True:
            sum(number * number for number in range(100_000))  # cause

    if not FIXED:
        threading.Thread(target=tally, name="metrics", daemon=True).start()
    return train


def garbage():
    records = [{"tokens": [index]} for index in range(200_000)]

    def step():
        train()
        records.append(records.pop())
        if not FIXED:
            gc.collect()  # cause

    return step


def sync_each():
    def step():
        for _ in range(1 if FIXED else 500):
            gpu.launch(0.000005, gpu.TINY)
            gpu.synchronize()  # cause
        train(seconds=STEP_S / 2)

    return step


def fp32():
    return lambda: train() if FIXED else train(gpu.FP32, 6 * STEP_S)  # cause


def hung(spins=False):
    began, lock = time.time(), threading.Lock()

    def step():
        train()
        if not FIXED and time.time() - began > SECONDS / 3:
            gpu.launch(spins * SECONDS * 2 / 3, gpu.SPIN)
            gpu.synchronize()  # cause
            lock.acquire()
            lock.acquire(timeout=max(0, began + SECONDS + 0.1 - time.time()))  # cause
            lock.release()

    return step


def hung_spinning():
    return hung(spins=True)


gpu.set_device(int(os.environ.get("LOCAL_RANK", 0)))
gpu.allocate(8000)
step = globals()[NAME]()
began, steps = time.time(), 0
while time.time() - began < SECONDS:
    step()
    steps += 1
    if steps % 10 == 0:
        gpu.synchronize()
gpu.synchronize()
rate = steps / (time.time() - began)
print(json.dumps({"job": NAME, "fixed": FIXED, "start": began, "end": time.time(), "rate": rate}))
