"""`gputui trace`"""

import time

import click

from gputui.cli import options
from gputui.control.client import choose, switch_tracing

_NOTICED_WITHIN_S = 0.05


@click.command()
@click.argument("state", type=click.Choice(["on", "off"], case_sensitive=False), required=False)
@options.target
def trace(state: str | None, target: str | None) -> None:
    """Turn kernel tracing on or off, or print which it is.

    It applies to all processes under your running `gputui record --kernels`.
    """
    on = None if state is None else state == "on"
    on = switch_tracing(choose(target, must_record=True).id, on)
    if state is None:
        click.echo("on" if on else "off")
    else:
        time.sleep(_NOTICED_WITHIN_S)
