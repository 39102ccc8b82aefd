"""A health check as text and as JSON."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from gputui.analysis.health import (
    EVERYTHING,
    GpuHealth,
    HostHealth,
    Omission,
    Problem,
    Status,
    worst,
)
from gputui.model.faults import Blame, Severity
from gputui.text import count, plain
from gputui.units import format_clock, format_iso

Line = tuple[str, Severity | None]
"""The severity colours it. None is for what matters least."""
_BLAMES = {
    Blame.PROGRAM: "A program is at fault, not the GPU",
    Blame.DRIVER: "The driver or firmware is at fault",
    Blame.HARDWARE: "The hardware is at fault",
    Blame.UNKNOWN: "Whose fault it is cannot be told",
}
_SEVERITIES = {Status.CRITICAL: Severity.CRITICAL, Status.OK: Severity.INFO}


def remedy(problem: Problem) -> str:
    """Whose fault it is and what to do, in sentences."""
    is_judged = problem.severity > Severity.NOTICE or problem.blame is Blame.PROGRAM
    blame = _BLAMES[problem.blame] * is_judged
    return " ".join(f"{it}." for it in (blame, problem.action.sentence, problem.advice) if it)


def health_document(hosts: Mapping[str, HostHealth]) -> dict[str, Any]:
    """One shape for any number of hosts: each GPU and problem names its own."""
    several = len(hosts) > 1
    return {
        "status": str(worst(it.status for it in hosts.values())),
        "gpus": [_gpu_fields(name, gpu, it) for name, it in hosts.items() for gpu in it.gpus],
        "problems": [
            {"host": name, **_problem_fields(problem)}
            for name, it in hosts.items()
            for problem in it.problems
        ],
        "unchecked": [
            f"{name}: " * several + str(one) for name, it in hosts.items() for one in it.unchecked
        ],
    }


def _gpu_fields(host: str, found: GpuHealth, whole: HostHealth) -> dict[str, Any]:
    return {
        "host": host,
        "index": found.gpu.index,
        "name": found.gpu.name,
        "uuid": found.gpu.uuid,
        "status": str(found.status),
        "problems": list(map(_problem_fields, found.problems)),
        "unchecked": [str(it) for it in (*found.unchecked, *whole.unchecked)],
        "passed": list(found.passed),
        "counters": {id_: it if it % 1 else int(it) for id_, it in found.readings.items()},
    }


def _problem_fields(problem: Problem) -> dict[str, Any]:
    return {
        "kind": problem.kind,
        "text": problem.text,
        "severity": str(problem.severity),
        "blame": problem.blame.value,
        "action": problem.action.value,
        "advice": problem.advice or None,
        "time": problem.time and format_iso(problem.time),
    }


def health_lines(hosts: Mapping[str, HostHealth], now: float) -> Iterator[Line]:
    """The first says it all, since Nagios and Slurm keep only that."""
    status = worst(it.status for it in hosts.values())
    yield _safe(f"{status.name}: {_summary(hosts, status)}"), _severity(status)
    for name, found in hosts.items():
        yield "", None
        if len(hosts) > 1:
            yield _safe(f"{name}: {found.status}"), _severity(found.status)
        indent = "  " * (len(hosts) > 1)
        yield from ((indent + _safe(text), it) for text, it in _host_lines(found, now))


def _safe(text: str) -> str:
    """To Nagios, figures for a graph follow a bar."""
    return plain(text).replace("|", "/")


def _severity(status: Status) -> Severity:
    return _SEVERITIES.get(status, Severity.WARNING)


def _summary(hosts: Mapping[str, HostHealth], status: Status) -> str:
    if status is Status.OK:
        gpus = count(sum(len(it.gpus) for it in hosts.values()), "GPU")
        return f"no fault in {gpus}" + f" on {len(hosts)} hosts" * (len(hosts) > 1)
    causes = []
    for name, found in hosts.items():
        prefix = f"{name}: " * (len(hosts) > 1)
        parts: dict[str, HostHealth | GpuHealth] = {prefix: found._replace(gpus=[])}
        parts |= {f"{prefix}GPU {it.gpu.tag}: ": it for it in found.gpus}
        for where, it in parts.items():
            if (
                status is Status.UNKNOWN
                and it.status is status
                and (where != prefix or not found.gpus)
            ):
                causes.append(where + _gap(it.unchecked))
            elif it.problems and (first := it.problems[0]).status is status:
                causes.append(f"{where}{first.text}; {first.action.value}")
    return causes[0] + f" (and {len(causes) - 1} more)" * (len(causes) > 1)


def _gap(unchecked: Iterable[Omission]) -> str:
    """Why too little was checked."""
    whole = (why for what, why in unchecked if what == EVERYTHING)
    return next(whole, "its health counters were not recorded")


def _host_lines(found: HostHealth, now: float) -> Iterator[Line]:
    yield from _problem_lines(found.problems, now, "")
    for it in found.gpus:
        yield (
            f"GPU {it.gpu.tag}{f' ({it.gpu.short_name})' * bool(it.gpu.vendor)}: {it.status}",
            _severity(it.status),
        )
        yield from _problem_lines(it.problems, now, "  ")
    cards = found.gpus
    checked = [it.passed for it in cards if it.passed]
    if passed := [name for own in checked[:1] for name in own if all(name in it for it in checked)]:
        yield f"Passed: {', '.join(passed)}", None
    tags: dict[str, list[str]] = {}
    for it in cards:
        for text in _by_reason(it.unchecked):
            tags.setdefault(text, []).append(it.gpu.tag)
    for text, own in tags.items():
        where = f" on GPU {','.join(own)}" * (len(own) < len(cards))
        yield f"Not checked{where}: {text}", None
    yield from ((f"Not checked: {text}", None) for text in _by_reason(found.unchecked))


def _by_reason(unchecked: Iterable[Omission]) -> list[str]:
    names: dict[str, list[str]] = {}
    for name, why in unchecked:
        names.setdefault(why, []).append(name)
    return [f"{', '.join(own)} ({why})" for why, own in names.items()]


def _problem_lines(problems: Iterable[Problem], now: float, indent: str) -> Iterator[Line]:
    for it in problems:
        when = f"{format_clock(it.time, date=abs(now - it.time) > 43200)} " if it.time else ""
        yield f"{indent}{it.severity}: {when}{it.text}", it.severity
        yield f"{indent}  {remedy(it)}", Severity.NOTICE
