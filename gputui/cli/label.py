"""`gputui label`"""

import os
import time

import click

from gputui.cli import options
from gputui.cli.choosing import choose
from gputui.sampling.remote import ask


@click.command()
@click.argument("text", required=False)
@click.option("--mark", is_flag=True, help="Mark this instant, and let the phase go on.")
@click.option("--end", is_flag=True, help="End the phase without starting another.")
@options.target
def label(text: str | None, mark: bool, end: bool, target: str | None) -> None:
    """Start a phase in your running recorder or monitor.

    The phase lasts until the next label, or --end.
    """
    at = time.monotonic()
    if end and (mark or text is not None):
        raise click.UsageError("--end takes neither TEXT nor --mark")
    if text is None and not (mark or end):
        raise click.UsageError('give the label\'s text, as in: gputui label "epoch 3"')
    action = "end_phase" if end else "mark" if mark else "phase"
    # The sampler refuses a long name with a reason, but a huge request with none.
    name = "mark" if text is None else text[:4000]
    for one in choose(target, must_record=False):
        ask(one.id, {"do": action, "id": os.urandom(6).hex(), "name": name, "at": at})
