"""The GPUs' rows on the main screen: what each says, which is chosen, and its recent load."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from gputui.analysis.jobs import JobState, jobs_at, short_command
from gputui.analysis.occupancy import FREE, allocatable
from gputui.analysis.series import series_values
from gputui.model.catalogue import BUILT_IN
from gputui.model.jobs import Job
from gputui.model.samples import STATE
from gputui.model.system import Gpu
from gputui.model.timeline import Span
from gputui.tui.drawing.canvas import Rect, Run
from gputui.tui.drawing.glyphs import sparkline
from gputui.tui.views.jobs.rows import YOU, is_mine
from gputui.tui.views.jobs.table import listing_of
from gputui.tui.widgets.conditions import condition
from gputui.tui.widgets.frame import Frame, Ruler, Target
from gputui.tui.widgets.gpu_rows import GpuRow, draw_gpu_rows
from gputui.tui.widgets.graph import draw_cursor
from gputui.units import format_duration

_WIDEST_USER = 8
_DIVIDED = "divided", "muted"


def jobs_on(frame: Frame, gpu: Gpu) -> list[JobState]:
    """The user's own first, then those at work, which the verdict is about, and the largest."""
    judged = jobs = condition(frame, gpu).jobs
    if frame.is_summary:
        jobs = [it for it in listing_of(frame).jobs or () if gpu.key in it.gpus]
        judged = _behind_verdict(frame, gpu) if len(jobs) > 1 else ()
    at_work = {it.job.id for it in judged if it.gpu_util_pct != 0}
    return sorted(
        jobs, key=lambda it: (not is_mine(it), it.job.id not in at_work, -(it.mem_used_mib or 0))
    )


def _behind_verdict(frame: Frame, gpu: Gpu) -> Sequence[JobState]:
    """The jobs in the middle of the longest phase in view that has the view's verdict."""
    (start, end), found = frame.visible, condition(frame, gpu).diagnosis
    spans = [
        Span(max(start, it.span.start), min(end, it.span.end))
        for it in frame.phases.of(frame.timeline, gpu)
        if found and it.verdict is found.verdict and it.span.end > start and it.span.start < end
    ]
    if not spans:
        return ()
    middle = sum(max(spans, key=lambda it: it.duration)) / 2
    return frame.remember(("jobs at", middle), lambda: jobs_at(frame.timeline, middle) or ())


def draw_gpu_table(
    frame: Frame, rect: Rect, gpus: Sequence[Gpu], marked: Collection[str] = ()
) -> None:
    """Short of rows, those around the selected one. `marked` are the GPUs of the chosen job."""
    canvas = frame.canvas
    heading, body = rect.cut_top(rect.height > 1)
    place = gpus.index(frame.gpu) if frame.gpu in gpus else 0
    first = max(0, min(place - body.height // 2, len(gpus) - body.height))
    if not (listed := gpus[first : first + body.height]):
        return
    whole = {gpu.key for gpu in allocatable(gpus)}
    jobs = [jobs_on(frame, gpu) if gpu.key in whole else [] for gpu in listed]
    users = max((len(_user(it[0])) for it in jobs if it), default=0)
    rows = [_row(frame, gpu, own, users) for gpu, own in zip(listed, jobs, strict=True)]
    rows = [it if it.gpu.key in whole else it._replace(state=_DIVIDED) for it in rows]
    for y, (gpu, row) in enumerate(zip(listed, rows, strict=True), body.y):
        line = Rect(rect.x, y, rect.width, 1)
        frame.targets.append(Target(line, "gpu", gpu.key))
        is_chosen = gpu is frame.gpu and len(frame.gpus) > 1
        if row.trouble and row.trouble[1] == "danger.bold" and not frame.colourless:
            canvas.tint(line, "danger.wash")
        elif is_chosen or gpu.key in marked:
            canvas.tint(line, "selection" if gpu.key in marked else "surface")
        if is_chosen:
            canvas.glyphs(rect.x, y, "▸", "accent.bold")
    columns = body.cut_top(len(listed))[0].cut_left(2)[1]
    rest = draw_gpu_rows(
        canvas, heading, columns, rows, plain=frame.colourless, of_range=frame.is_summary
    )
    if len(gpus) > 1 and not (history := rest.cut_right(1)[1]).is_empty:
        _draw_history(frame, heading, history, rows)
    if (hidden := len(gpus) - len(listed)) and heading.height:
        note = f" {hidden} more ↑↓ "
        canvas.text(max(0, rect.right - len(note)), heading.y, note, "warning")


def _user(state: JobState) -> str:
    return YOU if is_mine(state) else (state.job.user or "")[:_WIDEST_USER]


def _program(job: Job) -> str:
    name = job.name or short_command(job.command or "").partition(" ")[0] or job.id
    return name.removesuffix("_launcher")


def _row(frame: Frame, gpu: Gpu, jobs: Sequence[JobState], users: int) -> GpuRow:
    found, values = condition(frame, gpu), frame.figures(gpu)
    values = {} if values.keys() <= {STATE} else values
    runs: list[Run] = []
    if jobs:
        job, mine = jobs[0].job, is_mine(jobs[0])
        runs.append((_user(jobs[0]).ljust(users + bool(users)), "you.bold" if mine else "text"))
        runs += [(f"+{len(jobs) - 1} ", "muted")] * (len(jobs) > 1)
        runs.append((_program(job), "you" if mine else "text"))
    elif not values and found.detail != found.state[0]:
        runs.append((found.detail, "muted"))
    if found.kind == FREE and found.note:
        return GpuRow(gpu, values, found.state, None, [found.note])
    trouble = found.fault.run if found.fault and found.fault.is_serious else None
    return GpuRow(gpu, values, found.state, found.note, runs, trouble)


def _draw_history(frame: Frame, heading: Rect, rect: Rect, rows: Sequence[GpuRow]) -> None:
    """Over the graph's span."""
    ruler, gpus = frame.ruler(rect), [row.gpu for row in rows]
    if heading.height:
        title = f"Load over {format_duration(frame.state.viewport.span.duration)}"
        frame.canvas.text(rect.x, heading.y, title.rjust(rect.width), "muted", rect.right)
    key = "history", rect.width, *(gpu.key for gpu in gpus)
    lines = frame.remember(key, partial(_sparklines, frame, ruler, gpus))
    for y, (row, line) in enumerate(zip(rows, lines, strict=True), rect.y):
        if not row.trouble:
            frame.canvas.glyphs(rect.x, y, line, "gpu.pale")
            frame.targets.append(
                Target(rect._replace(y=y, height=1), "history", row.gpu.key, ruler)
            )
    draw_cursor(frame, ruler, rect)


def _sparklines(frame: Frame, ruler: Ruler, gpus: Sequence[Gpu]) -> list[str]:
    """Each cell's highest reading, so that no spike is lost."""
    columns, loads = frame.columns(ruler), (BUILT_IN.series["gpu"], BUILT_IN.series["sm"])
    values = [
        series_values(frame.timeline, (frame.series_of(gpu, loads) or loads)[0], gpu, columns.rows)
        for gpu in gpus
    ]
    high = columns.peaks(np.array(values))
    return [sparkline(peaks, 100) for peaks in np.fmax(high[:, ::2], high[:, 1::2]).tolist()]
