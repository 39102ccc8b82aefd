"""`gputui free`"""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, NoReturn

import click

from gputui.cli import options
from gputui.cli.output import say
from gputui.cli.programs import cannot_run, find_program
from gputui.errors import cause

if TYPE_CHECKING:
    from gputui.live.recording import LiveRecording

_FIRST_INTERVAL_S, _WAITING_INTERVAL_S = 0.2, 2.0
_KEPT_S = 600.0
_GROUPS = "load", "memory", "video", "processes"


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
    program = find_program(command[0]) if command else None  # Not after a night of waiting.
    asked_at = time.time()
    with closing(_Watch(hosts)) as watch:
        # These load while the sampler starts.
        from gputui.allocation.choosing import Need
        from gputui.cli.free.search import obtain, printed

        need = Need(amount, min_memory)
        machine, chosen = obtain(watch.next, need, asked_at, wait=wait, has_command=bool(command))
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
    click.echo(f"{machine.name} " * with_host + printed(chosen))


class _Watch:
    """A quick look first, and then slow ones."""

    def __init__(self, hosts: Sequence[str]) -> None:
        self._hosts, self._looks = hosts, 0
        self._recalled: set[str] = set()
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
            self._live, self._recalled = sample_once(self._feed), set()
        else:
            time.sleep(_WAITING_INTERVAL_S)
            self._live.receive()
            self._live.require_readings()
            self._live.trim(self._live.now() - _KEPT_S)
        self._recall_faults()
        return self._live

    def _recall_faults(self) -> None:
        """Of each host once, when it first answers."""
        from gputui.analysis.health import standing_faults
        from gputui.cli.earlier_faults import earlier_faults

        live, known = self._live, self._recalled
        while new := {id_: it for id_, it in live.hosts.items() if len(it) and id_ not in known}:
            known |= new.keys()
            for name, (earlier, _) in earlier_faults(new).items():
                for fault in standing_faults(new[name], earlier):
                    new[name].add(fault)
            if live.is_remote:  # The readings have aged while the hosts were asked.
                live.receive()

    def close(self) -> None:
        self._feed.close()


def _become(program: str, command: Sequence[str], variables: Mapping[str, str]) -> NoReturn:
    from gputui.native.jobs import become

    try:
        become(program, command, {**os.environ, **variables})
    except OSError as error:
        cannot_run(command[0], cause(error))
