"""The faults, verdicts, findings and events of what is in view."""

from gputui.analysis.diagnosis import Diagnosis, diagnose
from gputui.analysis.findings import find_findings
from gputui.model.annotations import SWITCHES
from gputui.model.timeline import Span
from gputui.reports.description import Section
from gputui.tui.state import range_text
from gputui.tui.widgets.conditions import condition
from gputui.tui.widgets.frame import Frame
from gputui.tui.widgets.lanes import verdict_run
from gputui.units import format_duration

_MOST_LISTED = 40
_PART_BELOW = 0.9


def verdict_sections(frame: Frame, judged: Span | None, *, advises: bool) -> list[Section]:
    """Of the selection, or of all that is in view. A verdict's advice gives way to a cause's.

    It is of the time that was `judged` for causes, so that the two agree.
    """
    timeline, gpu, selection = frame.timeline, frame.gpu, frame.state.viewport.selection
    span = selection or frame.visible
    faults = [
        (f"GPU {it.tag}", fault.text) for it in frame.gpus if (fault := condition(frame, it).fault)
    ]
    sections = [Section("Faults", faults)] * bool(faults)
    if gpu:
        if not selection and frame.row is not None and not frame.is_summary:
            when = frame.time_text(float(timeline.times[frame.row]))
            title = f"GPU {gpu.tag} around {when}"
            sections.append(_verdict(title, frame.diagnosis(gpu), advises=advises))
        what = range_text(span, is_selection=bool(selection))
        if judged and judged.duration < _PART_BELOW * span.duration:
            what = f"{format_duration(round(judged.duration, 1))} judged"
        else:
            judged = span
        diagnosis, found = frame.remember(
            ("why", gpu.key, span, judged),
            lambda: (diagnose(timeline, gpu, judged), find_findings(timeline, gpu, span)),
        )
        sections.append(_verdict(f"GPU {gpu.tag} over the {what}", diagnosis, advises=advises))
        findings = [
            (frame.time_text(it.span.start), f"{it.kind}: {it.text}")
            for it in found[-_MOST_LISTED:]
        ]
        sections.append(Section("Findings" if findings else "No findings", findings))
    tags = {it.key: f"GPU {it.tag}: " for it in timeline.system.gpus}
    happened = [it for it in timeline.events_within(span) if it.kind not in SWITCHES]
    worst = sorted(happened, key=lambda it: it.severity)[-_MOST_LISTED:]
    events = [
        (frame.time_text(event.time), tags.get(event.gpu or "", "") + event.text)
        for event in sorted(worst, key=lambda it: it.time)
    ]
    return [*sections, Section("Events" if events else "No events", events)]


def _verdict(title: str, diagnosis: Diagnosis | None, *, advises: bool) -> Section:
    if diagnosis is None:
        return Section(title, [("", "Nothing was measured")])
    facts = [("Because", diagnosis.evidence), *[("Try", diagnosis.advice)] * advises]
    return Section(f"{title}: {verdict_run(diagnosis)[0]}", facts)
