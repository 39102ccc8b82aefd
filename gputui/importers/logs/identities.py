"""Which GPU each row is about: by what it names, or else by its place in a round."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from gputui.errors import GputuiError
from gputui.importers.limits import MAX_GPUS, check_limit
from gputui.importers.logs.rows import (
    Codes,
    Flags,
    Rows,
    lower_median,
    places_in_runs,
    run_lengths,
    run_starts,
)
from gputui.importers.logs.timing import resolution
from gputui.importers.text import is_missing, tidy
from gputui.model.catalogue import BUILT_IN
from gputui.model.system import HOST, Gpu
from gputui.sources.pci import bus_id_in
from gputui.text import plain

_TAG = re.compile(r"(?:gpu ?|card)?([0-9]{1,4})(?:[.,]0+(?:e\+?0+)?)?(?:-mig([0-9]{1,4}))?")
_OWN_KEYS = re.compile(rf"{HOST}$|gpu\d")
_CLOCK, _SMALL_COUNT = re.compile(r"[1-9]\d{2,4}\b"), re.compile(r"[1-9]\d?\b")
_LIMITS = {
    "sm_clock_max_mhz": _CLOCK,
    "mem_clock_max_mhz": _CLOCK,
    "pcie_link_gen_max": _SMALL_COUNT,
    "pcie_link_width_max": _SMALL_COUNT,
}
_LONGEST_TEXT = 200

_LARGEST_ROUND = 64
_LARGEST_SLOW_ROUND = 8
_LARGEST_PAIRED_ROUND = 16
_REGULAR_SHARE = 0.7
_SLOWEST_ANSWER_S = 0.5
"""nvidia-smi takes less than this from one GPU's row to the next."""
_QUICKEST_LOOP_S = 0.09
"""Rows closer than this are more likely several GPUs than one."""

NO_GPU = -1
"""For a row that holds only the host's readings."""


class Identity(NamedTuple):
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

    def matches(self, other: "Identity") -> bool:
        pairs = zip(self.marks, other.marks, strict=True)
        return next((mine == theirs for mine, theirs in pairs if mine and theirs), False)


def identity_from(targets: Sequence[str], cells: Sequence[str]) -> Identity | None:
    """None if the index is not one."""
    given = ((it, cell) for it, cell in zip(targets, cells, strict=True) if not is_missing(cell))
    texts = {target: " ".join(plain(cell).split())[:_LONGEST_TEXT] for target, cell in given}
    tag = None
    if texts.pop("entity", "GPU") != "GPU":  # dcgmi does not say whose a MIG instance is.
        return None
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
        place = next((n for n, it in enumerate(distinct) if it.matches(identity)), len(distinct))
        if place == len(distinct):
            distinct.append(identity)
            check_limit(len(distinct), MAX_GPUS, "GPUs")
        parts = zip(distinct[place], identity, strict=True)
        distinct[place] = Identity._make(known or new for known, new in parts)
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


def _find_rounds(rows: Rows, kinds: Codes, breaks: Sequence[int], gpus: int | None) -> Flags:
    """True for the first row of each round. `kinds` tells the rows' GPU names apart."""
    if gpus == 1 or len(rows) == 1:
        return np.ones(len(rows), np.bool_)
    close = lower_median(abs(np.diff(rows.times))) if rows.own_times else 0
    runs = run_starts(np.searchsorted(sorted(breaks), rows.lines))
    splits = [*_bursts(rows, close), runs] if rows.own_times else [runs]
    for starts in (*(splits if close < _SLOWEST_ANSWER_S else ()), *_cycle_of_names(kinds)):
        size = _usual_size(starts)
        if gpus and gpus in (size, run_lengths(starts).max()):
            return _every(gpus, starts)
        if size and not gpus and (size <= _LARGEST_SLOW_ROUND or close < _QUICKEST_LOOP_S):
            return _every(size, starts)
    if gpus or close >= _QUICKEST_LOOP_S:
        return _every(gpus or 1, runs)
    if len(np.unique(kinds)) == len(rows):
        return _every(len(rows), runs)
    remedy = ", and how often with --log-interval" * bool(np.isnan(rows.times).any())
    raise GputuiError(
        "it has no index, uuid or bus id to tell GPUs apart, and its rows fall in no clear rounds;"
        f" say how many GPUs were logged with --log-gpus N{remedy}"
    )


def _every(size: int, starts: Flags) -> Flags:
    rounds: Flags = places_in_runs(starts) % min(size, len(starts)) == 0
    return rounds


def _bursts(rows: Rows, close: float) -> Iterator[Flags]:
    """Ways to split the rows at the pauses between them, the most regular first."""
    gaps = abs(np.diff(rows.times, prepend=-np.inf))
    # Four rows to each whole second may as well be one GPU, four times a second.
    least = max(close * 3, resolution(rows.times) * 1.5)
    splits = [gaps > least * factor for factor in (1, 3, 9, 27, 81, 243)]

    def is_part_of_a_round(starts: Flags) -> bool:
        """GPUs may answer in pairs, say, so that a round is a burst of bursts."""
        pause = lower_median(gaps[starts])
        largest = _LARGEST_PAIRED_ROUND if pause < _QUICKEST_LOOP_S else _LARGEST_SLOW_ROUND
        sizes = (_usual_size(other) or 0 for other in splits)
        own = _usual_size(starts) or 0
        return pause < _SLOWEST_ANSWER_S and any(own < size <= largest for size in sizes)

    yield from sorted(splits, key=lambda starts: (is_part_of_a_round(starts), -_regularity(starts)))


def _cycle_of_names(kinds: Codes) -> Iterator[Flags]:
    if kinds.min() == kinds.max():
        return
    for size in range(2, min(_LARGEST_ROUND, len(kinds) // 2) + 1):
        if (kinds[size:] == kinds[:-size]).mean() > 0.98:
            yield np.arange(len(kinds)) % size == 0
            return


def _rows_by_size(starts: Flags) -> Codes:
    sizes = np.minimum(run_lengths(starts), _LARGEST_ROUND + 1)
    if len(sizes) > 2:  # The log may end within a round.
        sizes[-1] = max(sizes[-2:])
    return np.bincount(sizes) * np.arange(sizes.max() + 1)


def _regularity(starts: Flags) -> float:
    rows = _rows_by_size(starts)
    return float(rows.max() / rows.sum()) if starts.sum() > 1 else 0.0


def _usual_size(starts: Flags) -> int | None:
    size = int(_rows_by_size(starts).argmax())
    return size if size <= _LARGEST_ROUND and _regularity(starts) >= _REGULAR_SHARE else None


def assign_gpus(
    rows: Rows, variants: Sequence[Identity | None], breaks: Sequence[int], gpus: int | None
) -> list[Identity]:
    """The distinct GPUs, which the rows' `gpus` then count. `gpus` is how many the user said."""
    identities = [it or Identity() for it in variants]
    marked = np.array([any(identity.marks) for identity in identities])[rows.gpus]
    measured = np.zeros(len(rows), np.bool_)
    for metric in rows.readings.keys() & BUILT_IN.gpu.keys():
        measured |= ~np.isnan(rows.readings[metric])
    orphans = np.array([it is None for it in variants])[rows.gpus]
    if (orphans := orphans | (measured & ~marked & marked.any())).all():
        raise GputuiError(f"line {rows.lines[0]}: its GPU column holds no index such as 0 or 1")
    rows.drop(orphans, "without a readable GPU index left out")
    if marked.any() or not measured.any():
        rows.gpus = np.where(marked[~orphans], rows.gpus, NO_GPU)
    else:
        names = [identity.name for identity in identities]
        kinds = np.array([names.index(name) for name in names])[rows.gpus]
        rounds = _find_rounds(rows, kinds, breaks, gpus).cumsum()
        identities = _by_position(rows, identities, rounds, kinds)
        if gpus is None and len(identities) > 1:
            rows.warnings.append(
                f"nothing in it tells GPUs apart, so its rows are read as {len(identities)} GPUs"
                " taking turns; if that is wrong, give --log-gpus"
            )
    used = np.flatnonzero(np.bincount(rows.gpus[rows.gpus != NO_GPU]))
    distinct, places = unified([identities[code] for code in used])
    renumbered = np.full(len(identities) + 1, NO_GPU)
    renumbered[used] = places
    rows.gpus = renumbered[rows.gpus]
    return distinct


def _by_position(
    rows: Rows, known: Sequence[Identity], rounds: Codes, kinds: Codes
) -> list[Identity]:
    """A GPU is "the second H100 of its round", so that one of another kind may drop out."""
    codes: dict[tuple[int, int], int] = {}
    turns, short = np.zeros(len(rows), np.intp), np.zeros(len(rows), np.bool_)
    for kind in np.unique(kinds):
        own = rounds[kinds == kind]
        turns[kinds == kind] = places_in_runs(run_starts(own))
        # With a GPU of its kind absent, a row could be another's.
        sizes = np.bincount(own)[own]
        short[kinds == kind] = sizes < np.median(sizes)
    if not short[rounds == rounds[-1] - 1].any():  # The log was stopped within a round.
        short[rounds == rounds[-1]] = False
    pairs = zip(kinds.tolist(), turns.tolist(), strict=True)
    rows.gpus = np.array([codes.setdefault(pair, len(codes)) for pair in pairs])
    check_limit(len(codes), MAX_GPUS, "GPUs")
    rows.drop(short, "left out, as a round lacks a GPU and does not say which")
    return [known[kind]._replace(tag=(index, None)) for (kind, _), index in codes.items()]
