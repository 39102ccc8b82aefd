"""What a report says first: of the whole run, and of each phase or label that can be chosen."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from heapq import nlargest

from gputui.analysis.causes import Explanation, explain_all
from gputui.analysis.diagnosis import verdict_shares
from gputui.analysis.phases import Phase
from gputui.reports.run import Run, longest_names, tables
from gputui.reports.run.causes import job_title, leading_causes, scope_of_verdict
from gputui.reports.run.figures import ENERGY, PARTIAL, PEAK_MEMORY, SM_ACTIVITY, TIME, UTILISATION
from gputui.reports.run.period import GpuPeriod, Period, name_gpus
from gputui.text import count
from gputui.units import MISSING, format_duration, format_value
from gputui.web import leading, page
from gputui.web.glossary import LOAD_IN_BRIEF
from gputui.web.page import Html, joined, tag

MOST_LABELS = 100
_MOST_PHASES, _MOST_OF_A_GPU, _FEWEST_OF_A_GPU = 400, 100, 5
_MOST_EXPLAINED = 20
"""Of each kind of range, since causes take far longer to find than verdicts."""
_MIXED = "The range is the {} summed up here. Each verdict held for this share of it:"
_INVITATION = "Choose a phase or a label for its own verdict, causes and figures."
_LEFT_OUT = (
    "This page has {} only for the longest ranges. For this one, report with --from and --to."
)
Causes = Sequence[tuple[str, Explanation]]


def most_phases(run: Run) -> int:
    """For each GPU."""
    return min(_MOST_OF_A_GPU, max(_FEWEST_OF_A_GPU, _MOST_PHASES // max(1, len(run.gpus))))


class Summaries:
    """Hidden until one is chosen. A label that several runs have is summed up for each."""

    def __init__(self, sides: Mapping[str, Run]) -> None:
        """A report's one run has no name."""
        found: dict[Hashable, list[Html]] = defaultdict(list)
        self.periods = {side: _label_periods(run) for side, run in sides.items()}
        """Of each side's labels, by name."""
        for side, run in sides.items():
            for subject, summary in (
                *_of_labels(run, side, self.periods[side]),
                *_of_phases(run, side),
            ):
                found[subject].append(summary)
        others = (it for run in sides.values() for it in (*run.ranges_by_name, *run.whole.gpus))
        self.numbers = dict.fromkeys(others, len(found)) | {it: n for n, it in enumerate(found)}
        """By subject, which is a label's name or a `GpuPeriod`, or by subject and span."""
        contents = *found.values(), [tag("p.note", _LEFT_OUT.format("a summary"))]
        self.panels = joined(
            tag("p.note.hint", _INVITATION, data_summary="null"),
            *(tag("div.summary", *it, data_summary=n, hidden="") for n, it in enumerate(contents)),
        )


def _label_periods(run: Run) -> dict[str, Period]:
    ranges = run.ranges_by_name
    return {name: run.period(ranges[name]) for name in longest_names(ranges, MOST_LABELS)}


def _of_labels(
    run: Run, side: str, periods: Mapping[str, Period]
) -> Iterator[tuple[Hashable, Html]]:
    """Of each name, and of the longest of the times that a name came again."""

    def summary(title: str, period: Period, place: int) -> Html:
        causes = leading_causes(period) if place < _MOST_EXPLAINED else None
        return _summary(run, side, title, period, causes, _verdicts(run, period, causes or ()))

    ranges = run.ranges_by_name
    for place, name in enumerate(sorted(periods, key=lambda it: -periods[it].duration)):
        times = f", all {len(ranges[name]):,} times" * (len(ranges[name]) > 1)
        yield name, summary(f"Label {name}{times}", periods[name], place)
    repeats = ((name, span) for name in periods if ranges[name][1:] for span in ranges[name])
    for place, (name, span) in enumerate(
        nlargest(MOST_LABELS, repeats, key=lambda it: it[1].duration)
    ):
        yield (name, span), summary(f"Label {name}", run.period([span]), place)


def _of_phases(run: Run, side: str) -> Iterator[tuple[Hashable, Html]]:
    most = most_phases(run)
    phases = [
        (at, one, it)
        for at in run.parts
        for one in at.whole.gpus
        for it in one.longest_phases(most)
    ]
    phases.sort(key=lambda it: -it[2].span.duration)
    for place, (host, one, phase) in enumerate(phases):
        period = Period(one.timeline, [phase.span], [one.gpu])
        causes = _causes_in(host, one, phase) if place < _MOST_EXPLAINED else None
        advises = takes_advice(run, one, causes or ())
        card = page.verdict_card(name_gpus([one]), phase.diagnosis, advises=advises)
        yield (one, phase.span), _summary(run, side, "Phase", period, causes, [card])


def _causes_in(host: Run, one: GpuPeriod, phase: Phase) -> Causes:
    """A job is explained on all of its GPUs, since one rank may wait for another."""
    start, end = phase.span
    jobs = [
        it
        for it in host.jobs
        if one.gpu.key in it.gpus and host.job in (None, it.job.id)
        if (it.first_seen or start) < end and (it.ended or end) > start
    ]
    found = explain_all(one.timeline, [phase.span], jobs, host.gpus if jobs else [one.gpu])
    return [(job_title(it), it) for it in found if it.causes]


def _summary(
    run: Run, side: str, title: str, period: Period, causes: Causes | None, cards: Iterable[Html]
) -> Html:
    """`causes` is None where they were not looked for."""
    when = tag("span.note", tables.when_and_clock(run, period.span))
    return joined(
        tag("h3", title, f" in {side}" * bool(side), " ", when),
        leading.causes(causes or ()),
        page.cards(*cards),
        page.tiles(_figures(run, period)),
        tag("p.note.below", _LEFT_OUT.format("causes")) if causes is None else None,
    )


def whole_summary(run: Run) -> Html:
    causes = leading_causes(run.whole)
    return joined(
        leading.causes(causes),
        page.cards(*_verdicts(run, run.whole, causes)),
        page.tiles(_figures(run, run.whole)),
        tag("p.note.below", LOAD_IN_BRIEF),
    )


def _verdicts(run: Run, period: Period, causes: Causes) -> Iterator[Html]:
    for gpus, diagnosis, example, _ in tables.shared_verdicts(period):
        if diagnosis and example.faults:  # Neither a healthy colour nor advice suits it.
            said = f"While it answered, {diagnosis.title}: {diagnosis.evidence}."
            worst = max(it.event.severity for it in example.faults)
            yield page.card(gpus, "fault", tag("p", said), tone=page.TONES[worst])
        else:
            scope = scope_note(example) if period is run.whole else Html()
            advises = not scope and takes_advice(run, example, causes)
            shares = shares_bar(period, example)
            yield page.verdict_card(gpus, diagnosis, scope, shares, advises=advises)


def scope_note(one: GpuPeriod) -> Html:
    return tag("p", scope) if (scope := scope_of_verdict(one)) else Html()


def takes_advice(run: Run, one: GpuPeriod, causes: Causes) -> bool:
    """A verdict's advice gives way to a cause."""
    return tables.suits_advice(run, one) and not any(one.gpu in it.gpus for _, it in causes)


def shares_bar(period: Period, one: GpuPeriod) -> Html:
    """Nothing, if one verdict held all along."""
    if len(shares := verdict_shares(one.phases)) < 2:
        return Html()
    colours = {verdict: page.coloured(verdict.value) for verdict in shares}
    bar = (tag("i", style=f"flex:{s:.4f};{colours[v]}") for v, s in shares.items())
    key = (tag("span", f"{v} {s:.0%}", style=colours[v]) for v, s in shares.items() if s >= 0.005)
    note = tag("p.note", _MIXED.format(TIME.text(period)))
    return joined(note, tag("div.shares", *bar), tag("p.key", *key))


def _figures(run: Run, period: Period) -> Iterator[tuple[str, str, str]]:
    yield "Time", TIME.text(period), count(len(period.weights), "sample")
    for name, figure in (("Utilisation", UTILISATION), ("SM activity", SM_ACTIVITY)):
        yield name, figure.text(period), "not measured" if figure.of(period) is None else "mean"
    size = period.fullest and period.fullest.peak("mem_total_mib")
    memory = f"of {format_value(size, 'MiB')}" if size else "not measured" * (not period.fullest)
    yield "Peak memory", PEAK_MEMORY.text(period), memory
    yield "Energy", ENERGY.text(period).removesuffix(PARTIAL), _energy_scope(run, period)
    held = max((s for one in period.gpus if (s := one.throttled_s) is not None), default=None)
    if held and period.duration:
        yield "Throttled", format_duration(held), f"{held / period.duration:.0%} of the time"
    else:
        yield "Throttled", *((MISSING, "not measured") if held is None else ("never", ""))


def _energy_scope(run: Run, period: Period) -> str:
    if period.energy_wh is None:
        return "not measured"
    if period.is_energy_partial:
        why = period.early_end or f"{format_duration(period.unmeasured_s)} not measured"
        return f"partial: {why}"
    if len(period.summed) < 2:
        return "GPU only"
    return "the job's GPUs" if run.others else "all GPUs"
