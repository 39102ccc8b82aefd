"""The names that `gputui.log` takes, and what each is taken for."""

import re
from functools import lru_cache

from gputui.model.catalogue import BUILT_IN, FIRST_COLUMNS, LOGGED, Metric

MAX_NAME_LENGTH = 64
NOT_FINITE = "not-finite"
"""The kind of event that stands for a NaN or an infinity."""
STEP_NUMBERS = "step", "global_step", "iteration"
"""Values whose rise counts as steps."""
_STEPS = "steps", "iterations"
_COUNTED = (
    *("tokens", "samples", "examples", "images", "frames", "sequences", "requests", "episodes"),
    *("items", "batches", *_STEPS),
)
"""The finest measure of work comes first."""
_NO_AMOUNTS = {"total", "cumulative", "consumed", "max", "min", "mean", "avg", "per", "warmup"}
_TAKEN = {*BUILT_IN, *FIRST_COLUMNS, "state", "host"}
_RATE = "_per_s"


@lru_cache(maxsize=1024)
def logged_metric(name: str) -> Metric:
    id_ = re.sub(r"[^\w./@-]", "_", name[:MAX_NAME_LENGTH]) or "unnamed"
    *before, last = _words(id_)
    is_count = last in _COUNTED and _NO_AMOUNTS.isdisjoint(before)
    return stored_metric("logged_" * (id_ in _TAKEN) + id_, is_count=is_count)


def stored_metric(id_: str, *, is_count: bool = False) -> Metric:
    description = "Counted with gputui.log" if is_count else "Logged with gputui.log"
    return Metric(id_, LOGGED, id_, "", 0, description, on_host=True, is_count=is_count)


def rate_of(count: Metric) -> Metric:
    description = f"The rate of {count.id}"
    return Metric(count.id + _RATE, LOGGED, f"{count.id}/s", "", 0, description, on_host=True)


def is_in_step(count: Metric) -> bool:
    """Ranks take a step together, while each has samples and tokens of its own."""
    return _words(count.id)[-1] in _STEPS


def fineness(count: Metric) -> tuple[int, int]:
    """Sorts first the count that says most of a job's speed."""
    *before, last = _words(count.id)
    return len(before), _COUNTED.index(last) if last in _COUNTED else len(_COUNTED)


def _words(id_: str) -> list[str]:
    return re.split(r"[_./-]", id_.lower())
