"""The sampler process: orders come as JSON lines on stdin, and GPD frames leave on stdout."""

import asyncio
import json
import os
import signal
import sys
import threading
from collections.abc import Callable

from gputui import debug
from gputui.control.protocol import Finished, Options
from gputui.control.requests import Message
from gputui.native import signals
from gputui.native.processes import never_wait_for_stderr
from gputui.sampling.service import MakeSampler, Service
from gputui.sampling.stream import OutputStream, Pipe
from gputui.sources.files import move_psutil
from gputui.sources.secrets import masked_text

_DRAIN_S = 2.0
_CHECK_OWNER_S = 5.0
# Slurm and systemd signal every process of a job, this one too.
_MEANT_FOR_THE_JOB = signals.known("SIGUSR1", "SIGUSR2", "SIGALRM", "SIGQUIT")


def main(make_sampler: MakeSampler | None = None) -> None:
    # Nobody reads stderr until this process has ended, so writing to it must never block.
    never_wait_for_stderr()
    status = 1
    try:
        debug.start("sampler", masked_text)
        move_psutil()
        asyncio.new_event_loop().run_until_complete(_serve(make_sampler))
        status = 0
    except Exception as error:
        debug.log("the sampler failed", traceback=True)
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(status)  # An ordinary exit would wait for threads that are stuck in the driver.


async def _serve(make_sampler: MakeSampler | None) -> None:
    start = json.loads(sys.stdin.buffer.readline())
    options, pipe = Options(**start["options"]), Pipe(sys.stdout.fileno())
    output = OutputStream(pipe, streaming=options.stream)
    service = Service(start["id"], options, output, start["follows"], make_sampler)
    _route_signals(lambda: service.order(None), wraps_job=options.marks_own)
    _close_without_owner(start["owner"], service)
    arguments = asyncio.get_running_loop(), service.order
    threading.Thread(target=_read_orders, args=arguments, name="orders", daemon=True).start()
    try:
        await service.run(start["orders"])
        output.notify(Finished())
    finally:
        pipe.drain(_DRAIN_S)


def _route_signals(close: Callable[[], None], *, wraps_job: bool) -> None:
    """A job that is told to end may go on for a while, and is recorded until it does end."""
    for number in (*signals.ENDING, *_MEANT_FOR_THE_JOB):
        if number in signals.ENDING and not wraps_job:
            signals.handle_in_loop(asyncio.get_running_loop(), number, close)
        else:
            signal.signal(number, signal.SIG_IGN)
    signals.unblock_all()  # A wrapper of a command blocks them.


def _close_without_owner(owner: int, service: Service) -> None:
    """The end of stdin does not tell, while a forked child of the owner holds the pipe open."""
    if os.getppid() == owner:
        asyncio.get_running_loop().call_later(_CHECK_OWNER_S, _close_without_owner, owner, service)
    else:
        service.order(None)


def _read_orders(loop: asyncio.AbstractEventLoop, order: Callable[[Message | None], None]) -> None:
    try:
        for line in sys.stdin.buffer:
            loop.call_soon_threadsafe(order, json.loads(line))
    finally:
        loop.call_soon_threadsafe(order, None)
