"""What a wrapped command used, in a line or two."""

from collections.abc import Sequence
from pathlib import Path

from gputui.analysis.own_memory import own_peak_memory
from gputui.gpd.reader import Reader
from gputui.model.timeline import Span, Timeline
from gputui.reports.figures import ENERGY, PEAK_MEMORY, UTILISATION
from gputui.reports.stretch import Stretch
from gputui.sampling.messages import Progress
from gputui.units import format_duration, format_mib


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
    own = own_peak_memory(timeline, span)
    whole = [gpu for gpu in timeline.system.gpus if gpu.instance is None]
    # On a shared server, the GPUs that the command never touched are other people's.
    used = {gpu.index for gpu in timeline.system.gpus if gpu.key in own}
    if not (gpus := [gpu for gpu in whole if gpu.index in used] or whole):
        return []
    run = Stretch(timeline, [span], gpus)
    kept = f", over the {format_duration(span.duration)} kept" if rotated_away else ""
    mine = f" (this command: {format_mib(max(own.values()))})" if own else ""
    return [
        f"GPU {','.join(gpu.tag for gpu in gpus)}{kept}: mean load {UTILISATION.text(run)}, "
        f"peak memory {PEAK_MEMORY.text(run)}{mine}, energy {ENERGY.text(run)}"
    ]
