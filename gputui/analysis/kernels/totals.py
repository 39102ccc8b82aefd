"""Count and time for each kernel name, and those names cut down to what tells them apart."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gputui.analysis.kernels.windows import Choice
from gputui.model.kernels import LATEST_NS, Total, Work
from gputui.model.kernels.log import Integers, KernelLog, Track

_LOOKED_AT = 1000
_IS_CPP = re.compile(r"^void |::|^\w+\((?:\)|[^()]*[,*])")
_CALL_OF_A_LAMBDA = re.compile(r"(?<=\})::operator\(\)\([^()]*\)(?: const)?(?=::)")
_NOISE = re.compile(r"^void |(?<![\w)>}:])(?:\w{1,40}::)+")
BLOCK_ROWS = 1 << 15


@lru_cache(maxsize=4096)
def short_name(name: str) -> str:
    """Without the return type, namespaces and parameters."""
    if not _IS_CPP.search(text := name[:_LOOKED_AT]):
        return text
    text = _CALL_OF_A_LAMBDA.sub("", text.replace("(anonymous namespace)::", ""))
    text, depth = _NOISE.sub("", text), 0
    for place, char in enumerate(text):
        depth += (char in "<{") - (char in ">}")
        if char == "(" and not depth and place:
            # SYCL's kernels are lambdas within a function, and differ only after its parameters.
            _, is_within, rest = text[place:].partition(")::{")
            return text[:place] + f"::{{{rest}" * bool(is_within and rest.endswith("}"))
    return text or name


class NameTotal(NamedTuple):
    name: str
    work: Work
    count: int  # type: ignore[assignment]
    total_ns: int | None
    min_ns: int | None
    max_ns: int | None
    bytes: int | None = None

    @property
    def mean_ns(self) -> float | None:
        return None if self.total_ns is None or not self.count else self.total_ns / self.count


class _Sums(NamedTuple):
    """A row for each name, or for each launch."""

    names: Integers
    counts: Integers
    totals: Integers
    shortest: Integers
    longest: Integers
    sizes: Integers
    sized: Integers
    """How many of the launches have a size."""


_BLOCKS: WeakKeyDictionary[Track, dict[int, _Sums]] = WeakKeyDictionary()
"""Sums of whole blocks are kept, so that zooming into millions of launches adds up only a few."""


def totals(log: KernelLog) -> list[NameTotal]:
    """Of everything. The largest total comes first."""
    timed = (
        total
        for (_, work), track in log.tracks.items()
        if work is not Work.MEMORY
        for total in track_totals(log, track, work, [slice(0, len(track))])
    )
    return combined([*timed, *map(untimed_total, log.untimed)])


def untimed_total(total: Total) -> NameTotal:
    return NameTotal(total.operation.name, total.operation.work, *total[1:])


def track_totals(
    log: KernelLog, track: Track, work: Work, choices: Sequence[Choice]
) -> list[NameTotal]:
    parts = [part for choice in choices for part in _parts(log, track, choice)]
    if not parts:
        return []
    sums = _by_name(_Sums(*map(np.concatenate, zip(*parts, strict=True))))
    return [
        NameTotal(log.names[name], work, count, total, least, most, size if sized else None)
        for name, count, total, least, most, size, sized in np.array(sums).T.tolist()
    ]


def combined(parts: Iterable[NameTotal]) -> list[NameTotal]:
    """A figure that is unknown for some launches of a name is unknown for the name."""
    groups: dict[tuple[str, Work], list[NameTotal]] = {}
    for part in parts:
        groups.setdefault((part.name, part.work), []).append(part)
    found = [group[0] if len(group) == 1 else _together(group) for group in groups.values()]
    return sorted(found, key=lambda it: (-(it.total_ns or 0), -it.count, it.name))


def _together(group: list[NameTotal]) -> NameTotal:
    _, _, counts, times, least, most, sizes = zip(*group, strict=True)
    known_sizes = [size for size in sizes if size is not None]
    return group[0]._replace(
        count=sum(counts),
        total_ns=None if None in times else sum(times),
        min_ns=None if None in least else min(least),
        max_ns=None if None in most else max(most),
        bytes=sum(known_sizes) if known_sizes else None,
    )


def _parts(log: KernelLog, track: Track, choice: Choice) -> Iterator[_Sums]:
    if not isinstance(choice, slice):
        for at in range(0, len(choice), BLOCK_ROWS):
            yield _sums(log, track, choice[at : at + BLOCK_ROWS])
        return
    kept, at = _BLOCKS.setdefault(track, {}), choice.start
    while at < choice.stop:
        rows = slice(at, min(choice.stop, at - at % BLOCK_ROWS + BLOCK_ROWS))
        if rows.stop - at < BLOCK_ROWS:
            yield _sums(log, track, rows)
        else:
            yield kept.get(at) or kept.setdefault(at, _sums(log, track, rows))
        at = rows.stop


def _sums(log: KernelLog, track: Track, choice: Choice) -> _Sums:
    rows = track.rows.taken(choice)
    lasted, sizes = rows.ends - rows.starts, rows.all_sizes()
    names, sized = log.name_of[rows.which], (sizes >= 0).astype(np.int64)
    return _by_name(
        _Sums(names, np.ones_like(lasted), lasted, lasted, lasted, sizes * sized, sized)
    )


def _by_name(sums: _Sums) -> _Sums:
    width = int(sums.names.max()) + 1
    present = np.flatnonzero(np.bincount(sums.names, minlength=width))

    def reduced(how: np.ufunc, values: Integers, start: int = 0) -> Integers:
        result = np.full(width, start, np.int64)
        if start or values.any():
            how.at(result, sums.names, values)
        return result[present]

    return _Sums(
        present,
        reduced(np.add, sums.counts),
        reduced(np.add, sums.totals),
        reduced(np.minimum, sums.shortest, LATEST_NS),
        reduced(np.maximum, sums.longest),
        reduced(np.add, sums.sizes),
        reduced(np.add, sums.sized),
    )
