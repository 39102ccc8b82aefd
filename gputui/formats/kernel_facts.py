"""What `gputui info` says of a file's kernels. Nothing has to be decoded for it."""

from typing import Any

from gputui.model.kernel_log import KernelLog
from gputui.text import count
from gputui.units import format_ns


def kernel_facts(log: KernelLog, *, dated: bool) -> list[tuple[str, str]]:
    facts = []
    if log.extent:
        over = format_ns(log.extent[1] - log.extent[0])
        clock = "" if dated else ", on a clock that does not tell the date"
        facts.append(("Traced", f"{count(log.launches, 'kernel event')} over {over}{clock}"))
    if untimed := sum(total.launches for total in log.untimed):
        facts.append(("Untimed", f"{count(untimed, 'kernel event')} with no start time"))
    if log.counters:
        facts.append(("Counters", f"of {count(len(log.counters), 'kernel')}"))
    if dropped := sum(events for _, events in log.dropped):
        facts.append(("Dropped", count(dropped, "kernel event")))
    return facts


def kernel_fields(log: KernelLog) -> dict[str, Any] | None:
    if not log:
        return None
    return {
        "events": log.launches,
        "untimed": sum(total.launches for total in log.untimed),
        "with_counters": len(log.counters),
        "dropped": sum(events for _, events in log.dropped),
    }
