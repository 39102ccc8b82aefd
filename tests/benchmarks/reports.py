"""Reports on a day of 8 GPUs at 1 Hz, and the analysis that the monitor runs.

    python -m tests.benchmarks.reports

It exits with 1 if a report takes over 3 s, or a page over 10 MB.
"""

import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

from gputui.analysis.diagnosis import current_diagnosis
from gputui.analysis.phases import find_phases
from gputui.formats.loading import load
from gputui.model.annotations import Label
from gputui.model.timeline import Span
from tests.support.shared import GPUTUI
from tests.support.timelines import save, wandering_timeline

RUNS = 5


def write_day(path):
    """Every metric moves all the time, which is the worst case. Each hour has a label."""
    timeline = wandering_timeline(86_400, gpus=8)
    for hour, start in enumerate(timeline.times[::3600].tolist()):
        timeline.add(Label(f"epoch {hour}", start, start + 3599))
    return save(timeline, path)


def wall_seconds(*words):
    start = time.monotonic()
    subprocess.run([GPUTUI, *words], capture_output=True, check=True)
    return time.monotonic() - start


def time_analysis(timeline):
    gpu, start = timeline.system.gpus[0], timeline.span.start
    calls = {
        "live verdict": (lambda: current_diagnosis(timeline, gpu, 5000), 200),
        "phases of 300 samples": (lambda: find_phases(timeline, gpu, Span(start, start + 300)), 5),
        "phases of the day": (lambda: find_phases(timeline, gpu, timeline.span), 1),
    }
    for name, (call, number) in calls.items():
        seconds = statistics.median(timeit.repeat(call, number=number, repeat=9)) / number
        print(f"{name:24}{seconds * 1000:8.3f} ms")


def main():
    with tempfile.TemporaryDirectory() as folder:
        day, page = write_day(Path(folder, "day.gpd")), Path(folder, "day.html")
        met = True
        for name, form in {"text": [], "JSON": ["--json"], "HTML": ["--force", "-o", page]}.items():
            seconds = statistics.median(wall_seconds("report", day, *form) for _ in range(RUNS))
            print(f"report as {name:14}{seconds:8.2f} s")
            met &= seconds < 3
        print(f"{'page':24}{page.stat().st_size / 1e6:8.2f} MB")
        met &= page.stat().st_size < 10e6
        time_analysis(load(day).timeline)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
