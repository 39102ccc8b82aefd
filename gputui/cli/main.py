"""The `gputui` command. Each subcommand is imported only when it is used, to start quickly."""

import importlib
import os
import sys
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from gputui.cli import options
from gputui.cli.output import exit_with, say
from gputui.version import __version__

TASKS = {
    "Watch": ("status", "free", "info"),
    "Find out why": ("why", "report", "compare", "kernels"),
    "Record": ("record", "label", "trace", "stop"),
    "Run a shared machine": ("history", "usage", "health", "serve"),
    "Files": ("export", "register"),
}
"""The commands, by what people come to do."""
COMMANDS = tuple(name for names in TASKS.values() for name in names)


def _command(name: str) -> click.Command:
    command: click.Command = getattr(importlib.import_module(f"gputui.cli.{name}"), name)
    return command


def _takes(name: str, option: str) -> bool:
    return any(option in param.opts for param in _command(name).params)


class Root(click.Group):
    """Anything that does not begin with a subcommand is for the monitor."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in COMMANDS else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] in COMMANDS:
            return super().parse_args(ctx, args)
        ctx.allow_interspersed_args = True
        words = list(args)  # The parser empties its list.
        try:
            return click.Command.parse_args(self, ctx, args)
        except click.NoSuchOption as error:
            _catch_mistyped_command(words[:1] + [word for word in words if word in COMMANDS])
            if owners := [name for name in COMMANDS if _takes(name, error.option_name)]:
                raise click.UsageError(
                    f"{error.option_name} belongs after a command: {', '.join(owners)}", ctx
                ) from error
            raise

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Commands come first, and their summaries are wrapped where click would cut them."""
        width = max(map(len, COMMANDS))
        for task, names in TASKS.items():
            with formatter.section(task):
                formatter.write_dl(
                    [(it.ljust(width), _command(it).get_short_help_str(limit=200)) for it in names]
                )
        with formatter.section("Options of the screen"):
            records = (param.get_help_record(ctx) for param in self.get_params(ctx))
            formatter.write_dl([record for record in records if record])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        return super().shell_complete(ctx, incomplete) or [CompletionItem(incomplete, type="file")]


@click.group(
    "gputui",
    cls=Root,
    invoke_without_command=True,
    subcommand_metavar="[FILE... | COMMAND]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option("--demo", is_flag=True, help="Play a real recording of a shared H200.")
@options.interval
@options.gpus
@options.gpm
@options.host_names(
    "A,B", "These machines, through your own ssh; or only these hosts of FILE or --prometheus."
)
@options.prometheus
@options.choosing_jobs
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
    """Watch what each GPU is really doing, and find out why a job is slow.

    Alone, it opens the screen, where ? lists the keys. FILE is a recording, a tool's log or a
    profiler's trace. Each command has its own --help.
    """
    if ctx.invoked_subcommand is None:
        from gputui.cli.monitor import monitor

        _catch_mistyped_command(ctx.args)
        monitor([Path(name) for name in ctx.args], **choices)


def _catch_mistyped_command(names: list[str]) -> None:
    from difflib import get_close_matches

    for name in names:
        if "." in name or name.startswith("-") or os.path.lexists(name):
            continue
        if name in ("help", "version"):
            topic = [word for word in names if word in COMMANDS and name == "help"]
            raise click.UsageError(f"write: {' '.join(['gputui', *topic[:1]])} --{name}")
        if name in COMMANDS:
            raise click.UsageError(f"put the command first: gputui {name} [OPTIONS]")
        if close := get_close_matches(name, COMMANDS, 1):
            raise click.UsageError(f"{name!r} is neither a file nor a command; try {close[0]!r}")


def _in_one_line(error: click.ClickException) -> str:
    text = error.format_message().rstrip(".")
    if type(error) is click.BadParameter and isinstance(error.param, click.Option):
        text = f"{error.param.opts[-1]}: {error.message.rstrip('.')}"
    elif isinstance(error, click.NoSuchOption) and error.possibilities:
        text = f"no such option {error.option_name}; try {' or '.join(sorted(error.possibilities))}"
    elif text[1:2].islower():  # As in gputui's own messages.
        text = text[0].lower() + text[1:]
    context = error.ctx if isinstance(error, click.UsageError) else None
    if context and not text.endswith(("--help", "--version")):
        text += f" (see {context.command_path} --help)"
    return text


def _run() -> int | None:
    # Windows leaves `*.gpd` to the program.
    as_typed = sys.argv[1:2] in (["record"], ["label"], ["free"], ["why"])
    try:
        status: int | None = root.main(
            prog_name="gputui", standalone_mode=False, windows_expand_args=not as_typed
        )
    except click.ClickException as error:
        say(f"gputui: {_in_one_line(error)}")
        return error.exit_code
    except click.Abort:
        return 130
    return status


def main() -> None:
    exit_with(_run)
