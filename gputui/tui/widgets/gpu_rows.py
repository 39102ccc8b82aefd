"""A row for each GPU: bars, numbers, state and jobs. Any list of GPUs can use it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from gputui.model.system import ESTIMATE_MARK, Gpu
from gputui.model.throttle import first_slowdown
from gputui.tui.drawing.canvas import Canvas, Rect, Run, cells, role_code, run_width
from gputui.units import MISSING, format_share, format_value

IN_ROW = "gpu", "framebuffer", "power", "temperature"
"""The series whose values a row gives."""
FREE: Run = "free", "good.bold"
HOLLOW: Run = "hollow load", "danger.bold"
_FULL_FROM, _LARGE_GIB = 0.95, 19.5
_WARM_WITHIN_C, _USUAL_SLOWDOWN_C = 7, 87
SMS_FROM = 100
"""The width from which it gives SM activity as a number too."""
_WIDE_FROM, _LEAST_JOBS = 150, 16
_LEAST_SPARE = 12


class GpuRow(NamedTuple):
    gpu: Gpu
    values: Mapping[str, float]
    """By metric id."""
    state: Run = "", "text"
    note: Run | None = None
    """Follows the state where there is room, and else takes its place."""
    jobs: Sequence[Run] = ()
    trouble: Run | None = None
    """A sentence in place of the state and jobs or, if it needs their room, of the values too."""


class _Column(NamedTuple):
    title: Sequence[Run]
    width: int
    cell: Callable[[GpuRow], Sequence[Run]]


def draw_gpu_rows(
    canvas: Canvas,
    heading: Rect,
    rect: Rect,
    rows: Sequence[GpuRow],
    *,
    plain: bool,
    of_range: bool = False,
) -> Rect:
    """`plain` does without colour, and `of_range` titles the values as a range's means and peaks.

    Returns the columns that are left over, which a row with trouble may reach into.
    """
    columns = _columns(rows, rect.width, plain=plain, of_range=of_range)
    jobs = min(
        max(_LEAST_JOBS, *(run_width(row.jobs) for row in rows)),
        24 + 16 * (rect.width >= _WIDE_FROM),
    )
    rest = rect.cut_left(sum(column.width for column in columns) + -(-jobs // 8) * 8 + 1)[1]
    if rest.width < _LEAST_SPARE:
        rest = rect.cut_right(0)[0]
    if heading.height:
        x = _draw_cells(canvas, rect.x, heading.y, (it[:2] for it in columns), rest.x)
        canvas.text(x, heading.y, "Job" * any(row.jobs for row in rows), "muted", rest.x)
    for y, row in enumerate(rows, rect.y):
        kept, last, stop = columns, row.jobs, rest.x - bool(rest.width)
        if row.trouble:
            last, stop = [row.trouble], rect.right
            start = rect.x + sum(it.width for it in columns[:-1])
            kept = columns[: -1 if row.values and start + run_width(last) <= stop else 1]
        x = _draw_cells(canvas, rect.x, y, [(it.cell(row), it.width) for it in kept], stop)
        if last:
            canvas.runs(x, y, last, stop)
        if row.state == FREE and not row.trouble:
            x = rect.x + sum(it.width for it in columns[:-1])
            if x + 6 <= stop:
                canvas.glyphs(x, y, FREE[0], "background.bold")
                canvas.tint(Rect(x - 1, y, len(FREE[0]) + 2, 1), "good")
    return rest


def _draw_cells(
    canvas: Canvas, x: int, y: int, found: Iterable[tuple[Sequence[Run], int]], stop: int
) -> int:
    """Each padded to its width, and all in one write. Returns where they end."""
    chars, inks, edge, blank = "", "", 0, role_code("text")
    for runs, width in found:
        for text, ink in runs:
            chars += (shown := cells(text))
            inks += role_code(ink) * len(shown)
        edge += width
        chars, inks = chars.ljust(edge), inks.ljust(edge, blank)
    room = max(0, stop - x)
    canvas.put(x, y, chars[:room], inks[:room])
    return x + len(chars)


def _columns(rows: Sequence[GpuRow], room: int, *, plain: bool, of_range: bool) -> list[_Column]:
    """The first is the GPU, and the last its state. A narrow list loses bars, and then numbers."""
    gap, is_wide = 1 + (room >= 76), room >= _WIDE_FROM
    load_bar = 0 if room < 60 else min(30, room // 8) if is_wide else 10 + 2 * (room >= 90)
    memory_bar = 0 if room < 60 else load_bar // 2 - (room < 90)
    has = {metric for row in rows for metric in row.values}
    marks = any(row.gpu.estimates for row in rows)

    def number(title: str, width: int, text: Callable[[GpuRow], Run]) -> _Column:
        def cell(row: GpuRow) -> list[Run]:
            shown, ink = text(row)
            return [(shown.rjust(width), "muted" if shown == MISSING else ink)]

        return _Column([(title.rjust(width), "muted")], width + gap, cell)

    def load(row: GpuRow) -> list[Run]:
        busy, sms = row.values.get("gpu_util_pct"), row.values.get("sm_active_pct")
        text = _value(row, "gpu_util_pct" if busy is not None else "sm_active_pct", "%")
        ink = "text.bold" if busy or sms else "muted"
        unused = "danger" if row.note == HOLLOW else "gpu"
        return [
            *load_runs(load_bar, busy, sms, plain=plain, ink=unused),
            (text.rjust(5 + marks), ink),
        ]

    def memory(row: GpuRow) -> list[Run]:
        used, total = row.values.get("mem_used_mib"), row.values.get("mem_total_mib")
        is_full = used and total and used >= _FULL_FROM * total
        ink = "danger" if is_full else "framebuffer"
        share = None if used is None or not total else used / total
        text = _mark(row, "mem_used_mib") + gibibytes(used, total) + unit * (used is not None)
        number_ink = "danger.bold" if is_full else "text" if (used or 0) >= 100 else "muted"
        return [*meter_runs(memory_bar, share, ink, plain=plain), (text.rjust(sizes), number_ink)]

    unit = " GiB" * is_wide
    largest = max(row.values.get("mem_total_mib", 0) for row in rows) / 1024
    sizes = 8 if largest >= 99.5 else 6 if largest >= _LARGE_GIB and room < 90 else 7
    sizes += len(unit) + marks
    states = 28 if is_wide else 14 + (room >= 90)
    load_title: list[Run] = [("Mean load" if of_range else "Load", "muted")]
    if "sm_active_pct" in has and load_bar:
        sm, busy = (load_runs(1, 100, sms, plain=plain)[sms == 0] for sms in (100, 0))
        key = [sm, (f"{' ' * is_wide}SMs ", "muted"), busy, (f"{' ' * is_wide}busy", "muted")]
        load_title = [("Mean " if of_range else "Load ", "muted"), *key]
    memory_title = ("Peak" if of_range else "Memory") + (
        " GiB" if not unit else " memory" * of_range
    )
    columns = [_names(rows, room), _Column(load_title, load_bar + 5 + marks + gap, load)]
    if room >= SMS_FROM and "sm_active_pct" in has:
        columns.append(number("SMs", 4, lambda row: (_value(row, "sm_active_pct", "%"), "sm")))
    if room >= 36 and "mem_used_mib" in has:
        width = memory_bar + sizes
        title = memory_title if len(memory_title) <= width else "GiB".rjust(width)
        columns.append(_Column([(title, "muted")], width + gap, memory))
    if room >= 72 and "power_w" in has:
        power = partial(_power, with_limit=is_wide)
        column = number("Power", (10 if is_wide else 5) + marks, power)
        columns.append(column._replace(width=column.width - (76 <= room < 90)))
    if room >= 72 and "temp_c" in has:
        columns.append(number("Temp", 4 + marks, _temperature))
    if room >= SMS_FROM and "fan_pct" in has:
        columns.append(number("Fan", 4, lambda row: (_value(row, "fan_pct", "%"), "text")))
    columns[-1] = columns[-1]._replace(width=columns[-1].width - gap + 2)
    return [*columns, _Column([("State", "muted")], states + 1, partial(_state, width=states))]


def _power(row: GpuRow, *, with_limit: bool) -> Run:
    watts, limit = row.values.get("power_w"), row.values.get("power_limit_w")
    text = format_share(watts, limit if with_limit else None, "W")
    return _mark(row, "power_w") + text, "text"


def _state(row: GpuRow, *, width: int) -> list[Run]:
    if row.note and run_width([row.state, row.note]) + 2 <= width:
        return [row.state, ("  " * bool(row.state[0]), "text"), row.note]
    text, ink = row.note or row.state
    return [(text if len(text) <= width + 1 else text[: width - 1] + "…", ink)]


def _names(rows: Sequence[GpuRow], room: int) -> _Column:
    """Short of room, the models show only where they differ."""

    def name(gpu: Gpu) -> str:
        if room >= _WIDE_FROM:
            return gpu.short_name[:24]
        return model_of(gpu.short_name)[: 12 if room >= SMS_FROM else 8]

    names = {name(row.gpu) for row in rows} - {"GPU"}
    shows = room >= 94 or (
        room >= 72 and len({it.gpu.name for it in rows if it.gpu.instance is None}) > 1
    )
    tags = max(len(row.gpu.tag) for row in rows)
    width = max(map(len, names)) + 2 if shows and names else 0

    def cell(row: GpuRow) -> list[Run]:
        tag = row.gpu.tag.ljust(tags) if tags > 2 else row.gpu.tag.rjust(tags)
        return [(tag, "accent.bold"), (f" {name(row.gpu)}" * bool(width), "muted")]

    return _Column([("GPU", "muted")], max(4, tags + 1 + width), cell)


@lru_cache(maxsize=64)
def model_of(name: str) -> str:
    """`H100` of `H100 80GB HBM3`, and `RTX 4090` of `GeForce RTX 4090`."""
    words = name.removeprefix("GeForce ").removeprefix("Tesla ").split()
    if "MIG" in words[:-1]:
        return words[-1]
    last = next((n for n, word in enumerate(words) if any(map(str.isdigit, word))), len(words))
    return " ".join(words[: last + 1]).partition("-")[0]


def _mark(row: GpuRow, metric: str) -> str:
    return ESTIMATE_MARK * (metric in row.values and row.gpu.is_estimated(metric))


def _value(row: GpuRow, metric: str, unit: str) -> str:
    return _mark(row, metric) + format_value(row.values.get(metric), unit)


def _temperature(row: GpuRow) -> Run:
    _, slows = first_slowdown(row.gpu) or ("", _USUAL_SLOWDOWN_C)
    below = slows - row.values.get("temp_c", 0)
    ink = "danger.bold" if below <= 0 else "warning.bold" if below <= _WARM_WITHIN_C else "text"
    return _value(row, "temp_c", "°C"), ink


def gibibytes(used: float | None, total: float | None) -> str:
    """`61/80`, with a decimal only where little is used."""
    if used is None:
        return MISSING
    little = 0.95 if total and total >= _LARGE_GIB * 1024 else 9.95
    text = f"{used / 1024:.{int(50 < used < little * 1024)}f}"
    return f"{text}/{total / 1024:.0f}" if total else text


def _filled(share: float, width: int) -> int:
    """Anything above a trace shows."""
    return min(width, max(share >= 0.005, round(share * width)))


def meter_runs(
    width: int, share: float | None, ink: str, *, plain: bool, track: str = "border.faint"
) -> list[Run]:
    """What is not known has no track, so that it cannot pass for zero."""
    if share is None:
        return [(" " * width, "text")]
    used = _filled(share, width)
    rest = width - used
    return [("▇" * used, ink), ("·" * rest, "border") if plain else ("▇" * rest, track)]


def load_runs(
    width: int, busy: float | None, sms: float | None, *, plain: bool, ink: str = "gpu"
) -> list[Run]:
    """SM activity, inside the busy time that leaves the rest of the SMs unused."""
    if sms is None:
        return meter_runs(width, None if busy is None else busy / 100, "gpu", plain=plain)
    whole = _filled(max(sms, busy or 0) / 100, width)
    active = min(whole, round(sms / 100 * width) if busy else whole)
    unused = ("▒" if plain else "▇") * (whole - active), ink if plain else f"{ink}.55"
    return [("▇" * active, "sm"), unused, *meter_runs(width - whole, 0, "sm", plain=plain)]
