"""Sends what `gputui label` was given to the sampler that it means."""

import os
import time

from gputui.cli.choosing import choose
from gputui.cli.output import say
from gputui.errors import GputuiError
from gputui.sampling.address import enclosing_ids
from gputui.sampling.remote import ask


def send_label(text: str | None, *, mark: bool, end: bool, target: str | None = None) -> None:
    at = time.monotonic()
    action = "end_phase" if end else "mark" if mark else "phase"
    # The sampler refuses a long name with a reason, but a huge request with none.
    name = "mark" if text is None else text[:4000]
    request = {"do": action, "id": os.urandom(6).hex(), "name": name, "at": at}
    if target is not None or not (around := enclosing_ids()):
        ask(choose(target, must_record=False).id, request)
        return
    for sampler_id in around:
        try:
            ask(sampler_id, request)
        except GputuiError as error:  # Under `set -e`, a failure here would end the job.
            say(f"gputui: the label was not recorded: {error}")
