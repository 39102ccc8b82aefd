"""An alert, as a person and as a command get it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gputui.model.jobs import Job
from gputui.text import plain
from gputui.units import format_iso, local_time

KINDS = (
    *("job-ended", "job-failed", "job-hung", "memory-full", "held-idle"),
    *("gpu-fault", "host-lost", "recording-failed", "rule"),
)
JOB_ENDED, JOB_FAILED, JOB_HUNG, MEMORY_FULL, HELD_IDLE = KINDS[:5]
GPU_FAULT, HOST_LOST, RECORDING_FAILED, RULE = KINDS[5:]
CLEARED, TEST = "cleared", "test"
_LONGEST_LINE, _MOST_LINES = 240, 10


class Alert(NamedTuple):
    kind: str
    time: float
    host: str
    what: str
    """One line, without the host."""
    details: Sequence[str] = ()
    """The likely cause, and what to do."""
    gpus: Sequence[str] = ()
    """Their tags."""
    job: Job | None = None
    clears: str | None = None
    """The kind of the alert that a `CLEARED` one ends."""
    since: float | None = None
    """When what led to it began."""
    look: str | None = None
    """The command that opens that moment."""
    incident: object = None
    """With the host and the kind, the same for all recorders that see it. None if only one can."""

    @property
    def title(self) -> str:
        return _line(f"{self.host}: {self.what}")

    @property
    def body(self) -> str:
        job = (
            f"job {it.id}" + f" of {it.user}" * bool(it.user) if (it := self.job) and it.id else ""
        )
        gpus = f"GPU {','.join(self.gpus)}" * bool(self.gpus)
        when = local_time(self.time).strftime("%Y-%m-%d %H:%M:%S %Z")
        place = ", ".join(filter(None, (self.host, gpus, job, when)))
        lines = [*map(_line, (*self.details[:_MOST_LINES], place)), plain(self.look or "")]
        return "\n".join(filter(None, lines))

    @property
    def is_good_news(self) -> bool:
        return self.kind in (JOB_ENDED, CLEARED, TEST)

    def document(self) -> dict[str, Any]:
        job = self.job and {name: getattr(self.job, name) for name in ("id", "user", "name", "pid")}
        return {
            "kind": self.kind,
            "time": format_iso(self.time),
            "host": self.host,
            "text": f"{self.title}\n{self.body}",
            "title": self.title,
            "gpus": list(self.gpus),
            "job": job,
            "clears": self.clears,
        }


def _line(text: str) -> str:
    return plain(text if len(text) <= _LONGEST_LINE else f"{text[: _LONGEST_LINE - 1]}…")
