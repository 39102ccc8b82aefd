"""How a wrapped command ended and what it used, in a few lines."""

from collections.abc import Mapping, Sequence
from math import inf
from pathlib import Path

from gputui.analysis.endings import Ending, with_signs
from gputui.analysis.sizing import own_peak_memory
from gputui.control.protocol import Progress
from gputui.gpd.reader import FileRecording
from gputui.model.annotations import Event
from gputui.model.timeline import Span
from gputui.reports.run import Run
from gputui.reports.run.endings import summary_lines, told_ending, told_endings
from gputui.reports.run.figures import ENERGY, PEAK_MEMORY, UTILISATION
from gputui.reports.run.period import Period
from gputui.reports.run.tables import fault_text
from gputui.units import format_duration, format_mib


def run_summary(
    files: Sequence[Path], progress: Progress, end: Event | None = None, *, with_use: bool = True
) -> list[str]:
    """`end` is told even if the recording stopped before it."""
    if not files or progress.start is None:
        return []
    told, faults = [], []
    lines = [f"recorded {format_duration(progress.elapsed)} to {progress.path}"]
    hosts = FileRecording(files).hosts
    for name, timeline in hosts.items():
        if not timeline.system.remote and len(hosts) > 1 and timeline.span.end < progress.start:
            continue  # The machine that began a file which this one appends to.
        prefix = f"{name}: " * timeline.system.remote
        span = Span(
            max(progress.start, timeline.span.start), max(progress.start, timeline.span.end)
        )
        if any(it.exit and it.exit.own for it in timeline.events_within(Span(span.start, inf))):
            told += told_endings(Run(name, timeline, [span]), alone=True)
        own = own_peak_memory(timeline, span)
        # On a shared server, the GPUs that the command never touched are other people's.
        used = {gpu.index for gpu in timeline.system.gpus if gpu.key in own}
        cards = timeline.system.cards
        # Faults are of all GPUs: the command may have left one alone because it was dead.
        machine = Period(timeline, [span], timeline.system.gpus)
        faults += [f"{prefix}{it.title}: {fault_text(machine, it)}" for it in machine.faults]
        run = Period(timeline, [span], [gpu for gpu in cards if gpu.index in used] or cards)
        lines += [prefix + line for line in _use(run, own, progress.start)]
    if end and not told:
        first = Run("", next(iter(hosts.values())))
        told = [told_ending(first, with_signs(first.timeline, Ending(end.time, end.exit, None)))]
    return [*summary_lines(told), *faults, *lines * with_use]


def _use(run: Period, own: Mapping[str, int], start: float) -> list[str]:
    timeline, gpus = run.timeline, [one.gpu for one in run.gpus]
    if timeline.span.end < start:
        # A host's latest sample may be from just before a short command.
        return [] if len(timeline) else ["no samples"]
    if not gpus:
        return []
    rotated_away = timeline.origin > start + (
        timeline.interval if timeline.system.remote else 0.001
    )
    kept = f", over the {format_duration(run.duration)} kept" if rotated_away else ""
    mine = f" (this command: {format_mib(max(own.values()))})" if own else ""
    return [
        f"GPU {','.join(gpu.tag for gpu in gpus)}{kept}: mean load {UTILISATION.text(run)}, "
        f"peak memory {PEAK_MEMORY.text(run)}{mine}, energy {ENERGY.text(run)}",
    ]
