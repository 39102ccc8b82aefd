"""One sample as a table."""

from collections.abc import Mapping

import click

from gputui.analysis.diagnosis import Diagnosis, Verdict
from gputui.analysis.findings.hardware import throttled_at
from gputui.analysis.occupancy import FAULT, FREE, HELD, allocated_to, occupancy
from gputui.model.system import (
    ESTIMATE_MARK,
    HOST,
    LEFT_OUT,
    NUMBERING,
    STATE_TEXT,
    Gpu,
    State,
)
from gputui.model.timeline import Span
from gputui.reports.description import implausible_readings
from gputui.reports.status import Status, job_table, marked, shown
from gputui.reports.tables import cell_texts
from gputui.text import aligned, plain
from gputui.units import (
    format_clock,
    format_elapsed,
    format_share,
)

_COLUMNS = {
    "Util": ("gpu_util_pct", ""),
    "SM": ("sm_active_pct", ""),
    "Tensor": ("tensor_active_pct", ""),
    "DRAM": ("dram_bw_pct", ""),
    "Memory": ("mem_used_mib", "mem_total_mib"),
    "Power": ("power_w", "power_limit_w"),
    "Temp": ("temp_c", ""),
    "Clock": ("sm_clock_mhz", ""),
}
"""A metric, and its limit."""
_NVIDIA_ONLY = "SM", "Tensor", "DRAM"


def status_table(status: Status, columns: int | None) -> list[str]:
    timeline, system, row = status.timeline, status.timeline.system, status.row
    when = format_clock(row.time, date=True)
    if not system.dated:
        when = f"{format_elapsed(row.time - timeline.origin, 3)} from the start"
    title = system.host_name, when, system.drivers and f"driver {system.drivers}"
    lines = [plain("  ".join(filter(None, title))), ""]
    if system.gpus:
        lines += _headed(_gpu_table(status))
        for gpu in system.gpus:
            lines += [plain(f"GPU {gpu.tag}: {note}") for note in _notes(status, gpu)]
        remarks = (name for name in (NUMBERING, LEFT_OUT) if name in system.details)
        lines += [plain(f"{name}: {system.details[name]}") for name in remarks]
    else:
        lines.append(plain(f"No GPU found: {system.gpu_problem or 'none was recorded'}."))
        if not system.remote:
            lines.append("Run `gputui --demo` to see a recording from a real one.")
    if host := status.values(HOST):
        lines += ["", _host_line(host), *map(plain, implausible_readings(timeline, None))]
    if (jobs := job_table(status)).rows:
        rows = aligned([jobs.heading, *map(cell_texts, jobs.rows)], right=jobs.numbers)
        lines += ["", *_headed([line[:columns] for line in rows])]
    elif status.only:
        lines += ["", plain(f"No job of {status.only} uses a GPU.")]
    return lines


def _headed(lines: list[str]) -> list[str]:
    return [click.style(lines[0], bold=True), *lines[1:]]


def _gpu_table(status: Status) -> list[str]:
    gpus = status.timeline.system.gpus
    left_out = _NVIDIA_ONLY if not any(gpu.is_nvidia for gpu in gpus) else ("Clock",)
    columns = {title: metrics for title, metrics in _COLUMNS.items() if title not in left_out}
    rows = [["GPU", "Name", *columns, "State"]]
    for gpu in gpus:
        values = status.values(gpu.key)
        cells = (marked(gpu, values, metric, limit) for metric, limit in columns.values())
        state = occupancy(status.timeline, gpu, len(status.timeline) - 1).state
        rows.append([gpu.tag, gpu.short_name, *cells, "held idle" if state == HELD else state])
    return aligned(rows, right=range(2, 2 + len(columns)))


def _notes(status: Status, gpu: Gpu) -> list[str]:
    if (state := status.state(gpu)) is not State.OK:
        return [STATE_TEXT[state]]
    values = status.values(gpu.key)
    reasons = ", ".join(throttled_at(status.timeline, gpu, len(status.timeline) - 1))
    clock = format_share(values.get("sm_clock_mhz"), gpu.limits.get("sm_clock_max_mhz"), "MHz")
    shared = values.get("mem_shared_mib") if gpu.integrated else None
    room = gpu.limits.get("mem_shared_max_mib")
    found = status.diagnosis(gpu)
    notes = (
        _use(status, gpu, found),
        reasons and f"clocks held down by {reasons} ({clock})",
        shared and f"also uses {format_share(shared, room, 'MiB')} of shared memory",
        *(
            f"{ESTIMATE_MARK}{title} is {gpu.estimates[metric]}"
            for title, (metric, _) in _COLUMNS.items()
            if metric in values and gpu.is_estimated(metric)
        ),
        *implausible_readings(status.timeline, gpu.key),
        gpu.licence_warning,
        "processes" in gpu.missing and f"processes unavailable: {gpu.missing['processes']}",
    )
    return [note for note in notes if note]


def _use(status: Status, gpu: Gpu, found: Diagnosis | None) -> str:
    taken = occupancy(status.timeline, gpu, len(status.timeline) - 1)
    if taken.state == HELD:
        holders = (
            f"{job.user} (job {job.id})" if job.user else f"job {job.id}"
            for job in (it.job for it in taken.jobs)
        )
        is_allocated = allocated_to(status.timeline, gpu, status.row.time)
        unseen = "a Slurm job" if is_allocated else "a process"
        who = ", ".join(holders) or f"{unseen} that cannot be seen from here"
        return f"{taken.text(status.row.time)} by {who}"
    if taken.state == FAULT and taken.since:
        events = status.timeline.events_within(Span(taken.since, taken.since))
        return "; ".join(event.text for event in events if event.is_serious)
    if found and found.verdict is Verdict.IDLE:
        return "" if taken.state == FREE else "idle"
    return f"{found.title}: {found.evidence}" if found else ""


def _host_line(host: Mapping[str, float]) -> str:
    return (
        f"CPU {shown(host, 'cpu_pct')}  RAM {shown(host, 'ram_used_mib', 'ram_total_mib')}  "
        f"Net {shown(host, 'net_rx_mib_s')} in, {shown(host, 'net_tx_mib_s')} out  "
        f"Disk {shown(host, 'disk_read_mib_s')} read, {shown(host, 'disk_write_mib_s')} written"
    )
