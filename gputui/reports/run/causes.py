"""The causes that lead a report or a comparison."""

from collections.abc import Sequence

from gputui.analysis.causes import Cause, Explanation
from gputui.analysis.causes.results import NEED_KERNELS, NEED_STACKS
from gputui.errors import GputuiError
from gputui.model.system import Gpu
from gputui.reports.causes import cause_json, write_causes
from gputui.reports.json_fields import Document
from gputui.reports.run.period import GpuPeriod, Period
from gputui.reports.tables import TextWriter, left_out
from gputui.text import some_of
from gputui.units import format_elapsed

ANY_CAUSE = "any"
MOST_EXPLAINED_LABELS = 20
_MOST_WRITTEN = 3


def explained(period: Period) -> list[Explanation]:
    """The jobs that have a cause, those that lose most GPU time first."""
    found = [it for it in period.explanations if it.causes]
    return sorted(found, key=lambda it: -it.lost_s)


def leading_cause(period: Period, gpu: Gpu) -> Cause | None:
    """What the verdict's advice gives way to."""
    return next((it.causes[0] for it in explained(period) if gpu in it.gpus), None)


def scope_of_verdict(one: GpuPeriod) -> str | None:
    """Why the verdict may disagree with what is said of the job, on how long it waits."""
    if not (one.diagnosis and (found := one.job_at_work)):
        return None
    if not (one.diagnosis.verdict.is_waiting or any(it.of_wait for it in found.causes)):
        return None
    edges = found.spans[0].start, found.spans[-1].end
    when = "-".join(format_elapsed(it - one.timeline.origin) for it in edges)
    text = "That counts start-up and any other jobs."
    if found.causes:
        return f"{text} The cause is that of {when}."
    if not one.waits_only_around_work:
        return None
    name = (found.job and found.job.name) or "the job"
    return f"{text} Once under way, in {when}, {name} kept it {1 - (found.waiting or 0):.0%} busy."


def leading_causes(period: Period) -> list[tuple[str, Explanation]]:
    """With whose they are. A job of several hosts is told once for each thing that is wrong."""
    host_of = _hosts(period)
    found: dict[object, list[Explanation]] = {}
    for it in explained(period):
        alike = it.job and it.job.name, it.causes[0].kind, it.causes[0].location
        found.setdefault(alike if host_of[id(it)] else id(it), []).append(it)
    return [
        (job_title(same[0], some_of(dict.fromkeys(host_of[id(it)] for it in same), 4)), same[0])
        for same in found.values()
    ]


def job_title(explanation: Explanation, hosts: str = "") -> str:
    job = explanation.job
    named = f"{job.name} ({job.id})" if job and job.name else ""
    return ", ".join(filter(None, (named, hosts and f"on {hosts}")))


def write_leading_causes(out: TextWriter, period: Period, subject: str = "") -> None:
    found = leading_causes(period)
    for whose, explanation in found[:_MOST_WRITTEN]:
        name = ", ".join(filter(None, (subject, whose)))
        out.paragraph("", lead=f"{name}: " * bool(name) + explanation.headline, colour="yellow")
        write_causes(out, explanation.causes)
        out.gap()
    if more := left_out(len(found) - _MOST_WRITTEN, "more slow job"):
        out.paragraph(more)
        out.gap()


def write_label_causes(out: TextWriter, label: Period, whole: Period, subject: str) -> None:
    """Its first cause, unless that has been told of the whole run."""
    told = {(cause.kind, cause.location) for it in explained(whole) for cause in it.causes}
    for it in explained(label)[:1]:
        if (it.causes[0].kind, it.causes[0].location) not in told:
            lead = f"{subject}: {it.headline}"
            out.paragraph(it.causes[0].summary, lead=lead, colour="yellow")


def advice_fields(one: GpuPeriod) -> Document:
    if cause := leading_cause(one.period, one.gpu):
        return {"advice": cause.summary}
    return {"advice": scope_of_verdict(one)} if one.waits_only_around_work else {}


def cause_documents(period: Period) -> list[Document]:
    host_of = _hosts(period)
    return [
        cause_json(cause)
        | {"job": it.job and it.job.id, "gpus": _indices(it.gpus)}
        | {"host": host_of[id(it)] or period.timeline.system.host_name}
        for it in explained(period)
        for cause in it.causes
    ]


def cause_fields(period: Period) -> Document:
    unseen = dict.fromkeys(text for it in period.explanations for text in it.unseen)
    return {"causes": cause_documents(period), "unseen": list(unseen)}


def cause_breaches(period: Period, kind: str) -> list[str]:
    """For `--fail-if`. A gate must not pass for want of evidence."""
    found = [
        f"{f'job {it.job.id}' if it.job else 'the run'} has {cause.kind}: {cause.text}"
        for it in explained(period)
        for cause in it.causes
        if kind in (cause.kind.value, ANY_CAUSE)
    ]
    # Few runs are traced, so `any` asks only that no waiting goes unexplained.
    sought = NEED_STACKS if kind == ANY_CAUSE else {kind}
    if not found and any(it.unchecked & sought for it in period.explanations):
        flag = "--kernels" if kind in NEED_KERNELS else "--stacks"
        raise GputuiError(f"cannot check 'cause == {kind}': it takes a recording made with {flag}")
    return found


def _hosts(period: Period) -> dict[int, str]:
    """By the identity of each explanation. Empty text in a run of one host."""
    return {id(it): part.host for part in period.parts for it in part.explanations}


def _indices(gpus: Sequence[Gpu]) -> list[int]:
    return sorted({gpu.index for gpu in gpus})
