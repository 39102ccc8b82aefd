"""Who used the GPUs: what every form of the usage report says."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from gputui.analysis.endings import REASONS
from gputui.analysis.usage.book import UNKNOWN, Book, PastJob
from gputui.analysis.usage.totals import By, Totals, gaps, grand_total, job_names, totals
from gputui.analysis.usage.waste import Waste, waste
from gputui.model.timeline import Span
from gputui.reports.tables import Table, left_out
from gputui.text import count, some_of
from gputui.units import (
    MISSING,
    format_duration,
    format_elapsed,
    format_energy,
    format_value,
    local_time,
)

_OUTCOMES = REASONS | {"timed-out": "timed out"}
_FIGURES = "Held", "Busy", "Idle", "Idle %", "Load", "SM-hours", "Peak memory", "Energy"
_MOST_GAPS = 3


@dataclass(eq=False)
class Usage:
    name: str
    book: Book
    subject: str = "Jobs"
    """Whose time is counted."""
    notes: Sequence[str] = ()

    @cached_property
    def total(self) -> Totals:
        return grand_total(self.book)

    @cached_property
    def waste(self) -> list[Waste]:
        return waste(self.book)

    @cached_property
    def gaps(self) -> list[Span]:
        return gaps(self.book)

    @cached_property
    def job_names(self) -> dict[PastJob, str]:
        return dict(zip(self.book.jobs, job_names(self.book), strict=True))

    def clock(self, moment: float, *, year: bool = True) -> str:
        """To the second only in a short range. A log without dates has times since its start."""
        span = self.book.span
        if not self.book.is_dated:
            return format_elapsed(moment - span.start)
        form = "%Y-%m-%d %H:%M" if year else "%b %d %H:%M"
        return local_time(moment).strftime(form + ":%S" * (span.duration <= 7200))

    @property
    def facts(self) -> list[str]:
        book, (start, end) = self.book, self.book.span
        length = format_duration(sum(it.duration for it in book.spans))
        hosts = book.hosts[0] if len(book.hosts) == 1 else count(len(book.hosts), "host")
        models = {card.gpu.short_name for card in book.cards} - {"GPU"}
        gpus = count(len(book.cards), "GPU") + f" ({some_of(sorted(models), 2)})" * bool(models)
        return [
            f"{self.clock(start)} to {self.clock(end)} ({length})" if book.is_dated else length,
            f"{gpus} on {hosts}",
        ]

    @property
    def headline(self) -> str:
        total = self.total
        if not (measured := total.measured_h):
            return "No GPU was measured."
        if not total.held_h and total.unclear_h:
            return f"No work was seen in the {in_words(measured)} measured."
        if not total.held_h:
            return f"{self.subject} held none of the {in_words(measured)} measured."
        share = format_value(round(100 * total.held_h / measured, 1), "%")
        text = f"{self.subject} held {share} of the {in_words(measured)} measured"
        if total.idle_h is None:
            return f"{text}."
        text += f", and left {total.idle_h / total.held_h:.0%} of that idle."
        if total.load_pct is None:
            return text
        return f"{text} While held, the mean load was {total.load_pct:.0f}%."

    @property
    def caveats(self) -> list[str]:
        """What the figures leave out."""
        total, notes = self.total, [*self.notes]
        # Hosts are sampled a little apart.
        if total.unmeasured_h and 3600 * total.unmeasured_h >= len(self.book.cards) / 2:
            longest = sorted(sorted(self.gaps, key=lambda it: -it.duration)[:_MOST_GAPS])
            times = [
                f"{format_duration(it.duration)} from {self.clock(it.start)}" for it in longest
            ]
            if len(self.gaps) > _MOST_GAPS:
                times.append(count(len(self.gaps) - _MOST_GAPS, "shorter gap"))
            notes.append(
                f"Not measured, and counted nowhere: {in_words(total.unmeasured_h)}"
                + f" ({'; '.join(times)})" * bool(times and not self.book.step_s)
                + "."
            )
        if (untold := total.held_h - (total.busy_h or 0) - (total.idle_h or 0)) > 1e-6:
            notes.append(f"For {in_words(untold)} held, the load is not known.")
        if total.unclear_h:
            notes.append(
                f"For {in_words(total.unclear_h)} without work, neither memory nor processes were"
                " recorded, so that time counts as neither held nor free."
            )
        if any(not job.job.id for job in total.jobs):
            notes.append(f'"{UNKNOWN}" stands for processes that were not recorded, or hidden.')
        if self.book.step_s and total.jobs:
            notes.append(f"Starts and ends are known to {format_duration(self.book.step_s)}.")
        return notes

    def table(self, by: By, most: int | None = None) -> Table:
        rows = totals(self.book, by)
        note = left_out(len(rows) - len(rows[:most]), f"more {'GPU' if by == 'gpu' else by}")
        return replace(self.table_of(rows[:most] + [self.total] * (len(rows) > 1), by), note=note)

    def table_of(self, rows: Sequence[Totals], by: By) -> Table:
        first = ["Job", "User", "Name", "Start", "GPUs"] if by == "job" else [by.title(), "Jobs"]
        spare = ["Free", "Unmeasured"] * (by in ("gpu", "host"))
        heading = ["GPU" if by == "gpu" else first[0], *first[1:], *_FIGURES, *spare, "Ended"]
        cells = [self._cells(row, by) for row in rows]
        return Table(heading, cells, range(len(first) - 1, len(heading) - 1))

    def _cells(self, row: Totals, by: By) -> list[str]:
        first, ended = [row.key, f"{sum(bool(it.job.id) for it in row.jobs) or MISSING}"], ""
        if by == "job" and row is self.total:
            first = [row.key, "", "", "", ""]
        elif by == "job":
            job = row.jobs[0]
            start = self.clock(job.span.start, year=False)
            first = [row.key, job.user, job.job.name or MISSING, start, str(job.gpu_count)]
            ended = _OUTCOMES.get(job.outcome or "", job.outcome or "")
        if by != "job":
            ended = _outcomes(row)
        idle = (
            None if row.idle_h is None or not row.held_h else round(100 * row.idle_h / row.held_h)
        )
        return [
            *first,
            *map(format_hours, (row.held_h, row.busy_h, row.idle_h)),
            format_value(idle, "%"),
            format_value(row.load_pct and round(row.load_pct), "%"),
            format_hours(row.sm_h),
            format_value(row.peak_mib, "MiB"),
            format_wh(row.energy_wh),
            *map(format_hours, (row.free_h, row.unmeasured_h) if by in ("gpu", "host") else ()),
            ended,
        ]

    def whose(self, job: PastJob) -> str:
        """Such as `user1's train.py (job 4211)`."""
        if not job.job.id:
            return "an unknown job" + f" on {job.hosts[0]}" * (len(self.book.hosts) > 1)
        name, owner = self.job_names[job], f"{job.job.user}'s " * bool(job.job.user)
        return f"{owner}{job.job.name} (job {name})" if job.job.name else f"{owner}job {name}"


def _outcomes(row: Totals) -> str:
    """Such as `16 finished, 7 failed (2 out of memory)`. An end that was not seen says nothing."""
    found = Counter(row.outcomes)
    counts = {it: found[it] for it in ("finished", "failed", "stopped", "running")}
    counts["failed"] = row.failures
    full = found["out-of-memory"] + found["out-of-ram"]
    more = {"failed": f" ({full:,} out of memory)" * bool(full)}
    return ", ".join(f"{n:,} {it}{more.get(it, '')}" for it, n in counts.items() if n)


def format_hours(hours: float | None) -> str:
    if hours is None:
        return MISSING
    if hours >= 1:
        return f"{hours:,.{0 if hours >= 99.95 else 1}f} h"
    if (minutes := 60 * hours) >= 1.65:
        return f"{minutes:.{0 if minutes >= 9.95 else 1}f} min"
    return f"{60 * minutes:.0f} s" if hours else "0"


def format_wh(watt_hours: float | None) -> str:
    kwh = (watt_hours or 0) / 1000
    return f"{kwh:,.{0 if kwh >= 99.95 else 1}f} kWh" if kwh >= 10 else format_energy(watt_hours)


def in_words(hours: float) -> str:
    number, _, unit = format_hours(hours).partition(" ")
    return f"{number} GPU-" + {"min": "minutes", "s": "seconds"}.get(unit, "hours")


def without(table: Table, titles: Sequence[str]) -> Table:
    kept = [place for place, title in enumerate(table.heading) if title not in titles]
    heading, *rows = ([row[place] for place in kept] for row in (table.heading, *table.rows))
    numbers = [new for new, old in enumerate(kept) if old in table.numbers]
    return Table([*map(str, heading)], rows, numbers, note=table.note)


def without_blanks(table: Table) -> Table:
    """A column with nothing in it would only take room."""
    columns = {title: {*cells} for title, *cells in zip(table.heading, *table.rows, strict=True)}
    blank = [str(title) for title, cells in columns.items() if cells <= {"", MISSING}]
    return without(table, blank + ["Unmeasured"] * (columns.get("Unmeasured") == {"0"}))
