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
    reached: list[str] = []
    with suppress(Exception):
        if targets := enclosing_ids() or running_ids():
            id_, pid = new_label_id(), os.getpid()
            text = str(name).strip()[:MAX_LABEL_LENGTH] or "unnamed"
            begin = {"do": "begin", "id": id_, "name": text, "at": time.monotonic()}
            reached = _links.send(_links.with_room(targets), begin)
    try:
        yield
    finally:
        # A child that was forked inside the block leaves it too, but the label is its parent's.
        if reached and pid == os.getpid():
            with suppress(Exception):
                _links.send(reached, {"do": "end", "id": id_, "at": time.monotonic()})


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

    def with_room(self, targets: list[str]) -> list[str]:
        """A sampler that is far behind misses whole labels, never just their ends."""
        links = ((target, self._open.get(target)) for target in targets)
        return [target for target, link in links if not link or len(link[1]) < _BACKLOG_BYTES]

    def send(self, targets: list[str], request: dict[str, object]) -> list[str]:
        """Returns the targets that were reached."""
        line = json.dumps(request).encode() + b"\n"
        with self._lock:
            return [target for target in targets if self._send(target, line)]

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
        if link := self._open.get(target):
            link[1].extend(line)
            if self._push(target):
                return True
        # A new connection also reaches a sampler that was started again after a crash.
        if (connection := connect(target, 0)) is None:
            return False
        self._close_ended()
        self._open[target] = connection, bytearray(line)
        return self._push(target)

    def _close_ended(self) -> None:
        """Samplers never write to these connections, so one that can be read has ended."""
        for target, (connection, _) in list(self._open.items()):
            with suppress(BlockingIOError):
                with suppress(ConnectionError):
                    connection.recv(1)
                self._open.pop(target)[0].close()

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
