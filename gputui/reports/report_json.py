"""`gputui report --json`. docs/reports.md describes each field."""

from collections import Counter
from collections.abc import Iterable, Sequence

from gputui.analysis.sizing import HEADROOM
from gputui.model.metrics import GPU_METRICS, HOST_METRICS
from gputui.model.system import HOST
from gputui.model.timeline import Span
from gputui.reports.json_fields import Document, rounded, to_places, verdict_fields
from gputui.reports.kernel_json import kernels_document, part_document
from gputui.reports.run import Run
from gputui.reports.stretch import GpuStretch, Stretch

MOST_REPEATS = 1000
"""A name that labels more ranges than this, such as every step, is listed once."""
MOST_TRACED_LABELS = 2000
"""With more than this, as NVTX soon gives, every name is."""


def report_document(run: Run) -> Document:
    indices = {gpu.key: gpu.index for gpu in run.gpus}
    return {
        "start": run.start,
        "duration_s": run.duration_s,
        "unmeasured_s": round(run.whole.unmeasured_s, 3),
        "gpus": _gpus(run, run.whole),
        "host": {
            "name": run.timeline.system.host_name,
            "metrics": _metrics(run.whole, HOST, HOST_METRICS),
        },
        "sizing": {"headroom_pct": round(100 * HEADROOM)}
        | {
            name: need and {field: rounded(value) for field, value in vars(need).items()}
            for name, need in run.sizing.items()
        },
        "labels": _labels(run),
        "events": [
            {
                "time_s": run.elapsed(event.time),
                "gpu": indices.get(event.gpu or ""),
                "kind": event.kind,
                "text": event.text,
            }
            for event in run.events
        ],
        "trace": run.kernels and kernels_document(run.kernels),
    }


def _labels(run: Run) -> list[Document]:
    ranges = run.ranges_by_name
    is_crowded = run.kernels and len(run.labels) > MOST_TRACED_LABELS
    most = 1 if is_crowded else MOST_REPEATS
    seen: Counter[str] = Counter()
    documents = []
    for name, span in run.labels:
        spans = [span]
        if span.duration and len(ranges[name]) > most:
            seen[name] += 1
            if seen[name] > 1:
                continue
            spans = ranges[name]
        stretch = run.stretch(spans)
        documents.append(
            {
                "name": name,
                **_times(run, stretch.span),
                "count": len(spans),
                "gpus": _gpus(run, stretch),
                "trace": _trace(run, spans) if span.duration else None,
            }
        )
    return documents


def _gpus(run: Run, stretch: Stretch) -> list[Document]:
    return [
        _gpu(run, stretch, one)
        | {
            "instances": [
                _gpu(run, stretch, part) | {"instance": part.gpu.instance}
                for part in stretch.gpus
                if part.gpu.index == one.gpu.index and part not in stretch.whole_gpus
            ]
        }
        for one in stretch.whole_gpus
    ]


def _gpu(run: Run, stretch: Stretch, one: GpuStretch) -> Document:
    document = {
        "index": one.gpu.index,
        "name": one.gpu.name,
        "estimates": list(one.gpu.estimates),
        "energy_wh": rounded(one.energy_wh),
        "throttled_s": to_places(one.throttled_s, 3),
        **verdict_fields(one.diagnosis),
        "metrics": _metrics(stretch, one.gpu.key, GPU_METRICS),
    }
    if stretch is run.whole:
        document["phases"] = [
            _times(run, phase.span)
            | verdict_fields(phase.diagnosis)
            | {"trace": _trace(run, [phase.span], one.gpu.key)}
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


def _metrics(stretch: Stretch, device: str, metrics: Iterable[str]) -> Document:
    return {
        metric: {name: rounded(value) for name, value in vars(found).items()}
        | {"count": found.count}
        if (found := stretch.statistics(device, metric))
        else None
        for metric in metrics
    }
