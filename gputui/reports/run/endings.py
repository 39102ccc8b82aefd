"""How a job ended, in words. It leads the summary, the report and the page."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gputui.analysis.endings import BEFORE_S, Ending, last_climb_s, ran_elsewhere
from gputui.model.exits import SHELL_SIGNALS, Uncaught
from gputui.reports.run import Run
from gputui.reports.run.faults import moment_text
from gputui.text import some_of
from gputui.units import format_duration

_MOST_TOLD, _MOST_SIGNS, _OOM_SENTENCES = 3, 4, 3
_SIGNALS = {
    "SIGSEGV": "Native code crashed; PYTHONFAULTHANDLER=1 would show the Python line.",
    "SIGABRT": "Native code gave up, as NCCL does at a timeout; its stderr says why.",
    "SIGBUS": "In a data loader, this often means that /dev/shm is full.",
}
_LESS_MEMORY = "Try a smaller batch, mixed precision or activation checkpointing."
_LEAK = "Its memory kept growing: look for tensors kept from step to step, such as a summed loss."
_CLIMB = (
    "Its memory grew for its last {}. If that was several steps, look for tensors kept from step "
    "to step; if it was one, try a smaller batch."
)
_LESS_RAM = "Allow it more RAM, or use fewer loader workers."


class Told(NamedTuple):
    title: str
    lines: list[str]
    is_failure: bool
    time: float


def told_endings(run: Run, *, alone: bool = False) -> list[Told]:
    """That of the report's subject, else the latest that went wrong. The first failure leads.

    Unless they stand `alone`, a hang is left for the causes to describe.
    """
    found = [(part, it) for part in run.parts for it in part.leading_endings]
    if any(part.is_about(it) for part, it in found):
        found.sort(key=lambda pair: (not pair[1].has_failed, pair[1].time))
    else:
        found.sort(key=lambda pair: (not pair[1].has_failed, -pair[1].time))
    alike: dict[tuple[str, str], list[tuple[Run, Ending]]] = {}
    for part, ending in found:
        alike.setdefault((ending.name, ending.text), []).append((part, ending))
    told = []
    for (part, ending), *others in list(alike.values())[:_MOST_TOLD]:
        hosts = list(dict.fromkeys(it.host for it, _ in others if it is not part))
        told.append(told_ending(part, ending, alone=alone))
        lines = told[-1].lines
        if hosts:
            lines.append(f"The same on {some_of(hosts)}.")
        elif others and not ending.is_own:
            lines.append(f"{len(others):,} more of that name ended in the same way.")
    return told


def told_ending(run: Run, ending: Ending, *, alone: bool = True) -> Told:
    lines = list(_lines(run, ending, alone=alone))
    return Told(_title(run, ending), lines, ending.has_failed, ending.time)


def _title(run: Run, ending: Ending) -> str:
    job = ending.job and not ending.is_own and ending.job.job
    who = ", ".join(filter(None, (job.user, job.name and f"job {job.id}"))) if job else ""
    where = f" on {run.host}" if run.whole.host and not ran_elsewhere(run.timeline, ending) else ""
    when = moment_text(run.timeline, ending.time)
    title = ending.name + f" ({who})" * bool(who) + f" {ending.how}{where} at {when}"
    return ": ".join(filter(None, (title, ending.reason)))


def _lines(run: Run, ending: Ending, *, alone: bool) -> Iterator[str]:
    exit_ = ending.exit
    if exit_ and exit_.exception:
        yield from _exception(exit_.exception, ending.job.job.folder if ending.job else None)
    for sign in ending.signs[-_MOST_SIGNS:]:
        when = moment_text(run.timeline, sign.time)
        if sign.kind == "hang" and not alone:
            yield f"It had hung at {when}."
            continue
        leads = {"oom-killer": "", "hang": f"It had hung at {when}, with "}
        yield f"{leads.get(sign.kind, f'Before that, at {when}, ')}{sign.text}."
        yield from sign.details[:_MOST_SIGNS]
    yield from filter(None, [" ".join(_remarks(run, ending))])


def _exception(it: Uncaught, folder: str | None) -> Iterator[str]:
    if it.place:
        rank = "" if it.rank is None else f"rank {it.rank}, "
        place = it.place.removeprefix(f"{folder}/") if folder else it.place
        yield f"{rank}{place}" + f": {it.source}" * bool(it.source)
    if it.message or it.out_of:
        # PyTorch goes on for a paragraph, after what was asked for and what was free.
        said = re.split(r"(?<=\.) ", it.message or "")[: _OOM_SENTENCES if it.out_of else None]
        yield ": ".join(filter(None, (it.type, " ".join(said))))


def _remarks(run: Run, ending: Ending) -> Iterator[str]:
    """What may be concluded, and what may not."""
    exit_, outcome = ending.exit, ending.outcome
    signal = exit_ and exit_.ending_signal
    if exit_ and exit_.status in SHELL_SIGNALS:
        yield f"A shell gives that status for {signal}."
    if outcome == "ended":
        was_full = ending.has_sign("memory-full", "ram-full", "oom-killer")
        yield (
            "Its exit status was not recorded"
            + ", but it may have run out of memory" * was_full
            + "."
        )
    if outcome == "out-of-memory" or (outcome == "ended" and ending.has_sign("memory-full")):
        if _grew_until(run, ending):
            yield _LEAK
        elif outcome == "out-of-memory":
            seconds = round(last_climb_s(run.timeline, ending))
            yield _CLIMB.format(format_duration(seconds)) if seconds else _LESS_MEMORY
    elif outcome == "out-of-ram":
        yield _LESS_RAM
    elif signal == "SIGKILL" and not ending.signs:
        yield "No OOM kill was seen; a person, a scheduler's limit or a watchdog may have sent it."
    elif signal in _SIGNALS and not (exit_ and exit_.exception):
        yield _SIGNALS[signal]


def _grew_until(run: Run, ending: Ending) -> bool:
    gpus = [one for one in run.whole.gpus if ending.job and one.gpu.key in ending.job.gpus]
    findings = (it for one in gpus for it in one.findings if it.kind == "memory-growth")
    return any(abs(ending.time - it.span.end) <= BEFORE_S for it in findings)


def summary_lines(told: Sequence[Told]) -> list[str]:
    return [line for it in told for line in (it.title, *(f"  {line}" for line in it.lines))]
