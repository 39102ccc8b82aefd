"""Rings the terminal's bell and shows a notice when a job or a GPU needs the user."""

import math
import time
from typing import TYPE_CHECKING

from gputui.tui.state import ScreenState
from gputui.tui.ui import Ui

if TYPE_CHECKING:
    from gputui.alerts.watcher import Watcher
    from gputui.live.recording import LiveRecording

_EVERY_S, _CALM_S = 3.0, 14.0
_REST_RATIO = 2000
"""After a look, it rests for this many times as long, so that a fleet takes no more CPU."""
_LONGEST_REST_S = 30.0


class Alerts:
    """The screen sends nothing to the targets: that is for a recorder, which outlives it."""

    def __init__(self, ui: Ui, state: ScreenState) -> None:
        self._ui, self._state = ui, state
        self._watcher: Watcher | None = None
        self._rings, self._due = True, math.inf

    def start(self) -> None:
        self._rest(_EVERY_S)

    def note_samples(self) -> None:
        if time.monotonic() >= self._due:
            self.look()

    def _rest(self, seconds: float) -> None:
        """Where samples are sure to come, it looks with one of them, and needs no wake-up."""
        live = self._state.live
        if live and not live.recording.is_remote and live.timeline.interval <= 1:
            self._due = time.monotonic() + seconds - live.timeline.interval / 2
        else:
            self._due = math.inf
            self._ui.set_timer(seconds, self.look)

    def look(self) -> None:
        rest, live = _EVERY_S, self._state.live
        if live and (self._watcher or _has_much_to_watch(live.recording)):
            is_first = self._watcher is None
            self._watcher = watcher = self._watcher or self._new_watcher()
            began = time.thread_time()
            self._tell(watcher, live.recording, is_first=is_first)
            cost = 0 if is_first else time.thread_time() - began
            rest = min(_LONGEST_REST_S, max(rest, _REST_RATIO * cost))
        self._rest(rest)

    def _new_watcher(self) -> "Watcher":
        from gputui.alerts.settings import AlertSettings, load_settings
        from gputui.alerts.watcher import Watcher
        from gputui.errors import GputuiError

        try:
            settings = load_settings()
        except GputuiError as error:
            settings = AlertSettings()
            self._ui.say(f"{error}; using the defaults", "danger")
        self._rings = settings.bell
        return Watcher(settings, warn=lambda text: self._ui.say(text, "danger"), calm_s=_CALM_S)

    def _tell(self, watcher: "Watcher", live: "LiveRecording", *, is_first: bool) -> None:
        from gputui.alerts.messages import GPU_FAULT, HELD_IDLE
        from gputui.units import format_clock

        now = live.now() if live.has_times else time.time()
        # A GPU that was held idle when the screen opened is no news.
        found = [it for it in watcher.check(live, now) if not (is_first and it.kind == HELD_IDLE)]
        if not found:
            return
        first = min(found, key=lambda it: it.is_good_news)
        text = f"{format_clock(first.time)} {first.title if live.is_remote else first.what}"
        more = f" (and {len(found) - 1} more)" * (len(found) > 1)
        has_band = not live.is_remote and any(it.fault for it in self._ui.frame.conditions.values())
        if not (has_band and all(it.kind == GPU_FAULT for it in found)):
            self._ui.say(text + more, "good" if first.is_good_news else "danger")
        if self._rings and not first.clears:
            self._ui.bell()


def _has_much_to_watch(live: "LiveRecording") -> bool:
    """On an idle machine, the watcher is not even loaded."""
    return any(it.events or it.processes.at(it.span.end) for it in live.hosts.values())
