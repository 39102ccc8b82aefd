"""What `--prometheus URL` means to `report`, `export` and `status`."""

import json
from collections.abc import Sequence
from typing import Any

import click

from gputui.cli.output import say
from gputui.errors import GputuiError
from gputui.model.catalogue import BUILT_IN
from gputui.model.recording import Recording
from gputui.model.system import System
from gputui.model.throttle import throttled_by
from gputui.prometheus.fleet import Fleet, FleetGpu, parse_range
from gputui.reports.status import shown
from gputui.text import aligned, some_of
from gputui.units import MISSING

_COLUMNS = {
    "Util": ("gpu_util_pct", ""),
    "SM": ("sm_active_pct", ""),
    "Memory": ("mem_used_mib", "mem_total_mib"),
    "Power": ("power_w", "power_limit_w"),
    "Temp": ("temp_c", ""),
}


def read_prometheus(
    url: str, hosts: Sequence[str], start: str | None, end: str | None
) -> Recording:
    span, fleet = parse_range(start, end), Fleet(url)
    if not hosts and len(hosts := fleet.hosts(span)) != 1:
        known = f"it has {some_of(hosts)}" if hosts else "it has none at that time"
        raise GputuiError(f"name a host of {fleet.url} with --host; {known}")
    found = {host: fleet.timeline(host, span) for host in hosts}
    for host, timeline in found.items():
        for warning in timeline.warnings:
            say(f"gputui: warning: {host}: {warning}")
    return Recording(found, hosts[0])


def print_fleet(
    url: str, hosts: Sequence[str], gpus: Sequence[int] | None, *, as_json: bool
) -> None:
    found = Fleet(url).overview()
    known = list(dict.fromkeys(one.host for one in found))
    if unknown := [host for host in hosts if host not in known]:
        raise GputuiError(f"Prometheus has no GPUs of {unknown[0]!r}; it has {some_of(known)}")
    found = [one for one in found if not hosts or one.host in hosts]
    System(gpus=tuple(one.gpu for one in found)).require_gpus(gpus or ())
    found = [one for one in found if not gpus or one.gpu.index in gpus]
    for one in found:
        for warning in one.warnings:
            say(f"gputui: warning: {one.host}: GPU {one.gpu.tag}: {warning}")
    if as_json:
        click.echo(json.dumps({"gpus": list(map(_document, found))}, indent=2))
    else:
        heading = ["Host", "GPU", "Name", *_COLUMNS, "Verdict", "Notes"]
        click.echo("\n".join(aligned([heading, *map(_row, found)], right=range(3, 8))))


def _row(one: FleetGpu) -> list[str]:
    readings = (shown(one.values, metric, limit) for metric, limit in _COLUMNS.values())
    notes = ", ".join(filter(None, (one.trouble, *throttled_by(one.values, one.gpu))))
    return [one.host, one.gpu.tag, one.gpu.short_name, *readings, one.verdict or MISSING, notes]


def _document(one: FleetGpu) -> dict[str, Any]:
    return {
        "host": one.host,
        "index": one.gpu.index,
        "instance": one.gpu.instance,
        "name": one.gpu.name,
        "uuid": one.gpu.uuid,
        "metrics": {metric: one.values.get(metric) for metric in BUILT_IN.gpu},
        "verdict": one.verdict,
        "trouble": one.trouble,
        "xid": one.xid,
        "failing": one.is_failing,
    }
