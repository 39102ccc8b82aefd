"""`gputui compare -o comparison.html`"""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from gputui.reports import compare
from gputui.reports.compare import Comparison, Pair
from gputui.reports.run import Run
from gputui.reports.run.causes import leading_causes
from gputui.reports.run.figures import FIGURES
from gputui.reports.run.tables import describe_run
from gputui.web import leading, page
from gputui.web.chart_data import HOST_CPU, MEMORY, POWER, Chart, Data, PageData
from gputui.web.glossary import LOAD_IN_BRIEF
from gputui.web.page import Html, tag
from gputui.web.report_page import timeline_section
from gputui.web.summaries import Causes, Summaries, scope_note, shares_bar, takes_advice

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
    sides, title = comparison.sides, f"{comparison.a.name} against {comparison.b.name}"
    causes = {side: leading_causes(run.whole) for side, run in sides.items()}
    opening = (
        *(leading.trouble(run, side) for side, run in sides.items()),
        tag("p.headline", compare.opening(comparison)),
        *(leading.causes(found, side) for side, found in causes.items()),
    )
    differences = page.table(compare.difference_table(comparison))
    closing = (
        *_kernels(comparison),
        page.section(
            "What differs between the systems", differences or tag("p", comparison.likeness)
        ),
    )
    facts = [f"{side} is {run.name}" for side, run in sides.items()]
    if not comparison.is_sampled:
        return page.standalone(title, facts, [*opening, *closing], None)
    pairs, summaries = (comparison.whole, *comparison.labels(_MOST_LABELS)), Summaries(sides)
    data = _data(comparison, pairs, summaries)
    starts = tag("select", *(tag("option", it.name or "the start") for it in pairs), id="alignment")
    body = [
        *opening,
        page.cards(*(_verdict(side, run, causes[side]) for side, run in sides.items())),
        page.tiles(_changes(comparison)),
        tag("p.note.below", LOAD_IN_BRIEF),
        timeline_section(data["views"], summaries.panels, tag("label", "Line up at ", starts)),
        page.section("Logged", page.table(compare.logged_table(comparison, _MOST_LABELS))),
        page.section(
            "Label by label",
            page.table(compare.change_table(comparison, _MOST_LABELS), kind="pairs"),
            *(tag("p.note", line) for line in compare.unmatched(comparison)),
        ),
        page.section(
            "Host by host", page.table(compare.host_change_table(comparison, _MOST_LABELS))
        ),
        *closing,
        page.glossary(),
    ]
    return page.standalone(title, facts, body, data)


def _verdict(side: str, run: Run, causes: Causes) -> Html:
    typical = run.whole.typical
    scope = scope_note(typical) if typical else Html()
    return page.verdict_card(
        f"{side}: {run.name}",
        run.whole.diagnosis,
        scope,
        shares_bar(run.whole, typical) if typical else Html(),
        tag("p.note", ", ".join(describe_run(run))),
        advises=bool(typical and not scope and takes_advice(run, typical, causes)),
    )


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


def _data(comparison: Comparison, pairs: Sequence[Pair], summaries: Summaries) -> Data:
    a, b = comparison.a, comparison.b
    data = PageData([a, b], _CHARTS, summaries.numbers)
    views = [
        {"name": f"GPU {' / '.join(dict.fromkeys(one.tag for one in both if one))}"}
        | data.view(*both)
        for both in zip_longest(a.whole.gpus, b.whole.gpus)
    ] or [{"name": "Host"} | data.view(None, None)]
    alignments = [[a.elapsed(it.a.span.start), b.elapsed(it.b.span.start)] for it in pairs]
    return {"views": views, "first": 0, "alignments": alignments, **data.document()}
