"""How many users like the recorded one fit on a card, as virtual desktops."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gputui.analysis.sizing import HEADROOM
from gputui.analysis.statistics import RowChoice, peak, weighted_mean
from gputui.model.blocks import Times
from gputui.model.processes import COMPUTE, GRAPHICS, Usage
from gputui.model.system import Gpu
from gputui.model.timeline import Timeline

BUSIEST_S = 3600.0
"""Engines are sized by the busiest hour, so that nights and breaks do not count."""
MOST_USERS = 999
_DEVIATIONS = 1.645
"""Above its mean, which a sum of independent loads stays under for 95% of the time."""
ENGINES = {"load": "gpu_util_pct", "encoder": "enc_util_pct", "decoder": "dec_util_pct"}
_PROFILE = re.compile(r"(?:NVIDIA |GRID )?(.+?)-(\d{1,3})([QBA])\d?")
_BOARDS = {
    8: "M10 M60 P4",
    16: "P6 P100 P100X T4 V100 V100L V100X A2 A16",
    24: "P40 A10 L4 L2 RTX6000 RTX6000P RTXA5000 RTXA5500",
    32: "V100D V100DX V100S RTX5000-Ada",
    48: "A40 L20 L40 L40S RTX8000 RTX8000P RTXA6000 RTX6000-Ada RTX5880-Ada",
}
"""GiB for each GPU, by the start of a vGPU type's name. Its guest sees only its own share."""
_BOARD_GIB = {board: gib for gib, boards in _BOARDS.items() for board in boards.split()}


class Resource(NamedTuple):
    mean: float
    peak: float
    capacity: float | None
    users: int | None
    """None if it is not used, or the capacity is not known."""
    at_once: int | None
    """If they all peak together."""


class Density(NamedTuple):
    gpu: Gpu
    card: str
    resources: dict[str, Resource | None]
    """`framebuffer`, then `ENGINES`. None for what was not measured."""
    profile_gib: int | None
    """On a virtual GPU, the smallest size of type that holds the user."""

    @property
    def limit(self) -> str | None:
        """What runs out first."""
        fits = {name: it.users for name, it in self.resources.items() if it and it.users}
        return min(fits, key=fits.__getitem__, default=None)

    @property
    def users(self) -> int | None:
        return it.users if (it := self.resources.get(self.limit or "")) else None


def is_desktop(timeline: Timeline, gpu: Gpu, lists: Sequence[Sequence[Usage]]) -> bool:
    """A virtual GPU for graphics, or one that streams or draws and computes nothing."""
    if _PROFILE.fullmatch(gpu.name):
        return True
    usages = [it for usages in lists for it in usages if it.gpu == gpu.key]
    if any(it.kind == COMPUTE for it in usages):
        return False
    streams = any(peak(timeline.values(gpu.key, it)) for it in ("protocol_fps", "enc_util_pct"))
    is_guest = timeline.system.details.get("Machine type") == "virtual"
    return streams or (is_guest and {it.kind for it in usages} == {GRAPHICS})


def density(timeline: Timeline, gpu: Gpu, rows: RowChoice, weights: Times) -> Density:
    """All that the GPU did is taken for one user's."""
    profile = _PROFILE.fullmatch(gpu.name)
    used, total = (timeline.values(gpu.key, f"mem_{it}_mib")[rows] for it in ("used", "total"))
    framebuffer = size = None
    if most := peak(used):
        need, capacity = most * (1 + HEADROOM), peak(total)
        if profile:
            board = _BOARD_GIB.get(profile[1], 0)
            sizes = [gib for gib in range(1, board + 1) if board % gib == 0]
            size = next((gib for gib in sizes if 1024 * gib >= need), board) or None
            need, capacity = 1024 * (size or 1), 1024 * board
        users = _whole(capacity / need) if capacity else None
        mean = weighted_mean(used, weights) or 0
        framebuffer = Resource(mean, most, capacity or None, users, users)
    engines = {
        name: _engine(timeline.values(gpu.key, metric)[rows].astype(float), weights)
        for name, metric in ENGINES.items()
    }
    card = profile[1] if profile else gpu.short_name
    return Density(gpu, card, {"framebuffer": framebuffer, **engines}, size)


def _engine(values: Times, weights: Times) -> Resource | None:
    """Users are not all busy at once: n of them add up to n means, and √n deviations."""
    present = ~np.isnan(values) & (weights > 0)
    if not present.any():
        return None
    most, (values, weights) = (
        float(values[present].max()),
        _busiest(values[present], weights[present]),
    )
    if not (mean := float(np.average(values, weights=weights))):
        return Resource(0, most, 100, None, None)
    spread = _DEVIATIONS * math.sqrt(np.average((values - mean) ** 2, weights=weights))
    room = 100 / (1 + HEADROOM)
    root = (math.sqrt(spread**2 + 4 * mean * room) - spread) / (2 * mean)
    at_once = _whole(100 / most)
    return Resource(mean, most, 100, _whole(root**2), min(at_once, _whole(root**2)))


def _busiest(values: Times, weights: Times) -> tuple[Times, Times]:
    seconds, work = (np.append(0, np.cumsum(it)) for it in (weights, values * weights))
    stops = seconds.searchsorted(seconds[:-1] + BUSIEST_S).clip(max=len(values))
    first = int((work[stops] - work[:-1]).argmax())
    first = min(first, max(0, int(seconds.searchsorted(seconds[-1] - BUSIEST_S))))
    return values[first : stops[first]], weights[first : stops[first]]


def _whole(users: float) -> int:
    """The recorded user did fit."""
    return max(1, min(MOST_USERS, math.floor(users + 1e-9)))
