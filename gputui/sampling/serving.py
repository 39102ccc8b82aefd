"""Runs the service on the sampler process's pipes, signals and event loop."""

import asyncio
import json
import os
import signal
import sys
import threading
from collections.abc import Callable

from gputui.control.protocol import Finished, Options
from gputui.control.requests import Message
from gputui.native import signals
from gputui.sampling.service import MakeSampler, Service
from gputui.sampling.stream import OutputStream, Pipe

_DRAIN_S = 2.0
_CHECK_OWNER_S = 5.0
# Slurm and systemd signal every process of a job, this one too.
_MEANT_FOR_THE_JOB = signals.known("SIGUSR1", "SIGUSR2", "SIGALRM", "SIGQUIT")


def serve(start: Message, options: Options, make_sampler: MakeSampler) -> None:
    asyncio.new_event_loop().run_until_complete(_serve(start, options, make_sampler))


async def _serve(start: Message, options: Options, make_sampler: MakeSampler) -> None:
    pipe = Pipe(sys.stdout.fileno())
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
