"""What to try on a GPU: the change that a known cause calls for, else the verdict's."""

from weakref import WeakKeyDictionary

from gputui.analysis.diagnosis import Diagnosis, Verdict
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline
from gputui.tui.widgets.frame import Frame

_JUDGED_S, _RENEWED_S = 30.0, 10.0
_SOUND = Verdict.IDLE, Verdict.COMPUTE_BOUND, Verdict.MEMORY_BOUND, Verdict.BALANCED, Verdict.BUSY
_known: WeakKeyDictionary[Timeline, dict[str, tuple[object, str | None]]] = WeakKeyDictionary()


def advice_now(frame: Frame, gpu: Gpu, diagnosis: Diagnosis) -> str:
    """Of what is in view, or just before the cursor. A GPU without a problem costs nothing."""
    timeline, verdict = frame.timeline, diagnosis.verdict
    if frame.row is None:
        return diagnosis.advice
    moment = float(timeline.times[frame.row])
    start, end = frame.visible if frame.is_summary else (moment - _JUDGED_S, moment)
    span = Span(max(start, timeline.span.start), min(end, timeline.span.end))
    has_stacks = timeline.stacks.pages_within(*span)
    if not has_stacks and (verdict in _SOUND or span.duration < _RENEWED_S):
        return diagnosis.advice
    if frame.recent[0] is not timeline:  # A long file, whose columns would be decoded whole.
        return diagnosis.advice
    known = _known.setdefault(timeline, {})
    key = span.start // _RENEWED_S, span.end // _RENEWED_S, verdict
    if gpu.key not in known or known[gpu.key][0] != key:
        until = span.start if frame.is_summary else moment - _RENEWED_S / 2
        known[gpu.key] = key, _from_causes(timeline, gpu, span, until)
    return known[gpu.key][1] or diagnosis.advice


def _from_causes(timeline: Timeline, gpu: Gpu, span: Span, until: float) -> str | None:
    """Of the job that loses most, among those that worked until then."""
    # Not above, since most monitors never come to need them.
    from gputui.analysis.causes import explain_all

    found = explain_all(timeline, [span], gpus=[gpu], most=3)
    slow = [it for it in found if it.causes and it.spans[-1].end >= until]
    return max(slow, key=lambda it: it.lost_s).causes[0].summary if slow else None
