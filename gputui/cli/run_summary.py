"""What a wrapped command used, in a line or two."""

from collections.abc import Sequence
from pathlib import Path

from gputui.analysis.summary import own_peak_memory, summarise
from gputui.gpd.reader import Reader
from gputui.model.timeline import Span, Timeline
from gputui.sampling.messages import Progress
from gputui.units import format_duration, format_energy, format_value


def run_summary(files: Sequence[Path], progress: Progress) -> list[str]:
    if not files or progress.start is None:
        return []
    lines = [f"recorded {format_duration(progress.elapsed)} to {progress.path}"]
    for name, timeline in Reader(files).hosts.items():
        prefix = f"{name}: " * timeline.system.remote
        lines += [prefix + line for line in _use(timeline, progress.start)]
    return lines


def _use(timeline: Timeline, start: float) -> list[str]:
    if timeline.span.end < start:
        # A host's latest sample may be from just before a short command.
        return [] if len(timeline) else ["no samples"]
    span = Span(max(start, timeline.span.start), timeline.span.end)
    rotated_away = timeline.origin > start + (
        timeline.interval if timeline.system.remote else 0.001
    )
    lines = []
    own = own_peak_memory(timeline, span)
    whole = [gpu for gpu in timeline.system.gpus if gpu.instance is None]
    # On a shared server, the GPUs that the command never touched are other people's.
    used = {gpu.index for gpu in timeline.system.gpus if gpu.key in own}
    if gpus := [gpu for gpu in whole if gpu.index in used] or whole:
        summary = summarise(timeline, span, gpus)
        mine = f" (this command: {format_value(max(own.values()), 'MiB')})" if own else ""
        lines.append(
            f"GPU {','.join(gpu.tag for gpu in gpus)}"
            + (f", over the {format_duration(span.duration)} kept" if rotated_away else "")
            + f": mean load {format_value(summary.mean_load_pct, '%')}, "
            f"peak memory {format_value(summary.peak_memory_mib, 'MiB')}{mine}, "
            f"energy {format_energy(summary.energy_wh)}"
        )
    return lines
