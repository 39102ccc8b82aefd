"""The GPU memory of a wrapped command, apart from that of other processes."""

from gputui.model.timeline import Span, Timeline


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
