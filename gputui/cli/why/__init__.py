"""`gputui why`"""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from gputui.cli import options
from gputui.control.protocol import Options, Plan
from gputui.errors import GputuiError

_INTERVAL_S = 0.2
"""The driver's own period for the load."""
_WATCH_S = 10.0
_COMMAND = "gputui.command"


def _command_start(word: str) -> str | None:
    """Where a PID or a recording was expected."""
    suffix = Path(word).suffix
    if suffix == ".py":
        return f"python {word}"
    # Some file systems call every file executable.
    is_program = shutil.which(word) and (suffix in ("", ".sh") or not os.path.lexists(word))
    return word if is_program and not word.isdecimal() else None


class _WithCommand(click.Command):
    """Options may follow PID or FILE, so only `--` tells where the command begins."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args:
            args, ctx.meta[_COMMAND] = args[: args.index("--")], args[args.index("--") + 1 :]
            if not ctx.meta[_COMMAND]:
                raise click.UsageError("name a command after --", ctx)
        elif args and (start := _command_start(args[0])):
            raise click.UsageError(f"to run a command, write: gputui why -- {start} ARGUMENTS", ctx)
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@click.command(cls=_WithCommand)
@click.argument("files", metavar="[PID | FILE...]", nargs=-1, type=options.PATH)
@click.option(
    "-d",
    "--duration",
    type=options.DURATION,
    help="How long to watch.  [default: 10s, or all of COMMAND]",
)
@click.option("-o", "--output", type=options.PATH, help="Keep the recording in this file.")
@options.force
@options.as_json
@options.time_range
@options.one_host
@options.gpm
@options.importing
def why(
    files: Sequence[Path],
    duration: float | None,
    output: Path | None,
    force: bool,
    as_json: bool,
    start: str | None,
    end: str | None,
    label: str | None,
    hosts: Sequence[str],
    gpm: bool | None,
) -> None:
    """Name the line that costs a job its time, and what fixing it gains.

    It watches a running job (yours, unless PID names another), runs COMMAND, or reads a recording.
    The job is never paused or changed. COMMAND keeps its own output, signals and exit status, and
    the answer comes on stderr. A range with no FILE reads the history.

    \b
    Examples:
      gputui why
      gputui why 51007 -d 30s -o slow.gpd
      gputui why -d 1m -- python train.py
      gputui why run.gpd --label train
    """
    command = click.get_current_context().meta.get(_COMMAND)
    is_pid = len(files) == 1 and str(files[0]).isdecimal() and not files[0].is_file()
    has_range = (start, end, label) != (None, None, None)
    reads = not (is_pid or command) and (bool(files) or has_range)
    for clash, problem in (
        (files and command, "give only one of PID, FILE and -- COMMAND"),
        (reads and (duration or output), "-d and -o are for a running job; a FILE takes a range"),
        (
            has_range and not reads,
            "a range is for a FILE or the history; to watch for a time, use -d",
        ),
        (hosts and not reads, "--host chooses among a FILE's hosts; run `gputui why` on the host"),
        (
            output and (str(output) == "-" or output.suffix.lower() in (".json", ".html", ".txt")),
            "-o keeps the recording, so name a .gpd file; redirect the answer with >",
        ),
    ):
        if clash:
            raise click.UsageError(problem)
    if output and os.path.lexists(output) and not force:
        raise GputuiError(f"{output} exists; choose another name, or use --force to replace it")
    settings = Options(_INTERVAL_S, gpm=gpm is not False)
    path = str(output.absolute()) if output else None
    plan = Plan(path, _INTERVAL_S, if_exists="replace" if force else "refuse")
    if command:
        from gputui.cli.why.command import explain_command

        explain_command(settings, replace(plan, duration=duration), command, as_json=as_json)
    elif reads:
        from gputui.cli.why.answers import explain_files, print_answer

        print_answer(explain_files(files, hosts, start, end, label), as_json=as_json)
    else:
        from gputui.cli.why.running import explain_running

        pid = int(str(files[0])) if files else None
        explain_running(settings, plan, pid, duration or _WATCH_S, as_json=as_json)
