"""`gputui label`"""

import shlex

import click

from gputui.cli import options
from gputui.cli.entry import ask_for_text, can_ask
from gputui.cli.output import say
from gputui.control.client import send_label


@click.command(context_settings={"allow_extra_args": True})
@click.argument("text", required=False)
@click.option("--mark", is_flag=True, help="Mark this instant, and let the phase go on.")
@click.option("--end", is_flag=True, help="End the phase without starting another.")
@options.target
def label(text: str | None, mark: bool, end: bool, target: str | None) -> None:
    """Start a phase in your running recorders, monitors and servers.

    The phase lasts until the next label, or --end. Without TEXT it asks for one, and the phase
    begins when it asked.
    """
    if more := click.get_current_context().args:
        whole = shlex.quote(" ".join([text or "", *more]))
        raise click.UsageError(f"quote a label of several words: gputui label {whole}")
    if end and (mark or text is not None):
        raise click.UsageError("--end takes neither TEXT nor --mark")
    ask = ask_for_text if text is None and not (mark or end) else None
    if ask and not can_ask():
        raise click.UsageError('give the label\'s text, as in: gputui label "epoch 3"')
    send_label(text, say, mark=mark, end=end, target=target, ask=ask)
