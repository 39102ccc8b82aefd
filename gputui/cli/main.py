"""The `gputui` command. Each subcommand is imported only when it is used, to start quickly."""

import importlib
import os
import sys
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from gputui import __version__
from gputui.cli import options
from gputui.cli.output import say
from gputui.errors import GputuiError, cause

COMMANDS = (
    "status",
    "info",
    "record",
    "label",
    "trace",
    "stop",
    "export",
    "report",
    "compare",
    "kernels",
    "serve",
    "register",
)


class Root(click.Group):
    """Anything that does not begin with a subcommand is for the monitor."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"gputui.cli.{cmd_name}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] in COMMANDS:
            return super().parse_args(ctx, args)
        ctx.allow_interspersed_args = True
        return click.Command.parse_args(self, ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        return super().shell_complete(ctx, incomplete) or [CompletionItem(incomplete, type="file")]


@click.group(
    "gputui",
    cls=Root,
    invoke_without_command=True,
    subcommand_metavar="[FILE... | COMMAND]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option("--demo", is_flag=True, help="Play a real recording from an H100.")
@options.interval
@options.gpus
@options.gpm
@options.hosts
@options.prometheus
@click.option("--history", type=options.DURATION, help="How much the monitor keeps.  [default: 1h]")
@click.option(
    "--theme", metavar="NAME", help="dark, light, high-contrast, colour-blind, or your own."
)
@click.option(
    "--overlay", type=options.PATH, metavar="FILE", help="Draw another run over this one."
)
@click.option(
    "--ascii/--no-ascii",
    "ascii_only",
    default=None,
    help="Draw with ASCII alone.  [default: as the locale says]",
)
@click.option("--read-only", is_flag=True, help="Never signal a process, or change an opened file.")
@options.importing
@click.version_option(__version__, message="gputui %(version)s")
@click.pass_context
def root(ctx: click.Context, /, **choices: Any) -> None:
    """Watch what each GPU is really doing, or open a recording.

    Inside, press ? for the keys. When stdout is not a terminal, it prints the status table.
    """
    if ctx.invoked_subcommand is None:
        from gputui.cli.monitor import monitor

        _catch_mistyped_command(ctx.args)
        monitor([Path(name) for name in ctx.args], **choices)


def _catch_mistyped_command(names: list[str]) -> None:
    from difflib import get_close_matches

    for name in names:
        if "." in name or os.path.lexists(name):
            continue
        if name in COMMANDS:
            raise click.UsageError(f"put the command first: gputui {name} [OPTIONS]")
        if close := get_close_matches(name, COMMANDS, 1):
            raise click.UsageError(f"{name!r} is neither a file nor a command; try {close[0]!r}")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    as_typed = sys.argv[1:2] in (["record"], ["label"])  # Windows leaves `*.gpd` to the program.
    try:
        status = root.main(
            prog_name="gputui", standalone_mode=False, windows_expand_args=not as_typed
        )
    except click.ClickException as error:
        context = error.ctx if isinstance(error, click.UsageError) else None
        see = f" (see {context.command_path} --help)" if context else ""
        say(f"gputui: {error.format_message().rstrip('.')}{see}")
        status = error.exit_code
    except GputuiError as error:
        say(f"gputui: {error}")
        status = 1
    except OSError as error:
        say(f"gputui: {error.filename or 'cannot go on'}: {cause(error)}")
        status = 1
    except click.Abort:
        status = 130
    sys.exit(status)
