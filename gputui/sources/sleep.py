"""Leaves a laptop's GPU asleep, and lets an idle one fall asleep."""

import time
from pathlib import Path

from gputui.sources.roots import read_number, read_text

IDLE_FOR_S = 10.0
_MARGIN_S = 2.0
_FIRST_RETRY_S = 60.0
_LONGEST_RETRY_S = 960.0


class Sleep:
    """Asks only the kernel's power management, which never touches the GPU.

    Each reading restarts the timer that would suspend the card, so an idle one is left alone for
    longer than that. If it stays awake, something else holds it, and the next try comes later.
    """

    def __init__(self, device: Path, usual_delay_s: float) -> None:
        self._device, self._power, self._usual_delay = device, device / "power", usual_delay_s
        self._idle_since: float | None = None
        self._wait = IDLE_FOR_S
        self._alone_until = 0.0

    @property
    def is_suspended(self) -> bool:
        return read_text(self._power / "runtime_status") in ("suspended", "suspending")

    @property
    def can_sleep(self) -> bool:
        """Many cards are allowed to and never do, so it counts only if this one has."""
        is_allowed = read_text(self._power / "control") == "auto"
        return is_allowed and bool(read_number(self._power / "runtime_suspended_time"))

    def forbids_reading(self) -> bool:
        if self.is_suspended:
            self._idle_since, self._wait, self._alone_until = None, IDLE_FOR_S, 0.0
            return True
        return time.monotonic() < self._alone_until

    def note(self, *, idle: bool) -> None:
        """Call it after each reading."""
        now = time.monotonic()
        if not idle or self._idle_since is None:
            self._idle_since = now if idle else None
        elif now - self._idle_since >= self._wait:
            self._idle_since = None
            if self._could_sleep():
                delay_ms = read_number(self._power / "autosuspend_delay_ms") or 0
                self._alone_until = now + max(delay_ms / 1000, self._usual_delay) + _MARGIN_S
                self._wait = min(max(2 * self._wait, _FIRST_RETRY_S), _LONGEST_RETRY_S)

    def _could_sleep(self) -> bool:
        outputs = self._device.glob("drm/card*/card*-*/enabled")
        return self.can_sleep and "enabled" not in map(read_text, outputs)
