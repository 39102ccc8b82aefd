"""`gputui compare`: what changed from one run to another, as data, JSON and text."""

from dataclasses import dataclass
from functools import cached_property

from gputui.model.system import NOT_READ, State
from gputui.reports.json_fields import Document, rounded, verdict_fields
from gputui.reports.kernels.compare import KernelComparison
from gputui.reports.kernels.json import counter_comparison_json
from gputui.reports.run import Run, longest_names
from gputui.reports.run.causes import (
    MOST_EXPLAINED_LABELS,
    cause_documents,
    scope_of_verdict,
    write_label_causes,
    write_leading_causes,
)
from gputui.reports.run.figures import ENERGY, FIGURES, SM_ACTIVITY, UTILISATION
from gputui.reports.run.jobs import job_documents
from gputui.reports.run.json import fault_list, outlier_list
from gputui.reports.run.logged import (
    SAME_WITHIN,
    has_same_work,
    logged_change_table,
    logged_fields,
    throughput_ratio,
)
from gputui.reports.run.period import Period
from gputui.reports.run.tables import describe_run
from gputui.reports.run.text import write_faults
from gputui.reports.tables import (
    Cell,
    Table,
    TextWriter,
    change_in_points,
    left_out,
    relative_change,
)
from gputui.text import some_of
from gputui.units import MISSING, format_duration, format_value

_TELLING_POINTS = 5
SAME_SYSTEMS = "The two systems are described alike."
_MOST_LABELS = _MOST_KERNELS = 10
_MOST_UNMATCHED = 6


@dataclass(frozen=True)
class Pair:
    """One label in both runs or, without a name, the whole of both."""

    name: str | None
    a: Period
    b: Period
    counts: tuple[int, int] = (1, 1)
    is_cut_off: bool = False
    """A job failed or was stopped, or times cut a run short."""


class Comparison:
    def __init__(self, a: Run, b: Run) -> None:
        self.a, self.b = a, b
        self.sides = {"A": a, "B": b}
        self.is_of_times = any(it.is_excerpt and not (it.label or it.job) for it in (a, b))
        """How long such a range lasts says nothing of how fast its run was."""
        is_cut_off = a.was_cut_off or b.was_cut_off or self.is_of_times
        self.whole = Pair(None, a.whole, b.whole, is_cut_off=is_cut_off)
        self.kernels = KernelComparison(a.kernels, b.kernels) if a.kernels and b.kernels else None
        is_of_counters = self.kernels and (a.whole.is_replayed or b.whole.is_replayed)
        self.is_sampled = bool(len(a.timeline) and len(b.timeline) and not is_of_counters)
        self.shared = [name for name in a.ranges_by_name if name in b.ranges_by_name]

    def labels(self, most: int) -> list[Pair]:
        """Where there are too many, those that took longest."""
        a, b = self.a.ranges_by_name, self.b.ranges_by_name
        return [
            Pair(name, self.a.period(a[name]), self.b.period(b[name]), (len(a[name]), len(b[name])))
            for name in longest_names({name: a[name] + b[name] for name in self.shared}, most)
            if name != self.a.label
        ]

    @cached_property
    def differences(self) -> list[tuple[str, str, str]]:
        """The name of each fact that both runs record and that differs, with A's value and B's."""
        a, b = self._facts
        return [(name, a[name], b[name]) for name in a if a[name] != b.get(name, a[name])]

    @property
    def likeness(self) -> str:
        """What there is to say of the systems beside their differences, if anything."""
        a, b = self._facts
        lacking = [
            f"Only {side} records {some_of(names, _MOST_UNMATCHED)}."
            for side, own, other in (("A", a, b), ("B", b, a))
            if (names := [name for name in own if name not in other])
        ]
        alike = "The two systems are alike in all that both record." if lacking else SAME_SYSTEMS
        return " ".join([alike] * (not self.differences) + lacking)

    @cached_property
    def _facts(self) -> tuple[dict[str, str], dict[str, str]]:
        return _system_facts(self.a), _system_facts(self.b)


def comparison_document(comparison: Comparison) -> Document:
    def whole(run: Run) -> Document:
        hosts = [{"name": part.host or None, **_figures(part.whole)} for part in run.parts]
        facts = {"faults": fault_list(run), "causes": cause_documents(run.whole)}
        more = {"hosts": hosts, "outliers": outlier_list(run), "jobs": job_documents(run)}
        more |= logged_fields(run, run.whole)
        return facts | {"name": run.name, "start": run.start} | _figures(run.whole) | more

    def side(run: Run, name: str) -> Document | None:
        if not (spans := run.ranges_by_name.get(name)):
            return None
        period = run.period(spans)
        facts = {
            "count": len(spans),
            "causes": cause_documents(period) if name in longest else None,
        }
        return facts | _figures(period) | logged_fields(run, period)

    a, b, kernels = comparison.a, comparison.b, comparison.kernels
    longest = {
        it for run in (a, b) for it in longest_names(run.ranges_by_name, MOST_EXPLAINED_LABELS)
    }
    return {
        "a": whole(a),
        "b": whole(b),
        "labels": [
            {"name": name, "a": side(a, name), "b": side(b, name)}
            for name in a.ranges_by_name | b.ranges_by_name
        ],
        "system": [{"name": name, "a": x, "b": y} for name, x, y in comparison.differences],
        "kernels": kernels and kernels.document(),
        "counters": counter_comparison_json(*kernels.counters) if kernels else [],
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
    facts: list[tuple[str, str | None]] = [("Host", part.host) for part in run.parts]
    facts.append(("GPUs", str(len(run.whole.whole_gpus))))
    for one in run.whole.gpus:
        facts += [("GPU", one.gpu.name), *one.gpu.details.items()]
        for metric in ("mem_total_mib", "power_limit_w"):
            if limit := one.peak(metric):
                known = run.timeline.catalogue[metric]
                facts.append((known.name, format_value(limit, known.unit)))
        if clock := one.gpu.limits.get("sm_clock_max_mhz"):
            facts.append(("Maximum SM clock", format_value(clock, "MHz")))
    for timeline in (part.timeline for part in run.parts):
        interval = format_duration(timeline.interval) if len(timeline) else None
        facts += [*timeline.system.details.items(), ("Interval", interval)]
    values: dict[str, dict[str, None]] = {}
    for name, value in facts:
        if value and name != NOT_READ:
            values.setdefault(name, {})[value] = None
    return {name: ", ".join(sorted(distinct)) for name, distinct in values.items()}


def write_comparison(out: TextWriter, comparison: Comparison) -> None:
    for side, run in comparison.sides.items():
        write_faults(out, run, f"In {side}, ", only_bad=True)
    out.paragraph("", lead=opening(comparison))
    for side, run in comparison.sides.items():
        out.gap()
        write_leading_causes(out, run.whole, f"In {side}")
        for pair in comparison.labels(_MOST_LABELS):
            period = pair.a if side == "A" else pair.b
            write_label_causes(out, period, run.whole, f"In {side}, under {pair.name}")
    for side, run in comparison.sides.items():
        out.gap()
        out.paragraph(", ".join(describe_run(run)), lead=f"{side} {run.name}:")
        if not run.whole.is_replayed and (diagnosis := run.whole.diagnosis):
            out.verdict(side, diagnosis)
            if run.whole.typical and (scope := scope_of_verdict(run.whole.typical)):
                out.paragraph(scope, indent=2)
    if comparison.is_sampled:
        out.table(change_table(comparison, _MOST_LABELS))
        out.table(logged_table(comparison, _MOST_LABELS))
        out.table(host_change_table(comparison, _MOST_LABELS))
    if kernels := comparison.kernels:
        out.gap()
        if comparison.is_sampled:
            out.paragraph("", lead=kernels.headline())
        out.table(kernels.table(_MOST_KERNELS))
        out.table(kernels.counter_table(_MOST_KERNELS))
    out.gap()
    for line in unmatched(comparison):
        out.paragraph(line)
    out.table(difference_table(comparison))
    if not comparison.differences:
        out.paragraph(comparison.likeness)


def opening(comparison: Comparison) -> str:
    """Where both runs count their work, that says more than how long they took."""
    ratio = throughput_ratio(comparison.a, comparison.b)
    return f"{ratio} {_time_taken(comparison, 'times' if ratio else 'two')}".lstrip()


def _time_taken(comparison: Comparison, both: str) -> str:
    if comparison.kernels and not comparison.is_sampled:
        return comparison.kernels.headline()
    pair = comparison.whole
    before, after = pair.a.duration, pair.b.duration
    text = f"B took {format_duration(after)} against A's {format_duration(before)}"
    if comparison.is_of_times:
        return f"The range holds {format_duration(before)} of A and {format_duration(after)} of B."
    if not _is_comparable(pair):
        return text + f"; the {both} cannot be ranked, since a GPU died or a run ended early."
    if not has_same_work(comparison.a, comparison.b):
        return text + ", for a different amount of work."
    if before and after and abs(after / before - 1) >= SAME_WITHIN:
        ratio = max(before / after, after / before)
        text += f", {ratio:.{1 if ratio >= 2 else 2}f}x as {'fast' if after < before else 'long'}"
    elif loads := _changed_load(pair):  # Runs of a fixed length show their gain only there.
        text += f", at a mean load of {loads}"
    a, b = pair.a.energy_wh, pair.b.energy_wh
    if a and b and abs(b / a - 1) >= SAME_WITHIN and not _has_gaps(pair):
        text += f", on {abs(b / a - 1):.0%} {'less' if b < a else 'more'} GPU energy"
    return text + "."


def _changed_load(pair: Pair) -> str:
    a, b = pair.a.mean("gpu_util_pct"), pair.b.mean("gpu_util_pct")
    if a is None or b is None or abs(b - a) < _TELLING_POINTS:
        return ""
    return f"{format_value(b, '%')} against {format_value(a, '%')}"


def _has_gaps(pair: Pair) -> bool:
    return pair.a.is_energy_partial or pair.b.is_energy_partial


def _is_comparable(pair: Pair) -> bool:
    """A run that crashed was not the faster one."""
    return not pair.is_cut_off and not any(
        side.early_end or any(fault.event.kind == str(State.LOST) for fault in side.faults)
        for side in (pair.a, pair.b)
    )


def change(figure: str, pair: Pair) -> str:
    """Percentages change by points, and everything else by a share of what it was."""
    if figure == "energy_wh" and (_has_gaps(pair) or pair.is_cut_off):
        return MISSING
    if figure == "duration_s" and not _is_comparable(pair):
        return MISSING
    describe = change_in_points if figure.endswith("_pct") else relative_change
    return describe(FIGURES[figure].of(pair.a), FIGURES[figure].of(pair.b)) or MISSING


def change_table(comparison: Comparison, most: int) -> Table:
    """Three rows for each pair: A, B and the change."""
    rows: list[list[Cell]] = []
    whole = comparison.a.label or ("The range" if comparison.is_of_times else "Whole run")
    for pair in (comparison.whole, *comparison.labels(most)):
        names = whole if pair.name is None else pair.name, ""
        for name, side, period, repeats in zip(
            names, "AB", (pair.a, pair.b), pair.counts, strict=True
        ):
            side += f" (x{repeats:,})" * (pair.counts != (1, 1))
            readings = (figure.text(period) for figure in FIGURES.values())
            rows.append([name, side, *readings, period.diagnosis or MISSING])
        rows.append(["", "", *(change(figure, pair) for figure in FIGURES), ""])
    heading = ["", "Run", *(figure.name for figure in FIGURES.values()), "Verdict"]
    note = left_out(len(comparison.shared) - most, "shorter label")
    return Table(heading, rows, range(2, 2 + len(FIGURES)), note=note)


def logged_table(comparison: Comparison, most: int) -> Table:
    labels = [pair.name for pair in comparison.labels(most) if pair.name]
    return logged_change_table(comparison.a, comparison.b, labels, 2 * most)


def host_change_table(comparison: Comparison, most: int) -> Table:
    """Of the hosts that both runs have, if they have several: those whose load changed most."""
    in_b = {part.host: part.whole for part in comparison.b.parts}
    pairs = [Pair(it.host, it.whole, in_b[it.host]) for it in comparison.a.parts if it.host in in_b]
    pairs.sort(key=lambda it: -abs((UTILISATION.of(it.a) or 0) - (UTILISATION.of(it.b) or 0)))
    rows = [
        [pair.name or ""]
        + [f"{it.text(pair.a)} → {it.text(pair.b)}" for it in (UTILISATION, SM_ACTIVITY, ENERGY)]
        for pair in pairs[: most * (len(pairs) > 1)]
    ]
    note = left_out(len(pairs) - most, "more host")
    return Table(["Host", "Util", "SM", "Energy"], rows, range(1, 4), note=note)


def unmatched(comparison: Comparison) -> list[str]:
    shared = set(comparison.shared)
    return [
        f"Labels only in {side}: {some_of(names, _MOST_UNMATCHED)}"
        for side, run in comparison.sides.items()
        if (names := [name for name in run.ranges_by_name if name not in shared])
    ]


def difference_table(comparison: Comparison) -> Table:
    return Table(["System", "A", "B"], comparison.differences, note=comparison.likeness)
