"""Reports on a day of 8 GPUs at 1 Hz, and the analysis that the monitor runs.

    python -m tests.benchmarks.reports [labels]

It exits with 1 if a report takes over 3 s, or a page over 10 MB. With `labels`, it times only runs
with a label on every step, of which 1,000 may take 2 s, and 10,000 twelve times what those took.
"""

import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

from gputui.analysis.diagnosis import current_diagnosis
from gputui.analysis.phases import find_phases
from gputui.importers.loading import load
from gputui.model.annotations import Label
from gputui.model.catalogue import BUILT_IN
from gputui.model.system import HOST
from gputui.model.timeline import Span
from tests.analysis.loads import first_gpu, recording
from tests.support.shared import GPUTUI, INPUTS
from tests.support.timelines import START, make_timeline, save, wandering_timeline

RUNS = 5
DAY = 86_400


def real_day():
    """Three minutes of training and inference on an H100, over and over, on each GPU in turn."""
    source = recording("development-1s")
    rows = np.arange(DAY) + 20 * np.arange(8)[:, None]
    columns = {
        metric: source.values(first_gpu(source).key, metric)[rows % len(source)]
        for metric in BUILT_IN.gpu
        if source.has(first_gpu(source).key, metric)
    }
    columns |= {metric: np.resize(source.values(HOST, metric), DAY) for metric in BUILT_IN.host}
    return make_timeline(columns, gpus=8)


def restless_day():
    """Every metric there is, moving all the time: the worst case."""
    return wandering_timeline(DAY, gpus=8)


def write_with_a_label_each_hour(timeline, path):
    for hour, start in enumerate(timeline.times[::3600].tolist()):
        timeline.add(Label(f"epoch {hour}", start, start + 3599))
    return save(timeline, path)


def wall_seconds(*words):
    start = time.monotonic()
    subprocess.run(
        [GPUTUI, *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True
    )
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


def meets_limits(make, folder):
    print(make.__name__)
    day, page = write_with_a_label_each_hour(make(), folder / "day.gpd"), folder / "day.html"
    met = True
    for name, form in {"text": [], "JSON": ["--json"], "HTML": ["--force", "-o", page]}.items():
        seconds = statistics.median(wall_seconds("report", day, *form) for _ in range(RUNS))
        print(f"report as {name:14}{seconds:8.2f} s")
        met &= seconds < 3
    print(f"{'page':24}{page.stat().st_size / 1e6:8.2f} MB")
    time_analysis(load(day).timeline)
    return met and page.stat().st_size < 10e6


def grows_with_its_labels(folder):
    timeline = wandering_timeline(1001, gpus=8)
    for step in range(10_000):
        timeline.add(Label(f"step {step}", START + step / 10, START + step / 10 + 0.09))
    files = INPUTS / "thousand-labels.gpd", save(timeline, folder / "steps.gpd")
    print(f"{'labels':24}{'1,000':>10}{'10,000':>10}")
    met = True
    for name, form in {"text": [], "JSON": ["--json"], "HTML": ["-o", "-"]}.items():
        few, many = (
            statistics.median(wall_seconds("report", file, *form) for _ in range(3))
            for file in files
        )
        print(f"report as {name:14}{few:8.2f} s{many:8.2f} s")
        met &= few < 2 and many < 12 * few
    return met


def main():
    days = () if sys.argv[1:] == ["labels"] else (real_day, restless_day)
    with tempfile.TemporaryDirectory() as folder:
        results = [meets_limits(make, Path(folder)) for make in days]
        results.append(grows_with_its_labels(Path(folder)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
