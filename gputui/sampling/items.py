"""What passes from a sampler to its recording."""

from typing import NamedTuple

from gputui.gpd.encoder import Record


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
