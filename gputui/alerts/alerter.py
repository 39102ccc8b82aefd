"""Watches a recording with no screen, on a thread of its own, and sends what it finds."""

import platform
import shlex
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from gputui import debug
from gputui.alerts.claims import Claims
from gputui.alerts.delivery import LINGER_S, Courier, targets_of
from gputui.alerts.messages import CLEARED, RECORDING_FAILED, Alert
from gputui.alerts.settings import AlertSettings
from gputui.control.protocol import Options
from gputui.live.feed import Feed
from gputui.model.annotations import Event
from gputui.sampling.client import SamplerProcess, Update
from gputui.text import capitalised
from gputui.units import format_clock, format_duration

if TYPE_CHECKING:
    from gputui.alerts.watcher import Watcher
    from gputui.live.recording import LiveRecording

_EVERY_S = 2.0
_REST_RATIO = 50
"""After a look, it rests for this many times as long, so that a fleet takes no more CPU."""
_LAST_LOOK_S, _STEADY_S = 20.0, 60.0
_KEPT_S = 3700.0
_BEFORE_S, _AFTER_S = 120.0, 10.0
_MOST_OF_A_KIND, _FLOOD_S = 10, 600.0


class Alerter:
    """It serves one recording after another, as a history that is retried needs."""

    def __init__(self, settings: AlertSettings, *, of_history: bool = False) -> None:
        self._settings, self._of_history = settings, of_history
        self._warn: Callable[[str], None] = lambda _: None
        self._couriers: list[Courier] = []
        self._sent: dict[str, deque[float]] = {}
        self._failure: Alert | None = None
        self._path: str | None = None
        self._end: Event | None = None
        self._thread: threading.Thread | None = None

    def open(self, options: Options, path: str | None, warn: Callable[[str], None]) -> Options:
        """Gives the options for the sampler. Until now it can be pickled, for a daemon."""
        self._path, self._warn, self._thread = path, warn, None
        self._claims = Claims()
        self._updates: SimpleQueue[Update | None] = SimpleQueue()
        self._couriers = [Courier(target, warn) for target in targets_of(self._settings)]
        return replace(options, stream=True, reads_stacks=True)

    def put(self, update: Update) -> None:
        """On any thread. It never waits."""
        if not self._thread or self._thread.is_alive():
            self._updates.put(update)

    def start(self, sampler: SamplerProcess) -> None:
        """Once the recording has begun. Who starts one that fails at once is there to see it."""
        self._thread = threading.Thread(
            target=self._run, args=(sampler,), name="watcher", daemon=True
        )
        self._thread.start()

    def close(self, end: Event | None = None) -> None:
        """After the sampler. `end` is that of the command, which a stopped recording has missed."""
        self._end = end
        self._updates.put(None)
        if self._thread:
            self._thread.join(_LAST_LOOK_S)
        deadline = time.monotonic() + LINGER_S
        for courier in self._couriers:
            courier.hurry()
        for courier in self._couriers:
            courier.wait(deadline)

    def _failed(self, why: str) -> None:
        if not self._failure and RECORDING_FAILED not in self._settings.mute:
            details = [f"{capitalised(why)}.", "Until it runs again, nothing is watched."]
            what = f"the {'history' if self._of_history else 'recording'} has failed"
            self._failure = Alert(RECORDING_FAILED, time.time(), platform.node(), what, details)
            self._send(self._failure)

    def _runs_again(self, live: "LiveRecording") -> None:
        if self._failure and live.progress and live.span.duration >= _STEADY_S:
            what = "the history is recorded again"
            self._send(
                Alert(CLEARED, live.span.start, platform.node(), what, clears=RECORDING_FAILED)
            )
            self._failure = None

    def _run(self, sampler: SamplerProcess) -> None:
        from gputui.alerts.watcher import Watcher  # With numpy, which the job need not wait for.
        from gputui.live.recording import LiveRecording

        live, own_only = LiveRecording(Feed(sampler.options, sampler)), sampler.options.marks_own
        watcher = Watcher(
            self._settings, own_only=own_only, take_stacks=sampler.take_stacks, warn=self._warn
        )
        due = 0.0
        try:
            while self._receive(live, due):
                started, cpu = time.monotonic(), time.thread_time()
                if not live.failure:
                    self._look(watcher, live, is_last=False)
                    self._runs_again(live)
                due = started + max(_EVERY_S, min(30, _REST_RATIO * (time.thread_time() - cpu)))
            told = (it.exit and it.exit.own for host in live.hosts.values() for it in host.events)
            if self._end and not any(told):
                live.timeline.add(self._end)
            self._look(watcher, live, is_last=True)
        except Exception as error:  # The recording goes on.
            debug.log("watching for alerts failed", traceback=True)
            self._warn(why := f"alerts have stopped, after {type(error).__name__}: {error}")
            self._failed(why)

    def _receive(self, live: "LiveRecording", until: float) -> bool:
        """False at the end."""
        while True:
            try:
                update = self._updates.get(timeout=max(0, until - time.monotonic()))
            except Empty:
                return True
            if update is None:
                return False
            live.feed.deliver(update)
            live.receive()
            if why := update.error or next((it.error for it in update.progress if it.error), None):
                self._failed(why)

    def _look(self, watcher: "Watcher", live: "LiveRecording", *, is_last: bool) -> None:
        now = live.now() if live.has_times else time.time()
        for alert in watcher.check(live, now, is_last=is_last):
            self._send(alert._replace(look=self._command_for(alert, live)))
        live.trim(now - _KEPT_S)

    def _command_for(self, alert: Alert, live: "LiveRecording") -> str | None:
        timeline = live.hosts.get(alert.host, live.timeline)
        if not (self._path and len(timeline)) or self._failure:
            return None
        start = min(alert.since or alert.time, timeline.span.end) - _BEFORE_S
        times = max(start, timeline.origin), alert.time + _AFTER_S
        words = ["gputui", "report", *[self._path] * (not self._of_history)]
        words += ["--host", alert.host] * live.is_remote
        for option, moment in zip(("--from", "--to"), times, strict=True):
            words += option, format_clock(moment, date=True).replace(" ", "T")
        return shlex.join(words)

    def _send(self, alert: Alert) -> None:
        """A loop of failing jobs must not bury the phone."""
        recent, now = self._sent.setdefault(alert.kind, deque()), time.monotonic()
        while recent and now - recent[0] > _FLOOD_S:
            recent.popleft()
        if len(recent) >= _MOST_OF_A_KIND:
            return
        recent.append(now)
        if len(recent) == _MOST_OF_A_KIND:
            note = f"More of this kind within {format_duration(_FLOOD_S)} are not sent."
            alert = alert._replace(details=[note, *alert.details])
        debug.log(f"alert: {alert.kind}")
        for courier in self._couriers:
            to = courier.target.url or courier.target.command
            if alert.incident is None or self._claims.take(
                to, alert.host, alert.kind, alert.incident
            ):
                courier.send(alert)
