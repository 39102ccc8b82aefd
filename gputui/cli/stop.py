"""`gputui stop`"""

import shlex

import click

from gputui.cli import options
from gputui.cli.choosing import choose
from gputui.cli.output import say
from gputui.control.client import ask
from gputui.text import count

_PATIENCE_S = 60.0


@click.command(context_settings={"allow_extra_args": True})
@options.target
def stop(target: str | None) -> None:
    """End your running recording, and wait until its file is complete.

    A command that the recording wraps runs on.
    """
    if named := click.get_current_context().args:
        quoted = shlex.quote(named[0])
        raise click.UsageError(f"name the recording with --to: gputui stop --to {quoted}")
    one = choose(target, must_record=True)
    outcome = ask(one.id, {"do": "stop"}, _PATIENCE_S)
    say(f"Stopped {one.path}: {count(outcome.get('samples', 0), 'sample')}")
