"""`gputui record`"""

import os
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from gputui.cli import options
from gputui.cli.notifying import chosen_alerter, notifying
from gputui.cli.output import say
from gputui.cli.record.daemon import detach
from gputui.cli.record.kernels import record_kernels
from gputui.cli.record.standalone import record_until_stopped
from gputui.cli.record.wrapping import record_command
from gputui.control.protocol import Options, Plan
from gputui.errors import GputuiError
from gputui.gpd.files import IfExists


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    help="The file, or - for stdout.  [default: named by the time]",
)
@options.interval
@click.option("-d", "--duration", type=options.DURATION, help="Stop after this long.")
@click.option("--rotate", type=options.DURATION, help="Start a new, numbered file this often.")
@click.option("--keep", type=options.whole_number(1), help="Keep the newest N rotated files.")
@click.option("--daemon", is_flag=True, help="Go on in the background, until `gputui stop`.")
@click.option("--pid", type=options.whole_number(1), help="Follow this running job until it ends.")
@click.option("--stacks", is_flag=True, help="Sample Python stacks too, for `gputui why`.")
@click.option("--kernels", is_flag=True, help="Trace COMMAND's CUDA and OpenCL kernels and copies.")
@click.option("--trace-paused", is_flag=True, help="The same, but only after `gputui trace on`.")
@click.option("--trace-label", metavar="NAME", help="The same, but only under this label or range.")
@click.option("--ncu", is_flag=True, help="Read each kernel's hardware counters with your ncu.")
@click.option("--ncu-kernel", metavar="REGEX", help="Only the kernels whose name matches.")
@click.option("--ncu-count", type=options.whole_number(1), help="Only N launches.")
@click.option("--ncu-skip", type=options.whole_number(0), help="Leave out the first N launches.")
@click.option(
    "--ncu-replay",
    type=click.Choice(["kernel", "application"]),
    help="What ncu runs again for each set of counters.  [default: kernel]",
)
@click.option(
    "--ncu-clocks",
    type=click.Choice(["none", "base"]),
    help="With base, ncu locks the GPU's clocks for all its users.  [default: none]",
)
@options.force
@click.option("--append", is_flag=True, help="Add to the output if it exists.")
@options.gpus
@options.groups
@options.gpm
@options.hosts
@notifying
# The remote end of another gputui's --host, which this machine's `label` and `stop` must not find.
@click.option("--relayed", is_flag=True, hidden=True)
@click.option("--stacks-of", type=int, multiple=True, hidden=True)
@click.argument("command", metavar="[-- COMMAND...]", nargs=-1, type=click.UNPROCESSED)
def record(
    output: Path | None,
    interval: float | None,
    duration: float | None,
    rotate: float | None,
    keep: int | None,
    daemon: bool,
    pid: int | None,
    stacks: bool,
    kernels: bool,
    trace_paused: bool,
    trace_label: str | None,
    ncu: bool,
    force: bool,
    append: bool,
    gpus: Sequence[int] | None,
    groups: Sequence[str] | None,
    gpm: bool | None,
    hosts: Sequence[str],
    relayed: bool,
    stacks_of: Sequence[int],
    command: Sequence[str],
    **for_ncu: Any,
) -> None:
    """Record to a file, with no screen.

    It ends after --duration, at ctrl+c or `gputui stop`, or when COMMAND or --pid does, and then
    says how that ended. COMMAND keeps its own stdin, stdout, signals and exit status.

    \b
    Examples:
      gputui record -o run.gpd -d 10m
      gputui record -o run.gpd -- python train.py
      gputui record -o run.gpd --pid 41327
      gputui record -o gpus.gpd --rotate 1h --keep 24 --daemon
    """
    alerter = None if relayed else chosen_alerter()
    to_stdout = str(output) == "-"
    interval = interval or 1.0
    kernels = kernels or trace_paused or trace_label is not None
    ncu = ncu or any(value is not None for value in for_ncu.values())
    tool = "--kernels" if kernels else "--ncu" if ncu else None
    for clash, problem in (
        (kernels and ncu, "give either --kernels or --ncu, since CUDA takes one tool at a time"),
        (tool and not command, f"{tool} needs a command, as in: {tool} -- python train.py"),
        (tool and hosts, f"{tool} works on this machine; run gputui on the host itself"),
        (tool and sys.platform != "linux", f"{tool} works only on Linux"),
        (groups and hosts, "--metrics does not reach other hosts; run `gputui record` there"),
        (pid and command, "give either --pid or a command, not both"),
        (pid and hosts, "--pid works on this machine; run gputui on the host itself"),
        (stacks and ncu, "give either --stacks or --ncu, under which a job does not run as usual"),
        (force and append, "give either --force or --append, not both"),
        (keep and not rotate, "--keep counts rotated files; add --rotate"),
        (rotate and rotate < interval, "--rotate must be at least as long as the interval"),
        (daemon and command, "--daemon cannot wrap a command; start it, then run the command"),
        (
            to_stdout and (command or daemon or rotate),
            "-o - takes no command, --daemon or --rotate",
        ),
        (
            output and output.suffix.lower() in (".csv", ".json", ".jsonl", ".html"),
            "record writes GPD; name a .gpd file, then convert it with `gputui export`",
        ),
        (to_stdout and os.isatty(1), "GPD is binary; pipe it somewhere, or name a file"),
    ):
        if clash:
            raise click.UsageError(problem)
    path = (output or Path(time.strftime("gputui-%Y%m%d-%H%M%S.gpd"))).absolute()
    if not to_stdout and path.exists() and not path.is_file():
        raise GputuiError(f"{path} is not a regular file; name one, or use -o - for a pipe")
    if_exists: IfExists = "replace" if force else "append" if append else "refuse"
    target = None if to_stdout else str(path)
    # A job runs even where the driver is broken, and then the host is recorded.
    needs_driver = not (command or relayed or pid)
    plan = Plan(target, interval, duration, rotate, keep, if_exists, needs_driver)
    role = "relay" if relayed else "recorder"
    sampled = ([pid] if pid else [*stacks_of]) if stacks else None
    common = interval, gpus, gpm is not False, to_stdout, role, bool(command or pid), hosts, groups
    settings = Options(*common, stacks=sampled, root=pid)
    if kernels:
        record_kernels(
            settings, plan, command, paused=trace_paused, label=trace_label, alerter=alerter
        )
    elif ncu:
        from gputui.cli.record.counters import record_counters

        choices = {name.removeprefix("ncu_"): value for name, value in for_ncu.items()}
        record_counters(settings, plan, command, alerter, **choices)
    elif command:
        record_command(settings, plan, command, alerter=alerter)
    elif daemon:
        detach(partial(record_until_stopped, settings, plan, alerter=alerter))
        say(f"Recording to {path} in the background; `gputui stop` ends it")
    else:
        record_until_stopped(
            settings, plan, lambda: None if output else say(f"Recording to {path}"), alerter
        )
