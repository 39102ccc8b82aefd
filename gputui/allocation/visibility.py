"""How CUDA, ROCm and Level Zero number the GPUs: which they may use, and how to name some."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from gputui.errors import GputuiError
from gputui.model.system import AMD, Gpu
from gputui.sources.files import read_number, read_text, sysfs
from gputui.sources.pci import bus_id, bus_id_in

CUDA, _ORDER, _BY_BUS = "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "PCI_BUS_ID"
_ROCR, _HIP, _LEVEL_ZERO = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"
T = TypeVar("T")


class Allowed(NamedTuple):
    gpus: Sequence[Gpu]
    by: str | None = None
    """What has limited them."""


class Visibility:
    """Of one maker's GPUs. `denied` are those that cannot be opened, which no runtime counts."""

    def __init__(
        self, gpus: Sequence[Gpu], denied: Sequence[Gpu], environment: Mapping[str, str]
    ) -> None:
        self._environment, self._gpus = environment, [it for it in gpus if it not in denied]
        self._cards = [it for it in self._gpus if it.instance is None]
        self._all_cards = [it for it in gpus if it.instance is None]
        if all(it.bus_id for it in self._cards):
            self._cards.sort(key=lambda it: bus_id_in(it.bus_id) or "")
        self._is_nvidia, self._is_amd = gpus[0].is_nvidia, gpus[0].vendor == AMD

    def allowed(self) -> Allowed:
        names = (
            [CUDA] if self._is_nvidia else [_HIP, CUDA, _ROCR] if self._is_amd else [_LEVEL_ZERO]
        )
        name = next((it for it in names if it in self._environment), None)
        if name is None:
            return self._by_slurm()
        value = self._environment[name]
        if self._is_nvidia:
            named = self._by_cuda(value)
        elif self._is_amd:
            agents = [card for card, _ in self._agents()]
            named = agents if name == _ROCR else _listed(value, lambda it: _at(agents, it))
        else:  # After a dot comes a tile. An empty mask hides nothing.
            named = _listed(value, lambda it: _at(self._cards, it.partition(".")[0]))
            named = named if value else self._cards
        return Allowed(self._with_instances(named), f"{name}={value[:100]}")

    def variables(self, chosen: Sequence[Gpu]) -> dict[str, str]:
        """What gives a program just those. Numbers where they are safe: vLLM takes no UUID."""
        if self._is_amd:
            agents = enumerate(self._agents())
            places = ",".join(str(place) for place, (card, _) in agents if card in chosen)
            return {_HIP: places, CUDA: places}
        if self._is_nvidia and not self._numbers_are_cudas:
            return {CUDA: ",".join(it.uuid or str(it.index) for it in chosen), _ORDER: _BY_BUS}
        places = ",".join(str(self._cards.index(it)) for it in chosen)
        if self._is_nvidia:
            return {CUDA: places, _ORDER: _BY_BUS}
        by_card = {"ZE_ENABLE_PCI_ID_DEVICE_ORDER": "1", "ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE"}
        return {_LEVEL_ZERO: places, **by_card}

    def means_the_same(self, chosen: Sequence[Gpu]) -> bool:
        """Whether a program here would take gputui's numbers of them for the same GPUs."""
        if self._is_nvidia:
            return chosen[0].instance is not None or (
                self._numbers_are_cudas and self._order_is_known
            )
        places = self.variables(chosen)[_HIP if self._is_amd else _LEVEL_ZERO]
        return places == ",".join(str(it.index) for it in chosen)

    @property
    def _numbers_are_cudas(self) -> bool:
        """In bus order. MIG has rules of its own, and a lost GPU may or may not be counted."""
        in_order = [it.index for it in self._cards] == [*range(len(self._gpus))]
        return in_order and all(it.uuid for it in self._cards)

    @property
    def _order_is_known(self) -> bool:
        """By default the fastest come first, and only CUDA knows which those are."""
        models = {it.name for it in self._cards if it.uuid}
        return len(models) < 2 or self._environment.get(_ORDER) == _BY_BUS

    def _by_cuda(self, value: str) -> list[Gpu]:
        def find(entry: str) -> Gpu | None:
            if entry.startswith("MIG-GPU-"):
                raise GputuiError(f"{CUDA} names a MIG instance by its ids; give its UUID instead")
            if not entry.startswith(("GPU-", "MIG-")):
                return _at(self._cards, entry)
            found = [it for it in self._gpus if (it.uuid or "").lower().startswith(entry.lower())]
            return found[0] if len(found) == 1 else None

        named = _listed(value, find)
        has_numbers = any(it.strip().isdecimal() for it in value.split(",")[: len(named)])
        is_slurms = "SLURM_JOB_ID" in self._environment  # Its numbers are nvidia-smi's.
        is_all = all(it in named for it in self._cards)
        if has_numbers and not (self._order_is_known or is_slurms or is_all):
            raise GputuiError(
                f"only CUDA knows which of these unlike GPUs {CUDA}={value[:100]} means; "
                f"set {_ORDER}={_BY_BUS}, or name them by UUID"
            )
        return named

    def _by_slurm(self) -> Allowed:
        """For a job without the runtime's variable. Slurm's own count the whole node's GPUs."""
        get = self._environment.get
        if not (job := get("SLURM_JOB_ID")):
            return Allowed(self._gpus)
        given = _listed(get("SLURM_STEP_GPUS") or get("SLURM_JOB_GPUS") or "", _number)
        amount = len(given) or _number(get("SLURM_GPUS_ON_NODE", "")) or 0
        if amount >= len(self._cards):  # Its cgroup has hidden the others.
            return Allowed(self._gpus, f"Slurm job {job}")
        named = [card for place, card in enumerate(self._all_cards) if place in given]
        return Allowed(self._with_instances(named), f"Slurm job {job}")

    def _with_instances(self, named: Sequence[Gpu]) -> list[Gpu]:
        whole = {it.index for it in named if it.instance is None}
        return [it for it in self._gpus if it in named or it.index in whole]

    def _agents(self) -> list[tuple[Gpu, str]]:
        """What HIP counts, with UUIDs: the kernel's nodes, of which a partitioned GPU has many."""
        cards, agents = {(it.bus_id or "")[:-1]: it for it in self._cards}, []
        nodes = (sysfs() / "class/kfd/kfd/topology/nodes").glob("[0-9]*")
        for node in sorted(nodes, key=lambda it: int(it.name)):
            lines = read_text(node / "properties").splitlines()
            facts = {
                key: _number(value) or 0 for key, _, value in (it.partition(" ") for it in lines)
            }
            bus, device = divmod(facts.get("location_id", 0) >> 3, 32)
            card = cards.get((bus_id(facts.get("domain", 0), bus, device, 0) or "")[:-1])
            if card and facts and read_number(node / "gpu_id"):
                agents.append((card, f"gpu-{facts.get('unique_id', 0):016x}"))
        agents = agents or [(card, "") for card in self._cards]

        def find(entry: str) -> tuple[Gpu, str] | None:
            by_uuid = [it for it in agents if it[1].startswith(entry.lower())]
            return by_uuid[0] if entry.startswith("GPU-") and by_uuid else _at(agents, entry)

        return _listed(self._environment[_ROCR], find) if _ROCR in self._environment else agents


def _listed(value: str, find: Callable[[str], T | None]) -> list[T]:
    """A runtime stops at the first entry that names nothing, such as -1."""
    found = []
    for entry in value.split(","):
        if (it := find(entry.strip())) is None:
            break
        found.append(it)
    return found


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) <= 20 else None


def _at(items: Sequence[T], entry: str) -> T | None:
    place = _number(entry)
    return items[place] if place is not None and place < len(items) else None
