"""`gputui.label`: cheap enough for a training step, and unable to hurt the program."""

import atexit
import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gputui.model.annotations import MAX_LABEL_LENGTH, new_label_id
from gputui.sampling.address import enclosing_ids, running_ids
from gputui.sampling.remote import connect

_BACKLOG_BYTES = 8 << 20
_RETRY_S = 0.02
_EXIT_PATIENCE_S = 2.0


@contextmanager
def label(name: str) -> Iterator[None]:
    """Label the time spent in a `with` block, or in a decorated function.

    Labels nest. Inside `gputui record -- COMMAND` or `gputui.record`, the label goes to that
    recording; elsewhere to each recorder and monitor that this user runs; with none, nowhere.
    """
    id_, targets = new_label_id(), []
    with suppress(Exception):
        if targets := enclosing_ids() or running_ids():
            text = str(name).strip()[:MAX_LABEL_LENGTH] or "unnamed"
            _links.send(targets, {"do": "begin", "id": id_, "name": text, "at": time.monotonic()})
    try:
        yield
    finally:
        if targets:
            with suppress(Exception):
                _links.send(targets, {"do": "end", "id": id_, "at": time.monotonic()})


def flush_labels() -> None:
    """Wait a moment for labels that were made faster than a sampler could take them."""
    deadline = time.monotonic() + _EXIT_PATIENCE_S
    while _links.push() and time.monotonic() < deadline:
        time.sleep(0.002)


class _Links:
    """A connection to each sampler. Nothing here waits: what cannot be sent yet is kept."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[socket.socket, bytearray]] = {}
        self._lock = threading.RLock()
        self._retrying = False

    def send(self, targets: list[str], request: dict[str, object]) -> None:
        line = json.dumps(request).encode() + b"\n"
        with self._lock:
            for target in targets:
                # A second try reaches a sampler that was started again after a crash.
                if not self._send(target, line):
                    self._send(target, line)

    def push(self) -> bool:
        """Whether anything is still waiting."""
        with self._lock:
            for target in list(self._open):
                self._push(target)
            return any(backlog for _, backlog in self._open.values())

    def forget(self) -> None:
        """A forked child must not write into its parent's connections, nor keep them open."""
        for connection, _ in self._open.values():
            connection.close()
        self._open, self._lock, self._retrying = {}, threading.RLock(), False

    def _send(self, target: str, line: bytes) -> bool:
        if target not in self._open:
            if (connection := connect(target, 0)) is None:
                return True
            self._open[target] = connection, bytearray()
        backlog = self._open[target][1]
        if len(backlog) < _BACKLOG_BYTES:
            backlog += line
        return self._push(target)

    def _push(self, target: str) -> bool:
        connection, backlog = self._open[target]
        try:
            if backlog:
                del backlog[: connection.send(backlog, getattr(socket, "MSG_NOSIGNAL", 0))]
        except BlockingIOError:
            pass
        except OSError:
            self._open.pop(target)[0].close()
            return False
        if backlog and not self._retrying:
            self._retrying = True
            threading.Thread(target=self._retry, name="gputui-labels", daemon=True).start()
        return True

    def _retry(self) -> None:
        while True:
            time.sleep(_RETRY_S)
            with self._lock:
                if not self.push():
                    self._retrying = False
                    return


_links = _Links()
atexit.register(flush_labels)
os.register_at_fork(after_in_child=_links.forget)
