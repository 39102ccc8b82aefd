"""Keeps up with a node's allocations, asking the controller only about what has changed."""

import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from gputui.model.allocations import Allocation
from gputui.model.jobs import Job
from gputui.model.processes import Usage, Workload
from gputui.model.system import Gpu, main_gpus
from gputui.sources.cgroups import workload
from gputui.sources.files import procfs, read_text
from gputui.sources.pci import bus_id_in
from gputui.sources.slurm import commands
from gputui.sources.slurm.commands import Node

ASK_EVERY_S = 60.0
"""About the node, where no step has come or gone."""
CONFIRM_EVERY_S = 300.0
"""About a job without a step here, which another may have replaced unseen."""
_UNNAMED = Job("", workload=Workload("slurm", ""))


class Grant(NamedTuple):
    job: Job
    indices: frozenset[int]
    """In Slurm's numbers."""
    ended_as: str | None = None


class GrantTracker:
    def __init__(self, at_first: Callable[[list[Grant], int], None] = lambda *_: None) -> None:
        """`at_first` is told which GPUs of how many are taken, before it is known by whom."""
        self._at_first = at_first
        self.node: Node | None = None
        self._name: str | None = None
        self._steps, self._with_steps = commands.Steps(), frozenset[str]()
        self._grants: dict[str, Grant] = {}
        self._without_gpus: set[str] = set()
        self._asked_at = self._confirmed_at = -math.inf
        self._listed = frozenset[int](), -math.inf
        """The GPUs for which all jobs were last listed, and when they may be again."""
        self._is_unsettled = False

    def read(self, now: float) -> list[Grant] | None:
        """None if it is not time to ask. A job that has ended is listed once more."""
        steps = self._steps.read()
        has_changed = steps != self._with_steps or self._is_unsettled
        if not has_changed and now - self._asked_at < ASK_EVERY_S:
            return None
        self._name = name = self._name or commands.node_name()
        node, ended = commands.read_node(name), []
        if self.node is None and node.used:
            self._at_first([Grant(_UNNAMED, node.used)], node.gpus)
        if has_changed or node != self.node or now - self._confirmed_at >= CONFIRM_EVERY_S:
            ended = self._confirm(node, steps)
            self._learn(name, node, sorted(steps))
            if self._unexplained(node) and self._may_list(node, now):
                self._learn(name, node, commands.jobs_on(name))
            self._confirmed_at = now
        self.node, self._with_steps, self._asked_at = node, steps, now
        unnamed = [Grant(_UNNAMED, left)] if (left := self._unexplained(node)) else []
        return [*self._grants.values(), *unnamed, *ended]

    def _may_list(self, node: Node, now: float) -> bool:
        """Where other users' jobs are private, listing them again and again would not help."""
        if is_due := self._unexplained(node) - self._listed[0] or now >= self._listed[1]:
            self._listed = self._unexplained(node), now + CONFIRM_EVERY_S
        return bool(is_due)

    def _unexplained(self, node: Node) -> frozenset[int]:
        return node.used.difference(*(it.indices for it in self._grants.values()))

    def _confirm(self, node: Node, steps: frozenset[str]) -> list[Grant]:
        """Returns those that have ended."""
        doubted = [k for k, it in self._grants.items() if k not in steps or it.indices - node.used]
        answers = {id_: commands.read_job(id_) for id_ in doubted}
        self._is_unsettled, ended = False, []
        for id_, told in answers.items():
            job, indices, _ = self._grants[id_]
            if not (told and told.holds and told.job.started == job.started):
                del self._grants[id_]
                ended += [Grant(job, frozenset(), told.state)] if told else []
            elif told.state == "COMPLETING" or indices - node.used:
                self._is_unsettled = id_ in self._with_steps
        return ended

    def _learn(self, name: str, node: Node, ids: Sequence[str]) -> None:
        for id_ in ids:
            if not (left := self._unexplained(node)):
                return
            if id_ in self._grants or id_ in self._without_gpus:
                continue
            told = commands.read_job(id_)
            share = commands.read_share(id_, name) if told and told.holds else None
            if told and share and share.gpus & left:
                job = replace(told.job, cores_allowed=share.cores, ram_allowed_mib=share.ram_mib)
                self._grants[id_] = Grant(job, share.gpus & left)
            elif not (share and share.gpus):
                self._without_gpus = {id_, *self._without_gpus.intersection(ids)}


def own_job() -> str | None:
    """The Slurm job that this process is in."""
    around = workload(read_text(procfs() / "self/cgroup"))
    in_cgroup = around.id if around and around.kind == "slurm" else None
    return os.environ.get("SLURM_JOB_ID") or in_cgroup


class Numbering:
    """Slurm counts GPUs in bus order if it detects them itself, and else by their device files.

    Where the two differ, the processes of its jobs show which it is.
    """

    def __init__(self, gpus: Sequence[Gpu], *, are_all: bool) -> None:
        self._cards, self._are_all = main_gpus(gpus), are_all
        by_bus = {gpu.index: gpu.key for gpu in self._cards}
        by_file = {minor: gpu.key for gpu in self._cards if (minor := _minor(gpu)) is not None}
        self._orders = [by_bus, *[by_file] * (len(by_file) == len(by_bus) and by_file != by_bus)]
        self._own = own_job()
        self.is_confined = False
        """This process is in a job that has all the GPUs it can see, so nothing will change."""

    def allocations(
        self, grants: Sequence[Grant], total: int, usages: Sequence[Usage]
    ) -> tuple[Allocation, ...]:
        """None are told where Slurm's numbers cannot be matched with GPUs, as with MIG."""
        cards = self._cards
        own = next((it for it in grants if it.job.id == self._own), None)
        if any(gpu.instance is not None for gpu in cards):
            return ()
        if own and self._are_all and len(own.indices) == len(cards):
            self.is_confined = True
            return (Allocation(own.job, tuple(sorted(gpu.key for gpu in cards))),)
        # A job's cgroup may hide some GPUs, and the driver then numbers the rest anew.
        if len(cards) != total and (self._are_all or self._own):
            return ()
        seen = {(it.process.group and it.process.group.id, it.gpu) for it in usages}
        self._orders.sort(
            key=lambda keys: -len(seen & {(it.job.id, keys.get(n)) for it in grants for n in it[1]})
        )
        keys = self._orders[0]
        found = (
            Allocation(job, tuple(sorted(keys[n] for n in indices if n in keys)), ended_as)
            for job, indices, ended_as in grants
        )
        return tuple(it for it in found if it.gpus or it.ended_as)


def _minor(gpu: Gpu) -> int | None:
    text = read_text(procfs() / f"driver/nvidia/gpus/{bus_id_in(gpu.bus_id)}/information".lower())
    return int(found[1]) if (found := re.search(r"Device Minor:\s*(\d{1,5})", text)) else None
