"""What changed from one run to another."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gputui.analysis.kernels.range import KernelRange
from gputui.analysis.kernels.totals import NameTotal, short_name
from gputui.model.kernels import Work
from gputui.reports.json_fields import Document, fault_documents, rounded, verdict_fields
from gputui.reports.kernels.counters import counter_comparison_table
from gputui.reports.kernels.json import counter_comparison_json, total_fields
from gputui.reports.run import Run, longest_names
from gputui.reports.run.figures import FIGURES
from gputui.reports.run.period import Period
from gputui.reports.tables import Table, left_out, relative_change
from gputui.units import MISSING, format_duration, format_ns, format_value


class Match(NamedTuple):
    name: str
    a: NameTotal | None
    b: NameTotal | None

    @property
    def added_ns(self) -> int | None:
        a, b = (total.total_ns if total else 0 for total in (self.a, self.b))
        return None if a is None or b is None else b - a


class KernelComparison:
    def __init__(self, a: KernelRange, b: KernelRange) -> None:
        self.a, self.b = a, b
        self._counters = (a.counters, b.counters) if a.counters and b.counters else ([], [])
        in_a, in_b = ({it.name: it for it in side.totals(Work.KERNEL)} for side in (a, b))
        for name, spelling in _respelled(in_a.keys() - in_b.keys(), in_b.keys() - in_a.keys()):
            in_b[name] = in_b.pop(spelling)
        matches = (Match(name, in_a.get(name), in_b.get(name)) for name in in_a | in_b)
        self.matches = sorted(matches, key=lambda match: -abs(match.added_ns or 0))

    def headline(self) -> str:
        before, after = self.a.time_ns(Work.KERNEL), self.b.time_ns(Work.KERNEL)
        if not (before and after):
            return "The time of the kernels is not known for both runs."
        text = f"B's kernels took {format_ns(after)} against A's {format_ns(before)}"
        return f"{text}." if after == before else f"{text} ({after / before - 1:+.1%})."

    def table(self, most: int) -> Table:
        """The largest changes first."""
        rows = list(map(_row, self.matches[:most]))
        heading = ["Change", "A", "B", "Count A", "Count B", "Mean", "Kernel"]
        note = left_out(len(self.matches) - most, "more kernel name")
        return Table(heading, rows, range(6), note=note)

    def counter_table(self, most: int) -> Table:
        return counter_comparison_table(*self._counters, most)

    def counter_document(self) -> list[Document]:
        return counter_comparison_json(*self._counters)

    def document(self) -> list[Document]:
        return [
            {"name": name, "a": a and total_fields(self.a, a), "b": b and total_fields(self.b, b)}
            for name, a, b in self.matches
        ]


def _respelled(only_a: Iterable[str], only_b: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Profilers spell parameters differently, and a rewrite may change them."""
    sides: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, names in enumerate((only_a, only_b)):
        for name in names:
            sides[short_name(name)][side].append(name)
    return ((a[0], b[0]) for a, b in sides.values() if len(a) == len(b) == 1)


def _row(match: Match) -> list[str]:
    sides = match.a, match.b
    return [
        _signed(match.added_ns),
        *(format_ns(it.total_ns) if it else MISSING for it in sides),
        *(f"{it.count:,}" if it else "0" for it in sides),
        relative_change(*(it.mean_ns if it else None for it in sides)) or MISSING,
        short_name(match.name),
    ]


def _signed(ns: int | None) -> str:
    if not ns:
        return MISSING if ns is None else "same"
    return "+-"[ns < 0] + format_ns(abs(ns))


@dataclass(frozen=True)
class Pair:
    """One label in both runs or, without a name, the whole of both."""

    name: str | None
    a: Period
    b: Period
    counts: tuple[int, int] = (1, 1)


class Difference(NamedTuple):
    name: str
    a: str | None
    b: str | None


class Comparison:
    def __init__(self, a: Run, b: Run) -> None:
        self.a, self.b = a, b
        self.whole = Pair(None, a.whole, b.whole)
        self.kernels = KernelComparison(a.kernels, b.kernels) if a.kernels and b.kernels else None
        is_of_counters = self.kernels and (a.whole.is_replayed or b.whole.is_replayed)
        self.is_sampled = bool(len(a.timeline) and len(b.timeline) and not is_of_counters)
        self.shared = [name for name in a.ranges_by_name if name in b.ranges_by_name]
        self.only_in_a = [name for name in a.ranges_by_name if name not in b.ranges_by_name]
        self.only_in_b = [name for name in b.ranges_by_name if name not in a.ranges_by_name]

    def labels(self, most: int) -> list[Pair]:
        """Where there are too many, those that took longest."""
        a, b = self.a.ranges_by_name, self.b.ranges_by_name
        return [
            Pair(name, self.a.period(a[name]), self.b.period(b[name]), (len(a[name]), len(b[name])))
            for name in longest_names({name: a[name] + b[name] for name in self.shared}, most)
        ]

    @cached_property
    def differences(self) -> list[Difference]:
        a, b = _system_facts(self.a), _system_facts(self.b)
        return [
            Difference(name, a.get(name), b.get(name))
            for name in a | b
            if a.get(name) != b.get(name)
        ]


def comparison_document(comparison: Comparison) -> Document:
    def whole(run: Run) -> Document:
        faults = fault_documents(run.whole.faults)
        return {"faults": faults, "name": run.name, "start": run.start, **_figures(run.whole)}

    def side(run: Run, name: str) -> Document | None:
        spans = run.ranges_by_name.get(name)
        return {"count": len(spans), **_figures(run.period(spans))} if spans else None

    a, b = comparison.a, comparison.b
    return {
        "a": whole(a),
        "b": whole(b),
        "labels": [
            {"name": name, "a": side(a, name), "b": side(b, name)}
            for name in a.ranges_by_name | b.ranges_by_name
        ],
        "system": [difference._asdict() for difference in comparison.differences],
        "kernels": comparison.kernels and comparison.kernels.document(),
        "counters": comparison.kernels.counter_document() if comparison.kernels else [],
    }


def _figures(period: Period) -> Document:
    figures = {name: rounded(figure.of(period)) for name, figure in FIGURES.items()}
    if not period.timeline.has_times:
        figures["duration_s"] = None
    figures["unmeasured_s"] = round(period.unmeasured_s, 3)
    figures["energy_partial"] = period.is_energy_partial
    return figures | verdict_fields(period.diagnosis)


def _system_facts(run: Run) -> dict[str, str]:
    """What could explain a change. Where the GPUs of one run differ, each value is listed once."""
    system = run.timeline.system
    facts = [("Host", system.host_name), ("GPUs", str(len(run.whole.whole_gpus)))]
    for one in run.whole.gpus:
        facts += [("GPU", one.gpu.name), *one.gpu.details.items()]
        for metric in ("mem_total_mib", "power_limit_w"):
            if limit := one.peak(metric):
                known = run.timeline.catalogue[metric]
                facts.append((known.name, format_value(limit, known.unit)))
        if clock := one.gpu.limits.get("sm_clock_max_mhz"):
            facts.append(("Maximum SM clock", format_value(clock, "MHz")))
    interval = format_duration(run.timeline.interval) if len(run.timeline) else None
    facts += [*system.details.items(), ("Interval", interval)]
    values: dict[str, dict[str, None]] = {}
    for name, value in facts:
        if value:
            values.setdefault(name, {})[value] = None
    return {name: ", ".join(distinct) for name, distinct in values.items()}
