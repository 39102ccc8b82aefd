"""A week at one sample a second, with changing PIDs, leaves memory flat.

    python -m tests.benchmarks.simulated_week [DAYS]

The sampler's own code runs on a simulated clock, GPU and process table, and writes a real file.
A second process reads its stream as a monitor does. It exits with 1 if either grows.
"""

import asyncio
import multiprocessing
import os
import random
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import psutil

from gputui.control.protocol import Options, Plan
from gputui.gpd import writer
from gputui.gpd.framing import Scanner
from gputui.model.catalogue import BUILT_IN
from gputui.model.labels import LabelMerger
from gputui.model.processes import Usage
from gputui.model.system import Gpu
from gputui.recording import recorder
from gputui.sampling import opening, poller, sampler
from gputui.sampling.clock import Clock
from gputui.sampling.stream import OutputStream, Pipe
from gputui.sources import processes
from gputui.sources.protocol import Discovery, SlowReading

DAY_S = 86400
ALLOWED_GROWTH_MIB = 3
dice = random.Random(0)
clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)


class Source:
    load_rate = 0

    """Four processes at a time, of which one is replaced every ten seconds."""

    gpus = (Gpu("GPU-0", 0),)

    def __init__(self):
        self._directory = processes.ProcessDirectory()

    def read(self):
        return {"GPU-0": {metric: dice.randrange(100) for metric in BUILT_IN.gpu}}

    def read_slow(self):
        newest = 5_000_000 + int(clock.now) // 10
        found = map(self._directory.identify, range(newest - 4, newest))
        return SlowReading({}, [Usage(one, "GPU-0", one.pid % 999, 25) for one in found])


class Process(SimpleNamespace):
    def __init__(self, pid):
        super().__init__(pid=pid, status=str, create_time=float, username=lambda: f"user{pid % 9}")

    def cmdline(self):
        return ["python", "train.py", f"--run={self.pid}"]


class WorkerPool:
    """No threads, since nothing here blocks."""

    def waiting_for(self, _):
        return 0

    def begin(self, jobs):
        for job in jobs:
            job()

    async def finish(self, *_):
        pass

    async def run(self, jobs, _):
        self.begin(jobs)


class Gauge:
    def __init__(self, name):
        self._name, self._process, self._mib = name, psutil.Process(), []
        self._cpu = time.process_time()

    def note_day(self, extra=""):
        self._mib.append(self._process.memory_info().rss / 2**20)
        before, self._cpu = self._cpu, time.process_time()
        cost = f"{(self._cpu - before) / DAY_S * 1e6:.0f} µs of CPU a sample"
        day = f"{self._name}, day {len(self._mib)}"
        print(f"{day}: {self._mib[-1]:.1f} MiB, {cost}{extra}", flush=True)

    def is_flat(self):
        return max(self._mib) - self._mib[0] <= ALLOWED_GROWTH_MIB


def monitor(reading, writing):
    from gputui.gpd.decoder import Decoder

    os.close(writing)
    decoder, scanner, gauge, days = Decoder(), Scanner(), Gauge("monitor"), 0
    timeline = decoder.timeline
    while data := os.read(reading, 2048):
        decoder.feed(scanner.feed(data))
        decoder.settle()
        timeline.trim(timeline.span.end - 3600)
        for metric in ("gpu_util_pct", "sm_active_pct", "mem_used_mib", "power_w"):
            timeline.values("GPU-0", metric)
        timeline.processes.at(timeline.span.end)
        if timeline.span.end - timeline.origin >= (days + 1) * DAY_S - 1:
            days += 1
            gauge.note_day(f", {len(timeline)} samples held")
    sys.exit(not gauge.is_flat())


async def record(path, pipe, days, gauge):
    reports = []
    disk = recorder.Recorder(
        Plan(str(path)), lambda latest: reports.__setitem__(slice(1), [latest])
    )
    output = OutputStream(pipe, streaming=True)

    def emit(item):
        disk.add(item)
        output.send(item)

    wall = Clock(lambda: 1_767_261_600 + clock.now, clock.monotonic)
    opened = opening.Opening(lambda _: Discovery([Source()]), Options())
    ticker, labels = sampler.Sampler(opened, wall, emit), LabelMerger(emit)
    await ticker.start()
    for second in range(1, days * DAY_S + 1):
        clock.now += 1
        await ticker.tick(1.0)
        if second % 60 == 0:
            labels.begin_phase(str(second), f"epoch {second // 60}", wall.now())
            pipe.drain(60)
        # Simulated time must not run ahead of the thread that writes.
        while not disk._queue.empty():
            time.sleep(0)
        if second % DAY_S == 0:
            gauge.note_day(f", file {reports[0].size / 2**20:.1f} MiB")
    disk.finish()
    while not reports[0].stopped:
        time.sleep(0.01)
    assert (reports[0].samples, reports[0].error) == (days * DAY_S, None)


def main(days=7):
    reading, writing = os.pipe()
    watching = multiprocessing.get_context("fork").Process(target=monitor, args=(reading, writing))
    watching.start()
    gauge, pipe = Gauge("recorder"), Pipe(writing)
    for module in (opening, sampler, poller, processes, recorder, writer):
        module.time = clock
    host = SimpleNamespace(read=lambda: {metric: dice.randrange(100) for metric in BUILT_IN.host})
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.multiple(opening, WorkerPool=WorkerPool, HostSource=lambda: host),
        patch.object(psutil, "Process", Process),
        patch.object(os, "fsync", lambda _: None),
    ):
        asyncio.run(record(Path(folder, "week.gpd"), pipe, int(days), gauge))
    pipe.drain(60)
    os.close(writing)
    watching.join()
    return watching.exitcode or not gauge.is_flat()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
