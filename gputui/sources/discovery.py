"""Finds the GPUs of every maker, and gives each its own index."""

import sys
from collections.abc import Collection
from dataclasses import replace

from gputui.model.catalogue import metrics_in
from gputui.sources.drm.cards import find_cards
from gputui.sources.nvidia import driver as nvidia
from gputui.sources.nvidia.driver import nvidia_devices
from gputui.sources.processes import ProcessDirectory
from gputui.sources.protocol import Discovery, Report, Request


def discover(
    indices: Collection[int] | None,
    directory: ProcessDirectory,
    report: Report,
    *,
    gpm: bool,
    groups: Collection[str] | None = None,
    for_job: bool = False,
) -> Discovery:
    """NVIDIA's keep the numbers that nvidia-smi gives them, and the others follow."""
    request = Request(directory, report, gpm, metrics_in(groups), for_job)
    found = nvidia.find_sources(request)
    # While their driver is broken they keep their places, so that no other GPU changes its number.
    unusable = max(1, len(nvidia_devices())) if found.driver_broken else 0
    cards = find_cards(len(found.sources) + unusable, request)
    if found.driver_broken and cards and (not indices or min(indices) < unusable):
        others = ",".join(str(card.gpus[0].index) for card in cards)
        return replace(found, problem=f"{found.problem}; --gpus {others} leaves NVIDIA's out")
    if not (found.sources or cards):
        if found.driver_broken or sys.platform != "linux":
            return found
        return replace(found, problem=f"no AMD or Intel GPU is in use, and {found.problem}")
    sources = (*found.sources, *cards)
    return Discovery(
        [source for source in sources if indices is None or source.gpus[0].index in indices],
        left_out=found.problem if nvidia_devices() else None,
    )
