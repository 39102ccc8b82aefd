"""The GPUs' rows on the main screen: what each says, which is chosen, and its recent load."""

from collections.abc import Collection, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

from gputui.analysis.jobs import JobState, browsed_at
from gputui.analysis.occupancy import FREE, allocatable
from gputui.model.catalogue import BUILT_IN
from gputui.model.jobs import Job
from gputui.model.samples import STATE
from gputui.model.system import Gpu
from gputui.tui.drawing.canvas import Rect, Run
from gputui.tui.drawing.glyphs import sparkline
from gputui.tui.strips import SeriesOf
from gputui.tui.views.jobs.listing import listing_of
from gputui.tui.views.jobs.rows import brief_user, is_mine, job_runs
from gputui.tui.widgets.conditions import condition
from gputui.tui.widgets.frame import Frame, Target
from gputui.tui.widgets.gpu_rows import GpuRow, GpuRows
from gputui.tui.widgets.graph import draw_cursor

_LOADS = BUILT_IN.series["gpu"], BUILT_IN.series["sm"]
_DIVIDED = "divided", "muted"
_ONLY_STATE, _HIGH = {STATE}, itemgetter(2)


class _Lead(NamedTuple):
    """What of a GPU's row decides where things go."""

    job: Job | None
    jobs: int
    remark: Run | None
    """Stands where there is no job."""
    size: float | None


def jobs_on(frame: Frame, gpu: Gpu) -> list[JobState]:
    """The user's own first, then those at work, which the verdict is about, and the largest."""
    judged = jobs = condition(frame, gpu).jobs
    if frame.is_summary:
        jobs = [it for it in listing_of(frame).jobs or () if gpu.key in it.gpus]
        judged = _behind_verdict(frame, gpu) if len(jobs) > 1 else ()
    if len(jobs := list(jobs)) < 2:
        return jobs
    at_work = {it.job.id for it in judged if it.gpu_util_pct != 0}
    return sorted(
        jobs,
        key=lambda it: (not is_mine(it.job), it.job.id not in at_work, -(it.mem_used_mib or 0)),
    )


def _behind_verdict(frame: Frame, gpu: Gpu) -> Sequence[JobState]:
    """The jobs in the middle of the longest phase in view that has the view's verdict."""
    found = condition(frame, gpu).diagnosis
    logged = frame.phases.touching(frame.timeline, gpu, frame.visible)
    longest = logged.longest(found.verdict, frame.visible) if found else None
    return browsed_at(frame.timeline, sum(longest.span) / 2) if longest else ()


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
    leads = frame.assume(_leads, listed, whole)
    users = max((len(brief_user(it.job)) for it in leads if it.job), default=0)
    rows = [
        _row(frame, gpu, whole)._replace(jobs=_job_runs(lead, users))
        for gpu, lead in zip(listed, leads, strict=True)
    ]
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
    table = GpuRows(
        canvas, heading, columns, rows, plain=frame.colourless, of_range=frame.is_summary
    )
    frame.live(lambda it: table.fill(it.canvas, [_row(it, gpu, whole) for gpu in listed]))
    if len(gpus) > 1 and not (history := table.rest.cut_right(1)[1]).is_empty:
        _draw_history(frame, heading, history, rows)
    if (hidden := len(gpus) - len(listed)) and heading.height:
        note = f" {hidden} more ↑↓ "
        canvas.text(max(0, rect.right - len(note)), heading.y, note, "warning")


def _leads(frame: Frame, gpus: Sequence[Gpu], whole: Collection[str]) -> list[_Lead]:
    leads = []
    for gpu in gpus:
        jobs, values = jobs_on(frame, gpu) if gpu.key in whole else (), frame.figures(gpu)
        found, remark = condition(frame, gpu), None
        if found.kind == FREE and found.note:
            jobs, remark = (), found.note
        elif values.keys() <= _ONLY_STATE and found.detail != found.state[0]:
            remark = found.detail, "muted"
        job = jobs[0].job if jobs else None
        leads.append(_Lead(job, len(jobs), remark, values.get("mem_total_mib")))
    return leads


def _job_runs(lead: _Lead, users: int) -> list[Run]:
    if lead.job:
        return job_runs(lead.job, lead.jobs, users)
    return [lead.remark] if lead.remark else []


def _row(frame: Frame, gpu: Gpu, whole: Collection[str]) -> GpuRow:
    """Without its jobs."""
    found, values = condition(frame, gpu), frame.figures(gpu)
    values = {} if values.keys() <= _ONLY_STATE else values
    state = found.state if gpu.key in whole else _DIVIDED
    trouble = found.fault.run if found.fault and found.fault.is_serious else None
    return GpuRow(gpu, values, state, None if found.kind == FREE else found.note, (), trouble)


def _draw_history(frame: Frame, heading: Rect, rect: Rect, rows: Sequence[GpuRow]) -> None:
    """Over the graph's span."""
    if heading.height:
        title = f"Load over {frame.span_text}"
        frame.canvas.text(rect.x, heading.y, title.rjust(rect.width), "muted", rect.right)
    loads = (((frame.series_of(it.gpu, _LOADS) or _LOADS)[0], it.gpu.key) for it in rows)
    places = {
        place: (Rect(rect.x, rect.y + place, rect.width, 1), row.gpu.key)
        for place, row in enumerate(rows)
        if not row.trouble
    }
    frame.live(_draw_sparklines, rect, SeriesOf(tuple(loads)), places)


def _draw_sparklines(
    frame: Frame, rect: Rect, loads: SeriesOf, places: Mapping[int, tuple[Rect, str]]
) -> None:
    """Each cell's highest reading, so that no spike is lost."""
    strip = frame.strip(ruler := frame.ruler(rect), loads, 2, only_highs=True)

    def draw(x: int) -> str:
        """Both halves of a cell, at the second."""
        halves = (
            [sparkline(map(_HIGH, half)) for half in strip.cells[x - 1 : x + 1]]
            if x % 2
            else ["", ""]
        )
        return "".join(map(max, *halves))

    text = "".join(strip.draw(None, draw))
    for place, (line, gpu) in places.items():
        frame.canvas.glyphs(line.x, line.y, text[place :: len(loads.lines)], "gpu.pale")
        frame.targets.append(Target(line, "history", gpu, ruler))
    draw_cursor(frame, ruler, rect)
