"""A job's causes of lost time, as text and as JSON."""

from collections.abc import Sequence
from typing import Any

import click

from gputui.analysis.causes import Cause, Explanation, Kind, format_speedup
from gputui.reports.json_fields import to_places
from gputui.reports.tables import TextWriter
from gputui.text import capitalised, count, plain, shortened
from gputui.units import format_duration


def write_explanation(out: TextWriter, explanation: Explanation) -> None:
    out.paragraph("", lead=explanation.headline)
    write_causes(out, explanation.causes, spaced=True)
    out.gap()
    for text in explanation.unseen:
        out.paragraph(text, lead="Not seen:")
    if seconds := sum(span.duration for span in explanation.spans):
        stacks = f" and {count(explanation.stacks, 'stack')}" * bool(explanation.stacks)
        out.lines.append(click.style(f"Judged on {format_duration(seconds)}{stacks}.", dim=True))
    while not out.lines[-1]:
        out.lines.pop()


def write_causes(out: TextWriter, causes: Sequence[Cause], *, spaced: bool = False) -> None:
    room = max(out.columns - 5, 40)
    for number, cause in enumerate(causes, 1):
        if spaced:
            out.gap()
        first = len(out.lines)
        out.paragraph(cause_sentence(cause) + _link(cause), indent=3)
        out.lines[first] = f"{number}. {out.lines[first][3:]}"
        if it := cause.location:
            place, source = shortened(plain(str(it)), room), plain(it.source or "")
            out.lines.append(f"     {click.style(place, 'cyan', bold=True)}")
            if source and len(place) + 4 + len(source) <= room:
                out.lines[-1] += f"    {source}"
            elif source:
                out.lines.append(f"       {shortened(source, room - 2)}")
        out.paragraph(advice_with_gain(cause, causes), indent=3)
        first = len(out.lines)
        if cause.kind is Kind.HANG:  # A line for each place where ranks stand.
            out.lines += (f"     {shortened(plain(stand), room)}" for stand in cause.evidence)
        elif cause.evidence:
            out.paragraph(" ".join(cause.evidence), indent=3)
        out.lines[first:] = [click.style(line, dim=True) for line in out.lines[first:]]


def _link(cause: Cause) -> str:
    """What leads from its sentence to its location."""
    if not cause.location:
        return "."
    if cause.kind is Kind.HANG:
        return ". It stands in"
    if cause.of_wait is None:
        return ". The work is launched in"
    return ", in" if "," in cause.text else " in"


def cause_sentence(cause: Cause) -> str:
    """As in `71% of the wait: the 6 loader workers are all busy`."""
    if cause.kind is Kind.HANG:
        return capitalised(cause.text)
    if cause.of_wait is None:
        return f"{cause.share:.0%} of the time is lost: {cause.text}"
    return f"{cause.of_wait:.0%} of the wait: {cause.text}"


def advice_with_gain(cause: Cause, among: Sequence[Cause]) -> str:
    """That of an only cause is in the headline."""
    if not (cause.speedup and among[1:]):
        return cause.advice
    return f"{cause.advice} This alone gains {format_speedup(cause.speedup)}."


def explanation_json(explanation: Explanation) -> dict[str, Any]:
    job = explanation.job
    return {
        "headline": explanation.headline,
        "job": job and {"id": job.id, "user": job.user, "name": job.name},
        "gpus": [gpu.index for gpu in explanation.gpus],
        "judged_s": round(sum(span.duration for span in explanation.spans), 3),
        "stacks": explanation.stacks,
        "waiting": to_places(explanation.waiting, 3),
        "speedup": to_places(explanation.speedup, 2),
        "causes": list(map(cause_json, explanation.causes)),
        "unseen": list(explanation.unseen),
    }


def cause_json(cause: Cause) -> dict[str, Any]:
    return {
        "kind": cause.kind.value,
        "text": cause.text,
        "advice": cause.advice,
        "speedup": to_places(cause.speedup, 2),
        "location": cause.location and cause.location._asdict(),
        "share": round(cause.share, 3),
        "evidence": list(cause.evidence),
    }
