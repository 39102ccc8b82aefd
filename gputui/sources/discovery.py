"""Finds the GPUs of every maker, and gives each its own index."""

import sys
from collections.abc import Collection, Sequence
from dataclasses import replace

from gputui.model.catalogue import metrics_in
from gputui.sources.files import sysfs
from gputui.sources.nvidia import driver as nvidia
from gputui.sources.nvidia.driver import nvidia_devices
from gputui.sources.pci import read_uevent
from gputui.sources.processes import ProcessDirectory
from gputui.sources.protocol import Discovery, GpuSource, Report, Request

_DRM_DRIVERS = "amdgpu", "radeon", "i915", "xe"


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
    cards = _find_cards(len(found.sources) + unusable, request)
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


def _find_cards(first_index: int, request: Request) -> Sequence[GpuSource]:
    """Most NVIDIA machines have no other, and are spared the import."""
    devices = (sysfs() / "class/drm").glob("card*/device")
    if not any(read_uevent(it).get("DRIVER") in _DRM_DRIVERS for it in devices):
        return ()
    from gputui.sources.drm.cards import find_cards

    return find_cards(first_index, request)
