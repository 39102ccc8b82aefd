"""The frame that holds sparse series: 64-bit values, each with a time of its own."""

import math
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

from gputui.gpd.frames import fields as get
from gputui.gpd.frames.fields import LATEST_TIME_S, to_microseconds
from gputui.gpd.framing import Kind, Malformed, compact_frame
from gputui.model.catalogue import LOGGED, Metric
from gputui.model.logged import stored_metric
from gputui.model.samples import Points
from gputui.model.system import HOST

MAX_ID_LENGTH = 200
_FRAME_POINTS = 4096


class PointPacker:
    def __init__(self, host: int = 0) -> None:
        self._host, self._count = host, 0
        self._held: dict[tuple[Metric, str], list[tuple[float, float]]] = {}

    def add(self, points: Points) -> bytes:
        frames = []
        for time, value in zip(points.times, points.values, strict=True):
            if math.isfinite(value):
                self._held.setdefault((points.metric, points.device), []).append((time, value))
                self._count += 1
            if self._count == _FRAME_POINTS:
                frames.append(self.flush())
        return b"".join(frames)

    def flush(self) -> bytes:
        held, self._held, self._count = self._held, {}, 0
        series = [_fields(metric, device, points) for (metric, device), points in held.items()]
        return compact_frame(Kind.POINTS, {"series": series}, self._host) if series else b""


def _fields(metric: Metric, device: str, points: list[tuple[float, float]]) -> dict[str, Any]:
    logged = {"logged": "count" if metric.is_count else "value"} if metric.group == LOGGED else {}
    times = [0, *(to_microseconds(time) for time, _ in points)]
    return {
        "id": metric.id[:MAX_ID_LENGTH],
        "unit": metric.unit[:MAX_ID_LENGTH],
        "counter": metric.is_counter,
        **logged,
        "device": device,
        "steps": [later - earlier for earlier, later in pairwise(times)],
        "values": [int(it) if it % 1 == 0 and abs(it) < 2**63 else float(it) for _, it in points],
    }


def decode_points(fields: dict[str, Any]) -> Iterator[Points]:
    for series in get.required(fields, "series", list):
        steps, values = get.required(series, "steps", list), get.required(series, "values", list)
        if len(steps) != len(values) or {*map(type, steps)} - {int}:
            raise Malformed("a series has bad times")
        if not all(type(it) in (int, float) and math.isfinite(it) for it in values):
            raise Malformed("a series has a bad value")
        times = [microseconds / 1e6 for microseconds in accumulate(steps)]
        if times and not 0 <= min(times) <= max(times) <= LATEST_TIME_S:
            raise Malformed("a series has a time out of range")
        device = get.required(series, "device", str)
        metric = Metric.stored(
            get.required(series, "id", str)[:MAX_ID_LENGTH],
            (get.optional(series, "unit", str) or "")[:MAX_ID_LENGTH],
            on_host=device == HOST,
            is_counter=get.flag(series, "counter"),
        )
        if (logged := get.optional(series, "logged", str)) and device == HOST:
            metric = stored_metric(metric.id, is_count=logged == "count")
        yield Points(metric, device, times, values)
