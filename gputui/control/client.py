"""Finds the user's running samplers, and talks to them. Kept light, for `gputui.label`."""

import json
import os
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from os.path import realpath
from typing import TYPE_CHECKING, NamedTuple

from gputui.control import requests
from gputui.control.requests import Message, Request
from gputui.errors import GputuiError, cause
from gputui.native import sockets
from gputui.native.sockets import default_folder, private_since
from gputui.startup.exceptions import rank_in

if TYPE_CHECKING:
    from gputui.model.annotations import Label, LabelRemoval

RECORDER_VARIABLE = "GPUTUI_RECORDER"
"""In a wrapped command, the ids of the recordings around it, innermost first."""
SETTLED_S = 2.0
"""File times are coarse, so a folder that changed more recently than this may change unseen."""
_TIMEOUT_S, _STOP_TIMEOUT_S = 2.0, 60.0


def runtime_folder() -> str:
    return os.environ.get("GPUTUI_RUNTIME_DIR") or default_folder()


def make_runtime_folder() -> str:
    try:
        os.makedirs(folder := runtime_folder(), 0o700, exist_ok=True)  # noqa: PTH103
    except OSError as error:
        problem = f"cannot create {folder}: {cause(error)}"
        raise GputuiError(f"{problem}; set GPUTUI_RUNTIME_DIR") from error
    if not is_private(folder):
        raise GputuiError(f"others can use {folder}; remove it, or set GPUTUI_RUNTIME_DIR")
    return folder


def socket_path(sampler_id: str) -> str:
    return f"{runtime_folder()}/{sampler_id}.sock"


def is_private(folder: str) -> bool:
    return _changed_at(folder) is not None


def running_ids() -> list[str]:
    """It may include samplers that were killed and left their socket behind."""
    if (changed_at := _changed_at(folder := runtime_folder())) is None:
        return []
    if time.time() - changed_at < SETTLED_S:
        return _listed.__wrapped__(folder, changed_at)
    return _listed(folder, changed_at)


def enclosing_ids() -> list[str]:
    return os.environ.get(RECORDER_VARIABLE, "").replace(",", " ").split()


def _changed_at(folder: str) -> float | None:
    """None unless it is a folder that only this user can enter."""
    try:
        return private_since(os.lstat(folder))
    except OSError:
        return None


@lru_cache(maxsize=1)
def _listed(folder: str, changed_at: float) -> list[str]:
    names = os.listdir(folder)  # noqa: PTH208 (pathlib would double what a label costs)
    return sorted(name[: -len(".sock")] for name in names if name.endswith(".sock"))


class Running(NamedTuple):
    id: str
    role: str | None
    path: str | None
    """What it records to, if it does."""

    def __str__(self) -> str:
        return f"{self.id} ({self.path or self.role})"


def connect(sampler_id: str, timeout: float) -> socket.socket | None:
    """None if it does not run. A socket left by a killed sampler is removed."""
    if not is_private(runtime_folder()):
        return None
    try:
        return sockets.connect(socket_path(sampler_id), timeout)
    except OSError as error:
        if isinstance(error, ConnectionRefusedError):
            with suppress(OSError):
                os.unlink(socket_path(sampler_id))  # noqa: PTH108 (keeps `gputui.label` light)
        return None


def ask(sampler_id: str, message: Message, timeout: float = _TIMEOUT_S) -> Message:
    if (connection := connect(sampler_id, timeout)) is None:
        raise GputuiError(f"gputui {sampler_id} is no longer running")
    try:
        with connection, connection.makefile("rb") as lines:
            connection.sendall(requests.as_line({**message, "answer": True}))
            answer: Message = json.loads(lines.readline())
    except (OSError, ValueError) as error:
        raise GputuiError(f"gputui {sampler_id} does not answer") from error
    if answer.get("error"):
        raise GputuiError(answer["error"])
    return answer


def send(sampler_id: str, request: Request, timeout: float = _TIMEOUT_S) -> Message:
    """Returns once it has been carried out."""
    return ask(sampler_id, requests.encode(request), timeout)


def stop_recording(sampler_id: str) -> requests.Stopped:
    return requests.build(requests.Stopped, send(sampler_id, requests.Stop(), _STOP_TIMEOUT_S))


def put_label(sampler_id: str, change: "Label | LabelRemoval") -> None:
    from gputui.gpd.frames.descriptions import label_fields

    send(sampler_id, requests.PutLabel(label_fields(change)))


def running(among: Iterable[str] | None = None) -> list[Running]:
    found = []
    for sampler_id in running_ids() if among is None else among:
        with suppress(GputuiError):
            role, path = requests.build(requests.Description, send(sampler_id, requests.Describe()))
            # A recorder with no file has stopped, and is on its way out.
            if (path or role != "recorder") and role != "relay":
                found.append(Running(sampler_id, role, path))
    return found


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
    if must_record and target is None:  # `gputui history off` ends that.
        found = [one for one in found if one.role != "history"]
    listed = ", ".join(map(str, found))
    if target is not None:
        path = realpath(target)
        named = [it for it in found if target == it.id or (it.path and realpath(it.path) == path)]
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


def send_label(
    text: str | None,
    warn: Callable[[str], None],
    *,
    mark: bool,
    end: bool,
    target: str | None = None,
    ask: Callable[[], str] | None = None,
) -> None:
    """To the recordings around this command, or else to all. That fails only if none takes it.

    `ask` gives a phase's text, once it is known that something will take it.
    """
    at, rank = time.monotonic(), rank_in(os.environ)
    around = enclosing_ids() if target is None else []
    found = [Running(id_, None, None) for id_ in around if not ask]
    found = found or candidates(target, must_record=False)
    if ask:
        found = running(around) or found
        if not (text := ask()):
            return
    # The sampler refuses a long name with a reason, but a huge request with none.
    name = "mark" if text is None else text[:4000]
    kind = requests.Mark if mark else requests.BeginPhase
    request = requests.EndPhase(at, rank) if end else kind(os.urandom(6).hex(), name, at, rank)
    if ask and isinstance(request, requests.BeginPhase):
        request = request._replace(typing_s=time.monotonic() - at)
    failures = {}
    for one in found:
        try:
            send(one.id, request)
        except GputuiError as error:
            failures[one] = error
    if len(failures) == len(found) and not around:  # Under `set -e`, that would end the job.
        raise failures[found[0]]
    for one, failure in failures.items():
        if around:
            warn(f"gputui: the label was not recorded: {failure}")
        elif not end:  # One that started later has no phase to end.
            warn(f"gputui: the label did not reach {one}: {failure}")
