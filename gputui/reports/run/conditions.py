"""`--fail-if`: conditions on a report, for a CI gate."""

import operator
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from typing import Any

import click

from gputui.analysis.causes import Kind
from gputui.analysis.diagnosis import Verdict
from gputui.analysis.findings import NEEDED_METRICS
from gputui.errors import GputuiError
from gputui.model.annotations import COUNTER, GPU_ERRORS, HOST_DOWN, RECOVERED
from gputui.model.catalogue import BUILT_IN, Catalogue, Metric
from gputui.model.faults import Severity
from gputui.model.logged import NOT_FINITE
from gputui.model.plausibility import IMPLAUSIBLE
from gputui.model.samples import STATE
from gputui.model.system import HOST, Gpu, main_gpus
from gputui.reports.description import why_missing
from gputui.reports.json_fields import rounded, rounded_reading
from gputui.reports.run import Run
from gputui.reports.run.causes import ANY_CAUSE, cause_breaches
from gputui.reports.run.period import LOADS, GpuPeriod
from gputui.units import format_duration

_FORM = re.compile(r"(?:(\w+) *\( *(\S.*?) *\)|(\w+)) *(<=|>=|==|!=|<|>) *([^<>=!]+)")
_AMOUNT = re.compile(r"(-?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?) *(.*)")
_EXAMPLES = "'max(mem_used_mib) > 70GiB', 'mean(sm_active_pct) < 40' or 'verdict == host-bound'"
_STATISTICS = ("mean", "min", "max", "p50", "p95")
_TOTALS = {"duration_s": "s", "energy_wh": "Wh", "throttled_s": "s"}
ANY_FAULT, JOB_FAILED = "fault", "job-failed"
_EVENTS = [ANY_FAULT, *GPU_ERRORS, "lost", "stalled", HOST_DOWN, "denied", "asleep", IMPLAUSIBLE]
_EVENTS += ["unread", "error", "dropped", "restart", "clock", "nvidia-smi", "tracer"]
_EVENTS += [RECOVERED, COUNTER, NOT_FINITE, JOB_FAILED]
_NAMED = {
    "verdict": [verdict.value for verdict in Verdict],
    "finding": list(NEEDED_METRICS),
    "event": _EVENTS,
    "cause": [ANY_CAUSE, *(kind.value for kind in Kind)],
}
_RESTS_ON = {
    "verdict": LOADS,
    "cause": LOADS,
    "energy_wh": ["power_w"],
    "throttled_s": ["throttle"],
}
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_MULTIPLES: dict[str, dict[str, float]] = {
    "MiB": {"GiB": 1024, "TiB": 1024**2},
    "MiB/s": {"GiB/s": 1024},
    "Wh": {"kWh": 1000},
    "s": {"m": 60, "h": 3600},
    "°C": {"C": 1},
}


@dataclass(frozen=True)
class Condition:
    text: str
    subject: str
    """A total, `metric`, `verdict`, `finding`, `event` or `cause`."""
    sign: str
    bound: float | str
    statistic: str = ""
    metric: Metric | None = None
    """None also for one that is not built in, until the recording is known."""

    def breaches(self, run: Run) -> list[str]:
        """A line for each device that the condition holds on."""
        if len(run.parts) > 1 and self.subject != "duration_s":
            return _of_each_host(run, self.breaches)
        if (resolved := self._resolved(run)) is not self:
            return resolved.breaches(run)
        if self.subject == "cause":
            return [f"{self.text}: {line}" for line in cause_breaches(run.whole, str(self.bound))]
        if self.subject == "event":
            return [f"{self.text}: {line}" for line in self._events(run)]
        return [
            f"{self.text}: {device} has {value if isinstance(value, str) else f'{value:.15g}'}"
            for device, value in self._by_device(run).items()
            if value is not None and _OPERATORS[self.sign](value, self.bound)
        ]

    def coverage_errors(self, run: Run, beyond_s: float, *, is_log: bool) -> list[str]:
        """Why the gate may not pass. `beyond_s` of the range that was typed is not in the file."""
        if len(run.parts) > 1:
            return _of_each_host(
                run, partial(self.coverage_errors, beyond_s=beyond_s, is_log=is_log)
            )
        whole, lead = run.whole, f"cannot pass {self.text!r}"
        if whole.early_end:
            return [f"{lead}: {whole.early_end}; to check the part before, give --to or --label"]
        if self.subject == "duration_s" or (self.subject == "cause" and not len(run.timeline)):
            return []
        if self.subject == "event" and is_log and self.bound != "nvidia-smi":
            return [f"{lead}: other programs' logs do not keep such events; use `gputui record`"]
        asked = whole.duration + beyond_s
        return [
            f"{lead}: {device} was measured for only {format_duration(seconds)} of the "
            f"{format_duration(asked)}{why}; choose another range or --gpus"
            for device, why, seconds in self._resolved(run)._coverage(run)
            if whole.is_largely_missing(seconds, asked)
        ]

    def _resolved(self, run: Run) -> "Condition":
        if self.metric or self.subject != "metric":
            return self
        try:
            return parse_condition(self.text, run.timeline.catalogue)
        except GputuiError as error:  # A mistake in the command, with the status of any other.
            raise click.UsageError(f"--fail-if: {error}") from error

    def _coverage(self, run: Run) -> Iterator[tuple[str, str, float]]:
        whole, metric = run.whole, self.metric
        # A remote session's metrics are missing without a session, and points lie far apart.
        is_sparse = metric is not None and (
            metric.group == "protocol" or any(id_ == metric.id for _, id_ in run.timeline.sparse)
        )
        if metric and metric.on_host:
            metrics = list(run.timeline.catalogue.host) if is_sparse else [metric.id]
            yield "the host", "", whole.measured_s(HOST, metrics)
            return
        for index in dict.fromkeys(gpu.index for gpu in main_gpus(run.gpus)):
            # Under MIG, either the card or its instances measure a metric.
            card = [one for one in whole.gpus if one.gpu.index == index]
            seconds = max(self._measured_s(run, one.gpu, is_sparse=is_sparse) for one in card)
            why = next((f" ({it.event.kind})" for it in card[0].faults if it.is_death), "")
            yield f"GPU {index}", why, seconds

    def _measured_s(self, run: Run, gpu: Gpu, *, is_sparse: bool) -> float:
        measured_s = partial(run.whole.measured_s, gpu.key)
        if self.subject == "finding":
            ways = NEEDED_METRICS[str(self.bound)]
            return max(min(measured_s([metric]) for metric in way) for way in ways)
        if self.subject == "event" or is_sparse:
            return measured_s(list(run.timeline.metrics_of(gpu.key) - {STATE}) or LOADS)
        return measured_s([self.metric.id] if self.metric else _RESTS_ON[self.subject])

    def _events(self, run: Run) -> list[str]:
        if not (len(run.timeline) or run.whole.faults):
            raise self._unmeasured("since the file has no samples")
        if self.bound == JOB_FAILED:
            return self._failed_jobs(run)
        faults = [
            it
            for it in run.whole.faults
            if self.bound == it.event.kind or (self.bound == ANY_FAULT and not it.is_earlier)
        ]
        lines = [f"{fault.title}: {fault.text}" for fault in faults]
        tags = {gpu.key: f"GPU {gpu.tag}" for gpu in run.gpus}
        others = (
            it for it in run.events if it.kind == self.bound and it.severity < Severity.WARNING
        )
        first = {event.gpu: event for event in reversed(list(others))}
        return lines + [
            f"{tags.get(key or '', 'the host')} has {event.text}" for key, event in first.items()
        ]

    def _failed_jobs(self, run: Run) -> list[str]:
        endings = [it for it in run.endings if run.is_about(it) or not run.has_subject]
        if failed := [f"{it.name} {it.text}" for it in endings if it.has_failed]:
            return failed
        if unseen := next((it for it in endings if it.outcome == "ended"), None):
            raise GputuiError(
                f"cannot check {self.text!r}: {unseen.name} ended, and its exit status was not "
                "recorded; run it under `gputui record --`"
            )
        return []

    def _by_device(self, run: Run) -> Mapping[str, float | str | None]:
        if self.subject == "duration_s":
            if run.duration_s is None:
                raise self._unmeasured("since the file has no times")
            return {"the range": run.duration_s}
        if self.metric and self.metric.on_host:
            if (value := self._statistic(run, HOST, self.metric)) is None:
                raise self._unmeasured("on the host")
            return {"the host": value}
        if not run.gpus:
            raise self._unmeasured("since the recording has no GPU")
        found = {one.gpu.order: self._on_gpu(run, one) for one in run.whole.gpus}
        # Under MIG, either the card or its instances measure a metric.
        measured = {index for (index, _), value in found.items() if value is not None}
        # A dead GPU is no mistake in the condition: `coverage_errors` names it.
        measured |= {it.gpu.index for it in run.whole.faults if it.gpu and it.is_death}
        for gpu in (checked := main_gpus(run.gpus)):
            if gpu.index not in measured:
                why = self.metric and why_missing(run.timeline, gpu, self.metric.id)
                raise self._unmeasured(f"on GPU {gpu.tag}" + (f" ({why})" if why else ""))
        return {f"GPU {gpu.tag}": found[gpu.order] for gpu in checked}

    def _on_gpu(self, run: Run, one: GpuPeriod) -> float | str | None:
        if self.subject == "verdict":
            return one.diagnosis.verdict.value if one.diagnosis else None
        if self.subject == "finding":
            if any(finding.kind == self.bound for finding in one.findings):
                return self.bound
            ways = NEEDED_METRICS[str(self.bound)]
            return "none" if any(None not in map(one.peak, way) for way in ways) else None
        if self.metric:
            return self._statistic(run, one.gpu.key, self.metric)
        return rounded(getattr(one, self.subject))

    def _statistic(self, run: Run, device: str, metric: Metric) -> float | None:
        found = run.whole.statistics(device, metric.id)
        return rounded_reading(metric.id, getattr(found, self.statistic)) if found else None

    def _unmeasured(self, where: str) -> GputuiError:
        name = self.metric.id if self.metric else self.subject
        what = f"what shows {self.bound}" if self.subject == "finding" else name
        return GputuiError(
            f"cannot check {self.text!r}: {what} was not measured {where}; "
            "choose another condition, range or --gpus"
        )


def _of_each_host(run: Run, check: Callable[[Run], list[str]]) -> list[str]:
    """One that has no GPU among those chosen is passed over, unless it was never reached."""
    lines = []
    for part in (it for it in run.parts if it.gpus or not len(it.timeline)):
        try:
            lines += [f"{part.host}: {line}" for line in check(part)]
        except GputuiError as error:
            raise GputuiError(f"{part.host}: {error}") from error
    return lines


def parse_condition(text: str, catalogue: Catalogue | None = None) -> Condition:
    """Without a catalogue, a metric that is not built in waits to be found in the recording."""
    text = " ".join(text.split())
    if len(text) > 200 or not (form := _FORM.fullmatch(text)):
        raise GputuiError(f"{text[:60]!r} is not a condition; write it, quoted, like {_EXAMPLES}")
    statistic, metric, name, sign, bound = form.groups()
    if name in BUILT_IN:
        raise GputuiError(
            f"say which statistic of {name} is meant, as in 'max({name}) {sign} {bound}'"
        )
    if name is None:
        _require_known(statistic, _STATISTICS, "statistic")
        if catalogue is None and metric not in BUILT_IN:
            return Condition(text, "metric", sign, bound, statistic)
        _require_known(metric, known := catalogue or BUILT_IN, "metric")
        amount = _amount(bound, known[metric].unit)
        return Condition(text, "metric", sign, amount, statistic, known[metric])
    _require_known(name, [*_TOTALS, *_NAMED], "figure")
    if name in _TOTALS:
        return Condition(text, name, sign, _amount(bound, _TOTALS[name]))
    if sign not in (signs := ("==", "!=") if name == "verdict" else ("==",)):
        raise GputuiError(f"{name} is compared with {' or '.join(signs)}, not with {sign}")
    _require_known(bound, _NAMED[name], name)
    return Condition(text, name, sign, bound)


def _require_known(word: str, known: Collection[str], kind: str) -> None:
    if word in known:
        return
    if kind != "metric":
        remedy = f"choose from {', '.join(known)}"
        remedy += ", or write one like max(mem_used_mib)" * (kind == "figure")
    elif close := get_close_matches(word, known, 1):
        remedy = f"try {close[0]!r}"
    else:
        remedy = "`gputui info --metrics` lists them"
    raise GputuiError(f"there is no {kind} {word!r}; {remedy}")


def _amount(text: str, unit: str) -> float:
    multiples = {unit: 1.0, **_MULTIPLES.get(unit, {})}
    factors = {"": 1.0} | {name.lower(): factor for name, factor in multiples.items()}
    if not (amount := _AMOUNT.fullmatch(text)) or amount[2].lower() not in factors:
        units = f", bare or in {' or '.join(multiples)}" if unit else ""
        raise GputuiError(f"{text!r} is not an amount of this kind; give a number{units}")
    return float(amount[1]) * factors[amount[2].lower()]
