"""Leaves a suspended GPU asleep, and lets a laptop's idle one fall asleep."""

import time
from pathlib import Path

from gputui.model.annotations import UNREAD
from gputui.model.samples import Readings
from gputui.model.system import State
from gputui.sources.files import read_number, read_text, sysfs
from gputui.sources.protocol import Request, Unavailable

IDLE_FOR_S = 10.0
LOADS = "gpu_util_pct", "enc_util_pct", "dec_util_pct"
_MARGIN_S = 2.0
_FIRST_RETRY_S = 60.0
_LONGEST_RETRY_S = 960.0
_PORTABLE_CHASSIS = 8, 9, 10, 11, 14, 30, 31, 32
"""SMBIOS's numbers for laptops, handhelds and tablets."""


class Sleep:
    """Asks only the kernel's power management, which never touches the GPU.

    Each reading restarts the timer that would suspend the card, so an idle one is left alone for
    longer than that. If it stays awake, something else holds it, and the next try comes later.
    """

    def __init__(self, device: Path, usual_delay_s: float, request: Request) -> None:
        self._device, self._power, self._usual_delay = device, device / "power", usual_delay_s
        self._report = request.report
        self.may_pause = _is_built_into_laptop(device) and not request.for_job
        """Only a battery is worth a gap in the readings, and not while a job is measured."""
        self._idle_since: float | None = None
        self._wait = IDLE_FOR_S
        self._paused_until = 0.0

    @property
    def is_suspended(self) -> bool:
        return read_text(self._power / "runtime_status") in ("suspended", "suspending")

    @property
    def is_worth_pausing_for(self) -> bool:
        """Many cards are allowed to sleep and never do, so it counts only if this one has."""
        is_allowed = self.may_pause and read_text(self._power / "control") == "auto"
        return is_allowed and bool(read_number(self._power / "runtime_suspended_time"))

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self._paused_until or self.is_suspended

    def forbids_reading(self) -> bool:
        if self.is_suspended:
            self._idle_since, self._wait, self._paused_until = None, IDLE_FOR_S, 0.0
            return True
        return time.monotonic() < self._paused_until

    def no_readings(self) -> Readings:
        """It is called asleep only on the kernel's word. Until then there is just a gap."""
        if self.is_suspended:
            raise Unavailable(State.ASLEEP)
        return {}

    def note(self, key: str, *, idle: bool) -> None:
        """Call it after each reading."""
        now = time.monotonic()
        if not idle or self._idle_since is None:
            self._idle_since = now if idle else None
        elif now - self._idle_since >= self._wait:
            self._idle_since = None
            if self.is_worth_pausing_for and not self._drives_display():
                delay_ms = read_number(self._power / "autosuspend_delay_ms") or 0
                pause = max(delay_ms / 1000, self._usual_delay) + _MARGIN_S
                self._paused_until = now + pause
                self._wait = min(max(2 * self._wait, _FIRST_RETRY_S), _LONGEST_RETRY_S)
                self._report(UNREAD, f"not read for {pause:.0f} s, so that it can sleep", key)

    def _drives_display(self) -> bool:
        return "enabled" in map(read_text, self._device.glob("drm/card*/card*-*/enabled"))


def _is_built_into_laptop(device: Path) -> bool:
    """A card in a Thunderbolt case is a desktop card."""
    is_laptop = read_number(sysfs() / "class/dmi/id/chassis_type") in _PORTABLE_CHASSIS
    return is_laptop and read_text(device / "removable") != "removable"
