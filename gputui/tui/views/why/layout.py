"""The view's three parts: the causes, the GPU's load over time, and the flame graph."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gputui.analysis.jobs import short_command
from gputui.model.timeline import Span
from gputui.text import count
from gputui.tui.actions import Keymap
from gputui.tui.drawing.canvas import Rect, run_width
from gputui.tui.drawing.glyphs import upright_bars
from gputui.tui.views.jobs.rows import is_mine, job_row
from gputui.tui.views.why.answer import (
    Answer,
    Line,
    cause_lines,
    paragraph,
    refusals,
    section_lines,
    unseen_lines,
)
from gputui.tui.views.why.flame import Flame, details
from gputui.tui.views.why.verdict import verdict_sections
from gputui.tui.widgets.frame import Frame, Target
from gputui.tui.widgets.graph import draw_cursor, draw_time_axis
from gputui.units import format_duration

PARTS = "both", "flame", "text"
_TWO_COLUMNS_FROM = 140
_LEAST_STRIP, _MOST_STRIP = 3, 10
_TEXT_SHARE = 0.45


@dataclass
class Page:
    answer: Answer | None = None
    flame: Flame = field(default_factory=Flame)
    parts: str = PARTS[0]
    scrolled: int = 0
    text_rows: int = 1
    status: str = ""
    """What is under way."""
    note: str = ""
    """Why there is no flame graph, if nobody asked for stacks."""

    @property
    def has_flame(self) -> bool:
        return bool(self.answer and self.answer.trees.roots) and self.parts != "text"

    def lay_out(self, width: int) -> Flame:
        answer = self.answer
        causes = enumerate(answer.causes if answer else (), 1)
        marks = {it.location[:2]: n for n, it in reversed(list(causes)) if it.location}
        self.flame.lay_out(answer.trees.roots if answer else (), marks, max(1, width - 4))
        return self.flame


def draw_page(frame: Frame, rect: Rect, page: Page, keymap: Keymap) -> None:
    boxes = [rect]
    if rect.width >= _TWO_COLUMNS_FROM:
        boxes = list(rect.cut_left(rect.width * 3 // 5))
    causes = list(_causes(frame, page, boxes[0].width - 4))
    has_causes = bool(page.answer and page.answer.causes)
    judged = page.answer.span if page.answer and page.answer.job else None
    sections = verdict_sections(frame, judged, advises=not has_causes)
    facts = list(section_lines(sections, boxes[-1].width - 4))
    columns = [causes, facts] if boxes[1:] else [[*causes, *[[]] * bool(causes), *facts]]
    wanted, flame = max(map(len, columns)) + 2, page.lay_out(rect.width) if page.has_flame else None
    needs = (0, 0) if flame and page.parts == "flame" else (len(causes) + 2, wanted)
    text_height, flame_height = _heights(rect.height, *needs, flame)
    text, rest = rect.cut_top(text_height)
    graph, strip = rest.cut_bottom(flame_height)
    page.text_rows = max(1, text.height - 2)
    page.scrolled = max(0, min(page.scrolled, wanted - 2 - page.text_rows))
    titles = [_title(frame, page), [("Verdict, findings and events", "text.bold")]]
    for box, lines, title in zip(boxes, columns, titles, strict=False):
        _draw_text(frame, box._replace(height=text.height), title, lines, page.scrolled, keymap)
    _draw_strip(frame, strip, page.answer.span if page.answer else frame.visible, page.status)
    if page.answer and flame and graph.height > 2:
        _draw_flame(frame, graph, page.answer, flame)


def _heights(height: int, causes: int, text: int, graph: Flame | None) -> tuple[int, int]:
    """Of the text and the flame graph. The load gets the rest."""
    room = height - _LEAST_STRIP * (height >= 12)
    if not graph:
        return min(room, max(text, height // 3)), 0
    flame, tall = graph.rows + 3, graph.roomy_rows + 3
    causes = min(causes, max(round(_TEXT_SHARE * height), room - flame))
    if room - text >= tall:
        return text, max(tall, height - text - _MOST_STRIP)
    room -= min(2, max(0, room - causes - flame))
    text = max(causes, min(text, room - flame))
    return text, room - text


def _title(frame: Frame, page: Page) -> Line:
    if not (job := page.answer and page.answer.job):
        return [("Why" + (f"  GPU {frame.gpu.tag}" if frame.gpu else ""), "text.bold")]
    return [
        ("Why  ", "text.bold"),
        (f"job {job_row(job).name}  ", "you.bold" if is_mine(job.job) else "text.bold"),
        (short_command(job.job.command or job.job.name or ""), "text"),
    ]


def _causes(frame: Frame, page: Page, width: int) -> Iterator[Line]:
    found = page.answer.explanation if page.answer else None
    if page.status and not (found and found.causes):
        yield from paragraph([], "Looking at the job, which runs on as it was…", "accent", width)
        yield from unseen_lines(refusals(page.answer.trees) if page.answer else (), width)
    elif found:
        yield from cause_lines(found, width)
        yield from unseen_lines([page.note, *found.unseen], width)
    else:
        gpu = f"GPU {frame.gpu.tag}" if frame.gpu else "a GPU"
        text = f"No job is known to have used {gpu} in this range." if page.answer else "Working…"
        yield from paragraph([], text, "muted", width)


def _draw_text(
    frame: Frame, rect: Rect, title: Line, lines: Sequence[Line], first: int, keymap: Keymap
) -> None:
    frame.canvas.box(rect, "border", title)
    frame.targets.append(Target(rect, "why_text"))
    inner = rect.inside(2)
    first = max(0, min(first, len(lines) - inner.height))
    for y, line in zip(range(inner.y, inner.bottom), lines[first:], strict=False):
        frame.canvas.runs(inner.x, y, line, inner.right)
    if (more := len(lines) - first - inner.height) > 0 and inner.height:
        note = [(keymap.name("why_page_down"), "accent.bold"), (f" {more} more", "muted")]
        _on_border(frame, rect, rect.bottom - 1, note, rect.x)


def _on_border(frame: Frame, rect: Rect, y: int, runs: Line, taken_to: int) -> None:
    """At its right end, if there is room."""
    if (x := rect.right - run_width(runs) - 4) > taken_to:
        frame.canvas.runs(x, y, [(" ", "text"), *runs, (" ", "text")])


def _draw_strip(frame: Frame, rect: Rect, span: Span, status: str) -> None:
    """What is judged is bright, and the axis is heavy where there are stacks."""
    canvas, timeline, plot = frame.canvas, frame.timeline, rect.inside(2)
    if plot.is_empty or not frame.gpu:
        return
    judged = f"{format_duration(round(span.duration, 1))} to {frame.time_text(span.end)}"
    title = [(f"GPU {frame.gpu.tag} load  ", "gpu.bold")]
    end = canvas.box(rect, "border", [*title, (status or judged, "accent" if status else "text")])
    ruler = frame.ruler(plot)
    frame.targets.append(Target(plot, "why_time", None, ruler))
    columns, key = frame.columns(ruler), frame.gpu.key
    metric = "gpu_util_pct" if timeline.has(key, "gpu_util_pct") else "sm_active_pct"
    means = frame.remember(
        ("why load", key, plot.width),
        lambda: columns.reduce(timeline.values(key, metric)[None, columns.rows]).mean[0].tolist(),
    )
    halves = [[it for it in means[n : n + 2] if not math.isnan(it)] for n in range(len(means))[::2]]
    *upper, lowest = upright_bars([sum(it) / (100 * len(it) or 1) for it in halves], plot.height)
    lowest = "".join("_" if it and not sum(it) else c for c, it in zip(lowest, halves, strict=True))
    lit = ruler.cells(span, plot.y)
    for y, line in enumerate((*upper, lowest), plot.y):
        canvas.glyphs(plot.x, y, line, "gpu.faint")
        canvas.glyphs(lit.x, y, line[lit.x - plot.x : lit.right - plot.x], "gpu")
    if timeline.stacks:
        _on_border(frame, rect, rect.y, [("━", "accent"), (" stacks", "muted")], end)
        for x in range(plot.x, plot.right):
            if timeline.stacks.pages_within(ruler.time_at(x), ruler.time_at(x + 1)):
                canvas.glyphs(x, plot.bottom, "━", "accent")
    if plot.height > 2 and not canvas.read(plot.x, plot.y, 5)[0].strip():
        canvas.text(plot.x, plot.y, "100%", "muted", plot.right)
    draw_time_axis(frame, ruler, plot.bottom)
    draw_cursor(frame, ruler, plot)


def _draw_flame(frame: Frame, rect: Rect, answer: Answer, flame: Flame) -> None:
    canvas, trees = frame.canvas, answer.trees
    title = [("Where the time goes", "text.bold"), ("  zoomed" * bool(flame.zoomed), "accent")]
    end = canvas.box(rect, "border", title)
    key = [("■", "warning"), (" cause  ", "muted")] * bool(flame.marks)
    key += [("■", "accent"), (" your code  ", "muted"), ("■", "muted.faint"), (" library", "muted")]
    if not frame.colourless:
        _on_border(frame, rect, rect.y, key, end)
    frame.targets.append(Target(rect, "why_flame"))
    line, graph = rect.inside(2).cut_bottom(rect.height > 3)
    flame.draw(frame, graph)
    if line.height:
        canvas.runs(line.x, line.y, details(flame.current), line.right)
    notes = [count(trees.samples, "sample")]
    notes += [f"{count(trees.idle_threads, 'idle thread')} left out"] * bool(trees.idle_threads)
    end = canvas.runs(rect.x + 1, rect.bottom - 1, flame.out_of_sight(graph.height), rect.right - 1)
    _on_border(frame, rect, rect.bottom - 1, [(", ".join(notes), "muted")], end)
