"""Exports the hosts of a recording together."""

from collections.abc import Iterator, Sequence

from gputui.errors import GputuiError
from gputui.formats.chrome_trace import encode_hosts_trace
from gputui.formats.csv_export import encode_hosts_csv
from gputui.formats.gpd_export import encode_hosts_gpd
from gputui.formats.host_choice import Hosts, common_timeline
from gputui.formats.saving import ENCODERS, format_with
from gputui.model.timeline import Span
from gputui.text import some_of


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
