"""`gputui trace`"""

import time

import click

from gputui.cli import options
from gputui.control import requests
from gputui.control.client import choose, send

_NOTICED_WITHIN_S = 0.05


@click.command()
@click.argument("state", type=click.Choice(["on", "off"], case_sensitive=False), required=False)
@options.target
def trace(state: str | None, target: str | None) -> None:
    """Turn kernel tracing on or off, or print which it is.

    It applies to all processes under your running `gputui record --kernels`.
    """
    request = requests.Trace(None if state is None else state == "on")
    answer = send(choose(target, must_record=True).id, request)
    if state is None:
        click.echo("on" if requests.build(requests.Tracing, answer).on else "off")
    else:
        time.sleep(_NOTICED_WITHIN_S)
