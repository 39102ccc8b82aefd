"""`gputui report --json`. docs/json.md lists each field."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import itemgetter

from gputui.analysis.sizing import HEADROOM
from gputui.model.system import HOST
from gputui.model.timeline import Span
from gputui.reports.json_fields import (
    Document,
    fault_documents,
    rounded,
    rounded_reading,
    to_places,
    verdict_fields,
)
from gputui.reports.kernels.json import kernels_document, part_document
from gputui.reports.run import Run, causes, longest_names
from gputui.reports.run.desktops import desktop_document
from gputui.reports.run.hosts import outliers
from gputui.reports.run.jobs import job_documents
from gputui.reports.run.logged import logged_fields
from gputui.reports.run.period import GpuPeriod, Period
from gputui.reports.run.tables import run_warnings

MOST_REPEATS = 1000
"""A name that labels more ranges than this, such as every step, is listed once."""
MOST_TRACED_LABELS = 2000
"""With more than this, as NVTX soon gives, every name is."""
_REQUIREMENT_FIELDS = "p95", "peak", "with_headroom", "installed", "machine"


def report_document(run: Run) -> Document:
    document = _with_labels_to_come(run)
    return document | {"labels": list(document["labels"])}


def _with_labels_to_come(run: Run) -> Document:
    hosts = [_host(part) for part in run.parts]
    only = hosts[0] if len(hosts) == 1 else {}
    return {
        "faults": fault_list(run),
        "warnings": run_warnings(run),
        **causes.cause_fields(run.whole),
        "label": run.label,
        "start": run.start,
        "duration_s": run.duration_s,
        "unmeasured_s": round(run.whole.unmeasured_s, 3),
        "gpus": [
            it for part in run.parts for it in _gpus(part, part.whole, _gpu_metrics(part.whole))
        ],
        "host": {"name": only["name"], "metrics": only["metrics"]} if only else None,
        "sizing": only.get("sizing"),
        "hosts": None if only else hosts,
        "outliers": outlier_list(run),
        "desktops": desktop_document(run),
        "jobs": job_documents(run),
        **logged_fields(run, run.whole),
        "labels": _labels(run),
        "events": sorted(
            (it for part in run.parts for it in _events(part)), key=itemgetter("time_s")
        ),
        "trace": run.kernels and kernels_document(run.kernels),
    }


def fault_list(run: Run) -> list[Document]:
    faults = run.whole.faults
    return [
        document | {"time": run.iso(fault.event.time), "host": fault.host or run.host or None}
        for fault, document in zip(faults, fault_documents(faults), strict=True)
    ]


def outlier_list(run: Run) -> list[Document]:
    return [
        it._asdict()
        | {
            "gpus": [gpu.index for gpu in it.gpus],
            "own": rounded(it.own),
            "usual": rounded(it.usual),
        }
        for it in outliers(run)
    ]


def _host(run: Run) -> Document:
    needs = {
        name: need and {field: rounded(getattr(need, field)) for field in _REQUIREMENT_FIELDS}
        for name, need in run.sizing.needs.items()
    }
    sizing = {"headroom_pct": round(100 * HEADROOM), "recommendation": run.sizing.recommendation}
    return {
        "name": run.host or None,
        "metrics": _metrics(run.whole, HOST),
        "sizing": sizing | needs,
    }


def _events(run: Run) -> Iterator[Document]:
    indices = {gpu.key: gpu.index for gpu in run.gpus}
    for event in run.events:
        yield {
            "time_s": run.elapsed(event.time),
            "time": run.iso(event.time),
            "host": run.host or None,
            "gpu": indices.get(event.gpu or ""),
            "kind": event.kind,
            "text": event.text,
        }


def json_pieces(run: Run) -> Iterator[str]:
    """A label at a time, since thousands of them make hundreds of megabytes."""
    document = _with_labels_to_come(run)
    latest: dict[tuple[str | None, int, int | None], tuple[Document, str]] = {}

    def gpu_text(gpu: Document) -> str:
        # Neighbouring labels often share their statistics, which are most of the text.
        place, metrics = (gpu["host"], gpu["index"], gpu.get("instance")), gpu["metrics"]
        if place not in latest or latest[place][0] is not metrics:
            latest[place] = metrics, json.dumps(metrics)
        return f"{_left_open(gpu, 'metrics')}{latest[place][1]}}}"

    yield _left_open(document, "labels") + "["
    for place, label in enumerate(document["labels"]):
        gpus = ", ".join(map(gpu_text, label["gpus"]))
        yield f"{', ' * bool(place)}{_left_open(label, 'gpus')}[{gpus}]}}"
    yield "]}\n"


def _left_open(document: Document, last: str) -> str:
    """Its text, up to where the value of that key goes."""
    others = document.copy()
    del others[last]
    return f'{json.dumps(others)[:-1]}, "{last}": '


def _labels(run: Run) -> Iterator[Document]:
    ranges = run.ranges_by_name
    is_crowded = run.kernels and len(run.labels) > MOST_TRACED_LABELS
    most = 1 if is_crowded else MOST_REPEATS
    seen: Counter[str] = Counter()
    longest = longest_names(ranges, causes.MOST_EXPLAINED_LABELS)
    explained = {name for name in longest if len(ranges[name]) == 1}
    # Labels that are shorter than the interval share their samples with their neighbours.
    latest: dict[str, tuple[int | None, dict[str, Document]]] = {}
    parts = {part.whole.host: part for part in run.parts}

    def gpus(period: Period) -> list[Document]:
        rows = period.rows
        taken = range(rows.start, rows.stop) if isinstance(rows, slice) else rows.tolist()
        has_points = any(device != HOST for device, _ in period.timeline.sparse)
        row = taken[0] if len(taken) == 1 and not has_points else None
        if row is None or period.host not in latest or latest[period.host][0] != row:
            latest[period.host] = row, _gpu_metrics(period)
        return _gpus(parts[period.host], period, latest[period.host][1])

    for name, span in run.labels:
        spans = [span]
        if span.duration and len(ranges[name]) > most:
            seen[name] += 1
            if seen[name] > 1:
                continue
            spans = ranges[name]
        period = run.period(spans)
        yield {
            "name": name,
            **_times(run, period.span),
            "count": len(spans),
            "causes": causes.cause_documents(period) if name in explained else None,
            **logged_fields(run, period),
            "gpus": [gpu for part in period.parts for gpu in gpus(part)],
            "trace": _trace(run, spans) if span.duration else None,
        }


def _gpu_metrics(period: Period) -> dict[str, Document]:
    return {one.gpu.key: _metrics(period, one.gpu.key) for one in period.gpus}


def _gpus(run: Run, period: Period, metrics: dict[str, Document]) -> list[Document]:
    instances = [it for it in period.gpus if it not in period.whole_gpus]
    return [
        _gpu(run, period, one, metrics)
        | {
            "instances": [
                _gpu(run, period, part, metrics) | {"instance": part.gpu.instance}
                for part in instances
                if part.gpu.index == one.gpu.index
            ]
        }
        for one in period.whole_gpus
    ]


def _gpu(run: Run, period: Period, one: GpuPeriod, metrics: dict[str, Document]) -> Document:
    document = {
        "index": one.gpu.index,
        "name": one.gpu.name,
        "host": run.host or None,
        "estimates": list(one.gpu.estimates),
        "energy_wh": rounded(one.energy_wh),
        "energy_partial": one.is_energy_partial,
        "throttled_s": to_places(one.throttled_s, 3),
        **verdict_fields(one.diagnosis),
        "metrics": metrics[one.gpu.key],
    }
    if period is run.whole:
        document |= causes.advice_fields(one)
        document["faults"] = fault_documents(one.faults)
        document["phases"] = [
            {
                **_times(run, phase.span),
                **verdict_fields(phase.diagnosis),
                "trace": _trace(run, [phase.span], one.gpu.key),
            }
            for phase in one.phases
        ]
        document["findings"] = [
            {"kind": kind, **_times(run, span), "text": text} for kind, span, text in one.findings
        ]
    return document


def _trace(run: Run, spans: Sequence[Span], gpu: str | None = None) -> Document | None:
    return part_document(run.traced.part(spans, gpu)) if run.traced.devices else None


def _times(run: Run, span: Span) -> Document:
    return {"start_s": run.elapsed(span.start), "end_s": run.elapsed(span.end)}


def _metrics(period: Period, device: str) -> Document:
    timeline, rows = period.timeline, period.rows
    metrics = timeline.metric_ids(device)
    if len(period.weights) == 1 and all(device != other for other, _ in timeline.sparse):
        row, has = rows.start if isinstance(rows, slice) else rows[0], timeline.metrics_of(device)
        return {
            metric: _single_reading(metric, timeline.values(device, metric).item(row))
            if metric in has
            else None
            for metric in metrics
        }
    return {
        metric: {name: rounded_reading(metric, value) for name, value in vars(found).items()}
        | {"count": found.count}
        if (found := period.statistics(device, metric))
        else None
        for metric in metrics
    }


def _single_reading(metric: str, reading: float) -> Document | None:
    if math.isnan(reading):
        return None
    value = rounded_reading(metric, reading)
    return {"count": 1, "mean": value, "min": value, "max": value, "p50": value, "p95": value}
