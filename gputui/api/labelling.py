"""`gputui.label` and `gputui.trace`: cheap enough for a training step, and unable to hurt it."""

import atexit
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from typing import Any

from gputui.control.client import enclosing_ids, running_ids
from gputui.control.sender import LabelSender
from gputui.model.annotations import MAX_LABEL_LENGTH, new_label_id
from gputui.native.processes import after_fork
from gputui.tracing import variables

_EXIT_TIMEOUT_S = 2.0
_TRACED_LABEL = os.environ.get(variables.LABEL)
_UNDECIDED = -1
_INHERITED_CHOICE = os.environ.get(variables.CHOICE)
_choices: list["_Choice"] = []
"""The last one holds."""
before_flush: list[Callable[[], None]] = []
"""Others who hold something back for `sender`."""
sender = LabelSender()
after_fork(sender.forget)


@contextmanager
def label(name: str) -> Iterator[None]:
    """Label the time spent in a `with` block, or in a decorated function.

    Labels nest. Inside `gputui record -- COMMAND` or `gputui.record`, the label goes to that
    recording; elsewhere to each gputui of this user that wraps no other program.
    """
    traced = None
    try:
        if _TRACED_LABEL and str(name).strip() == _TRACED_LABEL:
            (traced := trace()).__enter__()
        if reached := (around := enclosing_ids()) or running_ids():
            id_, forks = new_label_id(), sender.forks
            text = str(name).strip()[:MAX_LABEL_LENGTH] or "unnamed"
            reached = sender.begin(reached, id_, text, outsider=not around)
    except Exception:  # Not `suppress`: every microsecond here is the user's.
        reached = []
    try:
        yield
    finally:
        if traced:
            traced.__exit__(None, None, None)
        # A child that was forked inside the block leaves it too, but the label is its parent's.
        if reached and forks == sender.forks:
            sender.end(reached, id_)


@atexit.register
def flush_labels() -> None:
    """Wait for labels that were made faster than a sampler could take them."""
    for flush in before_flush:
        flush()
    if (lost := sender.flush(_EXIT_TIMEOUT_S)) and sys.stderr:
        with suppress(OSError, ValueError):
            sys.stderr.write(f"gputui: a recorder does not answer; labels not sent: {lost:,}\n")


def trace(on: bool = True) -> AbstractContextManager[None]:
    """Turn kernel tracing on or off at once, in this process and in those that it starts next.

    As a `with` block, it is undone at the end. Outside `gputui record --kernels` it does nothing.
    """
    return _Choice(on)


class _Choice(AbstractContextManager[None]):
    def __init__(self, on: bool) -> None:
        self.on, self._is_block = on, False
        if variables.LIBRARY in os.environ:
            # Plain calls are never undone, so all but the last can be forgotten.
            if len(_choices) > 1 and not _choices[-1]._is_block and not _choices[-2]._is_block:
                del _choices[-2]
            _choices.append(self)
            _apply_choice()

    def __enter__(self) -> None:
        self._is_block = True

    def __exit__(self, *_: object) -> None:
        with suppress(ValueError):
            _choices.remove(self)
            _apply_choice()


def _apply_choice() -> None:
    choice = next((str(int(bool(it.on))) for it in _choices[-1:]), _INHERITED_CHOICE)
    with suppress(OSError, KeyError):
        _tracer().gputui_choose(_UNDECIDED if choice is None else choice == "1")
    if choice is None:
        os.environ.pop(variables.CHOICE, None)
    else:
        os.environ[variables.CHOICE] = choice


@cache
def _tracer() -> Any:
    import ctypes

    return ctypes.CDLL(os.environ[variables.LIBRARY])
