"""One run of `ssh`, from the login to its end, and the offset of the remote clock."""

import asyncio
import os
import re
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from subprocess import PIPE
from typing import NoReturn

from gputui import debug
from gputui.control.protocol import Options
from gputui.errors import GputuiError, cause
from gputui.hosts.smi_stream import SmiStream
from gputui.hosts.ssh import (
    FIRST_PINGS,
    Refused,
    SamplerEnded,
    login_failure,
    quoted,
    remote_script,
    ssh_command,
    unattended,
)
from gputui.hosts.streams import GpdStream, Report, Stream
from gputui.model.system import ClockOffset
from gputui.native.processes import kill_group
from gputui.sampling.clock import Clock

_LOGIN_TIMEOUT_S = 40.0
_PING_EVERY_S = 5.0
_PING_TIMEOUT_S = 15.0
_QUIET_S = 0.5
_EXIT_TIMEOUT_S = 1.0
_READ_BYTES = 1 << 14
_BYTES_PER_S = 1 << 19
_LONGEST_LINE = 1000
_SSH_FAILED = 255
_REMEMBERED = 12
_STEP_S = 0.5
_WORTH_STORING_S = 0.005


class RemoteClock:
    """How far a host's clock is from ours, found as NTP finds it."""

    def __init__(self) -> None:
        self.offset: ClockOffset | None = None
        """Changes only when it is shown to be wrong, or can be known much better."""
        self._recent: deque[ClockOffset] = deque(maxlen=_REMEMBERED)

    def measure(self, asked: float, answer: str, answered: float) -> None:
        """`answer` is seconds since the epoch. Some `date` programs print no fraction."""
        whole, _, fraction = answer.partition(".")
        theirs, error = (float(answer), 0.001) if fraction.isdecimal() else (int(whole) + 0.5, 0.5)
        latest = ClockOffset(
            round(theirs - (asked + answered) / 2, 4), round((answered - asked) / 2 + error, 4)
        )
        known = self.offset
        if known and abs(latest.seconds - known.seconds) > _STEP_S + latest.error + known.error:
            # A running sampler may or may not follow the step. A new one is sure to.
            raise GputuiError("its clock or ours was set, so the offset is measured anew")
        self._recent.append(latest)
        best = min(self._recent, key=lambda offset: offset.error)
        if (
            known is None
            or best.error < known.error / 2
            or abs(best.seconds - known.seconds) > best.error + _WORTH_STORING_S
        ):
            self.offset = best


class Connection:
    def __init__(self, host: str, clock: Clock, on_report: Callable[[Report], None]) -> None:
        self._host, self._clock, self._on_report = host, clock, on_report
        self.remote_clock = RemoteClock()
        self.program: str | None = None
        """What samples on the remote side, once it has said so."""
        self._mark = f"gputui-{os.urandom(6).hex()}"
        self._stream: Stream | None = None
        self._stderr_lines: deque[str] = deque(maxlen=30)
        self._answers: asyncio.Queue[tuple[str, float]] = asyncio.Queue(1)
        self._logged_in = False

    async def run(self, options: Options, *, try_gputui: bool) -> NoReturn:
        """Raises why it has ended."""
        ssh = await self._spawn()
        assert ssh.stdin
        assert ssh.stdout
        assert ssh.stderr
        script = remote_script(
            self._mark,
            options.interval,
            gpm=options.gpm,
            try_gputui=try_gputui,
            stacks=options.stacks,
        )
        ssh.stdin.write(script.encode())
        errors = asyncio.create_task(self._read_errors(ssh.stderr))
        output = asyncio.create_task(self._read_output(ssh.stdout))
        pings = asyncio.create_task(self._ping(ssh.stdin))
        try:
            done, _ = await asyncio.wait((output, pings), return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            pings.cancel()
            output.cancel()
            await _end(ssh, errors)
        raise self._why_ended(ssh.returncode)

    async def _spawn(self) -> asyncio.subprocess.Process:
        try:
            return await asyncio.create_subprocess_exec(
                *ssh_command(self._host), stdin=PIPE, stdout=PIPE, stderr=PIPE, **unattended()
            )
        except FileNotFoundError as error:
            raise Refused("there is no `ssh` on this machine; install OpenSSH's client") from error
        except OSError as error:
            raise GputuiError(f"cannot run ssh: {cause(error)}") from error

    async def _ping(self, stdin: asyncio.StreamWriter) -> None:
        try:
            await asyncio.wait_for(self._answers.get(), _LOGIN_TIMEOUT_S)
            sent = 0
            while True:
                asked = self._clock.now()
                stdin.write(b"\n")
                answer, answered = await asyncio.wait_for(self._answers.get(), _PING_TIMEOUT_S)
                with suppress(ValueError):
                    self.remote_clock.measure(asked, answer, answered)
                if (sent := sent + 1) >= FIRST_PINGS:
                    await asyncio.sleep(_PING_EVERY_S)
        except asyncio.TimeoutError:
            what = "it has stopped answering" if self._logged_in else "the login does not finish"
            raise GputuiError(f"{what}; see whether `ssh {self._host} date` works") from None

    async def _read_errors(self, stderr: asyncio.StreamReader) -> None:
        own_line = re.compile(rf"{self._mark} (ready|[0-9]{{1,10}}\.\S{{0,9}})$")
        rest = ""
        while data := await stderr.read(_READ_BYTES):
            now = self._clock.now()
            *lines, rest = (rest + data.decode(errors="replace")).split("\n")
            rest = rest[-_LONGEST_LINE:]
            for line in filter(None, map(str.strip, lines)):
                if not (own := own_line.search(line)):
                    self._stderr_lines.append(line[:_LONGEST_LINE])
                elif not self._answers.full():
                    self._answers.put_nowait((own[1], now))
                    self._logged_in = True
                    self._stderr_lines.clear()
            await _pace(data)

    async def _read_output(self, stdout: asyncio.StreamReader) -> None:
        stream, data = await self._await_program(stdout)
        self._stream = stream
        while stream:
            try:
                for report in stream.feed(data):
                    self._on_report(report)
                    await asyncio.sleep(0)  # One host's flood must not keep the others waiting.
            except GputuiError as error:
                raise SamplerEnded(f"what its {self.program} sends is unusable: {error}") from error
            await _pace(data)
            try:
                # Only nvidia-smi needs a pause to show that a round is over.
                timeout = _QUIET_S if data and isinstance(stream, SmiStream) else None
                if not (data := await asyncio.wait_for(stdout.read(_READ_BYTES), timeout)):
                    return
            except asyncio.TimeoutError:
                data = b""

    async def _await_program(self, stdout: asyncio.StreamReader) -> tuple[Stream | None, bytes]:
        """Passes over what the profile prints. Also returns the first bytes of the stream."""
        own_line = re.compile(rf"{self._mark} (gputui|nvidia-smi|nothing)\n".encode())
        seen = b""
        while data := await stdout.read(_READ_BYTES):
            seen = seen[-_LONGEST_LINE:] + data
            if found := own_line.search(seen):
                self.program = found[1].decode()
                return GpdStream() if self.program == "gputui" else SmiStream(), seen[found.end() :]
            await _pace(data)
        return None, b""

    def _why_ended(self, status: int | None) -> GputuiError:
        complaints = list(self._stderr_lines)
        debug.log("\n".join([f"ssh {self._host} ended with status {status}", *complaints]))
        if not self._logged_in:
            return login_failure(self._host, complaints)
        if self.program == "nothing":
            return GputuiError("it has neither gputui nor nvidia-smi; install either one there")
        if self.program is None or status is None or not 0 <= status < _SSH_FAILED:
            return GputuiError("the connection was lost; check the host and the network")
        if isinstance(self._stream, SmiStream):
            complaints += self._stream.complaints
        return SamplerEnded(
            f"its {self.program} ended{quoted(complaints)}; see whether {self.program} works there"
        )


async def _pace(data: bytes) -> None:
    """A host that sends too much is read no faster for it."""
    await asyncio.sleep(len(data) / _BYTES_PER_S if len(data) > _LONGEST_LINE else 0)


async def _end(ssh: asyncio.subprocess.Process, errors: "asyncio.Task[None]") -> None:
    """The end of stdin stops the remote side, and then ssh. Its proxies share its process group."""
    exited = asyncio.create_task(ssh.wait())
    try:
        if ssh.stdin:
            ssh.stdin.close()
        await asyncio.wait((exited, errors), timeout=_EXIT_TIMEOUT_S)
    finally:
        errors.cancel()
        if ssh.returncode is None:
            kill_group(ssh.pid)
        # A pipe that was left full would never be closed, and asyncio has no public way to.
        ssh._transport.close()  # type: ignore[attr-defined]
