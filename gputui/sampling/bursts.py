"""Traces kernels a second at a time, since tracing slows a job that launches many."""

import asyncio
from collections.abc import Callable

BURST_S = 1.0
_FIRST_PAUSE_S = 3.0
_NOTICE_S = 0.6
"""Stacks are to be sampled closely by the time a burst begins."""


async def trace_in_bursts(
    uses_gpu: Callable[[], bool], switch: Callable[[bool], object], hurry: Callable[[float], None]
) -> None:
    """Each pause is twice the last, so some burst follows any start-up, and a day has only 15."""
    pause = _FIRST_PAUSE_S
    while True:
        while not uses_gpu():
            await asyncio.sleep(_NOTICE_S)
        await asyncio.sleep(pause - _NOTICE_S)
        hurry(_NOTICE_S + BURST_S)
        await asyncio.sleep(_NOTICE_S)
        switch(True)
        await asyncio.sleep(BURST_S)
        switch(False)
        pause *= 2
