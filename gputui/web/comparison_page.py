"""`gputui compare -o comparison.html`"""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from gputui.reports import compare
from gputui.reports.compare import Comparison, Pair
from gputui.reports.run.period import FIGURES, GpuPeriod
from gputui.reports.run.tables import describe_run
from gputui.web import page
from gputui.web.chart_data import HOST_CPU, MEMORY, MOST_VALUES, POWER, Chart, Data, RunData
from gputui.web.glossary import LOAD_IN_BRIEF
from gputui.web.page import Html, tag
from gputui.web.report_page import timeline_section
from gputui.web.summaries import fault_cards, shares_bar

_CHARTS = (
    Chart("Utilisation", ("gpu",), "%"),
    Chart("SM activity", ("sm",), "%"),
    MEMORY,
    POWER,
    HOST_CPU,
)
_MOST_LABELS = 50
_MOST_KERNELS = 100


def comparison_page(comparison: Comparison) -> bytes:
    a, b = comparison.a, comparison.b
    cards = (
        page.verdict_card(
            f"{side}: {run.name}",
            run.whole.diagnosis,
            shares_bar(run.whole, run.whole.typical) if run.whole.typical else Html(),
            tag("p.note", ", ".join(describe_run(run))),
        )
        for side, run in comparison.sides.items()
    )
    differences = page.table(compare.difference_table(comparison))
    system = page.section(
        "What differs between the systems", differences or tag("p", comparison.likeness)
    )
    title, headline = f"{a.name} against {b.name}", tag("p.headline", compare.opening(comparison))
    faults = fault_cards(a, f"Fault in A: {a.name}"), fault_cards(b, f"Fault in B: {b.name}")
    if not comparison.is_sampled:
        return page.standalone(title, [], [*faults, headline, *_kernels(comparison), system], None)
    pairs = comparison.whole, *comparison.labels(_MOST_LABELS)
    data = _data(comparison, pairs)
    starts = tag("select", *(tag("option", it.name or "the start") for it in pairs), id="alignment")
    body = [
        *faults,
        headline,
        page.cards(*cards),
        page.tiles(_changes(comparison)),
        tag("p.note.below", LOAD_IN_BRIEF),
        timeline_section(data["views"], choice=tag("label", "Line up at ", starts)),
        page.section(
            "Label by label",
            page.table(compare.change_table(comparison, _MOST_LABELS), kind="pairs"),
            *(tag("p.note", line) for line in compare.unmatched(comparison)),
        ),
        *_kernels(comparison),
        system,
        page.glossary(),
    ]
    return page.standalone(title, [], body, data)


def _kernels(comparison: Comparison) -> Iterator[Html]:
    if kernels := comparison.kernels:
        note = tag("p.note", kernels.headline()) if comparison.is_sampled else Html()
        table = page.table(kernels.table(_MOST_KERNELS), kind="kernels")
        yield page.section("Kernel by kernel", table, note)
        counters = page.table(kernels.counter_table(_MOST_KERNELS), kind="kernels")
        yield page.section("Hardware counters", counters)


def _changes(comparison: Comparison) -> Iterator[tuple[str, str, str]]:
    whole = comparison.whole
    for name, figure in FIGURES.items():
        readings = (figure.text(period) for period in (whole.a, whole.b))
        yield figure.name, compare.change(name, whole), " → ".join(readings)


def _data(comparison: Comparison, pairs: Sequence[Pair]) -> Data:
    runs = comparison.a, comparison.b
    sides = [RunData(run, _CHARTS, MOST_VALUES // 2) for run in runs]

    def view(pair: tuple[GpuPeriod | None, ...]) -> Data:
        gpus = [one.gpu if one else None for one in pair]
        charts = []
        for chart in _CHARTS:
            lines = [
                {"name": side, "role": side.lower(), "run": run, "key": data.line(chart, s, gpu)}
                for run, (side, data, gpu) in enumerate(zip("AB", sides, gpus, strict=True))
                for s in data.series_of(chart, gpu)
            ]
            charts += [{"title": chart.title, "unit": chart.unit, "lines": lines}] * bool(lines)
        tags = dict.fromkeys(gpu.tag for gpu in gpus if gpu)
        return {
            "name": f"GPU {' / '.join(tags)}" if tags else "Host",
            "lanes": [data.lanes(one) for data, one in zip(sides, pair, strict=True)],
            "charts": charts,
        }

    views = [view(pair) for pair in zip_longest(*(run.whole.gpus for run in runs))]
    views = views or [view((None, None))]
    alignments = [
        [run.elapsed(side.span.start) for run, side in zip(runs, (it.a, it.b), strict=True)]
        for it in pairs
    ]
    documents = [data.document() for data in sides]
    return {"views": views, "first": 0, "runs": documents, "alignments": alignments}
