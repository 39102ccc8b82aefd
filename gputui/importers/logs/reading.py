"""Reads each log into rows that have a time and a GPU, and makes one timeline of them."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray

from gputui.errors import GputuiError
from gputui.gpd.frames.fields import LATEST_TIME_S
from gputui.importers import limits
from gputui.importers.hints import (
    LONGEST_INTERVAL_S,
    SHORTEST_INTERVAL_S,
    DateOrder,
    DecimalMark,
    Hints,
)
from gputui.importers.limits import check_limit
from gputui.importers.logs.fields import Role
from gputui.importers.logs.headers import NotALog
from gputui.importers.logs.identities import (
    NO_GPU,
    Identity,
    RoundHints,
    as_gpus,
    assign_gpus,
    unified,
)
from gputui.importers.logs.parser import LogParser, error_event, uncoloured
from gputui.importers.logs.records import Listed, reader_for
from gputui.importers.logs.rows import Codes, Rows, concatenated, lower_median, run_starts
from gputui.importers.logs.timing import (
    counted_back,
    dated_by_lines,
    round_starts,
    spread,
    unix_times,
)
from gputui.importers.refusals import refusal
from gputui.importers.text import Count, LineTooLong, TextFile, excerpt
from gputui.importers.times import Base, TimestampParser
from gputui.model.annotations import MAX_LABEL_LENGTH, Event, Label
from gputui.model.blocks import DenseBlock, Times, Values
from gputui.model.catalogue import BUILT_IN
from gputui.model.checked_blocks import add_checked
from gputui.model.plausibility import in_range
from gputui.model.processes import Page, Process, Snapshot, Usage
from gputui.model.samples import STATE, Group, Layout
from gputui.model.system import HOST, NOT_READ, Gpu, State, System, estimate_details
from gputui.model.timeline import GAP_INTERVALS, Timeline
from gputui.sources.secrets import masked_text
from gputui.text import count, names_in, plain, some_of

_BLOCK_ROWS = 1024
_PAUSE_SHARE = 0.6
"""Rows further apart than this share of the interval belong to different samples."""
_SLOWER_RUN = 4
"""This many long steps in a row are a slower rate, not gaps."""
_MOST_DECIMALS = 3
_NAMED_GPU = re.compile(r"GPU ?((?P<index>\d{1,3}): )?(?P<bus>\w{4,8}:\w\w:\w\w\.\d)")
_NO_VALUE = "the log has no value for it"

_TICK_S = 0.001


@dataclass(frozen=True)
class _Log:
    name: str
    rows: Rows
    """With times since the Unix epoch, and `gpus` as places in `gpus`."""
    gpus: list[Identity]
    events: list[Event]
    unread_columns: list[str]
    processes: list[tuple[float, tuple[Listed, ...]]]
    vendor: str | None
    estimates: dict[str, str]


def read_log(path: Path, hints: Hints) -> _Log:
    try:
        return _read_log(path, hints)
    except GputuiError:
        if known := refusal(TextFile(path, limits.MAX_LOG_BYTES, limits.SPLIT_LOG).head):
            raise GputuiError(known) from None
        raise


def _read_log(path: Path, hints: Hints) -> _Log:
    status = path.stat()
    parser, rows = _parse(path, hints)
    if (settled := _settled(hints, parser, rows)) != hints:
        parser, rows = _parse(path, settled)
    _check_given_columns(parser, rows, hints)
    rows = rows.warned(*_parser_warnings(parser, hints))
    dialect = parser.headers[-1].dialect
    own_times = _has_own_times(rows)
    first_date_line = next(iter(parser.date_lines.dates), np.inf)
    if timed := own_times or first_date_line < int(rows.lines[-1]):
        rows = _dated(rows, parser, status.st_mtime)
    round_hints = RoundHints(own_times, timed, parser.breaks, hints.log_gpus)
    rows, gpus = assign_gpus(rows, list(parser.converter.identities), round_hints)
    if timed:
        rows = spread(rows, hints.log_interval, own_times=own_times)
    else:
        bad = parser.converter.bad_times
        order = f" as {hints.date_order}" if hints.date_order else ""
        unreadable = f"its times cannot be read{order} ({bad.first})"
        cause = unreadable if bad.amount else "it has no timestamps"
        rows = counted_back(rows, status.st_mtime, hints.log_interval, cause, dialect)
    if rows.times.min() < 0 or rows.times.max() > LATEST_TIME_S:
        raise GputuiError("its times lie outside the years from 1970 to 2241")
    unread = [name for h in parser.headers for name in h.names_of(Role.UNUSED, Role.UNKNOWN)]
    events = list(map(error_event, _times_above(parser.errors, rows), parser.errors.values()))
    processes = list(
        zip(_times_above(parser.processes, rows), parser.processes.values(), strict=True)
    )
    vendor, estimates = dialect.vendor if dialect else None, parser.converter.estimates
    return _Log(path.name, rows, gpus, events, unread, processes, vendor, estimates)


def _parse(path: Path, hints: Hints) -> tuple[LogParser, Rows]:
    parser, file = LogParser(hints), TextFile(path, limits.MAX_LOG_BYTES, limits.SPLIT_LOG)
    if not hints.columns and (read := reader_for(file.head)):
        parser.feed_records(read(enumerate(map(uncoloured, _lines(file)), 1)))
        if not parser.headers:
            raise GputuiError("it ends before its first whole sample")
        if file.is_cut:
            parser.cut_line = parser.last_row + 1
    else:
        try:
            for batch in file.batches(limits.MAX_LOG_LINES, limits.MAX_LOG_LINE_LENGTH):
                parser.feed(batch)
        except LineTooLong as error:
            raise error if parser.headers else NotALog(f"as a log, {error}") from None
        parser.finish(file.rest, is_cut=file.is_cut)
    if rows := parser.take():
        return parser, rows
    if parser.bad_lines.amount:
        columns = count(len(parser.headers[-1].fields), "column")
        raise GputuiError(f"no line fits the {columns} of its header ({parser.bad_lines.first})")
    raise GputuiError("it has a header but no rows")


def _lines(file: TextFile) -> Iterator[str]:
    """A sample in JSON may be one long line."""
    for batch in file.batches(limits.MAX_LOG_LINES, limits.MAX_PROFILE_LINE_LENGTH):
        yield from (line.replace("\xa0", " ") for line in batch)
    yield file.rest


def _settled(hints: Hints, parser: LogParser, rows: Rows) -> Hints:
    """With what the end of the log gave away about its beginning."""
    decimal = parser.converter.decimal
    # Where commas or spaces part the cells, as the tools themselves write, 1.234 is just that.
    native = parser.headers[-1].delimiter in (",", None) and "." in (decimal.example or "")
    mark = decimal.correction("point" if native else None)
    if np.count_nonzero(rows.bases == Base.DAY) * 2 > len(rows):
        parser.date_lines.first_midnight()
    order = _timestamps_used(parser, rows).order.correction()
    return replace(
        hints,
        decimal=cast(DecimalMark | None, mark) or hints.decimal,
        date_order=cast(DateOrder | None, order) or hints.date_order,
    )


def _has_own_times(rows: Rows) -> bool:
    return int(np.count_nonzero(rows.bases)) * 2 >= len(rows)


def _timestamps_used(parser: LogParser, rows: Rows) -> TimestampParser:
    dated = np.isin(rows.bases, (Base.UTC, Base.LOCAL)).any()
    return parser.converter.timestamps if dated else parser.date_lines.timestamps


def _dated(rows: Rows, parser: LogParser, modified: float) -> Rows:
    zone = _timestamps_used(parser, rows).unknown_zone
    undated = parser.converter.bad_times
    if not _has_own_times(rows):
        rows = dated_by_lines(rows, parser.date_lines)
        undated = Count(undated.noun, undated.outcome)
    times, warnings = unix_times(rows, parser.date_lines, modified)
    if (lost := np.isnan(times)).any():
        undated.add(rows.lines[lost][0], amount=int(lost.sum()) - undated.amount)
    if zone:
        warnings.append(f"its time zone, {zone}, is read as this machine's; if it is not, set TZ")
    return replace(rows, times=times).where(~lost).warned(*undated.warnings, *warnings)


def _check_given_columns(parser: LogParser, rows: Rows, hints: Hints) -> None:
    """As many bad cells as rows is a column with the wrong name, not a few slips."""
    tallies = parser.converter.bad_cells, parser.converter.out_of_range
    if hints.columns and sum(tally.amount for tally in tallies) >= len(rows):
        bad = max(tallies, key=lambda tally: tally.amount)
        raise GputuiError(f"--columns does not fit the rows ({bad.first}); check the order")


def _parser_warnings(parser: LogParser, hints: Hints) -> list[str]:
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


def _times_above(lines: Collection[int], rows: Rows) -> list[float]:
    """An error of nvidia-smi's, or a list of processes, is dated by the row before it."""
    if not lines:
        return []
    order = rows.lines.argsort()
    before = np.maximum(rows.lines[order].searchsorted(list(lines)) - 1, 0)
    return list(map(float, rows.times[order[before]]))


def assemble(logs: Sequence[_Log], interval: float | None) -> Timeline:
    rows, identities = _joined(logs)
    gpus, warnings = as_gpus(identities)
    estimates = {metric: text for log in logs for metric, text in log.estimates.items()}
    told = estimate_details(estimates)
    gpus = [
        replace(it, vendor=logs[0].vendor, estimates=estimates, details={**it.details, **told})
        for it in gpus
    ]
    samples, times = _samples(rows)
    check_limit(len(times) * (len(gpus) + 1) * len(rows.readings), limits.MAX_VALUES, "values")
    layout, values = _columns(rows, samples, len(times), gpus)
    unread = ", ".join(dict.fromkeys(name for log in logs for name in log.unread_columns))
    system = System(
        host_name=next((identity.host for identity in identities if identity.host), None),
        gpus=_described(gpus, layout, rows),
        details={NOT_READ: unread[:1000]} if unread else {},
    )
    timeline = Timeline(system)
    blocks = []
    for start, stop, step in _rates(times, interval):
        for first in range(start, stop, _BLOCK_ROWS):
            part = slice(first, min(stop, first + _BLOCK_ROWS))
            blocks.append(DenseBlock(layout, step, times[part], values[:, part]))
    add_checked(timeline, blocks)
    for label in _labels(rows.labels, samples, times):
        timeline.add(label)
    for log in logs:
        for event in log.events:
            timeline.add(replace(event, gpu=_gpu_named_in(event.text, identities, gpus)))
        timeline.warnings += [f"{log.name}: " * (len(logs) > 1) + it for it in log.rows.warnings]
    if snapshots := _snapshots(logs, gpus):
        timeline.add(Page(snapshots[0].time, lambda: snapshots))
    timeline.warnings += warnings
    return timeline


def _snapshots(logs: Sequence[_Log], gpus: Sequence[Gpu]) -> list[Snapshot]:
    keys = {gpu.index: gpu.key for gpu in gpus}

    @cache
    def usage(it: Listed) -> Usage:
        process = Process(it.pid, command=masked_text(plain(it.name)))
        return Usage(process, keys[it.gpu], it.mem_used_mib, None, it.kind)

    lists = sorted((it for log in logs for it in log.processes), key=lambda it: it[0])
    return [Snapshot(time, tuple(usage(it) for it in own if it.gpu in keys)) for time, own in lists]


def _gpu_named_in(text: str, identities: Sequence[Identity], gpus: Sequence[Gpu]) -> str | None:
    if not (named := _NAMED_GPU.search(text)):
        return None
    tag = (int(named["index"]), None) if named["index"] else None
    wanted = Identity(bus_id=named["bus"], tag=tag)
    pairs = zip(identities, gpus, strict=True)
    return next((gpu.key for identity, gpu in pairs if identity.matches(wanted)), None)


def _joined(logs: Sequence[_Log]) -> tuple[Rows, list[Identity]]:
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
    if not groups or groups[-1].metric == STATE:
        raise GputuiError("none of its rows holds a reading")
    return Layout(tuple(groups)), np.concatenate(columns)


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


def _described(gpus: Sequence[Gpu], layout: Layout, rows: Rows) -> tuple[Gpu, ...]:
    stored = set(layout.columns)
    logged = [metric for metric in BUILT_IN.gpu if metric in rows.readings]
    described = [
        replace(gpu, missing={m: _NO_VALUE for m in logged if (gpu.key, m) not in stored})
        for gpu in gpus
    ]
    # A MIG instance is shown under its GPU, which the log may have left out.
    whole = {gpu.index for gpu in gpus if gpu.instance is None}
    described += map(Gpu.unidentified, {gpu.index for gpu in gpus} - whole)
    return tuple(sorted(described, key=lambda gpu: gpu.order))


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
