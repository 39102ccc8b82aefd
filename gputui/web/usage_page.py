"""The usage report as one page. It runs no charting script, and shows no command."""

from collections.abc import Iterator

from gputui.analysis.usage.totals import By, totals
from gputui.analysis.usage.waste import Waste
from gputui.reports.tables import left_out
from gputui.reports.usage import Usage, format_hours, format_wh, in_words, without_blanks
from gputui.text import count
from gputui.web.glossary import MEANINGS
from gputui.web.page import (
    Html,
    definitions,
    joined,
    pill,
    prose,
    section,
    sentence,
    standalone,
    table,
    tag,
    tiles,
)
from gputui.web.usage_chart import holders_chart

_MOST_WASTE, _MOST_JOBS, _MOST_ROWS = 6, 15, 100
_TITLES: dict[By, str] = {"user": "By user", "job": "By job", "gpu": "By GPU", "host": "By host"}
_TERMS = {
    "Held": "A job was on the GPU, or the scheduler had given it to one. One GPU for one hour is a"
    " GPU-hour. A shared GPU is divided among its jobs.",
    "Busy": "It worked at least once a minute, however lightly.",
    "Idle": "It was held, and did nothing for longer than that.",
    "Load": "How much of the time held a kernel was really running.",
    "SM-hours": "Hours of the whole GPU's compute units at work. Far fewer than the busy hours mean"
    " that a job fills little of its GPU.",
    "Waste": "Idle time, and the part of the busy time that a job spent waiting or left unfilled.",
}


def usage_page(usage: Usage, by: By) -> bytes:
    places: By = "host" if len(usage.book.hosts) > 1 else "gpu"
    most = {"job": _MOST_JOBS, by: _MOST_ROWS}
    tables = (
        section(
            _TITLES[it],
            table(without_blanks(usage.table(it, most.get(it, _MOST_ROWS))), kind="usage"),
        )
        for it in dict.fromkeys((by, "user", "job", places))
    )
    verdicts = (it.job.diagnosis for it in usage.waste[:_MOST_WASTE] if it.kind == "slow")
    terms = _TERMS | {str(it.verdict): MEANINGS[it.verdict] for it in verdicts if it}
    body = [
        tag("p.headline", usage.headline),
        *(tag("p.note", caveat) for caveat in usage.caveats),
        tiles(_figures(usage)),
        section("Who held which GPU", holders_chart(usage)),
        section("The most waste", _waste(usage)),
        *tables,
        tag("section", definitions("How it is counted", terms.items())),
    ]
    return standalone("GPU usage", [*usage.facts], body, None, style="usage.css")


def _figures(usage: Usage) -> Iterator[tuple[str, str, str]]:
    total = usage.total
    yield "Held", format_hours(total.held_h), f"of {in_words(total.measured_h or 0)}"
    for name, hours in (("Busy", total.busy_h), ("Idle", total.idle_h)):
        if hours is not None and total.held_h:
            yield name, format_hours(hours), f"{hours / total.held_h:.0%} of the time held"
    if total.load_pct is not None:
        yield "Load", f"{total.load_pct:.0f}%", "on average, while held"
    if total.energy_wh is not None:
        more = f"and {format_wh(total.free_energy_wh)} while free"
        yield "Energy", format_wh(total.energy_wh), more * bool(total.free_energy_wh)
    if jobs := sum(bool(it.job.id) for it in total.jobs):
        users = count(len(totals(usage.book, "user")), "user")
        failed = total.failures
        yield "Jobs", f"{jobs:,}", f"of {users}" + f"; {failed:,} failed" * bool(failed)


def _waste(usage: Usage) -> Html:
    def card(it: Waste) -> Html:
        found = it.job.diagnosis
        tone = found.verdict.value if found and it.kind == "slow" else "warning"
        return tag(
            "li.card",
            tag("p.value", format_hours(it.hours)),
            tag(
                "div",
                tag("p", tag("b", usage.whose(it.job)), " ", pill(it.verdict, tone)),
                tag("p.note", sentence(it.evidence)),
                tag("p", prose(it.advice)),
            ),
        )

    if not usage.waste:
        return Html()
    more = left_out(len(usage.waste) - _MOST_WASTE, "smaller case")
    return joined(
        tag("ol.waste", *map(card, usage.waste[:_MOST_WASTE])), more and tag("p.note", more)
    )
