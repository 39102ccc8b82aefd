"""Draws the list of jobs, and keeps its place."""

from collections.abc import Sequence
from functools import partial

from gputui.text import count
from gputui.tui.drawing.canvas import SECOND_HALF, Rect, Run, cells, run_width, spelled
from gputui.tui.views.jobs.cells import (
    MARGIN,
    Texts,
    cell_run,
    fitting_columns,
    gap_for,
    heading_row,
    start_of,
)
from gputui.tui.views.jobs.listing import FOCUSED, JobTree, listing_of
from gputui.tui.views.jobs.rows import (
    BY_NEED,
    COLUMNS,
    Key,
    Row,
    is_mine,
    shown_age,
    started,
)
from gputui.tui.widgets.frame import Frame, Target
from gputui.units import format_duration

_LEAST_BESIDE_FOOT = 5
"""With fewer rows, the heading says how many more there are."""
_FREE = "Job", "User", "GPU", "Ran"
"""The columns that are as wide as their texts."""


class JobList(JobTree):
    def reset(self) -> None:
        super().reset()
        self.drawn: list[Row] = []
        self._texts: dict[Key, tuple[object, Texts]] = {}
        """Of the rows in and near the view: what their cells were made from, and the cells."""
        self._starts: tuple[object, list[float]] = None, []
        """Some rows, and when they began."""
        self.page_rows = 1

    def let_go(self) -> None:
        super().let_go()
        self.scrolled = self._first = self._most_rows = 0
        self._wheeled_on: tuple[str | None] | None = None

    def scroll(self, rows: int, selected: str | None) -> None:
        """Without the keys. It stays there until another GPU is selected."""
        self._first, self._wheeled_on = self._first + rows, (selected,)

    def wanted_rows(self, frame: Frame) -> int:
        """While it has the keys it never shrinks, which would move its rows."""
        wanted = 1 + max(1, len(self.rows(frame))) + bool(self._notes(frame))
        if frame.state.opened != FOCUSED or self.only_job is not None:
            return wanted
        self._most_rows = max(self._most_rows, wanted)
        return self._most_rows

    def draw(self, frame: Frame, rect: Rect) -> None:
        if rect.is_empty:
            return
        rows, notes, context = self.rows(frame), self._notes(frame), listing_of(frame).context
        if self._starts[0] is not rows:
            self._starts = rows, list(filter(None, map(started, rows)))
        ages = [shown_age(context.moment - start) for start in self._starts[1]]
        inputs = rows, notes, ages, rows or self._why_empty(frame)
        frame.keep(rect, inputs, partial(self._draw, frame, rect, rows, notes))

    def _draw(self, frame: Frame, rect: Rect, rows: list[Row], notes: list[Run]) -> None:
        frame.targets.append(Target(rect, "job_list"))
        heading, body = rect.cut_top(rect.height > 1)
        has_foot = body.height > 1 if notes else _LEAST_BESIDE_FOOT < body.height < len(rows)
        foot, body = body.cut_bottom(bool(has_foot))
        self._scroll_to_choice(frame, rows, body.height)
        shown = self.drawn = rows[self._first : self._first + body.height]
        near = rows[max(0, self._first - 20) : self._first + max(50, body.height)]
        texts = self._cell_texts(frame, near)
        widths = self._widths(frame, texts[: min(self._first, 20) + 50], rect.width)
        self.page_rows = body.height
        for place, row in enumerate(shown):
            line = Rect(rect.x, body.y + place, rect.width, 1)
            self._draw_row(frame, line, row, texts[min(self._first, 20) + place], widths)
            frame.targets.append(Target(line, "job", str(place)))
        if not rows:
            frame.canvas.text(body.x + MARGIN, body.y, self._why_empty(frame), "muted", rect.right)
        above, below = rows[: self._first], rows[self._first + len(shown) :]
        more = [_more(above, "↑"), _more(below, "↓")]
        corner = [f"● {len(self.tagged)} tagged" * bool(self.tagged)]
        if foot.height:
            notes = [*((text, "accent") for text in more if text), *notes]
            runs = [run for note in notes for run in (note, ("   ", "text"))][:-1]
            frame.canvas.runs(foot.x + MARGIN, foot.y, runs, foot.right)
        else:
            corner += [text for text, ink in notes if ink == "warning"]
            corner += [f"↑{len(above)} ↓{len(below)} more"] if all(more) else more
        if heading.height:
            self._draw_heading(frame, heading, widths, "  ".join(filter(None, corner)))

    def _scroll_to_choice(self, frame: Frame, rows: Sequence[Row], height: int) -> None:
        """Without the keys, to the selected GPU's job."""
        place, selected = self.place, frame.state.selected
        if self.chosen is None:
            place = next((n for n, row in enumerate(rows) if selected in row.state.gpus), 0)
        first = min(max(self._first * (self.chosen is not None), place - height + 1), place)
        if self.chosen is None and self._wheeled_on == (selected,):
            first = self._first
        else:
            self._wheeled_on = None
        self._first = max(0, min(first, len(rows) - height))

    def _cell_texts(self, frame: Frame, rows: Sequence[Row]) -> list[Texts]:
        """A row keeps those of the frame before for as long as it is the same."""
        context, known, self._texts = listing_of(frame).context, self._texts, {}
        found = []
        for row in rows:
            state = row.state
            subject = state if row.is_job else (row.members, state.job, state.ended)
            source = subject, row.is_gone, context.tags, context.places
            before = known.pop(row.key, None)
            texts = before[1].at(context) if before and before[0] == source else None
            found.append(Texts(row, context) if texts is None else texts)
            self._texts[row.key] = source, found[-1]
        return found

    def _widths(self, frame: Frame, near: Sequence[Texts], room: int) -> dict[str, int]:
        """The columns that fit. The one that is sorted by is never shed."""
        columns = listing_of(frame).columns
        wanted = [it for it in BY_NEED if it in columns]
        if self.sorted_by in BY_NEED:
            wanted = list(dict.fromkeys([wanted[0], self.sorted_by, *wanted]))
        sizes = [
            (name, max([len(cells(it[name])) for it in near], default=0) if name in _FREE else 0)
            for name in wanted
        ]
        return fitting_columns(tuple(sizes), self.sorted_by, room)

    def _draw_heading(self, frame: Frame, rect: Rect, widths: dict[str, int], note: str) -> None:
        canvas, has_keys = frame.canvas, frame.state.opened == FOCUSED
        canvas.tint(rect, "accent" if has_keys else "surface")
        stop = max(rect.x, rect.right - len(cells(note)) - 2) if note else rect.right
        mark = ""
        if self.sorted_by:
            mark = ("+-" if frame.colourless else "▲▼")[self.descends(COLUMNS[self.sorted_by])]
        row, targets = heading_row(
            rect, stop, tuple(widths.items()), self.sorted_by, mark, has_keys
        )
        canvas.paste(rect.x, rect.y, row.cells[:2, :, rect.x :])
        frame.targets += targets
        ink = "background.bold" if has_keys else "accent.bold"
        canvas.text(stop + 1, rect.y, note, ink, rect.right)

    def _draw_row(
        self, frame: Frame, rect: Rect, row: Row, texts: Texts, widths: dict[str, int]
    ) -> None:
        """Its age is drawn apart, since that alone changes with the clock."""
        is_chosen, is_tagged = row is self.chosen, row.key in self.tagged
        holds_tag = row.is_job and any(key[0] == row.key[0] for key in self.tagged)
        look = (
            *(widths, rect.width, row.lead, self.is_open(row), is_chosen, is_tagged, holds_tag),
            "Ran" in widths and texts["Ran"],
        )
        gap = gap_for(rect.width)
        if is_chosen or texts.drawn[0] != look:
            texts.drawn = look, self._runs(row, texts, widths, gap, holds_tag)
        frame.canvas.runs(rect.x, rect.y, texts.drawn[1], rect.right)
        if width := widths.get("Time"):
            age = cell_run("Time", texts["Time"], width, 0, "", row.is_gone)
            frame.canvas.text(rect.x + start_of("Time", widths, gap), rect.y, *age, rect.right)
        if is_chosen:
            frame.canvas.tint(rect, "selection")
            frame.canvas.tint(rect.cut_left(1)[0], "accent")

    def _runs(
        self, row: Row, texts: Texts, widths: dict[str, int], gap: int, holds_tag: bool
    ) -> list[Run]:
        mine, is_chosen, is_tagged = (
            is_mine(row.state.job),
            row is self.chosen,
            row.key in self.tagged,
        )
        own = "you.bold" if mine and row.is_job else "text"
        own = "muted" if row.is_gone else "label.bold" if is_tagged else own
        runs: list[Run] = [
            ("›", "background.bold") if is_chosen else (" ", "text"),
            ("●" if is_tagged else "+" if holds_tag else " ", "label.bold"),
            (f"{self._arrow(row)} ", "muted"),
        ]
        ink = own if row.is_job or is_tagged else "muted"
        runs += [
            cell_run(name, "" if name == "Time" else texts[name], width, gap, ink, row.is_gone)
            for name, width in widths.items()
            if name != "Command"
        ]
        state = texts["State"]
        flag = f"{state}: " * (state in ("stopped", "zombie") and "State" not in widths)
        flag = "not running: " * row.is_gone or flag
        return runs + self._command(row, own, widths["Command"], flag)

    def _arrow(self, row: Row) -> str:
        return "▾" if self.is_open(row) else "▸" if row.opens else " "

    def _command(self, row: Row, ink: str, room: int, flag: str) -> list[Run]:
        runs = [(row.lead, "muted"), (flag, "warning")]
        warning = row.process.warning if row.process else None
        if row.is_job and row.state.job.own:
            runs.append(("(recorded) ", "muted"))
        text, role = row.short_command, row.role
        if not row.is_job and row.command == row.state.job.command:
            role = role or ("main process" if row.gpus else "")
            text = "" if role and not role.endswith("×") else text
        runs += [(role + "  " * bool(text), ink)] if role else []
        text = " ".join(filter(None, (text, warning and f"({warning})")))
        if row is self.chosen:
            self.scrolled = max(0, min(self.scrolled, run_width(runs) + len(cells(text)) - room))
            if self.scrolled:
                rest = cells(text)[self.scrolled + 1 :]
                text = "…" + spelled(rest.replace(SECOND_HALF, " ", rest[:1] == SECOND_HALF))
        return [*runs, (text, "muted" if role else ink)]

    def _notes(self, frame: Frame) -> list[Run]:
        (jobs, span, _), only, notes = listing_of(frame), frame.state.only, []
        if self.filter and self.only_job is None:
            found = sum(row.is_job and not row.is_gone for row in self.rows(frame))
            text = f"filter: {self.filter} ({found} of {count(len(jobs or ()), 'job')})"
            notes.append((text, "warning"))
        options = [f"--user {it}" for it in sorted(only.users)]
        if options := options + [f"--pid {it}" for it in sorted(only.pids)]:
            notes.append((f"only {' '.join(options)}", "warning"))
        if span and jobs:
            text = f"over {format_duration(span.duration)}: mean loads, peak memory"
            has_trees = not all(row.is_job for row in self.rows(frame))
            notes.append((text + "; processes as last seen" * has_trees, "muted"))
        return notes

    def _why_empty(self, frame: Frame) -> str:
        jobs, span, _ = listing_of(frame)
        if frame.gpu and (reason := frame.gpu.missing.get("processes")):
            return f"Processes are unavailable: {reason}"
        if jobs is None or not frame.timeline.processes.pages:
            return "No process list was taken at this time"
        if jobs or frame.state.only:
            return "No job matches"
        sees_all = all(gpu.is_nvidia for gpu in frame.gpus)
        seen = "" if sees_all else "that this user may see "
        return f"No process {seen}{'used' if span else 'is using'} a GPU"


def _more(rows: Sequence[Row], arrow: str) -> str:
    jobs = sum(row.is_job for row in rows)
    text = count(jobs, "more job") if jobs else count(len(rows), "more row")
    return f"{arrow} {text}" if rows else ""
