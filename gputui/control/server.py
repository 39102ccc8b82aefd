"""The socket through which the user's other programs reach a sampler: JSON, a line each."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from gputui.control.client import make_runtime_folder, socket_path
from gputui.control.requests import Message, as_line
from gputui.errors import GputuiError, cause
from gputui.native import sockets

Handler = Callable[[Message, object], Awaitable[Message]]
"""Takes a request and a token for the connection that it came on."""
_UNREACHABLE = "`gputui label` and `gputui stop` will not work"
_CATCH_UP_TIMEOUT_S = 5.0
_READ_BYTES, _LONGEST_LINE = 1 << 14, 1 << 16
_parse = json.JSONDecoder().raw_decode
_QUIET_TURNS = 16
"""More turns of the event loop than a request needs to get from a new connection to a handler."""


class ControlServer:
    def __init__(self, sampler_id: str, handle: Handler, hung_up: Callable[[object], None]):
        self._path = Path(socket_path(sampler_id))
        self._handle, self._hung_up = handle, hung_up
        self._stop_listening: Callable[[], None] | None = None
        self._reads = 0

    async def listen(self) -> None:
        """Also brings back a socket that a cleaner of temporary files has removed."""
        if self._stop_listening and self._path.exists():
            return
        try:
            folder = make_runtime_folder()
        except GputuiError as error:
            raise GputuiError(f"{_UNREACHABLE}: {error}") from error
        try:
            # Under its final name it must accept at once, or it would be cleared away as stale.
            staging = self._path.with_suffix(".new")
            if stop := self._stop_listening:
                self._stop_listening = None
                stop()
            self._stop_listening = await sockets.listen(str(staging), self._serve)
            staging.replace(self._path)
        except OSError as error:
            problem = f"cannot listen in {folder}: {cause(error)}; set GPUTUI_RUNTIME_DIR"
            raise GputuiError(f"{_UNREACHABLE}: {problem}") from error

    async def catch_up(self) -> None:
        """Handle what has been sent already, such as the last labels of a job that has ended."""
        deadline = time.monotonic() + _CATCH_UP_TIMEOUT_S
        handled = None
        while handled != self._reads and time.monotonic() < deadline:
            handled = self._reads
            for _ in range(_QUIET_TURNS):
                await asyncio.sleep(0)

    def close(self) -> None:
        if self._stop_listening:
            with suppress(OSError):
                self._path.unlink()
            self._stop_listening()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            rest = b""
            while data := await reader.read(_READ_BYTES):
                self._reads += 1
                *lines, rest = (rest + data).split(b"\n")
                for line in lines:
                    request, _ = _parse(line.decode())
                    if not isinstance(request, dict):
                        raise ValueError(request)
                    answer = await self._handle(request, writer)
                    if request.get("answer"):
                        writer.write(as_line(answer))
                if len(rest) > _LONGEST_LINE:
                    raise ValueError(len(rest))
                await asyncio.sleep(0)  # A flood of labels must not keep a tick waiting.
        except (ValueError, RecursionError):
            writer.write(as_line({"error": "a request is a JSON object on one short line"}))
        except OSError:
            pass  # The sender has gone.
        finally:
            self._hung_up(writer)
            writer.close()
