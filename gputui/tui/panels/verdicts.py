"""How a verdict looks: in the colour of the resource that it blames."""

from gputui.analysis.diagnosis import Diagnosis, Verdict
from gputui.tui.drawing.canvas import Run

_INKS = {
    "host-bound": "cpu",
    "launch-bound": "power",
    "underfilled": "danger",
    "transfer-bound": "bus",
    "memory-bound": "tensor",
    "compute-bound": "good",
    "balanced": "sm",
    "busy": "accent",
}


def verdict_ink(verdict: Verdict) -> str:
    return _INKS.get(verdict.value, "muted")


def verdict_run(diagnosis: Diagnosis | None) -> Run:
    """An estimate has a question mark."""
    if diagnosis is None:
        return "", "muted"
    text = diagnosis.verdict.value + "?" * diagnosis.estimate
    return text, f"{verdict_ink(diagnosis.verdict)}.bold"
