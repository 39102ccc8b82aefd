"""Takes alerts to their targets, each through a process of its own. Nobody waits for that."""

import json
import os
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gputui.alerts.messages import Alert
from gputui.alerts.settings import AlertSettings, scheme_of
from gputui.errors import cause
from gputui.native import processes, signals

_TIMEOUT_S = 30.0
_RETRY_AFTER_S = 2.0, 10.0, 60.0
_HURRIED_RETRY_S = 0.3
_MOST_WAITING = 100
LINGER_S = 6.0
"""How long a recorder that has finished waits for its last messages to leave."""
_APPRISE = "import sys; del sys.path[0]; from gputui.alerts.apprise import main; main()"


class Target(NamedTuple):
    name: str
    """All that may be shown of it."""
    url: str | None = None
    command: str | None = None

    def __repr__(self) -> str:
        return self.name


def targets_of(settings: AlertSettings) -> list[Target]:
    def numbered(place: int, among: Sequence[str]) -> str:
        return f" (number {place})" * (len(among) > 1)

    urls, commands = settings.notify, settings.notify_command
    return [
        Target(f"the {scheme_of(url)}:// address{numbered(place, urls)}", url=url)
        for place, url in enumerate(urls, 1)
    ] + [
        Target(f"the notify command{numbered(place, commands)}", command=command)
        for place, command in enumerate(commands, 1)
    ]


class Failure(Exception):
    def __init__(self, why: str, *, is_lasting: bool = False) -> None:
        super().__init__(why)
        self.is_lasting = is_lasting


class Courier:
    """Of one target, whose messages keep their order."""

    def __init__(self, target: Target, warn: Callable[[str], None]) -> None:
        self.target, self._warn = target, warn
        self._waiting: deque[Alert] = deque()
        self._changed = threading.Condition()
        self._hurry = threading.Event()

    def send(self, alert: Alert) -> None:
        with self._changed:
            if len(self._waiting) >= _MOST_WAITING:
                self._give_up(alert, "too many are waiting")
                return
            self._waiting.append(alert)
            if len(self._waiting) == 1:
                self._hurry.clear()
                threading.Thread(target=self._run, name="alerts", daemon=True).start()

    def hurry(self) -> None:
        """What is waiting now is retried without the long pauses."""
        self._hurry.set()

    def wait(self, deadline: float) -> None:
        """Until all is sent, or that monotonic time. A try that has begun is left to finish."""
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting, deadline - time.monotonic())
            for alert in self._waiting:
                self._warn(
                    f"an alert may not reach {self.target.name}, which is slow: {alert.title}"
                )

    def _run(self) -> None:
        while True:
            self._persist(self._waiting[0])
            with self._changed:
                self._waiting.popleft()
                if not self._waiting:
                    self._changed.notify_all()
                    return

    def _persist(self, alert: Alert) -> None:
        for pause in (*_RETRY_AFTER_S, None):
            try:
                self.deliver(alert)
            except Failure as failure:
                if pause is not None and not failure.is_lasting:
                    time.sleep(_HURRIED_RETRY_S * self._hurry.wait(pause))
                    continue
                self._give_up(alert, str(failure))
            return

    def _give_up(self, alert: Alert, why: str) -> None:
        self._warn(f"an alert did not reach {self.target.name}, since {why}: {alert.title}")

    def deliver(self, alert: Alert) -> None:
        """One try. Raises `Failure`, with words that are gputui's own and so hold no secret."""
        if self.target.command:
            status, _ = self._feed(self.target.command, alert.document(), shell=True)
            why = f"it ended with status {status}"
            # These two are a shell's for a program that it cannot run.
            is_lasting = status in (126, 127)
        else:
            python, variables = processes.own_python()
            fields = {"url": self.target.url, "title": alert.title, "body": alert.body}
            fields["type"] = "success" if alert.is_good_news else "failure"
            environment = {**os.environ, **variables}
            status, said = self._feed([python, "-c", _APPRISE], fields, env=environment)
            why, is_lasting = said or "Apprise failed", status == 2
        if status:
            raise Failure(why, is_lasting=is_lasting)

    def _feed(self, command: str | list[str], fields: object, **options: Any) -> tuple[int, str]:
        """Its status and, unless it is the user's, what it printed."""
        if sys.platform != "win32":  # The wrapper of a job has them blocked.
            options["preexec_fn"] = signals.unblock_all
        out = subprocess.DEVNULL if self.target.command else subprocess.PIPE
        streams: dict[str, Any] = {
            "stdin": subprocess.PIPE,
            "stdout": out,
            "stderr": subprocess.DEVNULL,
        }
        try:
            process = subprocess.Popen(command, **streams, **options, **processes.DETACHED)
        except OSError as error:
            raise Failure(f"no process could be started ({cause(error)})") from None
        try:
            said, _ = process.communicate(f"{json.dumps(fields)}\n".encode(), _TIMEOUT_S)
        except subprocess.TimeoutExpired:
            processes.kill_group(process.pid)
            process.communicate()
            raise Failure(f"it did not answer within {_TIMEOUT_S:.0f}s") from None
        return process.returncode, (said or b"").decode(errors="replace").strip()
