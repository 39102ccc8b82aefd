"""What the JSON documents share."""

from typing import Any

from gputui.analysis.diagnosis import Diagnosis

Document = dict[str, Any]


def verdict_fields(diagnosis: Diagnosis | None) -> Document:
    return {
        "verdict": diagnosis and diagnosis.verdict.value,
        "estimate": diagnosis and diagnosis.estimate,
        "evidence": diagnosis and diagnosis.evidence,
        "advice": diagnosis and diagnosis.advice,
    }


def rounded(value: float | None) -> float | None:
    """Without the noise that 32-bit storage adds to a reading such as 96.3."""
    return None if value is None else float(f"{value:.7g}")


def to_places(value: float | None, places: int) -> float | None:
    return None if value is None else round(value, places)
