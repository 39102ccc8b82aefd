"""A moment's look at this machine."""

import queue
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gputui.control.protocol import Options
from gputui.errors import GputuiError
from gputui.sampling.client import SamplerProcess, Update

if TYPE_CHECKING:
    from gputui.model.timeline import Timeline

LOOK_S = 1.0
"""As long as a sample of the monitor, so that the two agree on a job with a rhythm."""


def look_at_machine(gpus: Sequence[int] | None, gpm: bool | None) -> "Timeline":
    """Two samples, since the rates in the first cover too short a time."""
    updates: queue.SimpleQueue[Update] = queue.SimpleQueue()
    sampler = SamplerProcess(Options(LOOK_S, gpus, gpm is not False), updates.put)
    try:
        from gputui.gpd.decoder import Decoder  # numpy loads while the sampler starts

        decoder = Decoder()
        while not has_heard_from_all(decoder.timeline):
            if (update := updates.get()).ended:
                raise GputuiError(update.error or "the sampler was stopped")
            decoder.feed(update.frames)
            decoder.settle()
    finally:
        sampler.close()
    decoder.timeline.system.require_working_driver()
    decoder.timeline.system.require_gpus(gpus or ())
    return decoder.timeline


def has_heard_from_all(timeline: "Timeline") -> bool:
    """A GPU that is slow to answer gets time to, or to be declared stalled."""
    if len(timeline) < 2:
        return False
    latest = timeline.readings(len(timeline) - 1)
    silent = any(latest.get(gpu.key) == {"state": 0} for gpu in timeline.system.gpus)
    return not silent or timeline.span.duration > 3
