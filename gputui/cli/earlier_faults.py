"""What befell this machine's GPUs before the command started, by the history and the kernel."""

import psutil

from gputui.errors import cause
from gputui.history.recent import recent_events
from gputui.model.annotations import COUNTS_FOR_S, XID, Event
from gputui.model.system import CONTAINER, System
from gputui.sources.kernel_log import logged_xids

_SAME_WITHIN_S = 30.0


def earlier_faults(
    system: System, seconds: float | None = None, *, only_listed: bool = False
) -> tuple[list[Event], list[str]]:
    """The events since the last boot, and what could not be read, each as `what: why`."""
    if system.remote:
        return [], ["earlier XIDs: only `gputui health` on that host reads them"]
    booted = psutil.boot_time()
    kept = recent_events(seconds or COUNTS_FOR_S)
    events = [it for it in kept or () if it.time >= booted]
    unread = ["earlier faults: no history is kept; see `gputui history on`"] * (kept is None)
    if not system.gpus or any(gpu.is_nvidia for gpu in system.gpus):
        try:
            known = [it for it in events if it.kind == XID]
            events += [it for it in logged_xids(system.gpus) if not _is_among(it, known)]
        except OSError as error:
            unread.append(f"XIDs in the kernel's log: {cause(error)}")
    if only_listed or CONTAINER in system.details:
        keys = {gpu.key for gpu in system.gpus}
        events = [it for it in events if it.gpu in keys]
    return events, unread


def _is_among(xid: Event, known: list[Event]) -> bool:
    return any(
        (it.gpu, it.code) == (xid.gpu, xid.code) and abs(it.time - xid.time) < _SAME_WITHIN_S
        for it in known
    )
