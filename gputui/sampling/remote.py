"""Reaches the user's running samplers from another process."""

import json
import os
import socket
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from gputui.errors import GputuiError
from gputui.native import sockets
from gputui.sampling.address import channel_folder, is_private, running_ids, socket_path

_PATIENCE_S = 2.0


class Running(NamedTuple):
    id: str
    role: str
    path: str | None
    """What it records to, if it does."""

    def __str__(self) -> str:
        return f"{self.id} ({self.path or self.role})"


def connect(sampler_id: str, patience: float) -> socket.socket | None:
    """None if it does not run. A socket left by a killed sampler is removed."""
    if not is_private(channel_folder()):
        return None
    try:
        return sockets.connect(socket_path(sampler_id), patience)
    except OSError as error:
        if isinstance(error, ConnectionRefusedError):
            with suppress(OSError):
                os.unlink(socket_path(sampler_id))  # noqa: PTH108 (keeps `gputui.label` light)
        return None


def ask(sampler_id: str, request: dict[str, Any], patience: float = _PATIENCE_S) -> dict[str, Any]:
    if (connection := connect(sampler_id, patience)) is None:
        raise GputuiError(f"gputui {sampler_id} is no longer running")
    try:
        with connection, connection.makefile("rb") as lines:
            connection.sendall(json.dumps({**request, "answer": True}).encode() + b"\n")
            answer: dict[str, Any] = json.loads(lines.readline())
    except (OSError, ValueError) as error:
        raise GputuiError(f"gputui {sampler_id} does not answer") from error
    if answer.get("error"):
        raise GputuiError(answer["error"])
    return answer


def running(among: Iterable[str] | None = None) -> list[Running]:
    found = []
    for sampler_id in running_ids() if among is None else among:
        with suppress(GputuiError):
            answer = ask(sampler_id, {"do": "describe"})
            # A recorder with no file has stopped, and is on its way out.
            if answer["path"] or answer["role"] != "recorder":
                found.append(Running(sampler_id, answer["role"], answer["path"]))
    return found
