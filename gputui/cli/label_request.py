"""Sends what `gputui label` was given to the samplers that it means."""

import os
import time
from collections.abc import Mapping

from gputui.cli.choosing import candidates
from gputui.cli.output import say
from gputui.control.client import Running, ask, enclosing_ids
from gputui.errors import GputuiError

_RANK_VARIABLES = "RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"


def send_label(text: str | None, *, mark: bool, end: bool, target: str | None = None) -> None:
    at = time.monotonic()
    action = "end_phase" if end else "mark" if mark else "phase"
    # The sampler refuses a long name with a reason, but a huge request with none.
    name = "mark" if text is None else text[:4000]
    rank = next(filter(None, map(os.environ.get, _RANK_VARIABLES)), None)
    request = {"do": action, "id": os.urandom(6).hex(), "name": name, "at": at, "rank": rank}
    if target is not None or not (around := enclosing_ids()):
        _send_to_all(candidates(target, must_record=False), request)
        return
    for sampler_id in around:
        try:
            ask(sampler_id, request)
        except GputuiError as error:  # Under `set -e`, a failure here would end the job.
            say(f"gputui: the label was not recorded: {error}")


def _send_to_all(found: list[Running], request: Mapping[str, object]) -> None:
    """It fails only if none takes it."""
    failures = {}
    for one in found:
        try:
            ask(one.id, dict(request))
        except GputuiError as error:
            failures[one] = error
    if len(failures) == len(found):
        raise failures[found[0]]
    if request["do"] != "end_phase":  # One that started later has no phase to end.
        for one, failure in failures.items():
            say(f"gputui: the label did not reach {one}: {failure}")
