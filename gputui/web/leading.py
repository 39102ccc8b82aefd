"""The cards that lead a page: how a job ended, what broke, why it was slow, and what fits."""

from collections.abc import Iterator, Sequence

from gputui.analysis.causes import Cause, Explanation, Kind
from gputui.reports.causes import advice_with_gain, cause_sentence
from gputui.reports.run import Run, hosts, tables
from gputui.reports.run.desktops import desktop_summary
from gputui.reports.run.endings import told_endings
from gputui.reports.tables import left_out
from gputui.web import page
from gputui.web.page import Html, tag

_MOST_FAULTS, _MOST_SLOW_JOBS = 100, 4


def trouble(run: Run, side: str = "") -> Html:
    """`side` names it in a comparison, which does not mention an end that went well."""

    def card(subject: str, title: str, lines: Sequence[str], tone: str) -> Html:
        said = (tag("p", line) for line in lines)
        return page.card(f"{subject} in {side}" if side else subject, title, *said, tone=tone)

    endings = [
        card("How it ended", it.title, it.lines, "danger" if it.is_failure else "warning")
        if it.is_failure or it.lines
        else tag("p.card", f"{it.title}.")
        for it in told_endings(run)
        if it.is_failure or it.lines or not side
    ]
    faults = [
        card("Fault", it.title, [tables.fault_text(run.whole, it)], page.TONES[it.event.severity])
        for it in run.whole.faults[:_MOST_FAULTS]
    ]
    outliers = [
        card("Odd one out", hosts.outlier_title(it), [page.sentence(it.text)], "warning")
        for it in hosts.outliers(run)[:_MOST_FAULTS]
    ]
    return tag("div.leading", *map(page.cards, endings), page.cards(*faults, *outliers))


def desktops(run: Run) -> Html:
    """How many fit on a card is what the report of a virtual desktop is made for."""
    if not (summary := desktop_summary(run)):
        return Html()
    return tag("div.leading", page.cards(page.card("Desktops on one card", summary, tone="accent")))


def causes(found: Sequence[tuple[str, Explanation]], side: str = "") -> Html:
    """Each comes with whose it is."""
    cards = (
        page.card(
            ": ".join(filter(None, (f"Where the time goes{f' in {side}' * bool(side)}", whose))),
            it.headline,
            tag("ol.causes", *(tag("li", *_cause(one, it)) for one in it.causes)),
            *(tag("p.note", page.prose(f"Not seen: {text}")) for text in it.unseen),
            tone="danger" if it.causes[0].kind is Kind.HANG else "accent",
        )
        for whose, it in found[:_MOST_SLOW_JOBS]
    )
    more = left_out(len(found) - _MOST_SLOW_JOBS, "more slow job")
    return tag("div.leading", *map(page.cards, cards), more and tag("p.note", more))


def _cause(cause: Cause, among: Explanation) -> Iterator[Html]:
    yield tag("p.evidence", page.sentence(cause_sentence(cause)))
    if place := cause.location:
        source = place.source and tag("code", place.source)
        yield tag("p.place", tag("b", str(place)), " ", source)
    yield tag("p", page.prose(advice_with_gain(cause, among.causes)))
    yield from (tag("p.note", note) for note in cause.notes)
