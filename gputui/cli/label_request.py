"""Sends what `gputui label` was given to the sampler that it means."""

import os
import time

from gputui.cli.choosing import choose
from gputui.sampling.remote import ask


def send_label(text: str | None, *, mark: bool, end: bool, target: str | None = None) -> None:
    at = time.monotonic()
    action = "end_phase" if end else "mark" if mark else "phase"
    # The sampler refuses a long name with a reason, but a huge request with none.
    name = "mark" if text is None else text[:4000]
    for one in choose(target, must_record=False):
        ask(one.id, {"do": action, "id": os.urandom(6).hex(), "name": name, "at": at})
