"""Which jobs are listed, in what order, and what is chosen, opened and tagged among them."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from gputui.analysis.jobs import JobState, jobs_at, jobs_within
from gputui.model.timeline import Span
from gputui.tui.views.jobs.rows import (
    COLUMNS,
    Column,
    Context,
    Key,
    Row,
    folded,
    is_mine,
    job_row,
    searched_text,
    tree_of,
)
from gputui.tui.widgets.frame import Frame, time_text

FOCUSED = "jobs"
"""The view that is open while the list has the keys."""


class Listing(NamedTuple):
    """The jobs at the cursor, or within a range."""

    jobs: Sequence[JobState] | None
    span: Span | None
    context: Context

    @property
    def columns(self) -> list[str]:
        return [name for name in COLUMNS if name != ("State" if self.span else "Ran")]


def listing_of(frame: Frame) -> Listing:
    timeline, only = frame.timeline, frame.state.only
    span = frame.state.viewport.selection or (frame.visible if frame.is_summary else None)
    if span and (pager := frame.state.document.pager) and not pager.is_close(span):
        span = None  # Days of jobs take seconds to list. `usage` has them.

    def find() -> Listing:
        moment = span.end if span else None if frame.row is None else timeline.times.item(frame.row)
        tags, places = frame.tags_and_places
        # Not the frame's own method: each frame would then wait for the garbage collector.
        text = partial(time_text, frame.origin)
        context = Context(tags, places, span.start if span else None, moment or 0, text)
        if span:
            return Listing(jobs_within(timeline, span, only, browsing=True), span, context)
        return Listing(None if moment is None else jobs_at(timeline, moment, only), None, context)

    return frame.remember(("jobs", span or frame.row, only, frame.origin), find)


class JobTree:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.sorted_by: str | None = None
        """None puts the user's own first, and then goes by GPU."""
        self.is_reversed = False
        self.filter = ""
        self.opened: dict[Key, bool] = {}
        self._roomy: set[Key] = set()
        """The jobs that are open unless the user has closed them."""
        self.let_go()

    def let_go(self) -> None:
        """Of all that shows only while the list has the keys."""
        self.chosen: Row | None = None
        self.tagged: set[Key] = set()
        self.only_job: object = None
        """The id of the job whose page is open."""
        self.place = 0
        """Of the chosen row, in what `rows` last gave."""
        self._held: dict[Key, int] = {}
        self._rows: tuple[object, list[Row]] = None, []

    def changed(self, *, reorder: bool = False) -> None:
        self._rows = None, []
        if reorder:
            self._held.clear()

    def rows(self, frame: Frame) -> list[Row]:
        """From the top. A chosen row whose processes are gone stays until another is chosen."""
        if frame.state.opened != FOCUSED and (self.chosen or self._held):
            self.let_go()
        listing, chosen, height = listing_of(frame), self.chosen, frame.canvas.area.height
        has_keys = frame.state.opened == FOCUSED
        jobs_now, _, context = listing
        made_for = (
            *(jobs_now, context.tags, context.places, self.sorted_by and context.moment),
            *(has_keys, has_keys or height, frame.state.hidden_gpus.copy()),
        )
        if self._rows[0] != made_for:
            jobs = self._ordered(self._jobs(frame), frame)
            if not has_keys:
                self._open_where_roomy(jobs, frame)
            self._rows = made_for, self._with_trees(jobs, frame)
        rows = self._rows[1]
        if chosen is None:
            return rows
        # Its last place is tried first: in a range, two jobs may have had one PID.
        for place in (self.place, *range(len(rows))):
            if place < len(rows) and rows[place].key == chosen.key:
                self.chosen, self.place = rows[place], place
                return rows
        self.chosen, self.place = chosen._replace(is_gone=True), min(self.place, len(rows))
        return [*rows[: self.place], self.chosen, *rows[self.place :]]

    def is_open(self, row: Row) -> bool:
        return row.opens and (
            self.opened.get(row.key, row.key in self._roomy) or row.key == (self.only_job,)
        )

    def tagged_rows(self, frame: Frame) -> list[Row]:
        """Also those in closed trees."""

        def below(rows: Sequence[Row], parent: Key) -> Iterator[Row]:
            for row in folded(rows, parent):
                yield row
                yield from row.children if row.is_fold else below(row.children, row.key)

        ids = {key[0] for key in self.tagged}
        jobs = [job_row(it) for it in listing_of(frame).jobs or () if it.job.id in ids]
        rows = (it for job in jobs for it in (job, *below(tree_of(job.state), job.key)))
        return [row for row in rows if row.key in self.tagged]

    def marked_gpus(self, frame: Frame) -> set[str]:
        if self.chosen is None or self.chosen.is_gone:
            return set()
        return set(self.chosen.gpus or self.chosen.state.gpus)

    def _jobs(self, frame: Frame) -> list[Row]:
        jobs, _, context = listing_of(frame)
        hidden, words = frame.state.hidden_gpus, self.filter.casefold().split()

        def is_wanted(state: JobState) -> bool:
            if self.only_job is not None:
                return state.job.id == self.only_job
            if hidden and state.gpus and hidden.issuperset(state.gpus):
                return False
            text = searched_text(state, context.tags) if words else ""
            return all(word in text for word in words)

        is_narrowed = words or hidden or self.only_job is not None
        return list(map(job_row, filter(is_wanted, jobs or ()) if is_narrowed else jobs or ()))

    def _ordered(self, rows: list[Row], frame: Frame) -> list[Row]:
        """While the user is choosing, each row keeps its place and new ones come last."""
        held, context = self._held, listing_of(frame).context
        if frame.state.opened != FOCUSED:
            return self._sorted(rows, context)
        for row in self._sorted([row for row in rows if row.key not in held], context):
            held[row.key] = len(held)
        return sorted(rows, key=lambda row: held[row.key])

    def _sorted(self, rows: list[Row], context: Context) -> list[Row]:
        """What is unknown comes last, either way."""
        if self.sorted_by:
            column = COLUMNS[self.sorted_by]
            valued: list[tuple[Any, Row]] = [(column.value(row, context), row) for row in rows]
            known = [pair for pair in valued if pair[0] is not None]
            known.sort(key=lambda pair: pair[0], reverse=self.descends(column))
            return [row for _, row in known] + [row for value, row in valued if value is None]
        if len(rows) > 1 and rows[0].is_job:
            return sorted(rows, key=_usual_rank)
        return rows

    def descends(self, column: Column) -> bool:
        return bool(column.width) != self.is_reversed

    def _open_where_roomy(self, jobs: Sequence[Row], frame: Frame) -> None:
        """A tall screen opens trees, the user's own first."""
        self._roomy, room = set(), (frame.canvas.area.height - 18) * 2 // 5 - len(jobs)
        for job in sorted(jobs, key=lambda it: not is_mine(it.state.job)) if room > 0 else ():
            if len(job.members) > 1 and job.key not in self.opened:
                branches = self._branches(tree_of(job.state), job, "", frame)
                if (size := len(list(islice(branches, room + 1)))) <= room:
                    self._roomy.add(job.key)
                    room -= size

    def _with_trees(self, jobs: Sequence[Row], frame: Frame) -> list[Row]:
        rows, may_be_open = [], {*self.opened, *self._roomy, (self.only_job,)}
        for job in jobs:
            rows.append(job)
            if job.key in may_be_open and self.is_open(job):
                rows += self._branches(tree_of(job.state), job, "", frame)
        return rows

    def _branches(self, rows: Sequence[Row], parent: Row, lead: str, frame: Frame) -> Iterator[Row]:
        rows = self._ordered(list(rows) if parent.is_fold else folded(rows, parent.key), frame)
        for row in rows:
            is_last = row is rows[-1]
            yield row._replace(lead=lead + ("└ " if is_last else "├ "))
            if row.children and (not row.is_fold or self.is_open(row)):
                yield from self._branches(
                    row.children, row, lead + ("  " if is_last else "│ "), frame
                )


def _usual_rank(row: Row) -> tuple[bool, bool, bool]:
    """A desktop's windows come after all that computes. Equals stay in the order of their GPUs."""
    state = row.state
    return not state.job.own, state.only_draws, not is_mine(state.job)
