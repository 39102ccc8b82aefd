"""What passes from a sampler to its recording."""

from typing import NamedTuple

from gputui.model.annotations import Event, Label, LabelRemoval
from gputui.model.kernels import KernelNote, Launches
from gputui.model.processes import Snapshot
from gputui.model.samples import Points, Sample
from gputui.model.system import System

Record = System | Sample | Points | Snapshot | Label | LabelRemoval | Event | Launches | KernelNote
"""`gpd/records.py` says how each kind is stored, and what may be done with it."""


class Hosted(NamedTuple):
    """A record of one among several hosts."""

    record: Record
    host: int


class Tick(NamedTuple):
    """Counts as the sample of all hosts, so that progress and rotation depend on none of them."""

    time: float
    interval: float


Item = Record | Hosted | Tick


def unwrapped(item: Item) -> tuple[Record | Tick, int]:
    return item if isinstance(item, Hosted) else (item, 0)
