"""A description of a timeline's machine: what `gputui info` prints and the `i` key shows."""

from typing import Any, NamedTuple

import numpy as np

from gputui.model.annotations import HOST_DOWN
from gputui.model.kernels.log import KernelLog
from gputui.model.plausibility import IMPLAUSIBLE
from gputui.model.system import HOST, STATE_TEXT, Gpu, State
from gputui.model.timeline import Timeline, state_in
from gputui.text import count
from gputui.units import format_duration, format_iso, format_ns, format_value

_MOST_REASONS = 5
_LIMITS = {
    "sm_clock_max_mhz": ("Maximum SM clock", "MHz"),
    "mem_clock_max_mhz": ("Maximum memory clock", "MHz"),
    "mem_shared_max_mib": ("Shared memory at most", "MiB"),
    "temp_max_operating_c": ("Slows down at", "°C"),
    "temp_slowdown_c": ("Hardware slowdown at", "°C"),
    "nvlink_max_mib_s": ("NVLink, each way", "MiB/s"),
    "mem_reserved_mib": ("Reserved by the driver", "MiB"),
}


class Section(NamedTuple):
    title: str
    facts: list[tuple[str, str]]


def describe_system(timeline: Timeline) -> list[Section]:
    system = timeline.system
    facts = list(system.details.items())
    if clock := system.clock:
        offset = f"{clock.seconds * 1000:+,.1f} ms, give or take {clock.error * 1000:,.1f}"
        facts.append(("Clock offset", offset))
    if not len(timeline):
        outages = [event for event in timeline.events if event.kind == HOST_DOWN]
        facts += [("Problem", event.text) for event in outages[-1:]]
    if system.gpu_problem:
        facts.append(("No GPU", system.gpu_problem))
    facts += _impossible(timeline, None)
    host = Section(f"Host {system.host_name or ''}".strip(), facts)
    return [host, *(_describe_gpu(timeline, gpu) for gpu in system.gpus)]


def describe_recording(timeline: Timeline) -> Section:
    facts = [("Samples", f"{len(timeline):,}")]
    if len(timeline):
        facts += [
            ("Interval", format_duration(timeline.interval)),
            ("Start", format_iso(timeline.span.start) if timeline.system.dated else "unknown"),
            ("Duration", format_duration(timeline.span.duration)),
        ]
    facts += _kernel_facts(timeline.kernels, dated=timeline.system.dated)
    if stacks := timeline.stacks.extent:
        facts.append(("Stacks", f"sampled over {format_duration(stacks[1] - stacks[0])}"))
    notes = count(len(timeline.labels), "label"), count(len(timeline.events), "event")
    facts.append(("Holds", ", ".join(notes)))
    return Section("Recording", facts + [("Warning", text) for text in timeline.warnings])


def why_missing(timeline: Timeline, gpu: Gpu, metric: str) -> str | None:
    if metric in gpu.missing:
        return gpu.missing[metric]
    return None if timeline.has(gpu.key, metric) else "not in this recording"


def why_silent(timeline: Timeline, gpu: Gpu | None, metric: str) -> str | None:
    """As `why_missing`, also for the host, and for what has readings only in a remote session."""
    device = gpu.key if gpu else HOST
    if gpu and (why := why_missing(timeline, gpu, metric)):
        return why
    if not timeline.has(device, metric):
        return "not in this recording"
    is_of_a_session = timeline.catalogue[metric].group == "protocol"
    if is_of_a_session and np.isnan(timeline.values(device, metric)).all():
        return (
            "no capture or encoder session" if gpu else "no SSH connection with traffic, on Linux"
        )
    return None


def _describe_gpu(timeline: Timeline, gpu: Gpu) -> Section:
    latest = timeline.readings(len(timeline) - 1).get(gpu.key, {}) if len(timeline) else {}
    facts = [(name, text) for name, text in (("UUID", gpu.uuid), ("Bus id", gpu.bus_id)) if text]
    if (state := state_in({gpu.key: latest}, gpu.key)) is not State.OK:
        facts.insert(0, ("Last state", STATE_TEXT[state]))
    facts += gpu.details.items()
    for metric in ("mem_total_mib", "power_limit_w"):
        if metric in latest:
            known = timeline.catalogue[metric]
            facts.append((known.name, format_value(latest[metric], known.unit)))
    for limit, (name, unit) in _LIMITS.items():
        if limit in gpu.limits:
            title = name if gpu.is_nvidia else name.replace("SM", "shader")
            facts.append((title, format_value(gpu.limits[limit], unit)))
    by_reason: dict[str, list[str]] = {}
    for metric in dict.fromkeys((*timeline.metric_ids(gpu.key), *gpu.missing)):
        if reason := why_missing(timeline, gpu, metric):
            by_reason.setdefault(reason, []).append(metric)
    if len(timeline) or not timeline.kernels:
        facts += [("Missing", f"{', '.join(names)}: {why}") for why, names in by_reason.items()]
    return Section(f"GPU {gpu.tag}: {gpu.name}", facts + _impossible(timeline, gpu.key))


def _kernel_facts(log: KernelLog, *, dated: bool) -> list[tuple[str, str]]:
    facts, totals = [], kernel_fields(log) or {}
    if log.extent:
        over = format_ns(log.extent[1] - log.extent[0])
        clock = "" if dated else ", on a clock that does not tell the date"
        facts.append(("Traced", f"{count(log.launches, 'kernel event')} over {over}{clock}"))
    if untimed := totals.get("untimed"):
        facts.append(("Untimed", f"{count(untimed, 'kernel event')} with no start time"))
    if log.counters:
        facts.append(("Counters", f"of {count(len(log.counters), 'kernel')}"))
    if dropped := totals.get("dropped"):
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


def implausible_readings(timeline: Timeline, gpu: str | None) -> list[str]:
    """Why readings of that GPU, or of the host, have been left out as impossible."""
    events = (it for it in timeline.events if (it.kind, it.gpu) == (IMPLAUSIBLE, gpu))
    return list(dict.fromkeys(event.text for event in events))


def _impossible(timeline: Timeline, gpu: str | None) -> list[tuple[str, str]]:
    return [("Impossible", text) for text in implausible_readings(timeline, gpu)[-_MOST_REASONS:]]
