"""Looks at the machines until enough GPUs are free, and reserves them."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gputui.allocation.choosing import (
    Candidate,
    Need,
    candidates,
    choose,
    cost,
    could_ever_do,
    denied_gpus,
    of_one_maker,
)
from gputui.allocation.reservations import Reservations, reservations
from gputui.allocation.visibility import CUDA, Visibility
from gputui.analysis.occupancy import HELD, WORKING, allocatable, occupancy
from gputui.cli.output import say
from gputui.control.client import make_runtime_folder
from gputui.live.recording import LiveRecording
from gputui.text import count

_NAMING_S = 2.0
"""How long the jobs may take to be read. Those of another container never are."""
_STALE_S = 10.0


class Machine(NamedTuple):
    name: str
    visibility: Visibility
    candidates: list[Candidate]
    limited_by: str | None


def printed(chosen: Sequence[Candidate]) -> str:
    """A MIG instance has no index that CUDA would take."""
    gpus = (it.gpu for it in chosen)
    return ",".join(str(it.index if it.instance is None else it.uuid) for it in gpus)


def obtain(
    look: Callable[[], LiveRecording], need: Need, asked_at: float, *, wait: bool, has_command: bool
) -> tuple[Machine, list[Candidate]]:
    has_said = False
    while True:
        live = look()
        found, machines, problems = _take(live, need, asked_at, has_command=has_command)
        if not (found or has_said or _knows_the_jobs(live)):
            live.receive_until(partial(_knows_the_jobs, live), _NAMING_S)
            found, machines, problems = _take(live, need, asked_at, has_command=has_command)
        if found:
            for problem in problems:
                say(f"gputui: {problem}")
            return found[0], _with_their_jobs(live, *found)
        may_come = any(could_ever_do(it.candidates, need) for it in machines)
        waits = wait and (may_come or has_said or bool(machines and _silent_hosts(live)))
        if not has_said:
            has_said = True
            in_vain = ", and waiting would not help" * wait
            say(f"gputui: waiting for {need}" if waits else f"gputui: cannot find {need}{in_vain}")
            for line in (*_holdings(machines, need, named=live.is_remote), *problems):
                say(f"  {line}")
        if not waits:
            sys.exit(1)


def _knows_the_jobs(live: LiveRecording) -> bool:
    """The first samples do not wait long for the processes, or for their jobs."""
    for timeline in filter(len, live.hosts.values()):
        moment = timeline.span.end
        followed = {it.process.pid for it in timeline.activities_at(moment)}
        for process in (it.process for it in timeline.processes.at(moment) or ()):
            if process.pid not in followed and process.started and not process.warning:
                return False
        for gpu in allocatable(timeline.system.gpus):
            found = occupancy(timeline, gpu, len(timeline) - 1)
            if found.state in (WORKING, HELD) and not found.jobs:
                return False
    return True


def _with_their_jobs(
    live: LiveRecording, machine: Machine, chosen: list[Candidate]
) -> list[Candidate]:
    """For saying whose a shared GPU is."""
    if all(it.is_free for it in chosen):
        return chosen
    live.receive_until(partial(_knows_the_jobs, live), _NAMING_S)
    timeline = live.hosts[machine.name] if live.is_remote else live.timeline
    return [it._replace(occupancy=occupancy(timeline, it.gpu, len(timeline) - 1)) for it in chosen]


def _take(
    live: LiveRecording, need: Need, asked_at: float, *, has_command: bool
) -> tuple[tuple[Machine, list[Candidate]] | None, list[Machine], list[str]]:
    """The choice, which is then reserved; all that was chosen from; and why hosts were left out."""
    while True:
        with reservations(Path(make_runtime_folder(), "reservations"), asked_at) as reserved:
            machines, problems = _machines(live, reserved, has_command=has_command)
            choices = [(it, chosen) for it in machines if (chosen := choose(it.candidates, need))]
            if not choices:
                return None, machines, problems
            machine, chosen = best = min(choices, key=lambda it: cost(it[1]))
            keys = [_key(live, machine.name, it.gpu.key) for it in chosen]
            if reserved.unsettled.isdisjoint(keys):
                given = machine.visibility.variables([it.gpu for it in chosen])
                name = CUDA if CUDA in given else next(iter(given))
                value = {name: given[name] if has_command else printed(chosen)}
                reserved.add(keys, {} if live.is_remote else value, has_command=has_command)
                return best, machines, problems
        time.sleep(0.1)


def _key(live: LiveRecording, host: str, gpu: str) -> str:
    return f"{host} {gpu}" if live.is_remote else gpu


def _silent_hosts(live: LiveRecording) -> dict[str, str]:
    """With why. What a host last said may be false by now."""
    silent = live.problems() | {name: it.problem for name, it in live.links.items() if it.problem}
    for name, timeline in live.hosts.items():
        if not len(timeline) or live.now() - timeline.span.end > _STALE_S:
            silent.setdefault(name, "no readings have come lately")
    return silent


def _machines(
    live: LiveRecording, reserved: Reservations, *, has_command: bool
) -> tuple[list[Machine], list[str]]:
    machines, problems = [], _silent_hosts(live)
    environment = {} if live.is_remote else reserved.environment(has_command=has_command)
    for name, timeline in live.hosts.items():
        if name in problems:
            continue
        if not (gpus := of_one_maker(timeline.system.gpus)):
            problems[name] = f"no GPU found: {timeline.system.gpu_problem}"
            continue
        visibility = Visibility(gpus, denied_gpus(timeline), environment)
        allowed, found = visibility.allowed(), []
        for it in candidates(timeline, allowed.gpus):
            key = _key(live, name, it.gpu.key)
            holder, is_loading = reserved.holders.get(key), key in reserved.loading
            is_offered = key in reserved.offered
            found.append(it._replace(holder=holder, is_loading=is_loading, is_offered=is_offered))
        shown = name or timeline.system.host_name or "localhost"
        machines.append(Machine(shown, visibility, found, allowed.by))
    return machines, [f"{name}: {why}" if name else why for name, why in problems.items()]


def _holdings(machines: Sequence[Machine], need: Need, *, named: bool) -> Iterator[str]:
    for machine in machines:
        host, amount = f"{machine.name} " * named, len(machine.candidates)
        if machine.limited_by:
            yield f"{machine.limited_by} allows {count(amount, 'GPU') if amount else 'no GPU'}"
        elif not amount:
            yield f"{host}no GPU may be opened, or has a MIG instance"
        yield from (f"{host}{it}" for it in machine.candidates)
        if need.amount > 1 and any(it.gpu.instance is not None for it in machine.candidates):
            yield f"{host}MIG instances are given only singly, since a process can use only one"
