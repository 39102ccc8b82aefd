"""What a far side's stream is read into, whichever program wrote it. Times are by its clock."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from gputui.model.annotations import Event
from gputui.model.processes import Snapshot
from gputui.model.samples import Readings
from gputui.model.system import System


class Round(NamedTuple):
    time: float
    readings: Readings


Report = System | Round | Snapshot | Event


class Stream(Protocol):
    def feed(self, data: bytes) -> Iterator[Report]:
        """No data means that the stream has been quiet for a moment."""
