"""A timeline's last sample, with each GPU's state and verdict."""

from collections.abc import Mapping
from typing import Any

from gputui.analysis.diagnosis import Diagnosis, current_diagnosis
from gputui.analysis.jobs import EVERY_JOB, JobFilter, JobState, jobs_at, short_command
from gputui.exporters.jsonl import sample_document
from gputui.exporters.rows import rows_within
from gputui.model.catalogue import BUILT_IN
from gputui.model.samples import STATE
from gputui.model.system import ESTIMATE_MARK, Gpu, State
from gputui.model.timeline import Span, Timeline, state_in
from gputui.reports.description import implausible_readings
from gputui.reports.json_fields import verdict_fields
from gputui.reports.tables import Table
from gputui.units import MISSING, format_duration, format_share, format_value

_JOB_HEADING = "Job", "User", "GPUs", "Time", "Load", "GPU memory", "CPU", "RAM", "Command"


class Status:
    def __init__(
        self, timeline: Timeline, *, stalled: bool = False, only: JobFilter = EVERY_JOB
    ) -> None:
        """`stalled` says that the next sample is long overdue, so this one is no longer true."""
        self.timeline, self.only = timeline, only
        *_, self.row = rows_within(timeline, [Span(timeline.span.end, timeline.span.end)])
        if stalled:
            silent = {gpu.key: {STATE: State.STALLED.value} for gpu in timeline.system.gpus}
            self.row = self.row._replace(readings=silent)

    def values(self, device: str) -> Mapping[str, float]:
        return self.row.readings.get(device, {})

    def state(self, gpu: Gpu) -> State:
        return state_in(self.row.readings, gpu.key)

    def diagnosis(self, gpu: Gpu) -> Diagnosis | None:
        answers = self.state(gpu) is State.OK
        return current_diagnosis(self.timeline, gpu, len(self.timeline) - 1) if answers else None

    def document(self) -> dict[str, Any]:
        """That of `gputui status --json`."""
        document = sample_document(self.timeline, self.row, self.only)
        gpus = {gpu.order: gpu for gpu in self.timeline.system.gpus}
        for card in document["gpus"]:
            for entry in (card, *card["instances"]):
                gpu = gpus[entry["index"], entry.get("instance", -1)]
                entry |= verdict_fields(self.diagnosis(gpu))
                entry["warnings"] = implausible_readings(self.timeline, gpu.key)
        return document


def shown(values: Mapping[str, float], metric: str, limit: str = "") -> str:
    return format_share(values.get(metric), values.get(limit), BUILT_IN[metric].unit)


def marked(gpu: Gpu, values: Mapping[str, float], metric: str, limit: str = "") -> str:
    """As it is shown, with a mark if it is an estimate."""
    is_estimate = metric in values and gpu.is_estimated(metric)
    return ESTIMATE_MARK * is_estimate + shown(values, metric, limit)


def job_table(status: Status) -> Table:
    timeline, now = status.timeline, status.row.time
    tags = timeline.system.tags
    rows = [
        [
            state.job.id,
            state.job.user or MISSING,
            ",".join(tags[key] for key in state.gpus) or MISSING,
            _length(now - state.job.started) if state.job.started else MISSING,
            format_value(state.gpu_util_pct, "%"),
            format_value(state.mem_used_mib, "MiB"),
            MISSING if state.cpu_pct is None else f"{state.cpu_pct:.0f}%",
            format_value(state.ram_mib, "MiB"),
            _description(state),
        ]
        for state in jobs_at(timeline, now, status.only) or ()
    ]
    return Table(_JOB_HEADING, rows, range(3, 8))


def _length(seconds: float) -> str:
    return format_duration(max(0, round(seconds)))


def _description(state: JobState) -> str:
    doubts = (usage.process.warning for member in state.members for usage in member.usages)
    doubt = next(filter(None, doubts), None)
    return " ".join(filter(None, (doubt and f"({doubt})", short_command(state.job.command))))
