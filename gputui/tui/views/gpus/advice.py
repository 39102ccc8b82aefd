"""What to try on a GPU: the change that a known cause calls for, else the verdict's."""

from weakref import WeakKeyDictionary

from gputui.analysis.diagnosis import Diagnosis, Verdict
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline
from gputui.tui.widgets.frame import Frame

_JUDGED_S, _RENEWED_S = 30.0, 10.0
_AT_WORK = Verdict.COMPUTE_BOUND, Verdict.MEMORY_BOUND, Verdict.BALANCED, Verdict.BUSY
_known: WeakKeyDictionary[Timeline, dict[str, tuple[object, str | None]]] = WeakKeyDictionary()


def advice_now(frame: Frame, gpu: Gpu, diagnosis: Diagnosis) -> str:
    """From the time just before the cursor. A GPU without a problem costs nothing."""
    timeline, verdict = frame.timeline, diagnosis.verdict
    if frame.row is None:
        return diagnosis.advice
    moment = float(timeline.times[frame.row])
    span = Span(max(moment - _JUDGED_S, timeline.span.start), moment)
    if not timeline.stacks.pages_within(*span):
        is_long = frame.recent[0] is not timeline  # All of its columns would be decoded.
        if is_long or verdict in (*_AT_WORK, Verdict.IDLE) or span.duration < _RENEWED_S:
            return diagnosis.advice
    known, key = _known.setdefault(timeline, {}), (moment // _RENEWED_S, verdict)
    if gpu.key not in known or known[gpu.key][0] != key:
        known[gpu.key] = key, advice_from_causes(timeline, gpu, span)
    return known[gpu.key][1] or diagnosis.advice


def advice_from_causes(timeline: Timeline, gpu: Gpu, span: Span) -> str | None:
    # Not above, since most monitors never come to need them.
    from gputui.analysis.causes import explain_all
    from gputui.reports.causes import cause_summary

    found = (it for it in explain_all(timeline, [span], gpus=[gpu], most=3) if it.causes)
    return next((cause_summary(it.causes[0]) for it in found), None)
