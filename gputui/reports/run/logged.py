"""What a run logged with `gputui.log`: its throughput, its work for a joule, and its values."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gputui.analysis.logged import counted, logged_counts, logged_values, points_in
from gputui.analysis.ranges import shared_parts
from gputui.model.catalogue import Metric
from gputui.model.logged import is_in_step
from gputui.model.system import HOST
from gputui.model.timeline import Span
from gputui.reports.json_fields import Document, rounded, rounded_reading
from gputui.reports.run import Run, longest_names
from gputui.reports.run.period import Period
from gputui.reports.tables import Table, left_out, relative_change
from gputui.units import MISSING, format_amount

SAME_WITHIN = 0.02
"""Two runs' figures that differ by less than this share count as the same."""


class Throughput(NamedTuple):
    name: str
    total: float
    per_s: float | None
    per_joule: float | None
    """Of the GPUs' energy in the same time."""


class Value(NamedTuple):
    name: str
    first: float
    last: float
    mean: float
    min: float
    max: float


def throughputs(run: Run, period: Period) -> dict[str, Throughput]:
    """Over all hosts. The one that says most of the run's speed comes first."""
    counts = {it.id: it for part in period.parts for it in logged_counts(part.timeline)}
    found = (_throughput(run, period, count) for count in counts.values())
    return {it.name: it for it in found if it}


def _throughput(run: Run, period: Period, count: Metric) -> Throughput | None:
    each = [it for part in period.parts if (it := counted(part.timeline, count, part.spans))]
    if not each:
        return None
    total = (max if is_in_step(count) else sum)([it.total for it in each])
    if not (working := [it.working for it in each if it.working]):
        return Throughput(count.id, total, None, None)
    hull = Span(min(it.start for it in working), max(it.end for it in working))
    spans = shared_parts(period.spans, hull)
    seconds = sum(span.duration for span in spans) if period.spans[1:] else hull.duration
    if not (seconds and run.within_range(spans)):
        return Throughput(count.id, total, None, None)
    during = run.period(spans)
    energy = None if during.unmeasured_s or not during.duration else during.energy_wh
    per_joule = total / seconds / (3600 * energy / during.duration) if energy else None
    return Throughput(count.id, total, total / seconds, per_joule)


def values(period: Period) -> dict[str, Value]:
    names = dict.fromkeys(it.id for part in period.parts for it in logged_values(part.timeline))
    found = {}
    for name in names:
        each = [
            points_in(part.timeline, series, part.spans)
            for part in period.parts
            if (series := part.timeline.sparse.get((HOST, name)))
        ]
        times, numbers = np.concatenate(each, axis=1)
        if len(times):
            ends = numbers[times.argmin()], numbers[times.argmax()]
            figures = *ends, numbers.mean(), numbers.min(), numbers.max()
            found[name] = Value(name, *map(float, figures))
    return found


def logged_fields(run: Run, period: Period) -> Document:
    return {
        "throughput": {
            name: {"total": total, "per_s": rounded(per_s), "per_joule": rounded(per_joule)}
            for name, total, per_s, per_joule in throughputs(run, period).values()
        },
        "logged": {
            name: {
                field: rounded_reading(name, figure)
                for field, figure in zip(Value._fields[1:], it[1:], strict=True)
            }
            for name, it in values(period).items()
        },
    }


def throughput_table(run: Run, most: int) -> Table:
    """Each count over the whole run, and the leading one in each label."""
    whole = list(throughputs(run, run.whole).values())
    rows = [[it.name, *map(format_amount, it[1:])] for it in whole[:most]]
    for name in longest_names(run.ranges_by_name, most * bool(whole)):
        found = throughputs(run, run.period(run.ranges_by_name[name])).values()
        if it := next((it for it in found if it.per_s), None):
            rows.append([f"{it.name} in {name}", *map(format_amount, it[1:])])
    heading = ["Work", "Total", "A second", "A joule"]
    return Table(heading, rows, range(1, 4), note=left_out(len(whole) - most, "more count"))


def value_table(run: Run, most: int) -> Table:
    rows = [[it.name, *map(format_amount, it[1:])] for it in values(run.whole).values()]
    heading = ["Logged", "First", "Last", "Mean", "Least", "Most"]
    return Table(heading, rows[:most], range(1, 6), note=left_out(len(rows) - most, "more name"))


def throughput_ratio(a: Run, b: Run) -> str:
    """A sentence on the leading count that both have a rate of, if there is one."""
    before, after = throughputs(a, a.whole), throughputs(b, b.whole)
    for name, one in before.items():
        if (other := after.get(name)) and one.per_s and other.per_s:
            rates = f"{format_amount(other.per_s)} against {format_amount(one.per_s)}"
            text = f"B does {_times(other.per_s / one.per_s)} {name} a second ({rates})"
            if one.per_joule and other.per_joule:
                text += f", and {_times(other.per_joule / one.per_joule)} {name} a joule"
            return text + "."
    return ""


def has_same_work(a: Run, b: Run) -> bool:
    """For all that is known. If not, the shorter run need not be the faster."""
    before, after = throughputs(a, a.whole), throughputs(b, b.whole)
    totals = ((it.total, after[name].total) for name, it in before.items() if name in after)
    return math.isclose(*next(totals, (0, 0)), rel_tol=SAME_WITHIN)


def _times(ratio: float) -> str:
    if abs(ratio - 1) < SAME_WITHIN:
        return "the same"
    digits = f"{ratio:.2g}" if ratio < 1 else f"{ratio:,.{2 if ratio < 1.2 else int(ratio < 100)}f}"
    return f"{digits} times the"


def logged_change_table(a: Run, b: Run, labels: Sequence[str], most: int) -> Table:
    """Of the whole runs, and the leading rate in each of those labels."""
    before, after = _figures(a), _figures(b)
    rows = [_change(name, before.get(name), after.get(name)) for name in before | after]
    note, rows = left_out(len(rows) - most, "more figure"), rows[:most]
    for label in labels if rows else ():
        one, other = (throughputs(it, it.period(it.ranges_by_name[label])) for it in (a, b))
        for name, it in one.items():
            if it.per_s is not None and name in other and (rate := other[name].per_s) is not None:
                rows.append(_change(f"{name} a second in {label}", it.per_s, rate))
                break
    return Table(["Logged", "A", "B", "Change"], rows, range(1, 4), note=note)


def _figures(run: Run) -> dict[str, float]:
    found: dict[str, float | None] = {}
    for name, total, per_s, per_joule in throughputs(run, run.whole).values():
        found |= {f"{name} a second": per_s, f"{name} a joule": per_joule, f"{name} in all": total}
    found |= {f"last {it.name}": it.last for it in values(run.whole).values()}
    return {name: figure for name, figure in found.items() if figure is not None}


def _change(name: str, a: float | None, b: float | None) -> list[str]:
    """A share of a negative number would have the wrong sign."""
    change = relative_change(a, b) if a is None or a >= 0 else ""
    return [name, format_amount(a), format_amount(b), change or MISSING]
