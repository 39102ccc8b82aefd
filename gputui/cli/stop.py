"""`gputui stop`"""

import shlex

import click

from gputui.cli import options
from gputui.cli.output import say
from gputui.control.client import choose, stop_recording
from gputui.text import count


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
    say(f"Stopped {one.path}: {count(stop_recording(one.id).samples, 'sample')}")
