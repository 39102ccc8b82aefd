"""What befell a machine's GPUs before the command started, by its history and its kernel."""

import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import psutil

from gputui.analysis.health import Omission
from gputui.errors import cause
from gputui.gpd.frames.descriptions import decode_event, event_fields
from gputui.gpd.framing import Malformed
from gputui.history.recent import recent_events
from gputui.model.annotations import COUNTS_FOR_S, XID, Event
from gputui.model.system import CONTAINER, System
from gputui.model.timeline import Timeline
from gputui.sources.kernel_log import logged_xids, with_keys

_SAME_WITHIN_S = 30.0
_REMOTE_TIMEOUT_S = 10.0
_HOSTS_AT_ONCE = 32
_NO_HISTORY = Omission("earlier faults", "no history is kept; see `gputui history on`")


class Traces(NamedTuple):
    """Since the last boot."""

    kept: Sequence[Event] | None
    """None without a history."""
    logged: Sequence[Event]
    log_problem: str | None

    @classmethod
    def read(cls, seconds: float | None) -> "Traces":
        kept, booted = recent_events(seconds or COUNTS_FOR_S), psutil.boot_time()
        kept = kept and [it for it in kept if it.time >= booted and not it.exit]
        try:
            return cls(kept, logged_xids(), None)
        except OSError as error:
            return cls(kept, (), cause(error))

    @classmethod
    def fetch(cls, system: System, seconds: float | None) -> "Traces | None":
        """From the gputui of a remote host, and by our clock."""
        from gputui.hosts.ssh import remote_answer

        def events(fields: Sequence[dict[str, object]]) -> list[Event]:
            ahead = system.clock.seconds if system.clock else 0
            return [replace(it, time=it.time - ahead) for it in map(decode_event, fields)]

        command = f"gputui health --earlier --last {seconds or COUNTS_FOR_S:.3f}s"
        answer = remote_answer(system.host_name or "", command, _REMOTE_TIMEOUT_S)
        with suppress(ValueError, TypeError, RecursionError, Malformed):
            kept, logged, problem = json.loads(answer or b"")
            return cls(None if kept is None else events(kept), events(logged), problem)
        return None

    def as_json(self) -> str:
        return json.dumps(self, default=event_fields)


def _earlier_faults(
    system: System, seconds: float | None, only_listed: bool
) -> tuple[list[Event], list[Omission]]:
    if not (found := Traces.fetch(system, seconds) if system.remote else Traces.read(seconds)):
        return [], [Omission("earlier XIDs", "that host has no gputui that tells them")]
    events = list(found.kept or ())
    unread = [_NO_HISTORY] * (found.kept is None)
    if not system.gpus or any(gpu.is_nvidia for gpu in system.gpus):
        known = [it for it in events if it.kind == XID]
        events += [it for it in with_keys(found.logged, system.gpus) if not _is_among(it, known)]
        if found.log_problem:
            unread.append(Omission("XIDs in the kernel's log", found.log_problem))
    if only_listed or CONTAINER in system.details:
        keys = {gpu.key for gpu in system.gpus}
        events = [it for it in events if it.gpu in keys]
    return events, unread


def earlier_faults(
    hosts: Mapping[str, Timeline], seconds: float | None = None, *, only_listed: bool = False
) -> dict[str, tuple[list[Event], list[Omission]]]:
    """By host: the events, and what could not be read."""
    ask = partial(_earlier_faults, seconds=seconds, only_listed=only_listed)
    with ThreadPoolExecutor(_HOSTS_AT_ONCE) as pool:
        return dict(zip(hosts, pool.map(ask, (it.system for it in hosts.values())), strict=True))


def _is_among(xid: Event, known: list[Event]) -> bool:
    return any(
        (it.gpu, it.code) == (xid.gpu, xid.code) and abs(it.time - xid.time) < _SAME_WITHIN_S
        for it in known
    )
