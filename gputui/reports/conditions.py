"""`--fail-if`: conditions on a report, for a CI gate."""

import operator
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from gputui.analysis.diagnosis import Verdict
from gputui.analysis.findings import NEEDED_METRICS
from gputui.errors import GputuiError
from gputui.formats.description import why_missing
from gputui.model.metrics import HOST_METRICS, METRICS
from gputui.model.system import HOST, main_gpus
from gputui.reports.json_fields import rounded
from gputui.reports.run import Run
from gputui.reports.stretch import GpuStretch

_FORM = re.compile(r"(?:(\w+) *\( *(\w+) *\)|(\w+)) *(<=|>=|==|!=|<|>) *([\w.%°/ -]+)")
_AMOUNT = re.compile(r"(-?(?:\d+\.?\d*|\.\d+)) *(\S*)")
_EXAMPLES = "'max(mem_used_mib) > 70GiB', 'mean(sm_active_pct) < 40' or 'verdict == host-bound'"
_STATISTICS = ("mean", "min", "max", "p50", "p95")
_TOTALS = {"duration_s": "s", "energy_wh": "Wh", "throttled_s": "s"}
_NAMED = {"verdict": [verdict.value for verdict in Verdict], "finding": list(NEEDED_METRICS)}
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
    """A metric, a total, `verdict` or `finding`."""
    statistic: str | None
    sign: str
    bound: float | str

    def breaches(self, run: Run) -> list[str]:
        """A line for each device that the condition holds on."""
        return [
            f"{self.text}: {device} has {value if isinstance(value, str) else f'{value:.10g}'}"
            for device, value in self._by_device(run).items()
            if value is not None and _OPERATORS[self.sign](value, self.bound)
        ]

    def _by_device(self, run: Run) -> Mapping[str, float | str | None]:
        if self.subject == "duration_s":
            if run.duration_s is None:
                raise self._unmeasured("since the file has no times")
            return {"the range": run.duration_s}
        if self.subject in HOST_METRICS:
            if (value := self._statistic(run, HOST)) is None:
                raise self._unmeasured("on the host")
            return {"the host": value}
        return self._on_gpus(run)

    def _on_gpus(self, run: Run) -> dict[str, float | str | None]:
        if not run.gpus:
            raise self._unmeasured("since the recording has no GPU")
        found = {one.gpu.order: self._on_gpu(run, one) for one in run.whole.gpus}
        # Under MIG, either the card or its instances measure a metric.
        measured = {index for (index, _), value in found.items() if value is not None}
        for gpu in (checked := main_gpus(run.gpus)):
            if gpu.index not in measured:
                why = self.subject in METRICS and why_missing(run.timeline, gpu, self.subject)
                raise self._unmeasured(f"on GPU {gpu.tag}" + (f" ({why})" if why else ""))
        return {f"GPU {gpu.tag}": found[gpu.order] for gpu in checked}

    def _on_gpu(self, run: Run, one: GpuStretch) -> float | str | None:
        if self.subject == "verdict":
            return one.diagnosis.verdict.value if one.diagnosis else None
        if self.subject == "finding":
            if any(finding.kind == self.bound for finding in one.findings):
                return self.bound
            ways = NEEDED_METRICS[str(self.bound)]
            return "none" if any(None not in map(one.peak, way) for way in ways) else None
        if self.subject in _TOTALS:
            return rounded(getattr(one, self.subject))
        return self._statistic(run, one.gpu.key)

    def _statistic(self, run: Run, device: str) -> float | None:
        found = run.whole.statistics(device, self.subject)
        return rounded(getattr(found, self.statistic or "")) if found else None

    def _unmeasured(self, where: str) -> GputuiError:
        what = f"what shows {self.bound}" if self.subject == "finding" else self.subject
        return GputuiError(
            f"cannot check {self.text!r}: {what} was not measured {where}; "
            "choose another condition, range or --gpus"
        )


def parse_condition(text: str) -> Condition:
    text = " ".join(text.split())
    if len(text) > 200 or not (form := _FORM.fullmatch(text)):
        raise GputuiError(f"{text[:60]!r} is not a condition; write it, quoted, like {_EXAMPLES}")
    statistic, metric, name, sign, bound = form.groups()
    if name in METRICS:
        raise GputuiError(
            f"say which statistic of {name} is meant, as in 'max({name}) {sign} {bound}'"
        )
    if name is None:
        _require_known(statistic, _STATISTICS, "statistic")
        _require_known(metric, METRICS, "metric")
        return Condition(text, metric, statistic, sign, _amount(bound, METRICS[metric].unit))
    _require_known(name, [*_TOTALS, *_NAMED], "figure")
    if name in _TOTALS:
        return Condition(text, name, None, sign, _amount(bound, _TOTALS[name]))
    if sign not in (signs := ("==", "!=") if name == "verdict" else ("==",)):
        raise GputuiError(f"a {name} is compared with {' or '.join(signs)}, not with {sign}")
    _require_known(bound, _NAMED[name], name)
    return Condition(text, name, None, sign, bound)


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
