"""`gputui record`"""

import os
import time
from collections.abc import Sequence
from pathlib import Path

import click

from gputui.cli import options
from gputui.cli.daemon import detach
from gputui.cli.output import say
from gputui.cli.plain_recording import record_until_stopped
from gputui.cli.wrapping import record_command
from gputui.errors import GputuiError
from gputui.gpd.appending import IfExists
from gputui.sampling.messages import Options, Plan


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
@click.option(
    "--keep", type=click.IntRange(min=1), metavar="N", help="Keep the newest N rotated files."
)
@click.option("--daemon", is_flag=True, help="Go on in the background, until `gputui stop`.")
@options.force
@click.option("--append", is_flag=True, help="Add to the output if it exists.")
@options.gpus
@options.gpm
@options.hosts
# The far end of another gputui's --host, which this machine's `label` and `stop` must not find.
@click.option("--relayed", is_flag=True, hidden=True)
@click.argument("command", metavar="[-- COMMAND...]", nargs=-1, type=click.UNPROCESSED)
def record(
    output: Path | None,
    interval: float | None,
    duration: float | None,
    rotate: float | None,
    keep: int | None,
    daemon: bool,
    force: bool,
    append: bool,
    gpus: Sequence[int] | None,
    gpm: bool | None,
    hosts: Sequence[str],
    relayed: bool,
    command: Sequence[str],
) -> None:
    """Record to a file, with no screen.

    It ends after --duration, at ctrl+c or `gputui stop`, or when COMMAND does. COMMAND keeps its
    own stdin, stdout, signals and exit status.
    """
    to_stdout = str(output) == "-"
    interval = interval or 1.0
    for clash, problem in (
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
    needs_driver = not (command or relayed)
    plan = Plan(target, interval, duration, rotate, keep, if_exists, needs_driver)
    role = None if relayed else "recorder"
    settings = Options(interval, gpus, gpm is not False, to_stdout, role, bool(command), hosts)
    if command:
        record_command(settings, plan, command)
    elif daemon:
        detach(lambda started: record_until_stopped(settings, plan, started))
        say(f"Recording to {path} in the background; `gputui stop` ends it")
    else:
        record_until_stopped(
            settings, plan, lambda: None if output else say(f"Recording to {path}")
        )
