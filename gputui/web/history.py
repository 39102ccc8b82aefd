"""`/history`: the samples of a range, in no more than so many points."""

from collections.abc import Mapping
from math import isfinite
from typing import Any

import numpy as np

from gputui.analysis.ranges import last_seconds, parse_span, require_samples
from gputui.analysis.series import Columns
from gputui.errors import GputuiError
from gputui.model.system import HOST
from gputui.model.timeline import Span, Timeline
from gputui.units import parse_duration

_USUAL_POINTS, _MOST_POINTS = 600, 4000
_PARAMETERS = "last", "from", "to", "points"


def history_document(timeline: Timeline, asked: Mapping[str, str]) -> dict[str, Any]:
    if unknown := [name for name in asked if name not in _PARAMETERS]:
        raise GputuiError(f"{unknown[0][:40]!r} is no parameter; use {', '.join(_PARAMETERS)}")
    span, points = asked_span(timeline, asked), asked_points(asked)
    require_samples(timeline, [span])
    rows = timeline.rows(span)
    columns = Columns(timeline, span, points) if rows.stop - rows.start > points else None
    times = np.linspace(*span, points + 1)[1:] if columns else timeline.times[rows]

    def readings(device: str, metric: str) -> list[float | None]:
        values, known = timeline.values(device, metric), timeline.catalogue[metric]
        if columns is None:
            lane = values[rows].astype(np.float64)
        elif known.unit and not known.is_counter:
            lane = columns.reduce(values[None, columns.rows]).mean[0]
        else:  # The mean of a bit mask, a link's width or a counter means nothing.
            lane = columns.peaks(values[columns.rows])
        is_sparse = (device, metric) in timeline.sparse
        exact = (
            lane if is_sparse else lane.round(max(known.decimals, timeline.decimals(metric)))
        ).tolist()
        return [value if isfinite(value) else None for value in exact]

    def metrics(device: str) -> dict[str, list[float | None]]:
        ids = timeline.catalogue
        return {metric: readings(device, metric) for metric in ids if timeline.has(device, metric)}

    return {
        "times": times.round(3).tolist(),
        "interval_s": round(span.duration / points, 3) if columns else timeline.interval,
        "host": {"name": timeline.system.host_name, "metrics": metrics(HOST)},
        "gpus": [
            {
                "index": gpu.index,
                "instance": gpu.instance,
                "name": gpu.name,
                "uuid": gpu.uuid,
                "metrics": metrics(gpu.key),
            }
            for gpu in timeline.system.gpus
        ],
    }


def asked_span(timeline: Timeline, asked: Mapping[str, str]) -> Span:
    if "last" not in asked:
        return parse_span(timeline, asked.get("from"), asked.get("to"), timeline.span, prefix="")
    if "from" in asked or "to" in asked:
        raise GputuiError("give either last or from and to, not both")
    return last_seconds(timeline, parse_duration(asked["last"]))


def asked_points(asked: Mapping[str, str]) -> int:
    text = asked.get("points", str(_USUAL_POINTS))
    if not (text.isdecimal() and len(text) < 6 and 1 <= int(text) <= _MOST_POINTS):
        raise GputuiError(f"points must be a number from 1 to {_MOST_POINTS}")
    return int(text)
