"""What the view asks about a job, and the answer in lines of text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gputui.analysis.call_trees import CallTrees, call_trees
from gputui.analysis.causes import Cause, Explanation, explain, explain_all
from gputui.analysis.causes.explaining import NO_STACKS
from gputui.analysis.jobs import JobFilter, JobState, jobs_within
from gputui.model.timeline import Span, Timeline
from gputui.reports.causes import advice_with_gain, cause_sentence
from gputui.reports.description import Section
from gputui.tui.drawing.canvas import Run, run_width, wrapped
from gputui.tui.views.jobs.rows import is_mine

Line = list[Run]
_WIDEST_NAME = 12


class Question(NamedTuple):
    span: Span
    is_chosen: bool
    """By the user. Otherwise the flame graph leaves out start-up, as the causes do."""
    gpu: str | None
    job: str | None
    only: JobFilter
    whole_stacks: bool


class Answer(NamedTuple):
    span: Span
    job: JobState | None = None
    explanation: Explanation | None = None
    trees: CallTrees = CallTrees()

    @property
    def causes(self) -> Sequence[Cause]:
        return self.explanation.causes if self.explanation else ()


def job_among(jobs: Iterable[JobState], wanted: str | None, gpu: str | None) -> JobState | None:
    """The one that is wanted, or else the GPU's: the user's own before the busiest."""
    return min(
        (it for it in jobs if it.job.id == wanted or (gpu in it.gpus and not it.only_draws)),
        key=lambda it: (
            (it.job.id != wanted, not it.job.own, not is_mine(it.job), -(it.gpu_util_pct or 0))
        ),
        default=None,
    )


def answer(timeline: Timeline, question: Question) -> Answer:
    span, jobs = question.span, jobs_within(timeline, question.span, question.only)
    if job := job_among(jobs, question.job, question.gpu):
        found = explain(timeline, [span], job)
        if found.spans and not question.is_chosen:
            span = Span(found.spans[0].start, found.spans[-1].end)
        trees = call_trees(timeline, span, job, whole=question.whole_stacks)
        # The view has its own way to get stacks.
        unseen = dict.fromkeys(it for it in (*refusals(trees), *found.unseen) if it != NO_STACKS)
        return Answer(span, job, replace(found, unseen=tuple(unseen)), trees)
    # A log has no processes, and is explained by the GPU.
    gpus = [gpu for gpu in timeline.system.gpus if gpu.key == question.gpu]
    of_gpu = [] if question.only else explain_all(timeline, [span], (), gpus)
    return Answer(span, None, next(iter(of_gpu), None))


def refusals(trees: CallTrees) -> list[str]:
    return [f"Its Python stacks: {problem}." for problem in trees.problems]


def cause_lines(explanation: Explanation, width: int) -> Iterator[Line]:
    yield from paragraph([], explanation.headline, "text.bold", width)
    for number, cause in enumerate(explanation.causes, 1):
        yield from paragraph(
            [(f"{number}. ", "warning.bold")], cause_sentence(cause), "text", width
        )
        if place := cause.location:
            line = [(f"     {place}   ", "warning.bold"), (place.source or "", "text.bold")]
            is_whole = run_width(line) <= width or not place.source
            yield from [line] if is_whole else [line[:1], [("       ", "text"), line[1]]]
        advice = advice_with_gain(cause, explanation.causes)
        yield from paragraph([("   → ", "good.bold")], advice, "good", width)
        for text in cause.notes:
            yield from paragraph([("     ", "muted")], text, "muted", width)


def unseen_lines(texts: Iterable[str], width: int) -> Iterator[Line]:
    for text in texts:
        yield from paragraph([("Not seen: ", "accent")], text, "text", width)


def section_lines(sections: Iterable[Section], width: int) -> Iterator[Line]:
    for place, (title, facts) in enumerate(sections):
        yield from [[]] * bool(place and facts)
        yield from paragraph([], title, "text.bold" if facts else "muted", width)
        room = min(_WIDEST_NAME, max((len(name) for name, _ in facts), default=0))
        for name, text in facts:
            lead = f"{name:{room}}  " * bool(room)
            yield from paragraph([(lead, "accent")], text, "text" if name else "muted", width)


def paragraph(lead: Line, text: str, ink: str, width: int) -> Iterator[Line]:
    indent = run_width(lead)
    for place, line in enumerate(wrapped(text, width - indent)):
        yield [*([(" " * indent, ink)] if place else lead), (line, ink)]
