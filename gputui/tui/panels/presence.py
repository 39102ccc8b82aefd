"""Which lines a GPU, or the host, has to show."""

from collections.abc import Collection, Mapping
from functools import lru_cache

import numpy as np

from gputui.analysis.series import series_reading, series_values
from gputui.model.metrics import LINES, Series
from gputui.model.system import HOST, Gpu
from gputui.model.timeline import Timeline


def lines_present(
    timeline: Timeline,
    gpu: Gpu | None,
    readings: Mapping[str, Mapping[str, float]],
    rows: slice,
    shown: Collection[Series],
) -> list[Series]:
    """`readings` are those at the cursor, and `rows` those in view."""

    def has_data(series: Series) -> bool:
        if series_reading(series, readings.get(gpu.key if gpu else HOST, {})) is not None:
            return True
        return series in shown and not np.isnan(series_values(timeline, series, gpu, rows)).all()

    own = _lines_among(timeline.metrics_of(gpu.key if gpu else HOST), gpu is None)
    # Most machines offer these, and have readings only during a remote session.
    return [series for series in own if series.id != "protocol" or has_data(series)]


@lru_cache(maxsize=32)
def _lines_among(metrics: frozenset[str], on_host: bool) -> list[Series]:
    return [it for it in LINES if it.on_host == on_host and it.metrics[0].id in metrics]
