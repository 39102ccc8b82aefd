"""Chooses among the hosts of a recording."""

from collections.abc import Mapping, Sequence

import numpy as np

from gputui.errors import GputuiError
from gputui.model.blocks import DenseBlock
from gputui.model.samples import Layout
from gputui.model.timeline import Timeline
from gputui.text import some_of

Hosts = Mapping[str, Timeline]


def picked(hosts: Hosts, names: Sequence[str]) -> dict[str, Timeline]:
    """All of them, if none is named."""
    for name in names:
        if name not in hosts:
            raise GputuiError(f"there is no host {name!r}; the recording has {some_of(hosts)}")
    return {name: hosts[name] for name in names or hosts}


def common_timeline(hosts: Hosts) -> Timeline:
    """The labels, and the times at which any host was sampled: what a range is chosen on."""
    first, *others = hosts.values()
    if not others:
        return first
    common = Timeline()
    if len(times := np.unique(np.concatenate([one.times for one in hosts.values()]))):
        common.add(DenseBlock(Layout(()), 1.0, times, np.empty((0, len(times)), np.float32)))
    common.labels, common.origin = first.labels, first.origin
    return common
