"""Says which GPU each row is about: by what it names, or else by its turn."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gputui.errors import GputuiError
from gputui.importers.logs.flaws import Flaws
from gputui.importers.logs.identities import Identity, unified
from gputui.importers.logs.limits import MAX_GPUS, check_limit
from gputui.importers.logs.rows import Codes, Flags, Rows
from gputui.importers.logs.turns import Clues, find_turns
from gputui.model.catalogue import GPU_METRICS

NO_GPU = -1
"""For a row that holds only the host's readings."""


def assign_gpus(
    rows: Rows, spellings: Sequence[Identity | None], clues: Clues
) -> tuple[Rows, list[Identity], list[str]]:
    """Rows whose `gpus` are places in the list of distinct GPUs, that list, and warnings."""
    identities = [spelling or Identity() for spelling in spellings]
    readable = np.array([spelling is not None for spelling in spellings])[rows.gpus]
    marked = np.array([identity.is_marked for identity in identities])[rows.gpus]
    measured = _measures_a_gpu(rows)
    codes = np.where(marked, rows.gpus, NO_GPU)
    warnings = []
    if not marked.any() and measured.any() and readable.any():
        codes[readable], identities = _by_turn(rows.where(readable), identities, clues)
        if (unsure := readable & (codes == NO_GPU)).any():
            flaws = Flaws("row", "left out, as a round lacks a GPU and does not say which")
            flaws.add(rows.lines[unsure][0], amount=int(unsure.sum()))
            warnings += flaws.warnings
            rows, codes, readable, measured = (
                rows.where(~unsure),
                *(column[~unsure] for column in (codes, readable, measured)),
            )
        if clues.gpus is None and len(identities) > 1:
            warnings.append(
                f"nothing in it tells GPUs apart, so its rows are read as {len(identities)} GPUs"
                " taking turns; if that is wrong, give --log-gpus"
            )
    used = np.flatnonzero(np.bincount(codes[codes != NO_GPU], minlength=1))
    distinct, places = unified([identities[code] for code in used])
    renumbered = np.full(len(identities) + 1, NO_GPU)
    renumbered[used] = places
    orphans = (codes == NO_GPU) & (measured | ~readable)
    if orphans.all():
        raise GputuiError(f"line {rows.lines[0]}: its GPU column holds no index such as 0 or 1")
    if orphans.any():
        flaws = Flaws("row", "without a readable GPU index left out")
        flaws.add(rows.lines[orphans][0], amount=int(orphans.sum()))
        warnings += flaws.warnings
    return replace(rows, gpus=renumbered[codes]).where(~orphans), distinct, warnings


def _measures_a_gpu(rows: Rows) -> Flags:
    measured = np.zeros(len(rows), np.bool_)
    for metric in rows.readings.keys() & GPU_METRICS.keys():
        measured |= ~np.isnan(rows.readings[metric])
    return measured


def _by_turn(
    rows: Rows, identities: Sequence[Identity], clues: Clues
) -> tuple[Codes, list[Identity]]:
    """A GPU is "the second H100 of its round", so that one of another kind may drop out."""
    names = [identity.name for identity in identities]
    kinds = np.array([names.index(name) for name in names])[rows.gpus]
    rounds = find_turns(rows, kinds, clues).cumsum()
    seen: dict[int, int] = {}
    codes: dict[tuple[int, int], int] = {}
    assigned = []
    current = -1
    for round_, kind in zip(rounds.tolist(), kinds.tolist(), strict=True):
        if round_ != current:
            current, seen = round_, {}
        seen[kind] = seen.get(kind, 0) + 1
        assigned.append(codes.setdefault((kind, seen[kind]), len(codes)))
    check_limit(len(codes), MAX_GPUS, "GPUs")
    tagged = [replace(identities[kind], tag=(index, None)) for (kind, _), index in codes.items()]
    return np.where(_is_in_short_round(rounds, kinds), NO_GPU, assigned), tagged


def _is_in_short_round(rounds: Codes, kinds: Codes) -> Flags:
    """With a GPU of its kind absent, a row could be another's."""
    short = np.zeros(len(rounds), np.bool_)
    for kind in np.unique(kinds):
        own = rounds[kinds == kind]
        sizes = np.bincount(own)[own]
        short[kinds == kind] = sizes < np.median(sizes)
    last = rounds == rounds[-1]
    if not short[rounds == rounds[-1] - 1].any():  # The log was stopped within a round.
        short[last] = False
    return short
