"""Kernels as JSON. docs/json.md lists each field."""

from collections.abc import Iterable, Mapping, Sequence

from gputui.analysis.kernels.counters import KernelCounters, by_kernel, paired
from gputui.analysis.kernels.range import Activity, Device, KernelRange, history, variants
from gputui.analysis.kernels.steps import KERNEL_METRICS
from gputui.analysis.kernels.totals import NameTotal
from gputui.model.kernels import FIGURES, Counters, Work
from gputui.reports.json_fields import Document, to_places
from gputui.reports.kernels.tables import share_pct

_PLACES = 6
LISTS = {Work.KERNEL: "kernels", Work.COPY: "copies", Work.BARRIER: "barriers"}
_TOP_KERNELS = 5


def counter_json(counters: Iterable[Counters]) -> list[Document]:
    return [_fields(kernel) for kernel in by_kernel(counters)]


def counter_comparison_json(a: Iterable[Counters], b: Iterable[Counters]) -> list[Document]:
    return [{"a": it.a and _fields(it.a), "b": it.b and _fields(it.b)} for it in paired(a, b)]


def _fields(kernel: KernelCounters) -> Document:
    limit = kernel.limit
    return {
        "name": kernel.name,
        "grid": kernel.grid,
        "block": kernel.block,
        "count": len(kernel.launches),
        "mean_ns": to_places(kernel.mean_ns, _PLACES),
        "limit": limit and limit.bound.value,
        "limit_cause": limit and limit.cause,
        **{figure: to_places(kernel.means.get(figure), _PLACES) for figure in FIGURES},
        "counters": {
            name: {"mean": to_places(mean, _PLACES), "unit": kernel.units.get(name)}
            for name, mean in kernel.own_means.items()
        },
    }


def kernels_document(
    kernels: KernelRange,
    chosen: Mapping[Work, Sequence[NameTotal]] | None = None,
    counters: Sequence[Counters] | None = None,
) -> Document:
    chosen = chosen or {work: kernels.totals(work) for work in LISTS}
    return {
        **{LISTS[work]: [total_fields(kernels, it) for it in chosen[work]] for work in LISTS},
        "gpus": [_activity(kernels, activity) for activity in kernels.activities],
        "counters": counter_json(kernels.counters if counters is None else counters),
        "dropped": kernels.dropped,
        "left_out": kernels.log.left_out,
    }


def part_document(part: KernelRange) -> Document:
    """Of a phase or a label."""
    return {
        "top": [total_fields(part, it) for it in part.totals(Work.KERNEL)[:_TOP_KERNELS]],
        "gpus": [_activity(part, activity) for activity in part.activities],
    }


def total_fields(kernels: KernelRange, total: NameTotal) -> Document:
    fields = {
        "name": total.name,
        "count": total.count,
        "total_ns": total.total_ns,
        "mean_ns": to_places(total.mean_ns, 3),
        "min_ns": total.min_ns,
        "max_ns": total.max_ns,
        "share_pct": to_places(share_pct(kernels, total), 4),
    }
    if total.work is not Work.KERNEL:
        return fields | ({"bytes": total.bytes} if total.work is Work.COPY else {})
    samples, means = kernels.sampled.get(total.name, (0, {}))
    return fields | {"samples": samples, "metrics": _readings(means)}


def detail_fields(kernels: KernelRange, name: str) -> Document:
    system, origin = kernels.timeline.system, kernels.timeline.origin
    return {
        "shapes": [
            _device(Device.of(system, operation.gpu))
            | {"stream": operation.stream, "grid": operation.grid, "block": operation.block}
            | {"count": launches, "total_ns": total}
            for operation, launches, total in variants(kernels, name)
        ],
        "history": [
            {"time_s": round(time - origin, 3), **_device(device), "count": launches}
            | {"fills_pct": round(100 * share, 2), "metrics": _readings(readings)}
            for time, device, launches, share, readings in history(kernels, name)
        ],
    }


def _activity(kernels: KernelRange, activity: Activity) -> Document:
    number, total, median, longest = activity.gaps or (0, 0, None, None)
    return _device(activity.device) | {
        "count": activity.launches,
        "busy_ns": activity.busy_ns,
        "busy_pct": to_places(activity.busy_share and 100 * activity.busy_share, 4),
        "peak_allocated_bytes": activity.peak_bytes,
        "gaps": {
            "count": number,
            "total_ns": total,
            "median_ns": median,
            "longest": longest
            and {
                "start_s": round(longest.start_ns / 1e9 - kernels.timeline.origin, 6),
                "duration_ns": longest.duration_ns,
                "after": longest.after,
                "before": longest.before,
            },
        },
    }


def _device(device: Device) -> Document:
    gpu = device.gpu
    return {"gpu": gpu and gpu.index, "device": gpu.name if gpu else device.key}


def _readings(values: Mapping[str, float]) -> Document:
    return {metric: to_places(values.get(metric), 2) for metric in KERNEL_METRICS}
