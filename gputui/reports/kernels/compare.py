"""What changed from one run's kernels to another's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gputui.analysis.kernels.range import KernelRange
from gputui.analysis.kernels.totals import NameTotal, short_name
from gputui.model.kernels import Work
from gputui.reports.json_fields import Document
from gputui.reports.kernels.counters import counter_comparison_table
from gputui.reports.kernels.json import total_fields
from gputui.reports.tables import (
    Table,
    left_out,
    relative_change,
)
from gputui.units import MISSING, format_ns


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
        self.counters = (a.counters, b.counters) if a.counters and b.counters else ([], [])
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
        text += "." if after == before else f" ({after / before - 1:+.1%})."
        if self.a.tracing_ns or self.b.tracing_ns:
            a, b = (
                format_ns(it.tracing_ns) if it.tracing_ns else "most" for it in (self.a, self.b)
            )
            text += f" Only {a} of A and {b} of B were traced, which may hold different work."
        return text

    def table(self, most: int) -> Table:
        """The largest changes first."""
        rows = list(map(_row, self.matches[:most]))
        heading = ["Change", "A", "B", "Count A", "Count B", "Mean", "Kernel"]
        note = left_out(len(self.matches) - most, "more kernel name")
        return Table(heading, rows, range(6), note=note)

    def counter_table(self, most: int) -> Table:
        return counter_comparison_table(*self.counters, most)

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
