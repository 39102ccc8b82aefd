"""The few figures that sum up a range."""

from collections.abc import Sequence
from dataclasses import dataclass

from gputui.analysis.statistics import energy_wh, known, peak, weighted_mean
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline


@dataclass(frozen=True)
class Summary:
    mean_load_pct: float | None
    peak_load_pct: float | None
    peak_memory_mib: float | None
    """Of the fullest GPU."""
    energy_wh: float | None


def summarise(timeline: Timeline, span: Span, gpus: Sequence[Gpu]) -> Summary:
    """An instant, or a range between two samples, is measured by the sample that covers it."""
    rows = timeline.rows(span)
    if rows.start == rows.stop and (row := timeline.row_covering(span.end)) is not None:
        rows = slice(row, row + 1)
    loads = [timeline.values(gpu.key, "gpu_util_pct")[rows] for gpu in gpus]
    means = known(weighted_mean(load, timeline.weights[rows]) for load in loads)
    memory = known(peak(timeline.values(gpu.key, "mem_used_mib")[rows]) for gpu in gpus)
    energy = known(energy_wh(timeline, gpu.key, span) for gpu in gpus)
    return Summary(
        mean_load_pct=sum(means) / len(means) if means else None,
        peak_load_pct=max(known(map(peak, loads)), default=None),
        peak_memory_mib=max(memory, default=None),
        energy_wh=sum(energy) if energy else None,
    )


def own_peak_memory(timeline: Timeline, span: Span) -> dict[str, int]:
    """For each GPU that the wrapped command used, the most MiB that it held there at once."""
    peaks: dict[str, int] = {}
    for snapshot in timeline.processes.between(*span):
        held: dict[str, int] = {}
        for usage in snapshot.usages:
            if usage.process.own and usage.mem_used_mib is not None:
                held[usage.gpu] = held.get(usage.gpu, 0) + usage.mem_used_mib
        peaks |= {gpu: max(mib, peaks.get(gpu, 0)) for gpu, mib in held.items()}
    return peaks
