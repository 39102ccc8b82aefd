"""`gputui.label`: cheap enough for a training step, and unable to hurt the program."""

import atexit
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from json.encoder import encode_basestring_ascii

from gputui.control.client import Links, enclosing_ids, running_ids
from gputui.model.annotations import MAX_LABEL_LENGTH, new_label_id
from gputui.native.processes import after_fork
from gputui.tracing import variables

_EXIT_PATIENCE_S = 2.0
_TRACED_LABEL = os.environ.get(variables.LABEL)
# Templates, and `try` in place of `suppress`: every microsecond here is the user's.
_BEGIN = '{"do":"begin","id":"%s","name":%s,"at":%.6f%s}\n'
_END = '{"do":"end","id":"%s","at":%.6f}\n'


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
            id_, forks = new_label_id(), _links.forks
            text = encode_basestring_ascii(str(name).strip()[:MAX_LABEL_LENGTH] or "unnamed")
            who = "" if around else f',"outsider":{os.getpid()}'
            request = _BEGIN % (id_, text, time.monotonic(), who)
            reached = _links.send(reached, request, optional=True)
    except Exception:
        reached = []
    try:
        yield
    finally:
        if traced:
            traced.__exit__(None, None, None)
        # A child that was forked inside the block leaves it too, but the label is its parent's.
        if reached and forks == _links.forks:
            _links.send(reached, _END % (id_, time.monotonic()))


def flush_labels() -> None:
    """Wait for labels that were made faster than a sampler could take them."""
    if (lost := _links.flush(_EXIT_PATIENCE_S)) and sys.stderr:
        with suppress(OSError, ValueError):
            sys.stderr.write(f"gputui: a recorder does not answer; labels not sent: {lost:,}\n")


_links = Links()
atexit.register(flush_labels)
after_fork(_links.forget)
