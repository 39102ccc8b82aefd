"""Traces kernels a second at a time, since tracing slows a job that launches many."""

import asyncio
from collections.abc import Callable, Mapping, Sequence

from gputui.model.processes import Usage
from gputui.model.system import HOST
from gputui.model.throttle import WORKING_FROM

BURST_S = 1.0
_FIRST_PAUSE_S = 1.5
_STEP_S = 0.25
_NOTICE_S = 0.5
"""Stacks are to be sampled closely by the time a burst begins."""


def loads_a_gpu(usages: Sequence[Usage], readings: Mapping[str, Mapping[str, float]]) -> bool:
    """In a container, which GPU the command has may not be known. A MIG instance has no load."""
    own = {it.gpu for it in usages if it.process.own}
    unknown = readings.keys() - {HOST} - {it.gpu for it in usages if not it.process.warning}
    loads = (readings.get(key, {}).get("gpu_util_pct", WORKING_FROM) for key in own or unknown)
    return max(loads, default=0) >= WORKING_FROM


async def trace_in_bursts(
    is_working: Callable[[], bool], switch: Callable[[bool], object], hurry: Callable[[float], None]
) -> None:
    """A pause passes only while the job loads a GPU, so start-up and compiling use up no bursts.

    Each is twice the last, so a day has 15.
    """
    pause = _FIRST_PAUSE_S
    while True:
        left = pause - _NOTICE_S
        while left > 0:
            await asyncio.sleep(_STEP_S)
            left -= _STEP_S * is_working()
        hurry(_NOTICE_S + BURST_S)
        await asyncio.sleep(_NOTICE_S)
        switch(True)
        await asyncio.sleep(BURST_S)
        switch(False)
        pause *= 2
