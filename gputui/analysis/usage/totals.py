"""Sums of a book's runs, by user, job, GPU or host."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gputui.analysis.ranges import merged
from gputui.analysis.usage.book import FAILURES, UNKNOWN, Book, PastJob
from gputui.analysis.usage.ledger import (
    BUSY,
    IDLE,
    LEFT_OUT,
    MEASURED,
    SEAM_S,
    UNCLEAR,
    UNTOLD,
    seconds_of,
    spans_of,
)
from gputui.model.timeline import Span

By = Literal["user", "job", "gpu", "host"]


@dataclass
class Totals:
    """Hours are GPU-hours. What was never read is None."""

    key: str
    held_h: float
    busy_h: float | None
    idle_h: float | None
    sm_h: float | None
    energy_wh: float | None
    """While held."""
    peak_mib: float | None
    """The most on one GPU."""
    load_pct: float | None = None
    """The mean while held. Unlike the busy hours, it counts every pause."""
    jobs: list[PastJob] = field(default_factory=list)
    measured_h: float | None = None
    """With the next four, known of GPUs and hosts."""
    unmeasured_h: float | None = None
    unclear_h: float | None = None
    """Without work, where nothing tells whether it was held."""
    free_h: float | None = None
    free_energy_wh: float | None = None

    @property
    def outcomes(self) -> dict[str, int]:
        return dict(Counter(job.outcome for job in self.jobs if job.outcome).most_common())

    @property
    def failures(self) -> int:
        return sum(job.outcome in FAILURES for job in self.jobs)


def totals(book: Book, by: By) -> list[Totals]:
    """Users and jobs with the most hours first; GPUs and hosts in their own order."""
    if by == "gpu":
        return _of_cards(book, card_names(book))
    if by == "host":
        return _of_cards(book, [card.host for card in book.cards])
    keys = [job.user for job in book.jobs] if by == "user" else job_names(book)
    found = _summed(book, keys, book.runs["holder"], book.runs["state"] <= UNTOLD)
    return sorted((it for it in found if it.jobs), key=lambda it: (-round(it.held_h, 6), it.key))


def grand_total(book: Book) -> Totals:
    found = _of_cards(book, ["total"] * len(book.cards))
    return found[0] if found else Totals("total", 0, 0, 0, None, None, None)


def card_names(book: Book) -> list[str]:
    """`3`, or `node1:3` among several hosts."""
    several = len(book.hosts) > 1
    names = [f"{host}:" * several + gpu.tag for host, gpu in book.cards]
    return _distinct(names, [card.gpu.key[:12] for card in book.cards])


def job_names(book: Book) -> list[str]:
    """Each job's id, with its host or a number where that would not tell it from another."""
    names = [it.job.id or UNKNOWN for it in book.jobs]
    if len(book.hosts) > 1:
        names = _distinct(names, [it.hosts[0] for it in book.jobs])
    seen: Counter[str] = Counter()
    for place, name in enumerate(names):
        seen[name] += bool(len(book.jobs[place].runs))
        names[place] += f" ({seen[name]})" * (seen[name] > 1)
    return names


def _distinct(names: list[str], marks: Sequence[str]) -> list[str]:
    counts = Counter(names)
    return [it + f" ({mark})" * (counts[it] > 1) for it, mark in zip(names, marks, strict=True)]


def gaps(book: Book) -> list[Span]:
    """The times in the range at which some GPU was not measured."""
    measured = book.runs[book.runs["state"] == MEASURED]
    edges = measured["card"].searchsorted(np.arange(len(book.cards) + 1))
    found = []
    for first, stop in pairwise(edges):
        own = measured[first:stop]
        ends = [-np.inf, *np.ravel(spans_of(own[own["share"] > 1 - 1e-6])).tolist(), np.inf]
        for start, end in zip(ends[::2], ends[1::2], strict=True):
            found += [Span(max(start, it.start), min(end, it.end)) for it in book.spans]
    return merged((it for it in found if it.duration > SEAM_S), SEAM_S)


def unmeasured_s(book: Book) -> float:
    """How long some GPU was not measured. Of steps, the longest that any one was not."""
    if not book.step_s:
        return sum((it.duration for it in gaps(book)), 0.0)
    return 3600 * max(it.unmeasured_h or 0 for it in totals(book, "gpu"))


def _of_cards(book: Book, keys: Sequence[str]) -> list[Totals]:
    runs, counts = book.runs, Counter(keys)
    kinds = runs["state"] <= UNTOLD, *(runs["state"] == it for it in (MEASURED, UNCLEAR, LEFT_OUT))
    found, *more = (_summed(book, keys, runs["card"], it) for it in kinds)
    range_h = sum(span.duration for span in book.spans) / 3600
    for held, whole, unclear, other in zip(found, *more, strict=True):
        held.measured_h, held.unclear_h = whole.held_h, unclear.held_h
        held.free_h = _at_least_zero(whole.held_h - held.held_h - other.held_h - unclear.held_h)
        held.unmeasured_h = _at_least_zero(counts[held.key] * range_h - whole.held_h)
        held.peak_mib = held.peak_mib if other.jobs else whole.peak_mib or held.peak_mib
        if whole.energy_wh is not None:
            held.energy_wh = held.energy_wh or 0.0
            taken = held.energy_wh + (other.energy_wh or 0)
            held.free_energy_wh = _at_least_zero(whole.energy_wh - taken)
    return found


def _at_least_zero(difference: float) -> float:
    return difference if difference > 1e-6 else 0.0


def _summed(
    book: Book, keys: Sequence[str], members: NDArray[np.int32], chosen: NDArray[np.bool_]
) -> list[Totals]:
    """`members` has a place in `keys` for each run."""
    places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
    runs, count = book.runs[chosen], len(places)
    groups = np.array([places[key] for key in keys], np.intp)[members[chosen]]
    hours = seconds_of(runs) / 3600

    def total(values: NDArray[np.floating]) -> list[float | None]:
        sums = np.bincount(groups, np.nan_to_num(values) * hours, count).tolist()
        known = np.bincount(groups, ~np.isnan(values), count).tolist()
        return [it if is_known else None for it, is_known in zip(sums, known, strict=True)]

    told = np.where(runs["state"] == UNTOLD, np.nan, runs["share"])
    busy, idle = (total(told * (runs["state"] == state)) for state in (BUSY, IDLE))
    peaks = np.full(count, np.nan)
    np.fmax.at(peaks, groups, runs["peak_mib"])
    columns = total(runs["share"]), busy, idle, total(runs["sms"]), total(runs["power_w"])
    found = [
        Totals(key, held, busy_h, idle_h, sm_h, energy_wh, None if np.isnan(peak) else peak)
        if held is not None
        else Totals(key, 0.0, 0.0, 0.0, None, None, None)
        for key, peak, held, busy_h, idle_h, sm_h, energy_wh in zip(
            places, peaks.tolist(), *columns, strict=True
        )
    ]
    shares = np.where(np.isnan(runs["load"]), np.nan, runs["share"])
    for row, load_h, read_h in zip(found, total(runs["load"]), total(shares), strict=True):
        # Beside a job that rests, one may do more of a GPU's work than it has of its time.
        row.load_pct = min(100.0, 100 * load_h / read_h) if read_h and load_h is not None else None
    pairs = np.unique(groups * (width := len(book.jobs) + 1) + runs["holder"] + 1)
    for group, holder in zip(*np.divmod(pairs, width), strict=True):
        found[group].jobs += [book.jobs[holder - 1]] if holder else []
    return found
