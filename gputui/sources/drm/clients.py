"""The processes that use one card, by the kernel's fdinfo and by ROCm's list."""

import re
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from gputui.model.processes import BOTH, COMPUTE, GRAPHICS, Usage
from gputui.sources.drm.scanner import FdScanner
from gputui.sources.drm.sensors import MIB, SHORTEST_SPAN_S
from gputui.sources.files import procfs, read_number, read_text, sysfs
from gputui.sources.pci import bus_id
from gputui.sources.processes import ProcessDirectory

_AMOUNT = re.compile(r"(\d{1,20})\s*(KiB|MiB|ns)?")
_SIZES = {"KiB": 2**10, "MiB": 2**20}
# They describe the same buffers, so only the best that a region has counts.
_MEMORY_KEYS = "drm-total-", "drm-memory-", "drm-resident-"
_SEAT_MANAGERS = "systemd", "elogind", "seatd"
"""They open the GPU for a compositor, and keep a copy of the handle."""
_ON_THE_CARD = "vram", "local", "stolen-local"
_ENGINES = {
    "gpu_util_pct": ("gfx", "compute", "render", "rcs", "ccs"),
    "enc_util_pct": ("enc", "enc_1"),
    "dec_util_pct": ("dec", "jpeg", "video", "vcs"),
}


class Engine(NamedTuple):
    busy: int
    """Nanoseconds, or cycles where there is a `clock`."""
    clock: int | None
    """Cycles that have passed, busy or not."""
    capacity: int


class Client(NamedTuple):
    """What the kernel says about one open handle to a GPU."""

    driver: str
    bus_id: str | None
    id: str | None
    """The same for all handles that were duplicated, inherited or passed on."""
    engines: Mapping[str, Engine]
    memory: Mapping[str, int]
    """Bytes by region."""


def parse_fdinfo(text: str) -> Client | None:
    pairs = (line.partition(":")[::2] for line in text.splitlines() if line.startswith("drm-"))
    fields = {key: value.strip() for key, value in pairs}
    if "drm-driver" not in fields:
        return None
    amounts = {
        key: int(found[1]) * _SIZES.get(found[2], 1)
        for key, value in fields.items()
        if (found := _AMOUNT.fullmatch(value))
    }

    def take(prefix: str) -> dict[str, int]:
        keys = [key for key in amounts if key.startswith(prefix)]
        return {key.removeprefix(prefix): amounts.pop(key) for key in keys}

    # The longer prefixes go first.
    capacities, clocks = take("drm-engine-capacity-"), take("drm-total-cycles-")
    cycles = {name: count for name, count in take("drm-cycles-").items() if name in clocks}
    engines = {
        name: Engine(busy, clocks[name] if name in cycles else None, capacities.get(name) or 1)
        for name, busy in (take("drm-engine-") | cycles).items()
    }
    memory = {region: size for key in _MEMORY_KEYS for region, size in take(key).items()}
    return Client(
        fields["drm-driver"], fields.get("drm-pdev"), fields.get("drm-client-id"), engines, memory
    )


class _Kfd:
    """ROCm's processes. The kernel lists those of every user, with memory but no load."""

    def __init__(self, card_bus_id: str) -> None:
        self._root = sysfs() / "class/kfd/kfd"
        self._ids: list[str] = []
        """A partitioned GPU has several."""
        for node in self._root.glob("topology/nodes/*"):
            lines = read_text(node / "properties").splitlines()
            properties = dict(line.partition(" ")[::2] for line in lines)
            domain, location = properties.get("domain", "0"), properties.get("location_id", "")
            gpu_id = read_number(node / "gpu_id")
            if gpu_id and domain.isdecimal() and location.isdecimal():
                # The last three bits may number a partition in place of a PCI function.
                found = bus_id(int(domain), *divmod(int(location) >> 3, 32), 0)
                if found and found[:-1] == card_bus_id[:-1]:
                    self._ids.append(str(gpu_id))

    def read(self) -> dict[int, int]:
        """Bytes by PID. ROCm opens every GPU, so only memory or a queue counts as use."""
        found = {}
        for folder in self._root.glob("proc/[0-9]*") if self._ids else ():
            size = sum(read_number(folder / f"vram_{gpu_id}") or 0 for gpu_id in self._ids)
            queues = map(read_text, folder.glob("queues/*/gpuid"))
            with suppress(OSError, ValueError):  # It may end meanwhile.
                if size or any(it in self._ids for it in queues):
                    found[int(folder.name)] = size
        return found


class CardId(NamedTuple):
    bus_id: str
    driver: str
    foreign_nodes: Collection[str]
    """Those of other cards, which are not asked about, since that can wake them."""


class ClientReading(NamedTuple):
    usages: list[Usage]
    totals: dict[str, float]
    """By metric id, over the processes that this user may see."""
    has_rocm: bool


class Clients:
    def __init__(
        self, card: CardId, scanner: FdScanner, directory: ProcessDirectory, *, integrated: bool
    ) -> None:
        self._card, self._scanner, self._directory = card, scanner, directory
        self._integrated = integrated
        self._kfd = _Kfd(card.bus_id)
        self._before: dict[str, Mapping[str, Engine]] = {}
        self._read_at = 0.0

    def read(self) -> ClientReading:
        clients, rocm = self._find_clients(), self._kfd.read()
        loads = self._engine_loads({name: client for name, (_, client) in clients.items()})
        sizes: dict[int, int] = {}
        busy: dict[int, Counter[str]] = {}
        users = set(rocm)
        used: dict[int, set[str]] = {}
        for name, (pid, client) in clients.items():
            used.setdefault(pid, set()).update(k for k, it in client.engines.items() if it.busy)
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
                    self._card.bus_id,
                    round(sizes[pid] / MIB) if pid in sizes else None,
                    # ROCm's queues bypass the kernel's accounts, so there 0 says nothing.
                    None if load is None or (pid in rocm and load < 1) else round(load),
                    COMPUTE if pid in rocm else _kind(used.get(pid, ())),
                    enc_util_pct=_engine_load(busy.get(pid), "enc_util_pct"),
                    dec_util_pct=_engine_load(busy.get(pid), "dec_util_pct"),
                )
            )
        return ClientReading(usages, _totals(sizes.values(), busy.values()), bool(rocm))

    def _find_clients(self) -> dict[str, tuple[int, Client]]:
        """Each once, with the process that it is put down to."""
        found: dict[str, tuple[int, Client]] = {}
        bus_id, driver, foreign_nodes = self._card
        root = procfs()
        for pid, handles in sorted(self._scanner.find().items()):
            for descriptor in (it for it, node in handles.items() if node not in foreign_nodes):
                client = parse_fdinfo(read_text(root / f"{pid}/fdinfo/{descriptor}"))
                if client and (client.driver, client.bus_id) == (driver, bus_id):
                    name = client.id or f"{pid}/{descriptor}"
                    if name not in found or _is_seat_manager(found[name][0]):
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


def _kind(engines: Collection[str]) -> str | None:
    """By the engines that it has ever used."""
    draws = any(name in engines for name in ("gfx", "render", "rcs"))
    computes = any(name in engines for name in ("compute", "ccs"))
    return BOTH if draws and computes else GRAPHICS if draws else COMPUTE if computes else None


def _engine_load(busy: Mapping[str, float] | None, metric: str) -> int | None:
    return None if busy is None else round(_highest(busy.get(it, 0) for it in _ENGINES[metric]))


def _highest(loads: Iterable[float]) -> float:
    return min(100, max(loads, default=0))


def _is_seat_manager(pid: int) -> bool:
    return read_text(procfs() / f"{pid}/comm").startswith(_SEAT_MANAGERS)
