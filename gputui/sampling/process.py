"""The sampler process: orders come as JSON lines on stdin, and GPD frames leave on stdout."""

import gc
import json
import os
import sys
from typing import TYPE_CHECKING

from gputui import debug
from gputui.control.protocol import Options
from gputui.native.processes import never_wait_for_stderr
from gputui.sampling.opening import Opening
from gputui.sources.files import move_psutil
from gputui.sources.secrets import masked_text

if TYPE_CHECKING:
    from gputui.sampling.service import MakeSampler

_HEAD_START_S = 0.25


def main(make_sampler: "MakeSampler | None" = None) -> None:
    """Without `make_sampler`, this machine is sampled."""
    # Nobody reads stderr until this process has ended, so writing to it must never block.
    never_wait_for_stderr()
    status = 1
    try:
        debug.start("sampler", masked_text)
        move_psutil()
        start = json.loads(sys.stdin.buffer.readline())
        options = Options(**start["options"])
        make_sampler = make_sampler or _open_this_machine(start["id"], options)
        from gputui.sampling.serving import serve

        gc.freeze()
        gc.enable()
        serve(start, options, make_sampler)
        status = 0
    except Exception as error:
        debug.log("the sampler failed", traceback=True)
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(status)  # An ordinary exit would wait for threads that are stuck in the driver.


def _open_this_machine(sampler_id: str, options: Options) -> "MakeSampler":
    opening = Opening.of_this_machine(sampler_id, options)
    opening.wait(_HEAD_START_S)
    from gputui.sampling.sampler import Sampler

    return lambda _options, clock, emit, _notify: Sampler(opening, clock, emit)
