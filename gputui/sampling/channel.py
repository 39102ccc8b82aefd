"""The socket through which the user's other programs reach a sampler: JSON, a line each."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from gputui.errors import GputuiError, cause
from gputui.sampling.address import is_private, socket_path
from gputui.sampling.messages import Message

Handler = Callable[[Message, object], Awaitable[Message]]
"""Takes a request and a token for the connection that it came on."""


class Channel:
    def __init__(self, sampler_id: str, handle: Handler, hung_up: Callable[[object], None]):
        self._path = Path(socket_path(sampler_id))
        self._handle, self._hung_up = handle, hung_up
        self._server: asyncio.Server | None = None

    async def listen(self) -> None:
        """Also brings back a socket that a cleaner of temporary files has removed."""
        if self._server and self._path.exists():
            return
        folder = self._path.parent
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if not is_private(str(folder)):
                raise GputuiError(
                    f"`gputui label` and `gputui stop` will not work: others can use {folder}; "
                    "remove it, or set GPUTUI_RUNTIME_DIR"
                )
            # Under its final name it must accept at once, or it would be cleared away as stale.
            staging = self._path.with_suffix(".new")
            self._server = await asyncio.start_unix_server(self._serve, staging)
            staging.chmod(0o600)
            staging.replace(self._path)
        except OSError as error:
            problem = f"cannot listen in {folder}: {cause(error)}; set GPUTUI_RUNTIME_DIR"
            raise GputuiError(
                f"`gputui label` and `gputui stop` will not work: {problem}"
            ) from error

    def close(self) -> None:
        if self._server:
            with suppress(OSError):
                self._path.unlink()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while line := await reader.readline():
                request = json.loads(line)
                answer = await self._handle(request, writer)
                if request.get("answer"):
                    writer.write(json.dumps(answer).encode() + b"\n")
                await asyncio.sleep(0)  # A flood of labels must not keep a tick waiting.
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            pass  # Whoever sent that is no gputui, or has gone.
        finally:
            self._hung_up(writer)
            writer.close()
