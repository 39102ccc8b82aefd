"""What the JSON documents share."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from gputui.analysis.diagnosis import Diagnosis
from gputui.model.catalogue import BUILT_IN

if TYPE_CHECKING:
    from gputui.reports.run.faults import Fault

Document = dict[str, Any]


def verdict_fields(diagnosis: Diagnosis | None) -> Document:
    return {
        "verdict": diagnosis and diagnosis.verdict.value,
        "estimate": diagnosis and diagnosis.estimate,
        "evidence": diagnosis and diagnosis.evidence,
        "advice": diagnosis and diagnosis.advice,
    }


def fault_documents(faults: Iterable["Fault"]) -> list[Document]:
    return [
        {
            "time_s": round(fault.elapsed, 3),
            "gpu": fault.gpu and fault.gpu.index,
            "kind": fault.event.kind,
            "code": fault.event.code,
            "text": fault.event.text,
            "count": fault.times,
            "severity": str(fault.event.severity),
            "action": fault.event.judgement.action.value,
        }
        for fault in faults
    ]


def rounded(value: float | None) -> float | None:
    """Without the noise that 32-bit storage adds to a reading such as 96.3."""
    return None if value is None else float(f"{value:.7g}")


def rounded_reading(metric: str, value: float) -> float | None:
    """Only the built-in metrics have 32 bits."""
    return rounded(value) if metric in BUILT_IN else float(f"{value:.15g}")


def to_places(value: float | None, places: int) -> float | None:
    return None if value is None else round(value, places)
