"""Timelines of a job that logs."""

import numpy as np

from gputui.model.logged import logged_metric
from gputui.model.samples import Points
from gputui.model.system import HOST
from tests.support.timelines import START, make_timeline, save


def add_logged(timeline, seconds, **values):
    """`seconds` count from the timeline's start. A value is one number, or one for each."""
    times = (timeline.span.start + np.asarray(seconds, float)).tolist()
    for name, value in values.items():
        each = np.broadcast_to(value, len(times)).tolist()
        timeline.add(Points(logged_metric(name), HOST, times, each))
    return timeline


def training_timeline(step_s=0.5, steps=100, watts=400):
    """After 10 s of start-up, steps of 1,000 tokens. It ends 5 s after the last."""
    rows = round(10 + step_s * steps + 5) + 1
    timeline = make_timeline(
        {"gpu_util_pct": [90] * rows, "power_w": [watts] * rows, "cpu_pct": [9] * rows}
    )
    assert timeline.span.start == START
    numbers = np.arange(1, steps + 1)
    return add_logged(timeline, 10 + step_s * numbers, tokens=1000, steps=1, loss=1 / numbers)


def write_training(path):
    save(training_timeline(), path)
    return path
