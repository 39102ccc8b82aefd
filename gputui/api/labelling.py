"""`gputui.label`: cheap enough for a training step, and unable to hurt the program."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gputui.control.client import LabelSender, enclosing_ids, running_ids
from gputui.model.annotations import MAX_LABEL_LENGTH, new_label_id
from gputui.native.processes import after_fork
from gputui.tracing import variables

_EXIT_TIMEOUT_S = 2.0
_TRACED_LABEL = os.environ.get(variables.LABEL)


@contextmanager
def label(name: str) -> Iterator[None]:
    """Label the time spent in a `with` block, or in a decorated function.

    Labels nest. Inside `gputui record -- COMMAND` or `gputui.record`, the label goes to that
    recording; elsewhere to each gputui of this user that wraps no other program.
    """
    traced = None
    try:
        if _TRACED_LABEL and str(name).strip() == _TRACED_LABEL:
            from gputui.api.tracing import trace

            (traced := trace()).__enter__()
        if reached := (around := enclosing_ids()) or running_ids():
            id_, forks = new_label_id(), _sender.forks
            text = str(name).strip()[:MAX_LABEL_LENGTH] or "unnamed"
            reached = _sender.begin(reached, id_, text, outsider=not around)
    except Exception:  # Not `suppress`: every microsecond here is the user's.
        reached = []
    try:
        yield
    finally:
        if traced:
            traced.__exit__(None, None, None)
        # A child that was forked inside the block leaves it too, but the label is its parent's.
        if reached and forks == _sender.forks:
            _sender.end(reached, id_)


def flush_labels() -> None:
    """Wait for labels that were made faster than a sampler could take them."""
    if (lost := _sender.flush(_EXIT_TIMEOUT_S)) and sys.stderr:
        with suppress(OSError, ValueError):
            sys.stderr.write(f"gputui: a recorder does not answer; labels not sent: {lost:,}\n")


_sender = LabelSender()
atexit.register(flush_labels)
after_fork(_sender.forget)
