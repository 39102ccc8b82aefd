"""Picks the running gputui that `label`, `trace` or `stop` means."""

import os

from gputui.control.client import Running, enclosing_ids, running
from gputui.errors import GputuiError


def choose(target: str | None, *, must_record: bool) -> Running:
    """The one that is named, else the nearest around this command, else the only one."""
    first, *others = found = candidates(target, must_record=must_record)
    if others:
        listed = ", ".join(map(str, found))
        raise GputuiError(f"several are running; choose with --to ID or --to FILE from {listed}")
    return first


def candidates(target: str | None, *, must_record: bool) -> list[Running]:
    """At least one."""
    if target is None and (around := enclosing_ids()):
        if inside := running(around):
            return inside[:1]
        raise GputuiError("the recording around this command has ended")
    found = [one for one in running() if one.path or not must_record]
    listed = ", ".join(map(str, found))
    if target is not None:
        path = os.path.realpath(target)
        named = [one for one in found if target == one.id or _records_to(one, path)]
        if not named:
            raise GputuiError(f"{target} is not running" + (f"; these are: {listed}" * bool(found)))
        return named[:1]
    if not found:
        raise GputuiError(
            "no recording of yours is running"
            if must_record
            else "no recorder or monitor of yours is running; start one with `gputui record`"
        )
    return found


def _records_to(one: Running, path: str) -> bool:
    return one.path is not None and os.path.realpath(one.path) == path
