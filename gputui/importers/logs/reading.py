"""Reads each log into rows that have a time and a GPU, and makes one timeline of them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from gputui.errors import GputuiError
from gputui.gpd.frames.fields import LATEST_TIME_S
from gputui.importers import limits
from gputui.importers.hints import LONGEST_INTERVAL_S, SHORTEST_INTERVAL_S, Hints
from gputui.importers.limits import check_limit
from gputui.importers.logs.fields import Role
from gputui.importers.logs.identities import NO_GPU, Identity, as_gpus, assign_gpus, unified
from gputui.importers.logs.parser import LogParser, error_event, uncoloured
from gputui.importers.logs.records import reader_for
from gputui.importers.logs.rows import Codes, Rows, concatenated, lower_median, run_starts
from gputui.importers.logs.timing import (
    count_back,
    date_by_elapsed,
    date_rows,
    round_starts,
    spread,
)
from gputui.importers.text import LineTooLong, NotALog, TextFile, excerpt
from gputui.importers.times import Base
from gputui.model.annotations import MAX_LABEL_LENGTH, Label
from gputui.model.blocks import DenseBlock, Times, Values
from gputui.model.catalogue import BUILT_IN
from gputui.model.checked_blocks import add_checked
from gputui.model.logged import logged_metric
from gputui.model.plausibility import in_range
from gputui.model.processes import Page, Snapshot
from gputui.model.sample_log import GAP_INTERVALS
from gputui.model.samples import STATE, Group, Layout, Points
from gputui.model.system import HOST, NOT_READ, Gpu, State, System, estimate_details
from gputui.model.timeline import Timeline
from gputui.text import count, names_in, some_of

_BLOCK_ROWS = 1024
_PAUSE_SHARE = 0.6
"""Rows further apart than this share of the interval belong to different samples."""
_SLOWER_RUN = 4
"""This many long steps in a row are a slower rate, not gaps."""
_MOST_DECIMALS = 3
_NAMED_GPU = re.compile(r"GPU ?((?P<index>\d{1,3}): )?(?P<bus>\w{4,8}:\w\w:\w\w\.\d)")
_NO_VALUE = "the log has no value for it"
_TICK_S = 0.001

T = TypeVar("T")


class Log:
    """One file's rows, each with a Unix time and a place in `gpus`, and what else it told."""

    def __init__(self, path: Path, hints: Hints) -> None:
        file, parser = TextFile(path, is_log=True), LogParser(hints)
        self.name, self.interval, modified = path.name, hints.log_interval, path.stat().st_mtime
        self.rows = rows = _parse(file, parser, hints)
        converter, header, dates = parser.converter, parser.headers[-1], parser.date_lines.dates
        # Where commas or spaces part the cells, as the tools themselves write, 1.234 is just that.
        is_native = header.delimiter in (",", None) and "." in converter.decimal.example
        converter.decimal.settle(file, "point" if is_native else None)
        self.warnings = rows.warnings = _warnings(parser, rows, hints)
        rows.own_times = int(np.count_nonzero(rows.bases)) * 2 >= len(rows)
        if timed := rows.own_times or next(iter(dates), np.inf) < rows.lines[-1]:
            _date(rows, parser, file, modified)
        elif timed := np.isnan(rows.elapsed).mean() < 0.5:
            date_by_elapsed(rows, modified)
        self.gpus = assign_gpus(rows, list(converter.identities), parser.breaks, hints.log_gpus)
        if timed:
            spread(rows, self.interval)
        else:
            bad, order = converter.bad_times, f" as {hints.date_order}" * bool(hints.date_order)
            unreadable = f"its times cannot be read{order} ({bad.first})"
            cause = unreadable if bad.amount else "it has no timestamps"
            count_back(rows, modified, self.interval, cause, header.dialect)
        if rows.times.min() < 0 or rows.times.max() > LATEST_TIME_S:
            raise GputuiError("its times lie outside the years from 1970 to 2241")
        self.vendor, self.estimates = header.dialect.vendor, converter.estimates
        self.unread = [it for h in parser.headers for it in h.names_of(Role.UNUSED, Role.UNKNOWN)]
        self.errors, self.processes = self._timed(parser.errors), self._timed(parser.processes)

    def _timed(self, by_line: Mapping[int, T]) -> list[tuple[float, T]]:
        """An error of nvidia-smi's, or a list of processes, is dated by the row before it."""
        order = self.rows.lines.argsort() if by_line else np.empty(0, np.intp)
        before = order[np.maximum(self.rows.lines[order].searchsorted(list(by_line)) - 1, 0)]
        return list(zip(self.rows.times[before].tolist(), by_line.values(), strict=True))


def _parse(file: TextFile, parser: LogParser, hints: Hints) -> Rows:
    if not hints.columns and (read := reader_for(file.head)):
        parser.feed_records(read((file.line, uncoloured(it)) for it in file.lines()))
        if not parser.headers:
            raise GputuiError("it ends before its first whole sample")
        if file.is_cut:
            parser.cut_line = parser.last_row + 1
    else:
        try:
            for batch in file.batches(limits.MAX_LOG_LINE_LENGTH):
                parser.feed(batch)
        except LineTooLong as error:
            raise error if parser.headers else NotALog(f"as a log, {error}") from None
        parser.finish(file.rest, is_cut=file.is_cut)
    if not any(header.measured for header in parser.headers):
        raise GputuiError("none of its rows holds a reading")
    if rows := parser.take():
        return rows
    if parser.bad_lines.amount:
        columns = count(len(parser.headers[-1].fields), "column")
        raise GputuiError(f"no line fits the {columns} of its header ({parser.bad_lines.first})")
    raise GputuiError("it has a header but no rows")


def _warnings(parser: LogParser, rows: Rows, hints: Hints) -> list[str]:
    tallies = parser.converter.bad_cells, parser.converter.out_of_range
    # As many bad cells as rows is a column with the wrong name, not a few slips.
    if hints.columns and sum(tally.amount for tally in tallies) >= len(rows):
        bad = max(tallies, key=lambda tally: tally.amount)
        raise GputuiError(f"--columns does not fit the rows ({bad.first}); check the order")
    warnings = parser.bad_lines.warnings + parser.converter.bad_cells.warnings
    if parser.cut_line:
        warnings.append(f"it is cut off in line {parser.cut_line}, and whole up to there")
    unknown = (name for header in parser.headers for name in header.names_of(Role.UNKNOWN))
    if mistyped := sorted(set(unknown) & set(hints.columns or ())):
        warnings.append(f"--columns has names that gputui does not know: {', '.join(mistyped)}")
    if unread := [name for name in parser.converter.unread if name not in mistyped]:
        names = some_of([excerpt(name).strip("'") for name in unread])
        remedy = "; to read one as a metric, or to leave it out with -, name every column with"
        remedy = f"{remedy} --columns" if parser.is_table else ""
        warnings.append(f"{count(len(unread), 'column')} with numbers left unread: {names}{remedy}")
    return warnings


def _date(rows: Rows, parser: LogParser, file: TextFile, modified: float) -> None:
    has_dates = np.isin(rows.bases, (Base.UTC, Base.LOCAL)).any()
    timestamps = parser.converter.timestamps if has_dates else parser.date_lines.timestamps
    date_rows(rows, parser.date_lines, modified)
    timestamps.order.settle(file)
    lost, bad = np.isnan(rows.times), parser.converter.bad_times
    rows.drop(lost, bad.outcome, bad.example if bad.line in rows.lines[lost][:1] else "")
    if zone := timestamps.unknown_zone:
        rows.warnings.append(
            f"its time zone, {zone}, is read as this machine's; if it is not, set TZ"
        )


def assemble(logs: Sequence[Log]) -> Timeline:
    rows, identities = _joined(logs)
    gpus, warnings = as_gpus(identities)
    samples, times = _samples(rows)
    check_limit(len(times) * (len(gpus) + 1) * len(rows.readings), limits.MAX_VALUES, "values")
    layout, values = _columns(rows, samples, len(times), gpus)
    timeline = Timeline(_system(logs, gpus, layout, rows))
    blocks = []
    for start, stop, step in _rates(times, logs[0].interval):
        for first in range(start, stop, _BLOCK_ROWS):
            part = slice(first, min(stop, first + _BLOCK_ROWS))
            blocks.append(DenseBlock(layout, step, times[part], values[:, part]))
    add_checked(timeline, blocks)
    if all(np.isnan(it.columns(len(gpus), len(values))).all() for it in timeline.blocks):
        reason = "".join(
            f" that can be true: {it.partition(';')[0]}" for it in timeline.warnings[:1]
        )
        raise GputuiError(f"none of its rows holds a reading{reason}")
    for points in _logged(rows, samples, times):
        timeline.add(points)
    for label in _labels(rows.labels, samples, times):
        timeline.add(label)
    for time, text in (error for log in logs for error in log.errors):
        timeline.add(replace(error_event(time, text), gpu=_gpu_named_in(text, identities, gpus)))
    if snapshots := _snapshots(logs, {str(gpu.index): gpu.key for gpu in gpus}):
        timeline.add(Page(snapshots[0].time, lambda: snapshots))
    timeline.warnings += [*(it for log in logs for it in log.warnings), *warnings]
    return timeline


def _system(logs: Sequence[Log], gpus: list[Gpu], layout: Layout, rows: Rows) -> System:
    estimates = {metric: text for log in logs for metric, text in log.estimates.items()}
    stored, logged = set(layout.columns), [it for it in BUILT_IN.gpu if it in rows.readings]
    described = [
        replace(
            gpu,
            vendor=logs[0].vendor,
            estimates=estimates,
            details={**gpu.details, **estimate_details(estimates)},
            missing={metric: _NO_VALUE for metric in logged if (gpu.key, metric) not in stored},
        )
        for gpu in gpus
    ]
    # A MIG instance is shown under its GPU, which the log may have left out.
    whole = {gpu.index for gpu in gpus if gpu.instance is None}
    described += map(Gpu.unidentified, {gpu.index for gpu in gpus} - whole)
    unread = ", ".join(dict.fromkeys(name for log in logs for name in log.unread))
    return System(
        host_name=next((gpu.host for log in logs for gpu in log.gpus if gpu.host), None),
        gpus=tuple(sorted(described, key=lambda gpu: gpu.order)),
        details={NOT_READ: unread[:1000]} if unread else {},
    )


def _snapshots(logs: Sequence[Log], keys: Mapping[str, str]) -> list[Snapshot]:
    placed = cache(lambda usage: usage._replace(gpu=keys[usage.gpu]))
    lists = sorted((it for log in logs for it in log.processes), key=lambda it: it[0])
    return [Snapshot(at, tuple(placed(it) for it in own if it.gpu in keys)) for at, own in lists]


def _gpu_named_in(text: str, identities: Sequence[Identity], gpus: Sequence[Gpu]) -> str | None:
    if not (named := _NAMED_GPU.search(text)):
        return None
    tag = (int(named["index"]), None) if named["index"] else None
    wanted = Identity(bus_id=named["bus"], tag=tag)
    pairs = zip(identities, gpus, strict=True)
    return next((gpu.key for identity, gpu in pairs if identity.matches(wanted)), None)


def _joined(logs: Sequence[Log]) -> tuple[Rows, list[Identity]]:
    """Logs may follow one another, or hold different GPUs of one machine."""
    identities, places = unified([gpu for log in logs for gpu in log.gpus])
    parts = []
    spans = []
    for log in logs:
        own, places = places[: len(log.gpus)], places[len(log.gpus) :]
        parts.append(rows := replace(log.rows, gpus=np.array([*own, NO_GPU])[log.rows.gpus]))
        for gpu in np.unique(rows.gpus).tolist() if len(logs) > 1 else ():
            times = rows.times[rows.gpus == gpu]
            spans.append((gpu, times.min(), times.max(), log.name))
    for (gpu, _, end, name), (next_gpu, start, _, next_name) in pairwise(sorted(spans)):
        if gpu == next_gpu and start < end:
            raise GputuiError(
                f"{name} and {next_name} cover the same GPU at the same time; open one at a time"
            )
    return concatenated(parts), identities


def _samples(rows: Rows) -> tuple[Codes, Times]:
    """Each row's sample, and each sample's time, which is that of its first row."""
    by_gpu = np.lexsort((rows.times, rows.gpus))
    steps = np.diff(rows.times[by_gpu])[~run_starts(rows.gpus[by_gpu])[1:]]
    pause = lower_median(steps) * _PAUSE_SHARE if len(steps) else np.inf
    order = rows.times.argsort(kind="stable")
    gaps = np.diff(rows.times[order], prepend=-np.inf)
    starts = round_starts(rows.gpus[order], gaps >= pause)
    times, rounds = np.unique(rows.times[order][starts], return_inverse=True)
    samples = np.empty(len(rows), np.intp)
    samples[order] = rounds[starts.cumsum() - 1]
    return samples, times


def _columns(rows: Rows, samples: Codes, count: int, gpus: Sequence[Gpu]) -> tuple[Layout, Values]:
    stated = np.fmax(rows.readings.get(STATE, np.nan), State.OK.value)
    states = np.where(rows.gpus == NO_GPU, np.nan, stated).astype(np.float32)
    readings = {STATE: states} | {m: rows.readings[m] for m in BUILT_IN if m in rows.readings}
    groups, columns = [], []
    for metric, values in readings.items():
        present = ~np.isnan(values)
        on_gpu = metric == STATE or metric in BUILT_IN.gpu
        keys = [gpu.key for gpu in gpus] if on_gpu else [HOST]
        lanes = rows.gpus[present] if on_gpu else np.zeros(present.sum(), np.intp)
        if len(used := np.flatnonzero(np.bincount(lanes, minlength=1))):
            grid = np.full((len(keys), count), np.nan, np.float32)
            grid[lanes, samples[present]] = values[present]
            decimals = 0 if metric == STATE else _decimals(metric, values[present])
            groups.append(Group(metric, decimals, tuple(keys[lane] for lane in used)))
            columns.append(grid[used])
    if not groups:
        raise GputuiError("none of its rows holds a reading")
    return Layout(tuple(groups)), np.concatenate(columns)


def _logged(rows: Rows, samples: Codes, times: Times) -> Iterator[Points]:
    """Each GPU's row repeats them."""
    for name, cells in rows.readings.items():
        if name in BUILT_IN or name == STATE:
            continue
        metric, values, present = logged_metric(name), np.full(len(times), np.nan), ~np.isnan(cells)
        values[samples[present]] = cells[present]
        kept = ~np.isnan(values)
        if metric.is_count:  # A step that outlasts a sample has still done its work all along.
            kept = (values > 0) | (kept & (kept.cumsum() == 1))
        yield Points(metric, HOST, times[kept].tolist(), values[kept].tolist())


def _decimals(metric: str, values: Values) -> int:
    """Enough to give back what the log said, as far as a 32-bit float holds it."""
    values = values[in_range(metric, values)]
    exact = values[values != np.rint(values)].astype(np.float64)
    largest = float(values.max(initial=0))
    for decimals in range(BUILT_IN[metric].decimals, _MOST_DECIMALS):
        if (
            largest * 10**decimals > 2**21
            or (exact.round(decimals).astype(np.float32) == exact).all()
        ):
            return decimals
    return _MOST_DECIMALS


def _rates(times: Times, given: float | None) -> Iterator[tuple[int, int, float]]:
    """Runs of samples, each with its interval."""
    steps = np.diff(times)
    if not len(steps):
        yield 0, 1, given or 1.0
        return
    usual = _rounded(lower_median(steps))
    edges = np.flatnonzero(np.diff(steps > usual * GAP_INTERVALS, prepend=False, append=False))
    done = 0
    for first, stop in edges.reshape(-1, 2).tolist():
        if stop - first >= _SLOWER_RUN:
            yield done, first + 1, usual
            yield first + 1, (done := stop + 1), _rounded(lower_median(steps[first:stop]))
    yield done, len(times), usual


def _rounded(interval: float) -> float:
    """A loop of 1s comes out at 1.004s."""
    short = float(f"{interval:.2g}")
    rounded = round(short if abs(short / interval - 1) < 0.02 else interval, 3)
    return min(max(SHORTEST_INTERVAL_S, rounded), LONGEST_INTERVAL_S)


def _labels(cells: NDArray[np.object_], samples: Codes, times: Times) -> Iterator[Label]:
    """A label lasts until just before the sample that lacks it. On one alone, it is an instant."""
    by_sample = np.full(len(times) + 1, "", object)
    named = cells != ""
    by_sample[samples[named]] = cells[named]
    starts: dict[str, int] = {}
    runs: list[tuple[int, int, str]] = []
    for sample in np.flatnonzero(run_starts(by_sample)).tolist():
        names = dict.fromkeys(name[:MAX_LABEL_LENGTH] for name in names_in(by_sample[sample]))
        runs += [(first, sample - 1, name) for name, first in starts.items() if name not in names]
        starts = {name: starts.get(name, sample) for name in names}
        check_limit(len(runs), limits.MAX_LABELS, "labels")
    steps = np.diff(times, append=times[-1:])
    steps = np.minimum(steps, np.median(steps[:-1])) if runs and len(times) > 1 else steps
    for first, last, name in sorted(runs, key=lambda run: run[0]):
        rest = max(0.0, float(steps[last]) - _TICK_S) if last > first else 0
        yield Label(name, float(times[first]), float(times[last]) + rest)
