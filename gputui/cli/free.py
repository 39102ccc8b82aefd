"""`gputui free`"""

import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import click

from gputui.cli import options
from gputui.cli.output import say
from gputui.errors import cause

if TYPE_CHECKING:
    from gputui.allocation.choosing import Candidate, Need
    from gputui.allocation.reservations import Reservations
    from gputui.allocation.visibility import Visibility
    from gputui.live.recording import LiveRecording

_FIRST_INTERVAL_S, _WAITING_INTERVAL_S = 0.2, 2.0
_NAMING_S = 2.0
"""How long the jobs may take to be read. Those of another container never are."""
_STALE_S, _KEPT_S = 10.0, 600.0
_GROUPS = "load", "memory", "video", "processes"
_NOT_RUNNABLE = 126


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "-n", "amount", type=options.whole_number(1, 1024), default=1, help="How many.  [default: 1]"
)
@click.option(
    "--min-memory",
    type=options.SIZE_MIB,
    help="With this much room each, such as 40GiB. If too few are free, one in use will do.",
)
@click.option("--wait", is_flag=True, help="Wait until there are enough.")
@options.hosts
@click.option("--with-host", is_flag=True, help="Print the host and a space before the indices.")
@click.argument("command", metavar="[-- COMMAND...]", nargs=-1, type=click.UNPROCESSED)
def free(
    amount: int,
    min_memory: float | None,
    wait: bool,
    hosts: Sequence[str],
    with_host: bool,
    command: Sequence[str],
) -> None:
    """Print the freest GPUs, or run a command on them.

    It keeps to what Slurm or CUDA_VISIBLE_DEVICES allows, and gives launches at the same moment
    different GPUs. If there are too few, it says who has them, and exits with status 1.
    """
    if command and command[0].isdecimal():
        raise click.UsageError(f"to ask for {command[0]} GPUs, write -n {command[0]}")
    if command and hosts:
        raise click.UsageError(
            "a command is not run on another host, whose folders and environment differ; "
            "find one with --with-host, then: ssh HOST gputui free -- COMMAND"
        )
    if command and with_host:
        raise click.UsageError("--with-host is for printing, and takes no command")
    program = None
    if command:
        from gputui.cli.record.wrapping import find_program

        program = find_program(command[0])  # Now, and not after a night of waiting.
    machine, chosen = _obtain(amount, min_memory, hosts, wait=wait, has_command=bool(command))
    gpus = [it.gpu for it in chosen]
    if hosts and not with_host:
        say(f"gputui: on {machine.name}")
    for shared in (it for it in chosen if not it.is_free):
        say(f"gputui: sharing {shared}")
    if program:
        say(f"gputui: on GPU {','.join(it.tag for it in gpus)}")
        _become(program, command, machine.visibility.variables(gpus))
    if not (hosts or machine.visibility.means_the_same(gpus)):
        say("gputui: programs may number these GPUs otherwise; `gputui free -- COMMAND` is safe")
    click.echo(f"{machine.name} " * with_host + _printed(chosen))


class _Machine(NamedTuple):
    name: str
    visibility: "Visibility"
    candidates: list["Candidate"]
    limited_by: str | None


def _printed(chosen: Sequence["Candidate"]) -> str:
    """A MIG instance has no index that CUDA would take."""
    gpus = (it.gpu for it in chosen)
    return ",".join(str(it.index if it.instance is None else it.uuid) for it in gpus)


def _obtain(
    amount: int, min_memory: float | None, hosts: Sequence[str], *, wait: bool, has_command: bool
) -> tuple[_Machine, list["Candidate"]]:
    asked_at, has_said = time.time(), False
    with closing(_Watch(hosts)) as watch:
        from gputui.allocation.choosing import Need, could_ever_do

        need = Need(amount, min_memory)
        while True:
            live = watch.next()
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
                say(
                    f"gputui: waiting for {need}"
                    if waits
                    else f"gputui: cannot find {need}{in_vain}"
                )
                for line in (*_holdings(machines, need, named=bool(hosts)), *problems):
                    say(f"  {line}")
            if not waits:
                sys.exit(1)


def _knows_the_jobs(live: "LiveRecording") -> bool:
    """The first samples do not wait long for the processes, or for their jobs."""
    from gputui.analysis.occupancy import HELD, WORKING, allocatable, occupancy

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
    live: "LiveRecording", machine: _Machine, chosen: list["Candidate"]
) -> list["Candidate"]:
    """For saying whose a shared GPU is."""
    from gputui.analysis.occupancy import occupancy

    if all(it.is_free for it in chosen):
        return chosen
    live.receive_until(partial(_knows_the_jobs, live), _NAMING_S)
    timeline = live.hosts[machine.name] if live.is_remote else live.timeline
    return [it._replace(occupancy=occupancy(timeline, it.gpu, len(timeline) - 1)) for it in chosen]


class _Watch:
    """A quick look first, and then slow ones."""

    def __init__(self, hosts: Sequence[str]) -> None:
        self._hosts, self._looks = hosts, 0
        self._start(_FIRST_INTERVAL_S)

    def _start(self, interval: float) -> None:
        from gputui.control.protocol import Options
        from gputui.live.feed import Feed

        self._feed = Feed(Options(interval, gpm=False, hosts=self._hosts, groups=_GROUPS))

    def next(self) -> "LiveRecording":
        from gputui.live.recording import sample_once

        self._looks += 1
        if self._looks == 2:
            self._feed.close()
            self._start(_WAITING_INTERVAL_S)
        if self._looks <= 2:
            self._live = sample_once(self._feed)
            _recall_faults(self._live)
            return self._live
        time.sleep(_WAITING_INTERVAL_S)
        self._live.receive()
        self._live.require_readings()
        self._live.trim(self._live.now() - _KEPT_S)
        return self._live

    def close(self) -> None:
        self._feed.close()


def _recall_faults(live: "LiveRecording") -> None:
    from gputui.analysis.health import standing_faults
    from gputui.cli.earlier_faults import earlier_faults

    if not live.is_remote:
        for fault in standing_faults(live.timeline, earlier_faults(live.timeline.system)[0]):
            live.timeline.add(fault)


def _take(
    live: "LiveRecording", need: "Need", asked_at: float, *, has_command: bool
) -> tuple[tuple[_Machine, list["Candidate"]] | None, list[_Machine], list[str]]:
    """The choice, which is then reserved; all that was chosen from; and why hosts were left out."""
    from gputui.allocation.choosing import choose, cost
    from gputui.allocation.reservations import reservations
    from gputui.allocation.visibility import CUDA

    while True:
        with reservations(_reservations_path(), asked_at) as reserved:
            machines, problems = _machines(live, reserved, has_command=has_command)
            choices = [(it, chosen) for it in machines if (chosen := choose(it.candidates, need))]
            if not choices:
                return None, machines, problems
            machine, chosen = best = min(choices, key=lambda it: cost(it[1]))
            keys = [_key(live, machine.name, it.gpu.key) for it in chosen]
            if reserved.unsettled.isdisjoint(keys):
                given = machine.visibility.variables([it.gpu for it in chosen])
                name = CUDA if CUDA in given else next(iter(given))
                value = {name: given[name] if has_command else _printed(chosen)}
                reserved.add(keys, {} if live.is_remote else value, has_command=has_command)
                return best, machines, problems
        time.sleep(0.1)


def _key(live: "LiveRecording", host: str, gpu: str) -> str:
    return f"{host} {gpu}" if live.is_remote else gpu


def _reservations_path() -> Path:
    from gputui.control.client import make_runtime_folder

    return Path(make_runtime_folder(), "reservations")


def _silent_hosts(live: "LiveRecording") -> dict[str, str]:
    """With why. What a host last said may be false by now."""
    silent = live.problems() | {name: it.problem for name, it in live.links.items() if it.problem}
    for name, timeline in live.hosts.items():
        if not len(timeline) or live.now() - timeline.span.end > _STALE_S:
            silent.setdefault(name, "no readings have come lately")
    return silent


def _machines(
    live: "LiveRecording", reserved: "Reservations", *, has_command: bool
) -> tuple[list[_Machine], list[str]]:
    from gputui.allocation.choosing import candidates, denied_gpus, of_one_maker
    from gputui.allocation.visibility import Visibility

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
        machines.append(_Machine(shown, visibility, found, allowed.by))
    return machines, [f"{name}: {why}" if name else why for name, why in problems.items()]


def _holdings(machines: Sequence[_Machine], need: "Need", *, named: bool) -> Iterator[str]:
    from gputui.text import count

    for machine in machines:
        host, amount = f"{machine.name} " * named, len(machine.candidates)
        if machine.limited_by:
            yield f"{machine.limited_by} allows {count(amount, 'GPU') if amount else 'no GPU'}"
        elif not amount:
            yield f"{host}no GPU may be opened, or has a MIG instance"
        yield from (f"{host}{it}" for it in machine.candidates)
        if need.amount > 1 and any(it.gpu.instance is not None for it in machine.candidates):
            yield f"{host}MIG instances are given only singly, since a process can use only one"


def _become(program: str, command: Sequence[str], variables: Mapping[str, str]) -> NoReturn:
    from gputui.native.jobs import become

    try:
        become(program, command, {**os.environ, **variables})
    except OSError as error:
        say(f"gputui: cannot run {command[0]}: {cause(error)}")
        sys.exit(_NOT_RUNNABLE)
