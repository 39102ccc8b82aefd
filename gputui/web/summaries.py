"""What a report says first: of the whole run, and of each phase or label that can be chosen."""

from collections.abc import Hashable, Iterable, Iterator

from gputui.analysis.diagnosis import verdict_shares
from gputui.model.timeline import Span
from gputui.reports.run import Run, longest_names, tables
from gputui.reports.run.period import (
    ENERGY,
    PARTIAL,
    PEAK_MEMORY,
    SM_ACTIVITY,
    TIME,
    UTILISATION,
    GpuPeriod,
    Period,
)
from gputui.text import count
from gputui.units import MISSING, format_duration, format_value
from gputui.web import page
from gputui.web.glossary import LOAD_IN_BRIEF
from gputui.web.page import Html, joined, tag

_MOST_FAULTS = 100
_MIXED = "The range is the {} summed up here. Each verdict held for this share of it:"
_INVITATION = "Choose a phase or a label for its own verdict and figures."
_LEFT_OUT = (
    "This page sums up only the {:,} longest. For this one, run gputui report with --from and --to."
)


class Summaries:
    """Hidden until one is chosen."""

    def __init__(self, run: Run, most: int) -> None:
        self._run = run
        self.panels = [tag("p.note.hint", _INVITATION, data_summary="null")]
        self.numbers: dict[Hashable, int] = {}
        """By subject, which is a label's name or a `GpuPeriod`, or by subject and span."""
        ranges = run.ranges_by_name
        names = longest_names(ranges, most)
        for name in names:
            self._add_label(name, name, ranges[name])
        repeats = [(name, it) for name in names if ranges[name][1:] for it in ranges[name]]
        for name, span in sorted(repeats, key=lambda it: -it[1].duration)[:most]:
            self._add_label((name, span), name, [span])
        for one in run.whole.gpus:
            for phase in one.longest_phases(most):
                period = Period(run.timeline, [phase.span], [one.gpu])
                verdict = page.verdict_card(f"GPU {one.gpu.tag}", phase.diagnosis)
                self._add((one, phase.span), "Phase", period, [verdict])
        self.numbers = dict.fromkeys([*ranges, *run.whole.gpus], len(self.panels)) | self.numbers
        self._append(tag("p.note", _LEFT_OUT.format(most)))

    def _add_label(self, subject: Hashable, name: str, spans: list[Span]) -> None:
        period = self._run.period(spans)
        title = f"Label {name}" + f", all {len(spans):,} times" * (len(spans) > 1)
        self._add(subject, title, period, _verdicts(period))

    def _add(self, subject: Hashable, title: str, period: Period, cards: Iterable[Html]) -> None:
        self.numbers[subject] = len(self.panels)
        heading = tag("h3", title, " ", tag("span.note", tables.when(self._run, period.span)))
        self._append(heading, page.cards(*cards), page.tiles(_figures(self._run, period)))

    def _append(self, *children: Html) -> None:
        self.panels.append(tag("div.summary", *children, data_summary=len(self.panels), hidden=""))


def whole_summary(run: Run) -> Html:
    figures = page.tiles(_figures(run, run.whole))
    return joined(page.cards(*_verdicts(run.whole)), figures, tag("p.note.below", LOAD_IN_BRIEF))


def fault_cards(run: Run, subject: str = "Fault") -> Html:
    return page.cards(
        *(
            page.card(
                subject,
                fault.title,
                tag("p.evidence", tables.fault_text(run.whole, fault)),
                tone=page.TONES[fault.event.severity],
            )
            for fault in run.whole.faults[:_MOST_FAULTS]
        )
    )


def _verdicts(period: Period) -> Iterator[Html]:
    for gpus, diagnosis, example, _ in tables.shared_verdicts(period):
        if diagnosis and example.faults:  # Neither a healthy colour nor advice suits it.
            said = f"While it answered, {diagnosis.title}: {diagnosis.evidence}."
            yield page.card(gpus, None, tag("p", said))
        else:
            yield page.verdict_card(gpus, diagnosis, shares_bar(period, example))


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
