"""`/metrics`: the latest sample, as Prometheus scrapes it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from types import SimpleNamespace

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from gputui.analysis.diagnosis.rules import Verdict
from gputui.analysis.health import Status as Health
from gputui.analysis.health import check_health
from gputui.analysis.logged import logged_lines, value_at
from gputui.model.annotations import XID, not_recovered
from gputui.model.catalogue import BUILT_IN
from gputui.model.health import COUNTERS, LEVELS
from gputui.model.system import HOST, Gpu, State
from gputui.model.timeline import Span, Timeline
from gputui.prometheus.dialects import GPUTUI, INFO, RECENT_XID, STATE_SET, VERDICT_SET, Field
from gputui.prometheus.overview import REMEMBERED_S
from gputui.reports.status import Status
from gputui.text import plain

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
SAMPLE_TIME = "gputui_sample_timestamp_seconds"
_COUNTER_NAMES = {"temp_memory_c": "memory_temperature_celsius"}
_Series = tuple[Mapping[str, str], float | None]


def exposition(timeline: Timeline, *, stalled: bool = False) -> bytes:
    families = [it for it in _families(Status(timeline, stalled=stalled), stalled) if it.samples]
    return generate_latest(SimpleNamespace(collect=lambda: families))


def _families(latest: Status, stalled: bool) -> Iterator[Metric]:
    """No label holds a process, a user or a user's label, so series do not pile up."""
    host = {"hostname": plain(latest.timeline.system.host_name or "")}
    gpus = [(gpu, host | _labels(gpu)) for gpu in latest.timeline.system.gpus]
    yield _gauge(SAMPLE_TIME, "When the readings were taken", [(host, latest.row.time)])
    described = ((labels | _description(gpu), 1) for gpu, labels in gpus)
    yield _gauge(INFO, "The model, bus id and driver", described)
    states = (
        (labels | {"state": str(state)}, state is latest.state(gpu))
        for gpu, labels in gpus
        for state in State
    )
    yield _gauge(STATE_SET, "1 for the state that the GPU is in", states)
    verdicts = (
        (labels | {"verdict": str(verdict)}, verdict is diagnosis.verdict)
        for gpu, labels in gpus
        if (diagnosis := latest.diagnosis(gpu))
        for verdict in Verdict
    )
    yield _gauge(VERDICT_SET, "1 for what limits the GPU", verdicts)
    xids = _recent_xids(latest)
    recent = ((labels, xids.get(gpu.key)) for gpu, labels in gpus)
    yield _gauge(RECENT_XID, "The latest XID of the last hour, serious ones first", recent)
    cards = [(gpu.key, labels) for gpu, labels in gpus]
    for field in GPUTUI.fields:
        devices = [(HOST, host)] if field.id in BUILT_IN.host else cards
        readings = ((labels, _converted(latest.values(key), field)) for key, labels in devices)
        yield _gauge(field.name, BUILT_IN[field.id].description, readings)
    for limit in GPUTUI.limits:
        known = ((labels, _converted(gpu.limits, limit)) for gpu, labels in gpus)
        yield _gauge(limit.name, "A fixed limit of the GPU", known)
    yield from _health(latest, host)
    if not stalled:
        now = latest.row.time
        logged = (
            (host | {"name": plain(it.id)}, value_at(latest.timeline, it, now))
            for it in logged_lines(latest.timeline, Span(now, now))
        )
        yield _gauge("gputui_logged", "A value given to gputui.log, or a count's rate", logged)


def _health(latest: Status, host: Mapping[str, str]) -> Iterator[Metric]:
    """A GPU whose readings have stopped coming is not known to be well."""
    found = [
        (it, {**host, **_labels(it.gpu)})
        for it in check_health(latest.timeline).gpus
        if latest.state(it.gpu) is State.OK or it.status is not Health.OK
    ]
    statuses = (
        (labels | {"status": str(status)}, status is it.status)
        for it, labels in found
        for status in Health
    )
    yield _gauge("gputui_gpu_health", "1 for the status that `gputui health` gives", statuses)
    problems = (
        (labels | {"kind": kind, "severity": str(severity), "action": action.value}, 1)
        for it, labels in found
        for kind, severity, action in dict.fromkeys(
            (p.kind, p.severity, p.action) for p in it.problems
        )
    )
    yield _gauge("gputui_gpu_health_problem", "1 for each problem, with what to do", problems)
    for id_, counter in COUNTERS.items():
        name = _COUNTER_NAMES.get(id_) or re.sub("_s$", "_seconds", id_)
        kind = GaugeMetricFamily if id_ in LEVELS else CounterMetricFamily
        family = kind(f"gputui_gpu_{name}", counter.description)
        for it, labels in (pair for pair in found if id_ in pair[0].readings):
            family.add_sample(
                family.name + "_total" * (id_ not in LEVELS), labels, it.readings[id_]
            )
        yield family


def _labels(gpu: Gpu) -> dict[str, str]:
    mig = {} if gpu.instance is None else {GPUTUI.mig_label: str(gpu.instance)}
    return {"gpu": str(gpu.index), GPUTUI.uuid_label: plain(gpu.uuid or "")} | mig


def _recent_xids(latest: Status) -> dict[str | None, int | None]:
    events = latest.timeline.events_within(Span(latest.row.time - REMEMBERED_S, float("inf")))
    xids = (event for event in not_recovered(events) if event.kind == XID)
    # The latest, but a harmless one does not hide a serious one.
    return {event.gpu: event.code for event in sorted(xids, key=lambda it: it.severity)}


def _description(gpu: Gpu) -> dict[str, str]:
    texts = gpu.name, gpu.bus_id or "", gpu.driver or ""
    names = *GPUTUI.name_labels, GPUTUI.bus_label, GPUTUI.driver_label
    return dict(zip(names, map(plain, texts), strict=True))


def _converted(values: Mapping[str, float], field: Field) -> float | None:
    return round(values[field.id] / field.factor, 6) if field.id in values else None


def _gauge(name: str, meaning: str, series: Iterable[_Series]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, meaning)
    for labels, value in series:
        if value is not None:
            family.add_sample(name, dict(labels), float(value))
    return family
