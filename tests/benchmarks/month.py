"""A month of 8 GPUs in hourly parts: the first frame, an hour's report, usage, and a rotation.

    python -m tests.benchmarks.month FOLDER

The month and its index are made in FOLDER once, which takes some minutes, and are kept there.
Each figure is the median of three. It exits with 1 if one misses its target.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

from gputui.gpd.files import existing_parts, part_path
from gputui.gpd.writer import Writer
from gputui.importers.loading import load
from gputui.model.blocks import all_columns
from gputui.model.samples import Sample
from gputui.units import format_iso
from tests.benchmarks.long_file import step_seconds
from tests.benchmarks.simulated_month import DAY_S, HOUR_S, write_month
from tests.support.shared import GPUTUI
from tests.support.terminal import Terminal
from tests.support.timelines import START

PARTS = 720
AN_HOUR = (
    "--from",
    format_iso(START + 14.7 * DAY_S),
    "--to",
    format_iso(START + 14.7 * DAY_S + 3600),
)
misses = []


def tell(what, runs, target_s=None, target_mb=None):
    """Each run has its seconds, and perhaps its CPU seconds and MB."""
    seconds, *more = map(statistics.median, zip(*runs, strict=True))
    is_miss = (target_s and seconds > target_s) or (target_mb and more[1] > target_mb)
    misses.extend([what] * bool(is_miss))
    cost = "{:5.2f} s of CPU {:4.0f} MB".format(*more) if more else ""
    print(f"{what:46} {seconds:6.2f} s  {cost}{'  MISS' * bool(is_miss)}", flush=True)


def command(*words):
    began = time.monotonic()
    job = subprocess.Popen([GPUTUI, *words], stdout=subprocess.DEVNULL)
    _, job.returncode, used = os.wait4(job.pid, 0)
    assert not job.returncode, words
    return time.monotonic() - began, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6


@contextmanager
def screen(base):
    began = time.monotonic()
    with Terminal([GPUTUI, base], (200, 50)) as terminal:
        while b"H100" not in terminal.output:
            terminal.read(0.005, draw=False)
        process = terminal.family()[0]
        cpu, memory = sum(process.cpu_times()[:2]), process.memory_info().rss / 1e6
        yield terminal, (time.monotonic() - began, cpu, memory)


def first_frame(base):
    with screen(base) as (_, figures):
        return figures


def without_index(measure, *arguments):
    kept = os.environ["XDG_CACHE_HOME"]
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        figures = measure(*arguments)
    os.environ["XDG_CACHE_HOME"] = kept
    return figures


@contextmanager
def server(base):
    """Gives a function that times a request."""
    words = [GPUTUI, "serve", base, "--port", "0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as job:
        url = next(filter(None, (re.search(r"http://\S+/", line) for line in job.stderr)))[0]

        def get(path):
            began = time.monotonic()
            with urlopen(url + path) as answer:
                answer.read()
            return time.monotonic() - began

        try:
            yield get
        finally:
            job.terminate()


@contextmanager
def recorder(base):
    """It is near the end of a new part. Gives a thread that finishes it, and begins the next."""
    timeline = load(part_path(base, PARTS)).timeline
    rows = [
        (it.layout, values)
        for it in timeline.blocks
        for values in zip(*all_columns(it).tolist(), strict=True)
    ]

    def record(writer, second):
        moment = START + PARTS * HOUR_S + second
        then = timeline.span.start + second % HOUR_S
        if second % 2 == 0:
            writer.add(next(timeline.processes.between(then, then))._replace(time=moment))
            writer.add(timeline.jobs.at(then)._replace(time=moment))
        writer.add(Sample(moment, 1.0, *rows[second % HOUR_S]))
        writer.flush()

    def begin(number):
        (writer := Writer(part_path(base, number), "refuse")).add(timeline.system)
        writers.append(writer)

    def go_on():
        for second in range(HOUR_S - 3, HOUR_S + 6):
            if second == HOUR_S:
                writers[-1].finish()
                begin(PARTS + 2)
            record(writers[-1], second)
            time.sleep(1)

    writers = []
    try:
        begin(PARTS + 1)
        for second in range(HOUR_S - 3):
            record(writers[0], second)
        yield threading.Thread(target=go_on)
    finally:
        for writer in writers:
            writer.close()
            writer.path.unlink()


def longest_wait(rotation, ask):
    rotation.start()
    waits = []
    while rotation.is_alive():
        waits.append(ask() or 1.0)
        time.sleep(0.05)
    return (max(waits),)


def served_through_a_rotation(base):
    with recorder(base) as rotation, server(base) as get:
        get("metrics")
        return longest_wait(rotation, lambda: get("metrics"))


def shown_through_a_rotation(base):
    with recorder(base) as rotation, screen(base) as (terminal, _):
        terminal.read(4, draw=False)
        return longest_wait(rotation, lambda: step_seconds(terminal, "w"))


def main(folder):
    folder = Path(folder).absolute()
    for kind in "CACHE", "CONFIG", "STATE":
        os.environ[f"XDG_{kind}_HOME"] = str(folder / kind.lower())
    if len(existing_parts(base := folder / "month/month.gpd")) != PARTS:
        write_month(base.parent)
    print(f"{sum(it.stat().st_size for it in base.parent.iterdir()) / 1e6:.0f} MB in {PARTS} parts")

    def thrice(measure, *arguments):
        return [measure(*arguments) for _ in range(3)]

    tell("first frame, with no index", thrice(without_index, first_frame, base), 2)
    report = command, "report", base, *AN_HOUR
    tell("an hour's report, with no index", thrice(without_index, *report), 2, 150)
    tell("usage, filling the index if need be", [command("usage", base)])
    tell(
        "a job's report, filling the index if need be", [command("report", base, "--job", "29003")]
    )
    with server(base) as get:
        tell("/history, filling the index if need be", [(get("history"),)])
        tell("/history of the month", [(get(f"history?points={600 + n}"),) for n in range(1, 4)])
        tell("/history?last=5m", [(get(f"history?last={300 + n}"),) for n in range(3)])
    tell("first frame of the whole month", thrice(first_frame, base), 2)
    tell("an hour's report", thrice(*report), 2, 150)
    tell("the month's usage", thrice(command, "usage", base), 3)
    tell("longest wait for /metrics at a rotation", thrice(served_through_a_rotation, base), 0.5)
    tell("longest wait for a key at a rotation", thrice(shown_through_a_rotation, base), 0.5)
    sys.exit(bool(misses))


if __name__ == "__main__":
    main(*sys.argv[1:])
