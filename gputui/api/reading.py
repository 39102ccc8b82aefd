"""`gputui.open`"""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gputui.errors import GputuiError
from gputui.exporters.rows import gpu_cells, labels_by_row
from gputui.importers.hints import DateOrder, DecimalMark, Hints
from gputui.importers.loading import load
from gputui.model import recording
from gputui.model.system import HOST
from gputui.text import LABEL_SEPARATOR, some_of
from gputui.units import parse_duration

if TYPE_CHECKING:
    import pandas

    from gputui.api.reporting import Cause, Job, Kernel, Report, Verdict
    from gputui.reports.run.logged import Throughput


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    uuid: str | None
    bus_id: str | None


@dataclass(frozen=True)
class Label:
    name: str
    start_s: float
    end_s: float
    """Equal to `start_s` for an instant."""


@dataclass(frozen=True)
class Event:
    time_s: float
    gpu: int | None
    kind: str
    text: str


class Recording:
    """What `gputui.open` returns. Times ending in `_s` count from the recording's start."""

    def __init__(self, opened: recording.Recording) -> None:
        self._opened = opened
        self._timeline = timeline = opened.timeline
        whole = timeline.system.cards
        self._keys = {gpu.index: gpu.key for gpu in whole}
        indices = {gpu.key: gpu.index for gpu in timeline.system.gpus}
        self.host: str | None = timeline.system.host_name
        self.hosts = list(opened.all_hosts)
        """Every host in the file. `open` takes one as `host`."""
        self.gpus = [Gpu(gpu.index, gpu.name, gpu.uuid, gpu.bus_id) for gpu in whole]
        self.labels = [
            Label(label.name, *map(self._elapsed, timeline.label_span(label)))
            for label in sorted(timeline.labels.values(), key=lambda label: label.start)
        ]
        self.events = [
            Event(self._elapsed(event.time), indices.get(event.gpu or ""), event.kind, event.text)
            for event in timeline.events
        ]
        self.metrics = {metric.id: metric.unit for metric in opened.catalogue.values()}
        """The unit of each metric that `column` takes."""
        self.warnings: list[str] = timeline.warnings
        """What was damaged or cut off."""

    def __len__(self) -> int:
        return len(self._timeline)

    def __repr__(self) -> str:
        return f"<gputui.Recording: {len(self)} samples, {len(self.gpus)} GPUs>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        self.report()._repr_pretty_(printer, cycle)

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def report(self, label: str | None = None) -> "Report":
        """What `gputui report` says of all of it, or of the time within the labels of a name."""
        from gputui.api.reporting import Report

        return self._whole if label is None else Report(self._opened, label)

    @cached_property
    def _whole(self) -> "Report":
        from gputui.api.reporting import Report

        return Report(self._opened)

    @property
    def jobs(self) -> "list[Job]":
        return self._whole.jobs

    @property
    def verdicts(self) -> "list[Verdict]":
        return self._whole.verdicts

    @property
    def causes(self) -> "list[Cause]":
        return self._whole.causes

    @property
    def kernels(self) -> "list[Kernel]":
        return self._whole.kernels

    @property
    def throughput(self) -> "dict[str, Throughput]":
        return self._whole.throughput

    @property
    def time(self) -> NDArray[np.datetime64]:
        """When each sample was taken, in UTC. NaT where a profiler's file does not say."""
        if not self._timeline.system.dated:
            return np.full(len(self), "NaT", "datetime64[ms]")
        return np.rint(self._timeline.times * 1000).astype(np.int64).astype("datetime64[ms]")

    @property
    def elapsed_s(self) -> NDArray[np.float64]:
        return np.round(self._timeline.times - self._timeline.origin, 3)

    def column(self, metric: str, gpu: int | None = None) -> NDArray[np.float64]:
        """A value for each sample, NaN where it is missing. With one GPU, `gpu` is optional."""
        return self._timeline.exact_values(self._device(metric, gpu), metric)

    def points(
        self, metric: str, gpu: int | None = None
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Elapsed times and values, without gaps. A sparse series has times of its own."""
        if series := self._timeline.sparse.get((self._device(metric, gpu), metric)):
            return np.round(series.times - self._timeline.origin, 6), series.values.copy()
        values = self.column(metric, gpu)
        return self.elapsed_s[~np.isnan(values)], values[~np.isnan(values)]

    def to_pandas(self) -> "pandas.DataFrame":
        """The rows and columns of the CSV export."""
        try:
            import pandas
        except ImportError as error:
            raise GputuiError("to_pandas needs pandas; run `pip install pandas`") from error
        labels = labels_by_row(self._timeline, self._timeline.span)
        names = [LABEL_SEPARATOR.join(it) or None for it in labels]
        timeline, ids = self._timeline, gpu_cells(self._timeline)
        id_type = "object" if len(ids) > len(self._keys) else "Int64"
        frames = [
            pandas.DataFrame(
                {
                    "time": pandas.to_datetime(self.time, utc=True),
                    "elapsed_s": self.elapsed_s,
                    "gpu": pandas.Series([ids.get(key)] * len(self), dtype=id_type),
                    "label": pandas.array(names, dtype="string"),
                    **{
                        metric: timeline.exact_values(
                            HOST if metric in timeline.catalogue.host else key, metric
                        )
                        for metric in self.metrics
                    },
                }
            )
            for key in ids or [HOST]
        ]
        return pandas.concat(frames).sort_index(kind="stable").reset_index(drop=True)

    def _elapsed(self, moment: float) -> float:
        return round(moment - self._timeline.origin, 3)

    def _device(self, metric: str, gpu: int | None) -> str:
        if metric not in self.metrics:
            raise GputuiError(f"there is no metric {metric!r}; see `gputui info --metrics`")
        if metric in self._timeline.catalogue.host:
            return HOST
        if gpu is None and len(self._keys) == 1:
            return next(iter(self._keys.values()))
        if gpu is None or gpu not in self._keys:
            raise GputuiError(f"gpu must be one of {list(self._keys)}, not {gpu}")
        return self._keys[gpu]


class Unfinished(Recording):
    """What `gputui.record` gives. It turns into the recording as the block is left."""

    def __init__(self) -> None:
        self._problem = "the recording can be read once its `with` block is left"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name not in ("_timeline", "_opened"):
            raise AttributeError(name)
        raise GputuiError(self._problem)

    def __repr__(self) -> str:
        return f"<gputui.Recording: {self._problem}>"

    _repr_pretty_ = _repr_html_ = None  # type: ignore[assignment]

    def __bool__(self) -> bool:
        return True

    def finish(self, path: Path) -> None:
        """At once, since the next block may replace the file."""
        try:
            super().__init__(load(path))
            self.__class__ = Recording  # type: ignore[assignment]
        except GputuiError as error:
            self._problem = str(error)


def open(
    path: str | os.PathLike[str],
    *more: str | os.PathLike[str],
    host: str | None = None,
    columns: str | Sequence[str] | None = None,
    log_interval: float | str | None = None,
    log_gpus: int | None = None,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
) -> Recording:
    """Read a recording, or any other file that gputui opens. Raises `GputuiError`.

    `host` picks one of several hosts; without it, the first is read. The other keywords settle
    what a log leaves open, like the command line's options of those names.
    """
    names = columns.split(",") if isinstance(columns, str) else columns
    interval = parse_duration(log_interval) if isinstance(log_interval, str) else log_interval
    hints = Hints(tuple(names) if names else None, interval, log_gpus, date_order, decimal)
    opened = load(*map(Path, (path, *more)), hints=hints).choose([] if host is None else [host])
    if len(opened.hosts) > 1:
        first, known = next(iter(opened.hosts)), some_of(opened.hosts)
        opened.warnings.append(f"only {first} is read, of {known}; choose with host=")
        warnings.warn(opened.warnings[-1], stacklevel=2)
    return Recording(opened)
