"""One job's page: the facts and graphs of the chosen row, above the job's tree."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gputui.analysis.job_history import job_history
from gputui.model.blocks import Times
from gputui.model.system import HOST
from gputui.model.timeline import Span
from gputui.text import capitalised, count, some_of
from gputui.tui.drawing.canvas import Rect, Run, wrapped
from gputui.tui.drawing.glyphs import upright_bars
from gputui.tui.views.jobs.listing import listing_of
from gputui.tui.views.jobs.rows import COLUMNS, Row, is_mine, job_row, started
from gputui.tui.views.jobs.table import JobList
from gputui.tui.widgets.frame import Frame, Target
from gputui.tui.widgets.graph import draw_cursor, draw_time_axis
from gputui.units import MISSING, format_clock, format_value

Fact = tuple[str, str]
_NAME_WIDTH, _FACT_WIDTH, _GUTTER = 9, 38, 9
_LEAST_GRAPH = 4
_LONG_FACTS = "Folder", "Command"
_NEAR_LIMIT = 0.9
_HEADROOM = 1.2
"""Only a graph that reaches its limit should look full."""


class Graph(NamedTuple):
    title: str
    figure: str
    unit: str
    ink: str
    least_scale: float


_GRAPHS = (
    Graph("GPU load", "gpu_util_pct", "%", "gpu", 100),
    Graph("GPU memory", "mem_used_mib", "MiB", "framebuffer", 64),
    Graph("CPU", "cpu_pct", "%", "cpu", 100),
    Graph("RAM", "ram_mib", "MiB", "ram", 64),
)


def draw_page(frame: Frame, rect: Rect, jobs: JobList) -> None:
    wanted = jobs.wanted_rows(frame)
    if (row := jobs.chosen) is None:
        return
    # By the job's size alone, so that the graphs keep still while rows are chosen.
    tree, rest = rect.cut_bottom(min(wanted, max(4, rect.height // 4)))
    title, rest = rest.cut_top(1)
    if title.height:
        frame.canvas.runs(title.x + 1, title.y, _title(frame, row), title.right)
    rest = _draw_facts(frame, rest, row)
    rows = 2 if rest.height >= 2 * _LEAST_GRAPH else 1
    if rest.height >= _LEAST_GRAPH - 1:
        for graph, cell in zip(_GRAPHS, rest.grid(4 // rows, rows), strict=True):
            _draw_graph(frame, cell, row, graph)
    jobs.draw(frame, tree)


def subject(row: Row) -> str:
    job = f"job {job_row(row.state).name}"
    if row.is_job:
        return job
    return f"{row.role} of {job}" if row.is_fold else f"process {row.name} of {job}"


def facts_of(frame: Frame, row: Row) -> list[Fact]:
    job, context, start = row.state.job, listing_of(frame).context, started(row)
    when = MISSING
    if start is not None:
        age = f" ({COLUMNS['Time'].text(row, context)})" * (not row.is_gone)
        when = format_clock(start, date=True)[:16] + age
    cores, ram = _cores_allowed(row), _ram_allowed(row)
    allowed = [_cores(cores) if cores else "", f"{format_value(ram, 'MiB')} RAM" if ram else ""]
    names = {gpu.key: gpu.name for gpu in frame.timeline.system.gpus}
    models = some_of(dict.fromkeys(names[key] for key in row.gpus if key in names))
    threads = round(row.figure("threads") or 0)
    size = [count(len(row.members), "process"), count(threads, "thread") * bool(threads)]
    return [
        ("User", row.user or MISSING),
        ("Started", when),
        ("GPU", f"{COLUMNS['GPU'].text(row, context)}  {models}" if row.gpus else "none"),
        ("Allowed", ", ".join(filter(None, allowed)) or "no limit is known"),
        ("Size", ", ".join(filter(None, size))),
        ("Runs in", str(job.workload or ("no Slurm job or container" if job.command else MISSING))),
        ("Folder", job.folder or MISSING),
        ("Command", row.command or MISSING),
    ]


def _title(frame: Frame, row: Row) -> list[Run]:
    name, state = subject(row), COLUMNS["State"].text(row, listing_of(frame).context)
    return [
        (capitalised(name), "you.bold" if is_mine(row.state.job) else "text.bold"),
        (f"  {row.state.job.name or ''}", "text.bold"),
        ("  not running at this time" * row.is_gone, "warning"),
        (f"  {state}" * (state != MISSING and not listing_of(frame).span), "muted"),
    ]


def _draw_facts(frame: Frame, rect: Rect, row: Row) -> Rect:
    """Returns the rows below them."""
    canvas, facts, inner = frame.canvas, facts_of(frame, row), rect.inside(1, 0)
    short = [fact for fact in facts if fact[0] not in _LONG_FACTS]
    across = min(3, max(1, inner.width // _FACT_WIDTH))
    down = math.ceil(len(short) / across)
    lines = len(wrapped(row.state.job.command or MISSING, inner.width - _NAME_WIDTH))
    lines = max(1, min(lines, rect.height - down - 1 - 2 * (_LEAST_GRAPH + 2)))
    places = Rect(inner.x, inner.y, inner.width, down).grid(across, down)[: len(short)]
    places += [inner._replace(y=inner.y + down, height=1)]
    places += [inner._replace(y=inner.y + down + 1, height=lines)]
    for (name, text), place in zip(facts, places, strict=True):
        if place.bottom <= rect.bottom:
            canvas.text(place.x, place.y, name, "muted", place.right)
            value = place.cut_left(_NAME_WIDTH)[1]
            if place.height > 1:
                canvas.paragraph(value, text, "text")
            else:
                canvas.text(value.x, value.y, text, "text", value.right - 1)
    return rect.cut_top(down + 1 + lines)[1]


def _cores(cores: float) -> str:
    return f"{cores:g} core{'s' * (cores != 1)}"


def _cores_allowed(row: Row) -> float | None:
    own = row.process.cores_allowed if row.process else None
    return own or row.state.job.cores_allowed


def _ram_allowed(row: Row) -> float | None:
    return row.state.job.ram_allowed_mib


def _limit(frame: Frame, row: Row, graph: Graph) -> tuple[float | None, str]:
    """The most that it may use, and that in words."""
    limit: float | None = None
    if graph.figure == "gpu_util_pct":
        return 100, ""
    if graph.figure == "cpu_pct":
        cores = _cores_allowed(row)
        used = row.figure("cpu_pct")
        share = "" if used is None else f", {used / 100:.1f}"
        return (cores * 100, f"{share} of {_cores(cores)}") if cores else (None, "")
    if graph.figure == "ram_mib":
        limit = _ram_allowed(row) or _reading(frame, HOST, "ram_total_mib")
    else:
        sizes = [_reading(frame, key, "mem_total_mib") for key in row.gpus]
        limit = sum(filter(None, sizes)) if all(sizes) else None
    return (limit, f" of {format_value(limit, 'MiB')}") if limit else (None, "")


def _reading(frame: Frame, device: str, metric: str) -> float | None:
    return frame.readings.get(device, {}).get(metric)


def _scale(peak: float, limit: float | None, least: float) -> float:
    """The limit, unless that would flatten the graph."""
    if limit and peak <= limit <= max(8 * peak, least):
        return limit
    return float(least * 2 ** math.ceil(math.log2(max(_HEADROOM * peak, least) / least)))


def _draw_graph(frame: Frame, rect: Rect, row: Row, graph: Graph) -> None:
    if graph.title.startswith("GPU") and not (row.gpus or row.is_job):
        # What matters about loader workers is whether the GPU waits for them.
        row = job_row(row.state)._replace(is_gone=row.is_gone)
        graph = graph._replace(title=f"The job's {graph.title}")
    canvas, (limit, of_limit) = frame.canvas, _limit(frame, row, graph)
    now = row.figure(graph.figure)
    is_full = now and limit and of_limit and now >= _NEAR_LIMIT * limit
    title = [
        (f"{graph.title} ", f"{graph.ink}.bold"),
        (format_value(now, graph.unit), "warning.bold" if is_full else "text.bold"),
        (of_limit, "warning" if is_full else "muted"),
    ]
    end = canvas.box(rect, "border", title)
    gutter, plot = rect.inside().cut_left(_GUTTER if rect.width > 3 * _GUTTER else 0)
    if plot.is_empty:
        return
    ruler = frame.ruler(plot)
    values = _history(frame, row, ruler.span, plot.width)[graph.figure]
    frame.targets.append(Target(plot, "job_graph", None, ruler))
    draw_time_axis(frame, ruler, plot.bottom)
    if np.isnan(values).all():
        text = "Not measured in this range"
        canvas.text(plot.x, plot.y + (plot.height - 1) // 2, text, "muted", plot.right)
    else:
        peak = float(np.nanmax(values))
        scale = _scale(peak, limit, graph.least_scale)
        _draw_bars(frame, plot, (values / scale).tolist(), f"{graph.ink}.pale")
        text = f" peak {format_value(peak, graph.unit)} "
        if (x := rect.right - len(text) - 2) > end:
            canvas.text(x, rect.y, text, "muted")
        elif len(text) < plot.width and canvas.is_blank(plot.x, plot.y):
            canvas.text(plot.x, plot.y, text, "muted")
        if gutter.width:
            middle = {plot.y + plot.height // 2: scale / 2} if plot.height > 6 else {}
            marks = {plot.bottom - 1: 0.0, **middle, plot.y: scale}
            for y in range(plot.y, plot.bottom):
                mark = format_value(marks[y], graph.unit) + "┤" if y in marks else "│"
                canvas.text(gutter.x, y, mark.rjust(gutter.width), "muted", gutter.right)
    draw_cursor(frame, ruler, plot)


def _draw_bars(frame: Frame, plot: Rect, shares: Sequence[float], ink: str) -> None:
    """Zero is a line, and a gap is blank."""
    *upper, lowest = upright_bars([0 if math.isnan(it) else it for it in shares], plot.height)
    lowest = "".join("_" if it == 0 else char for char, it in zip(lowest, shares, strict=True))
    for y, line in enumerate((*upper, lowest), plot.y):
        frame.canvas.glyphs(plot.x, y, line, ink)


def _history(frame: Frame, row: Row, span: Span, columns: int) -> dict[str, Times]:
    job = row.state.job.id
    pids = () if row.is_job else tuple(it.process.pid for it in row.members)
    return frame.remember(
        ("job history", job, pids, span, columns),
        lambda: job_history(frame.timeline, job, span, columns, pids)._asdict(),
    )
