"""What gputui can conclude about a GPU."""

from dataclasses import dataclass
from enum import Enum

IDLE_BELOW = 2
DESKTOP_BELOW = 5
"""Drawing a desktop takes a few percent of a GPU's time, and is no job."""


class Verdict(str, Enum):
    IDLE = "idle"
    HOST_BOUND = "host-bound"
    LAUNCH_BOUND = "launch-bound"
    UNDERFILLED = "underfilled"
    TRANSFER_BOUND = "transfer-bound"
    MEMORY_BOUND = "memory-bound"
    COMPUTE_BOUND = "compute-bound"
    BALANCED = "balanced"
    BUSY = "busy"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Diagnosis:
    verdict: Verdict
    evidence: str
    """A short sentence with the numbers."""
    advice: str
    estimate: bool = False
    """The counters that would settle it are missing."""

    @property
    def title(self) -> str:
        return f"{self.verdict} (estimate)" if self.estimate else str(self.verdict)
