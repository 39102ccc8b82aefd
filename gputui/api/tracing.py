"""`gputui.trace`"""

import os
from contextlib import AbstractContextManager, suppress
from functools import cache
from typing import Any

from gputui.tracing import variables

_UNDECIDED = -1
_inherited = os.environ.get(variables.CHOICE)
_choices: list["_Choice"] = []
"""The last one holds."""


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
            _apply()

    def __enter__(self) -> None:
        self._is_block = True

    def __exit__(self, *_: object) -> None:
        with suppress(ValueError):
            _choices.remove(self)
            _apply()


def _apply() -> None:
    choice = next((str(int(bool(it.on))) for it in _choices[-1:]), _inherited)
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
