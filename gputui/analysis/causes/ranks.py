"""Weighs a job's ranks against each other: they all go at the pace of the slowest."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from gputui.analysis.causes import thresholds as at
from gputui.analysis.causes.account import WAITS_FOR_GPU, Account, spent
from gputui.analysis.causes.frameworks import Doing
from gputui.analysis.causes.lines import hottest, line_of
from gputui.analysis.causes.load import Load
from gputui.analysis.causes.results import Cause, Kind
from gputui.analysis.causes.subject import Watched

WAITS_FOR_OTHERS = Kind.COMMUNICATION, Kind.SYNCHRONISATION, Kind.SMALL_BATCH, Kind.COPIES


class Rank(NamedTuple):
    process: Watched | None
    load: Load
    account: Account | None
    causes: list[Cause]
    """Of its own GPU's waiting."""
    sharing: Cause | None = None

    @property
    def name(self) -> str:
        return self.process.name if self.process else f"GPU {self.load.gpu.tag}"

    @property
    def own_work(self) -> float:
        """The share of its time in which it cannot be waiting for another rank."""
        if not self.account:
            return self.load.waiting
        return 1 - spent(self.account.of(Doing.LAUNCHING, *WAITS_FOR_GPU)) - self._asleep_at_gpu

    @property
    def _asleep_at_gpu(self) -> float:
        entries = self.account.of(Doing.UNKNOWN, Doing.ASLEEP) if self.account else []
        return sum(it.spent - it.blamed for it in entries)


def of_all_ranks(ranks: Sequence[Rank]) -> list[Cause]:
    if len(ranks) == 1:
        return ranks[0].causes
    if slow := _held_up_by_the_host(ranks) or _waited_for(ranks):
        return [slow]
    in_order = sorted(ranks, key=lambda rank: sum(cause.share for cause in rank.causes))
    return in_order[len(ranks) // 2].causes


def _held_up_by_the_host(ranks: Sequence[Rank]) -> Cause | None:
    if len({rank.account is None for rank in ranks}) > 1:  # Their figures would not compare.
        ranks = [rank._replace(account=None) for rank in ranks]
    slowest = max(ranks, key=lambda rank: rank.own_work)
    usual = median(rank.own_work for rank in ranks if rank is not slowest)
    excess = slowest.own_work - usual
    if excess < at.FIRST_CAUSE_FROM or slowest.own_work < at.SLOW_RANK_RATIO * usual:
        return None
    # Among many ranks with few samples each, one is always ahead by chance.
    error = 0.5 / slowest.account.samples**0.5 if slowest.account else 0
    if excess < (1 + at.STANDARD_ERRORS) * error:
        return None
    share = min(excess, slowest.load.waiting)
    if slowest.account:
        evidence = (
            f"It is at work on the host {slowest.own_work:.0%} of the time, the others {usual:.0%}."
        )
    else:
        evidence = f"Its GPU waits {slowest.own_work:.0%} of the time, and the others {usual:.0%}."
    text = f"the other ranks wait for {slowest.name}"
    causes = [it for it in slowest.causes if it.kind not in WAITS_FOR_OTHERS]
    if not causes:
        advice = f"See what {slowest.name} alone does, such as logging, and do less of it."
        return Cause(Kind.SLOW_RANK, text, advice, share, evidence=(evidence,))
    first = causes[0]
    return replace(
        first,
        kind=Kind.SLOW_RANK,
        text=f"{text}, where {first.text}",
        share=share,
        evidence=(evidence, *first.evidence),
    )


def _waited_for(ranks: Sequence[Rank]) -> Cause | None:
    """One that has more GPU work comes late to each collective, and hardly waits in it."""
    waits = [(spent(it.account.of(Doing.COMMUNICATING)), it) for it in ranks if it.account]
    if len(waits) < 2:
        return None
    least, slowest = min(waits, key=lambda pair: pair[0])
    usual = median(share for share, rank in waits if rank is not slowest)
    assert slowest.account
    # One that alone reads the loss waits there for its GPU, as the others do in the collective.
    shared = {
        line_of(it.place.frames)
        for _, rank in waits
        if rank is not slowest and rank.account
        for it in rank.account.of(Doing.SYNCHRONISING)
    }
    reads = slowest.account.of(Doing.SYNCHRONISING)
    least += spent(it for it in reads if line_of(it.place.frames) not in shared)
    if usual - least < at.LATE_RANK_FROM or usual < at.SLOW_RANK_RATIO * least:
        return None
    share = (usual - least) * (len(waits) - 1) / len(waits)
    if len({rank.load.gpu.key for rank in ranks}) == 1:  # It works for one while another waits.
        share = min(share, slowest.load.waiting)
    return Cause(
        Kind.SLOW_RANK,
        f"the other ranks wait for {slowest.name}, which has more to do",
        "Share the work out evenly: batches of the same size and length on every rank.",
        share,
        location=hottest([(it.place.frames, it.spent) for it in slowest.account.entries])[0],
        evidence=(f"It is in collectives {least:.0%} of the time, and the others {usual:.0%}.",),
    )
