"""Chooses among the hosts of a recording, and exports them together."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from gputui.errors import GputuiError
from gputui.formats.chrome_trace import encode_hosts_trace
from gputui.formats.csv_export import encode_hosts_csv
from gputui.formats.gpd_export import encode_hosts_gpd
from gputui.formats.saving import ENCODERS, format_with
from gputui.model.blocks import DenseBlock
from gputui.model.samples import Layout
from gputui.model.timeline import Span, Timeline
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


def encode_hosts(kind: str, hosts: Hosts, spans: Sequence[Span]) -> Iterator[bytes]:
    """One host after another. A single one is written as any timeline is."""
    kind = format_with(kind, hosts.values())
    if len(hosts) > 1 and kind == "kernels":
        raise GputuiError(
            f"kernels are written a host at a time; choose with --host from {some_of(hosts)}"
        )
    if len(hosts) == 1 or kind == "jsonl":
        return (data for one in hosts.values() for data in ENCODERS[kind](one, spans))
    if kind == "csv":
        return encode_hosts_csv(hosts, spans)
    encode = encode_hosts_gpd if kind == "gpd" else encode_hosts_trace
    return encode(list(hosts.values()), common_timeline(hosts), spans)
