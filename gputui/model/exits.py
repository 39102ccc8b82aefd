"""How a process ended, as far as it was seen."""

import signal
from collections.abc import Callable
from dataclasses import dataclass, replace

CGROUP, KERNEL, EITHER = "cgroup", "kernel", "either"
"""Whether a cgroup reached its limit, or the machine ran out. It may be too late to tell."""
GPU_MEMORY, RAM = "gpu", "ram"
SHELL_SIGNALS = {130: "SIGINT", 134: "SIGABRT", 137: "SIGKILL", 139: "SIGSEGV", 143: "SIGTERM"}
"""The status that a shell gives for a command of its own that a signal killed."""
_ASKED_TO_STOP = "SIGINT", "SIGTERM", "SIGHUP"
_STOPS = "KeyboardInterrupt", "SignalException"
"""The second is how torchrun passes on such a signal."""


@dataclass(frozen=True)
class Uncaught:
    """The exception that ended a Python process."""

    type: str
    message: str | None = None
    file: str | None = None
    """With the next three, the innermost place in the job's own code."""
    line: int | None = None
    function: str | None = None
    source: str | None = None
    rank: int | None = None
    out_of: str | None = None
    """`GPU_MEMORY` or `RAM`, if it says that one of them ran out."""

    @property
    def place(self) -> str | None:
        if not self.file:
            return None
        return f"{self.file}:{self.line}" + f" in {self.function}" * bool(self.function)

    def rewritten(self, change: Callable[[str], str]) -> "Uncaught":
        texts = {name: change(it) for name, it in vars(self).items() if isinstance(it, str)}
        return replace(self, **texts)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Exit:
    """Of a wrapped command, or of the root of a job. With no status or signal, neither was seen."""

    pid: int
    started: float | None = None
    name: str | None = None
    status: int | None = None
    signal: int | None = None
    signal_name: str | None = None
    """Stored, since the numbers differ between systems."""
    exception: Uncaught | None = None
    oom_killer: str | None = None
    """`CGROUP`, `KERNEL` or `EITHER`, if that OOM killer killed a process just before."""
    own: bool = False
    """Of the command that the recording wraps or follows."""
    job: str | None = None
    """The id of the job that it was seen in."""
    user: str | None = None

    @property
    def is_known(self) -> bool:
        return self.status is not None or self.signal is not None

    @property
    def ending_signal(self) -> str | None:
        """Its own or, by its status, that of a command which it ran."""
        return self.signal_name or SHELL_SIGNALS.get(self.status or 0)

    @property
    def was_stopped(self) -> bool:
        raised = self.exception.type if self.exception else ""
        return self.ending_signal in _ASKED_TO_STOP or raised.endswith(_STOPS)

    @property
    def has_crashed(self) -> bool:
        return bool(self.status or self.signal) and not self.was_stopped

    @property
    def how(self) -> str:
        if self.signal is not None:
            return f"was killed by {self.signal_name or f'signal {self.signal}'}"
        if self.status is None:
            return "ended"
        # Windows tells a crash by a status such as 0xC0000005.
        status = f"0x{self.status:X}" if self.status > 0xFFFF else self.status
        return f"failed with status {status}" if status else "finished with status 0"

    def __str__(self) -> str:
        raised = f": {self.exception.type}" if self.exception else ""
        return f"{self.name or f'PID {self.pid}'} {self.how}{raised}"

    def with_code(self, code: int | None) -> "Exit":
        """As `subprocess` gives it: negative for a signal."""
        if code is None or code >= 0:
            return replace(self, status=code)
        return replace(self, signal=-code, signal_name=signal_name(-code))


def signal_name(number: int) -> str | None:
    return next((it.name for it in signal.Signals if it == number), None)
