"""What changed from one run to another."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gputui.model.metrics import METRICS
from gputui.reports.figures import FIGURES
from gputui.reports.json_fields import Document, fault_documents, rounded, verdict_fields
from gputui.reports.kernel_comparison import KernelComparison
from gputui.reports.run import Run, longest_names
from gputui.reports.stretch import Stretch
from gputui.units import format_duration, format_value


@dataclass(frozen=True)
class Pair:
    """One label in both runs or, without a name, the whole of both."""

    name: str | None
    a: Stretch
    b: Stretch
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
        is_of_counters = self.kernels and (a.is_replayed or b.is_replayed)
        self.is_sampled = bool(len(a.timeline) and len(b.timeline) and not is_of_counters)
        self.shared = [name for name in a.ranges_by_name if name in b.ranges_by_name]
        self.only_in_a = [name for name in a.ranges_by_name if name not in b.ranges_by_name]
        self.only_in_b = [name for name in b.ranges_by_name if name not in a.ranges_by_name]

    def labels(self, most: int) -> list[Pair]:
        """Where there are too many, those that took longest."""
        a, b = self.a.ranges_by_name, self.b.ranges_by_name
        return [
            Pair(
                name, self.a.stretch(a[name]), self.b.stretch(b[name]), (len(a[name]), len(b[name]))
            )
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
        return {"count": len(spans), **_figures(run.stretch(spans))} if spans else None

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


def _figures(stretch: Stretch) -> Document:
    figures = {name: rounded(figure.of(stretch)) for name, figure in FIGURES.items()}
    if not stretch.timeline.has_times:
        figures["duration_s"] = None
    figures["unmeasured_s"] = round(stretch.unmeasured_s, 3)
    figures["energy_partial"] = stretch.is_energy_partial
    return figures | verdict_fields(stretch.diagnosis)


def _system_facts(run: Run) -> dict[str, str]:
    """What could explain a change. Where the GPUs of one run differ, each value is listed once."""
    system = run.timeline.system
    facts = [("Host", system.host_name), ("GPUs", str(len(run.whole.whole_gpus)))]
    for one in run.whole.gpus:
        facts += [("GPU", one.gpu.name), *one.gpu.details.items()]
        for metric in ("mem_total_mib", "power_limit_w"):
            if limit := one.peak(metric):
                facts.append((METRICS[metric].name, format_value(limit, METRICS[metric].unit)))
        if clock := one.gpu.limits.get("sm_clock_max_mhz"):
            facts.append(("Maximum SM clock", format_value(clock, "MHz")))
    interval = format_duration(run.timeline.interval) if len(run.timeline) else None
    facts += [*system.details.items(), ("Interval", interval)]
    values: dict[str, dict[str, None]] = {}
    for name, value in facts:
        if value:
            values.setdefault(name, {})[value] = None
    return {name: ", ".join(distinct) for name, distinct in values.items()}
