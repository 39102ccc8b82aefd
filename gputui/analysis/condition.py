"""What is said of a GPU now, alike on the screen, in the list of hosts and on the dashboard."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from gputui.analysis.diagnosis import FLAT_OUT_FROM, Diagnosis, is_in_doubt
from gputui.analysis.occupancy import Occupancy
from gputui.model.annotations import GPU_ERRORS, XID, Event, not_recovered
from gputui.model.timeline import Timeline


class Work(NamedTuple):
    title: str
    detail: str = ""
    diagnosis: Diagnosis | None = None
    """Only one that may stand beside the sample."""


def work_of(use: Occupancy, diagnosis: Diagnosis | None, values: Mapping[str, float]) -> Work:
    """Of a GPU that is neither free, held idle nor faulty."""
    if not diagnosis:
        return Work("in use" * bool(use.jobs))
    if _contradicts(values, diagnosis):
        return Work("changing", f"it was {diagnosis.title} until now")
    return Work(diagnosis.title, diagnosis.evidence, diagnosis)


def _contradicts(values: Mapping[str, float], diagnosis: Diagnosis) -> bool:
    if not diagnosis.verdict.is_waiting:
        return is_in_doubt(diagnosis, values)
    # A job that waits swings, and may read 0.
    return max(values.get("gpu_util_pct", 0), values.get("sm_active_pct", 0)) >= FLAT_OUT_FROM


def worst_error(
    timeline: Timeline,
    events: Sequence[Event],
    gpu: str,
    moment: float,
    is_shown: Callable[[Event], bool],
) -> Event | None:
    """Of those that still stand at that moment. Of equals, an XID, and then the latest."""
    errors = (
        it
        for it in not_recovered([it for it in events if it.time <= moment])
        if it.kind in GPU_ERRORS and it.is_fault and it.gpu in (gpu, None)
        if is_shown(it) and not timeline.health.has_cured(it, moment)
    )
    return max(errors, key=lambda it: (it.severity, it.kind == XID, it.time), default=None)
