"""A moment's look at other hosts."""

import queue
import time
from collections.abc import Sequence
from typing import NamedTuple

from gputui.cli.machine_look import LOOK_S, has_heard_from_all
from gputui.cli.options import for_ssh
from gputui.cli.timelines import keep_gpus
from gputui.control.protocol import Link, Options
from gputui.errors import GputuiError
from gputui.gpd.decoder import Decoder
from gputui.model.timeline import Timeline
from gputui.sampling.client import SamplerProcess, Update

_STRAGGLERS_S = 10.0
"""How long the other hosts have, once one has answered."""


class Look(NamedTuple):
    hosts: dict[str, Timeline]
    problems: dict[str, str]
    """Of the hosts that gave no sample."""


def look_at_hosts(names: Sequence[str], gpus: Sequence[int] | None, gpm: bool | None) -> Look:
    names = for_ssh(names)
    updates: queue.SimpleQueue[Update] = queue.SimpleQueue()
    sampler = SamplerProcess(Options(LOOK_S, gpus, gpm is not False, hosts=names), updates.put)
    decoder = Decoder()
    links = dict.fromkeys(names, Link("connecting"))
    awaited, deadline = set(names), None
    try:
        while awaited and (deadline is None or time.monotonic() < deadline):
            if (update := updates.get()).ended:
                raise GputuiError(update.error or "the sampler was stopped")
            decoder.feed(update.frames)
            decoder.settle()
            links |= update.links
            heard = {name for name, one in decoder.hosts.items() if has_heard_from_all(one)}
            awaited -= heard | {name for name, link in links.items() if link.problem}
            if heard and deadline is None:
                deadline = time.monotonic() + _STRAGGLERS_S
    finally:
        sampler.close()
    hosts = decoder.hosts
    problems = {
        name: links[name].problem or f"it is slow to answer; try `ssh {name}`, or ask it alone"
        for name, timeline in hosts.items()
        if not len(timeline)
    }
    if len(problems) < len(hosts):
        keep_gpus(hosts.values(), gpus)
    return Look(hosts, problems)
