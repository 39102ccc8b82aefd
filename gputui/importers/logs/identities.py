"""What a row says about its GPU, and which rows therefore mean the same one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import count

from gputui.errors import GputuiError
from gputui.importers.limits import MAX_GPUS, check_limit
from gputui.importers.numbers import is_missing, tidy
from gputui.model.system import HOST, Gpu
from gputui.sources.pci import bus_id_in
from gputui.text import plain

_TAG = re.compile(r"(?:gpu ?)?([0-9]{1,4})(?:[.,]0+(?:e\+?0+)?)?(?:-mig([0-9]{1,4}))?")
_OWN_KEYS = re.compile(rf"{HOST}$|gpu\d")
_CLOCK, _SMALL_COUNT = re.compile(r"[1-9]\d{2,4}\b"), re.compile(r"[1-9]\d?\b")
_LIMITS = {
    "sm_clock_max_mhz": _CLOCK,
    "mem_clock_max_mhz": _CLOCK,
    "pcie_link_gen_max": _SMALL_COUNT,
    "pcie_link_width_max": _SMALL_COUNT,
}
_LONGEST_TEXT = 200


@dataclass(frozen=True)
class Identity:
    uuid: str | None = None
    bus_id: str | None = None
    tag: tuple[int, int | None] | None = None
    """The index, and the MIG instance."""
    serial: str | None = None
    name: str | None = None
    host: str | None = None
    facts: tuple[tuple[str, str], ...] = ()

    @property
    def bus(self) -> str:
        """The bus id, however its domain is padded."""
        return bus_id_in(self.bus_id) or (self.bus_id or "").lower()

    @property
    def marks(self) -> tuple[object, ...]:
        """The surest first. The two GPUs of one board share a serial number."""
        return self.uuid and self.uuid.lower(), self.bus, self.tag, self.serial

    @property
    def is_marked(self) -> bool:
        return any(self.marks)

    def matches(self, other: "Identity") -> bool:
        pairs = zip(self.marks, other.marks, strict=True)
        return next((mine == theirs for mine, theirs in pairs if mine and theirs), False)

    def completed_by(self, other: "Identity") -> "Identity":
        gaps = (part.name for part in fields(self) if not getattr(self, part.name))
        return replace(self, **{name: getattr(other, name) for name in gaps})


def identity_from(targets: Sequence[str], cells: Sequence[str]) -> Identity | None:
    """None if the index is not one."""
    pairs = zip(targets, cells, strict=True)
    texts = {
        t: " ".join(plain(cell).split())[:_LONGEST_TEXT]
        for t, cell in pairs
        if not is_missing(cell)
    }
    tag = None
    if "index" in texts:
        if not (parts := _TAG.fullmatch(tidy(texts.pop("index")))):
            return None
        tag = int(parts[1]), None if parts[2] is None else int(parts[2])
    own = {name: texts.pop(name, None) for name in ("uuid", "bus_id", "serial", "name", "host")}
    return Identity(**own, tag=tag, facts=tuple(texts.items()))


def unified(identities: Sequence[Identity]) -> tuple[list[Identity], list[int]]:
    """The distinct GPUs in nvidia-smi's order, and the place among them of each identity."""
    if len(hosts := sorted({identity.host for identity in identities if identity.host})) > 1:
        raise GputuiError(
            f"the rows come from several machines ({hosts[0]}, {hosts[1]}); split them by machine"
            ", as `gputui export --host NAME` does"
        )
    distinct: list[Identity] = []
    places = []
    for identity in identities:
        place = next((n for n, known in enumerate(distinct) if known.matches(identity)), None)
        if place is None:
            place = len(distinct)
            distinct.append(identity)
            check_limit(len(distinct), MAX_GPUS, "GPUs")
        distinct[place] = distinct[place].completed_by(identity)
        places.append(place)
    order = sorted(range(len(distinct)), key=lambda place: _rank(distinct[place]))
    return [distinct[place] for place in order], [order.index(place) for place in places]


def as_gpus(identities: Sequence[Identity]) -> tuple[list[Gpu], list[str]]:
    """With warnings. A GPU without an index of its own gets the lowest that is free."""
    claimed = {identity.tag[0] for identity in identities if identity.tag}
    free = (index for index in count() if index not in claimed)
    taken = set()
    gpus: list[Gpu] = []
    warnings = []
    for identity in identities:
        tag = identity.tag if identity.tag and identity.tag not in taken else (next(free), None)
        if identity.tag and tag != identity.tag:
            mark = identity.uuid or identity.bus_id
            warnings.append(
                f"several GPUs have index {identity.tag[0]}; {mark} is shown as {tag[0]}"
            )
        taken.add(tag)
        gpu = _gpu(identity, Gpu.unidentified(*tag))
        key = identity.uuid or identity.bus_id
        if key and not _OWN_KEYS.match(key) and all(key != other.key for other in gpus):
            gpu = replace(gpu, key=key)
        gpus.append(gpu)
    return gpus, warnings


def _rank(identity: Identity) -> tuple[bool, int, int, str]:
    index, instance = identity.tag or (0, None)
    return identity.tag is None, index, -1 if instance is None else instance, identity.bus


def _gpu(identity: Identity, bare: Gpu) -> Gpu:
    details = dict(identity.facts)
    limits = {name: shape.match(details.pop(name, "")) for name, shape in _LIMITS.items()}
    return replace(
        bare,
        name=identity.name or bare.name,
        uuid=identity.uuid,
        bus_id=identity.bus_id,
        limits={name: float(found[0]) for name, found in limits.items() if found},
        details=details,
        driver=details.get("Driver"),
    )
