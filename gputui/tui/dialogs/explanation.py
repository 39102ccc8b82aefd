"""The verdict, findings and events of the selection, or of all that is in view."""

from gputui.analysis.diagnosis import Diagnosis, diagnose
from gputui.analysis.findings import find_findings
from gputui.formats.description import Section
from gputui.model.annotations import SWITCHES
from gputui.tui.documents.hosts import severity
from gputui.tui.panels.scene import Scene
from gputui.tui.panels.verdicts import verdict_run
from gputui.units import format_duration

_MOST_LISTED = 40


def explanation(scene: Scene) -> list[Section]:
    timeline, gpu, selection = scene.timeline, scene.gpu, scene.bench.viewport.selection
    span = selection or scene.visible
    sections = []
    if gpu:
        if not selection and scene.row is not None:
            when = scene.time_text(float(timeline.times[scene.row]))
            sections.append(_verdict(f"GPU {gpu.tag} around {when}", scene.diagnosis(gpu)))
        what = f"{format_duration(span.duration)} {'selected' if selection else 'in view'}"
        sections.append(_verdict(f"GPU {gpu.tag} over the {what}", diagnose(timeline, gpu, span)))
        findings = [
            (scene.time_text(it.span.start), f"{it.kind}: {it.text}")
            for it in find_findings(timeline, gpu, span)[-_MOST_LISTED:]
        ]
        sections.append(Section("Findings", findings or [("", "None")]))
    tags = {it.key: f"GPU {it.tag}: " for it in timeline.system.gpus}
    happened = [it for it in timeline.events_within(span) if it.kind not in SWITCHES]
    worst = sorted(happened, key=severity)[-_MOST_LISTED:]
    events = [
        (scene.time_text(event.time), tags.get(event.gpu or "", "") + event.text)
        for event in sorted(worst, key=lambda it: it.time)
    ]
    return [*sections, Section("Events", events or [("", "None")])]


def _verdict(title: str, diagnosis: Diagnosis | None) -> Section:
    if diagnosis is None:
        return Section(title, [("", "Nothing was measured")])
    facts = [("Because", diagnosis.evidence), ("Try", diagnosis.advice)]
    return Section(f"{title}: {verdict_run(diagnosis)[0]}", facts)
