"""`gputui stop`"""

import click

from gputui.cli import options
from gputui.cli.choosing import choose
from gputui.cli.output import say
from gputui.sampling.remote import ask
from gputui.text import count

_PATIENCE_S = 60.0


@click.command()
@options.target
def stop(target: str | None) -> None:
    """End your running recording, and wait until its file is complete.

    A command that the recording wraps runs on.
    """
    one = choose(target, must_record=True)
    outcome = ask(one.id, {"do": "stop"}, _PATIENCE_S)
    say(f"Stopped {one.path}: {count(outcome.get('samples', 0), 'sample')}")
