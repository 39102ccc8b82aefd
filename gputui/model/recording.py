"""A recording: its hosts, and the labels, metrics and warnings that they have in common."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gputui.errors import GputuiError
from gputui.model.annotations import Label
from gputui.model.blocks import DenseBlock
from gputui.model.catalogue import Catalogue
from gputui.model.samples import Layout
from gputui.model.system import System
from gputui.model.timeline import Shared, Span, Timeline
from gputui.text import some_of


class Recording:
    """Live, recorded, imported and remote data are all one of these."""

    def __init__(self, hosts: Mapping[str, Timeline], name: str = "") -> None:
        """It takes the timelines over. There is at least one."""
        self.name = name
        self.paths: Sequence[Path] = ()
        """The files that it was read from."""
        self.growing = False
        """Whether more is expected."""
        self._chosen: Sequence[str] = ()
        self._adopt(hosts)

    @classmethod
    def of(cls, timeline: Timeline, name: str = "") -> "Recording":
        return cls({timeline.system.host_name or "host1": timeline}, name)

    @property
    def labels(self) -> dict[str, Label]:
        return self._shared.labels

    @property
    def warnings(self) -> list[str]:
        return self._shared.warnings

    @property
    def catalogue(self) -> Catalogue:
        return self._shared.catalogue

    @property
    def timeline(self) -> Timeline:
        """The first host's."""
        return next(iter(self.hosts.values()))

    @property
    def span(self) -> Span:
        if len(self.hosts) == 1:
            return self.timeline.span
        spans = [one.span for one in self.hosts.values() if one.has_times] or [Span(0, 0)]
        return Span(min(start for start, _ in spans), max(end for _, end in spans))

    @property
    def has_times(self) -> bool:
        return any(one.has_times for one in self.hosts.values())

    def choose(self, names: Sequence[str]) -> "Recording":
        """From now on, `hosts` has only these. With no names it has all."""
        if unknown := [name for name in names if name not in self.all_hosts]:
            known = some_of(self.all_hosts)
            raise GputuiError(f"there is no host {unknown[0]!r}; the recording has {known}")
        self._chosen = names
        self._adopt(self.all_hosts)
        return self

    def only_host(self) -> Timeline:
        if len(self.hosts) > 1:
            known = some_of(self.hosts)
            raise GputuiError(f"this takes one host at a time; choose with --host from {known}")
        return self.timeline

    def keep_gpus(self, indices: Collection[int] | None) -> None:
        """Each index must be that of a GPU on some host. With none, all are kept."""
        timelines = self.hosts.values()
        every = tuple(gpu for one in timelines for gpu in one.system.gpus)
        System(gpus=every).require_gpus(indices or ())
        for timeline in timelines if indices else ():
            system = timeline.system
            kept = tuple(gpu for gpu in system.gpus if gpu.index in (indices or ()))
            problem = system.gpu_problem or (None if kept else "--gpus names none of this host's")
            timeline.system = replace(system, gpus=kept, gpu_problem=problem)

    def common_timeline(self) -> Timeline:
        """The times at which any host was sampled: what a range is chosen on."""
        if len(self.hosts) == 1:
            return self.timeline
        common = Timeline(shared=self._shared)
        if len(times := np.unique(np.concatenate([one.times for one in self.hosts.values()]))):
            common.add(DenseBlock(Layout(()), 1.0, times, np.empty((0, len(times)), np.float32)))
        return common

    def catch_up(self) -> bool:
        """Take in what has been added since. True if anything has, and timelines may be new."""
        return False

    def trim(self, before: float) -> None:
        for timeline in self.all_hosts.values():
            timeline.trim(before)

    def frozen(self, replacing: Mapping[str, Timeline] = {}) -> "Recording":
        """A copy that later samples leave alone, with older copies of some hosts if given."""
        shared = self._shared.copy()
        for older in replacing.values():
            shared.labels = older.labels | shared.labels
        hosts = {name: one.frozen(shared) for name, one in (self.hosts | dict(replacing)).items()}
        return Recording(hosts, self.name)

    def _adopt(self, hosts: Mapping[str, Timeline]) -> None:
        self.all_hosts = dict(hosts)
        self.hosts = {name: hosts[name] for name in self._chosen if name in hosts} or dict(hosts)
        """In the order in which they were named."""
        self._shared: Shared = self.timeline.shared
        for timeline in hosts.values():
            if (own := timeline.shared) is not self._shared:
                self._shared.labels |= own.labels
                self._shared.warnings += own.warnings
                self._shared.learn(own.catalogue.values())
                if own.origin is not None:
                    self._shared.begin_by(own.origin)
                timeline.shared = self._shared
