"""The processes that use one card, and what they add up to."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from gputui.model.processes import Usage
from gputui.sources.drm.counters import SHORTEST_SPAN_S
from gputui.sources.drm.fdinfo import Client, Engine, parse_fdinfo
from gputui.sources.drm.holders import Holders
from gputui.sources.drm.kfd import Kfd
from gputui.sources.drm.sensors import MIB
from gputui.sources.processes import ProcessDirectory
from gputui.sources.roots import procfs, read_text

_KEEPERS = "systemd", "elogind", "seatd"
"""They open the GPU for a compositor, and keep a copy of the handle."""
_ON_THE_CARD = "vram", "local", "stolen-local"
_ENGINES = {
    "gpu_util_pct": ("gfx", "compute", "render", "rcs", "ccs"),
    "enc_util_pct": ("enc", "enc_1"),
    "dec_util_pct": ("dec", "jpeg", "video", "vcs"),
}


class Place(NamedTuple):
    """Which card."""

    bus_id: str
    driver: str
    foreign_nodes: Collection[str]
    """Those of other cards, which are not asked about, since that can wake them."""


class Census(NamedTuple):
    usages: list[Usage]
    totals: dict[str, float]
    """By metric id, over the processes that this user may see."""
    has_rocm: bool


class Clients:
    def __init__(
        self, place: Place, holders: Holders, directory: ProcessDirectory, *, integrated: bool
    ) -> None:
        self._place, self._holders, self._directory = place, holders, directory
        self._integrated = integrated
        self._kfd = Kfd(place.bus_id)
        self._before: dict[str, Mapping[str, Engine]] = {}
        self._read_at = 0.0

    def read(self) -> Census:
        clients, rocm = self._find_clients(), self._kfd.read()
        loads = self._engine_loads({name: client for name, (_, client) in clients.items()})
        sizes: dict[int, int] = {}
        busy: dict[int, Counter[str]] = {}
        users = set(rocm)
        for name, (pid, client) in clients.items():
            if client.memory:
                sizes[pid] = sizes.get(pid, 0) + self._size(client)
            if name in loads:
                busy.setdefault(pid, Counter()).update(loads[name])
            # Programs open every GPU to see what it is.
            if sizes.get(pid, 0) >= MIB or any(engine.busy for engine in client.engines.values()):
                users.add(pid)
        for pid, size in rocm.items():
            sizes[pid] = max(size, sizes.get(pid, 0))  # Both count the same buffers.
        usages = []
        for pid in sorted(users):
            load = _highest(busy[pid].values()) if pid in busy else None
            usages.append(
                Usage(
                    self._directory.identify(pid),
                    self._place.bus_id,
                    round(sizes[pid] / MIB) if pid in sizes else None,
                    # ROCm's queues bypass the kernel's accounts, so there 0 says nothing.
                    None if load is None or (pid in rocm and load < 1) else round(load),
                )
            )
        return Census(usages, _totals(sizes.values(), busy.values()), bool(rocm))

    def _find_clients(self) -> dict[str, tuple[int, Client]]:
        """Each once, with the process that it is put down to."""
        found: dict[str, tuple[int, Client]] = {}
        bus_id, driver, foreign_nodes = self._place
        root = procfs()
        for pid, handles in sorted(self._holders.find().items()):
            for descriptor in (it for it, node in handles.items() if node not in foreign_nodes):
                client = parse_fdinfo(read_text(root / f"{pid}/fdinfo/{descriptor}"))
                if client and (client.driver, client.bus_id) == (driver, bus_id):
                    name = client.id or f"{pid}/{descriptor}"
                    if name not in found or _is_keeper(found[name][0]):
                        found[name] = pid, client
        return found

    def _engine_loads(self, clients: Mapping[str, Client]) -> dict[str, dict[str, float]]:
        """Percent by client and engine. A client has none until it is seen a second time."""
        now = time.monotonic()
        span_s = now - self._read_at
        if span_s < SHORTEST_SPAN_S:
            return {}
        before, self._before, self._read_at = self._before, {}, now
        loads = {}
        for name, client in clients.items():
            earlier = before.get(name, {})
            # A counter may step back for a while, and the highest value holds until it catches up.
            self._before[name] = engines = dict(earlier) | {
                id_: it._replace(busy=max(it.busy, earlier[id_].busy)) if id_ in earlier else it
                for id_, it in client.engines.items()
            }
            if name in before:
                shares = {id_: _share(earlier.get(id_), it, span_s) for id_, it in engines.items()}
                known = {id_: share for id_, share in shares.items() if share is not None}
                if known or not shares:
                    loads[name] = known
        return loads

    def _size(self, client: Client) -> int:
        return sum(
            size
            for region, size in client.memory.items()
            if region.startswith(_ON_THE_CARD) or (self._integrated and region != "cpu")
        )


def _share(before: Engine | None, now: Engine, span_s: float) -> float | None:
    if now.clock is None:
        passed = span_s * 1e9
    elif before and before.clock is not None and now.clock > before.clock:
        passed = now.clock - before.clock
    else:
        return None
    # amdgpu leaves an engine out until it has been used.
    return 100 * (now.busy - (before.busy if before else 0)) / passed / now.capacity


def _totals(sizes: Collection[int], busy: Collection[Mapping[str, float]]) -> dict[str, float]:
    totals = {"mem_used_mib": sum(sizes) / MIB} if sizes else {}
    for metric, engines in _ENGINES.items() if busy else ():
        totals[metric] = _highest(sum(it.get(engine, 0) for it in busy) for engine in engines)
    return totals


def _highest(loads: Iterable[float]) -> float:
    return min(100, max(loads, default=0))


def _is_keeper(pid: int) -> bool:
    return read_text(procfs() / f"{pid}/comm").startswith(_KEEPERS)
