"""A row for each GPU: bars, numbers, state and jobs. Any list of GPUs can use it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import accumulate
from operator import itemgetter
from typing import Any, NamedTuple

from gputui.model.system import ESTIMATE_MARK, Gpu
from gputui.model.throttle import first_slowdown
from gputui.tui.drawing.canvas import Canvas, Rect, Run, joined, role_code, run_width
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
_UNKNOWN = dict.fromkeys(
    (
        *("gpu_util_pct", "sm_active_pct", "mem_used_mib", "mem_total_mib"),
        *("power_w", "power_limit_w", "temp_c", "fan_pct"),
    )
)
Estimates = tuple[str, ...]
"""The metrics of a GPU that are not measured as defined."""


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
    title: tuple[Run, ...]
    width: int
    facts: Callable[[Mapping[str, Any]], Any]
    """Picks what its cell depends on."""
    cell: Callable[[Any], tuple[str, str]]
    """From those: characters and inks. It remembers them, since most stay as they were."""


class GpuRows:
    """Making it draws the titles, the jobs and any trouble, and `fill` draws the rest."""

    def __init__(
        self,
        canvas: Canvas,
        heading: Rect,
        rect: Rect,
        rows: Sequence[GpuRow],
        *,
        plain: bool,
        of_range: bool = False,
    ) -> None:
        """`plain` does without colour. `of_range` titles the values as means and peaks."""
        columns = _columns(rows, rect.width, plain=plain, of_range=of_range)
        self._edges = edges = list(accumulate(it.width for it in columns))
        jobs = max(_LEAST_JOBS, *(run_width(row.jobs) for row in rows))
        jobs = min(jobs, 24 + 16 * (rect.width >= _WIDE_FROM))
        rest = rect.cut_left(edges[-1] + -(-jobs // 8) * 8 + 1)[1]
        self.rest = rest = rest if rest.width >= _LEAST_SPARE else rect.cut_right(0)[0]
        """The columns that are left over, which a row with trouble may reach into."""
        self._x, self._lines = rect.x, list[tuple[int, list[_Column], int, dict[str, Any]]]()
        if heading.height:
            chars, inks = _padded((joined(it.title) for it in columns), edges)
            canvas.put(rect.x, heading.y, chars[: rest.x - rect.x], inks[: rest.x - rect.x])
            title = "Job" * any(row.jobs for row in rows)
            canvas.text(rect.x + len(chars), heading.y, title, "muted", rest.x)
        for y, row in enumerate(rows, rect.y):
            kept, last, stop = columns, row.jobs, rest.x - bool(rest.width)
            if row.trouble:
                last, stop = [row.trouble], rect.right
                has_room = edges[-2] + run_width(last) <= rect.width
                kept = columns[: -1 if row.values and has_room else 1]
            canvas.runs(rect.x + edges[len(kept) - 1], y, last, stop)
            room = max(0, min(edges[len(kept) - 1], stop - rect.x))
            self._lines.append((y, kept, room, _facts(row.gpu)))

    def fill(self, canvas: Canvas, rows: Iterable[GpuRow]) -> None:
        """Only their values, states and notes may differ from those that it was made for."""
        x, edges = self._x, self._edges
        for (y, kept, room, facts), row in zip(self._lines, rows, strict=True):
            facts = {**facts, **row.values, "verdict": row.state, "note": row.note}
            chars, inks = _padded([cell(pick(facts)) for _, _, pick, cell in kept], edges)
            canvas.put(x, y, chars[:room], inks[:room])
            if row.state == FREE and edges[-2] + 6 <= room:
                canvas.glyphs(x + edges[-2], y, FREE[0], "background.bold")
                canvas.tint(Rect(x + edges[-2] - 1, y, len(FREE[0]) + 2, 1), "good")


def _facts(gpu: Gpu) -> dict[str, Any]:
    own = {"tag": gpu.tag, "name": gpu.short_name, "slowdown": first_slowdown(gpu)}
    return _UNKNOWN | own | {"estimates": tuple(gpu.estimates)}


def _padded(found: Iterable[tuple[str, str]], edges: Iterable[int]) -> tuple[str, str]:
    """Each cell up to its column's right edge."""
    chars, inks, blank = "", "", role_code("text")
    for (own_chars, own_inks), edge in zip(found, edges, strict=False):
        chars, inks = (chars + own_chars).ljust(edge), (inks + own_inks).ljust(edge, blank)
    return chars, inks


def _column(
    title: Sequence[Run], width: int, runs: Callable[..., Sequence[Run]], *facts: str
) -> _Column:
    """`runs` takes those facts, of which there are at least two."""
    cell = lru_cache(maxsize=32)(lambda given: joined(runs(*given)))
    return _Column(tuple(title), width, itemgetter(*facts), cell)


def _columns(rows: Sequence[GpuRow], room: int, *, plain: bool, of_range: bool) -> list[_Column]:
    """The first is the GPU, and the last its state. A narrow list loses bars, and then numbers."""
    has = {metric for row in rows for metric in row.values}
    marks = any(row.gpu.estimates for row in rows)
    gap, is_wide = 1 + (room >= 76), room >= _WIDE_FROM
    load_bar = 0 if room < 60 else min(30, room // 8) if is_wide else 10 + 2 * (room >= 90)
    memory_bar = 0 if room < 60 else load_bar // 2 - (room < 90)

    def number(
        title: str, width: int, text: Callable[..., Run], metric: str, *more: str
    ) -> _Column:
        def cell(estimates: Estimates, value: float | None, *others: object) -> list[Run]:
            shown, ink = text(value, *others)
            shown = _mark(estimates, metric, value) + shown
            return [(shown.rjust(width), "muted" if shown == MISSING else ink)]

        return _column(
            [(title.rjust(width), "muted")], width + gap, cell, "estimates", metric, *more
        )

    def load(estimates: Estimates, busy: float | None, sms: float | None, note: Run) -> list[Run]:
        metric, value = ("sm_active_pct", sms) if busy is None else ("gpu_util_pct", busy)
        text = _mark(estimates, metric, value) + format_value(value, "%")
        bar = load_runs(load_bar, busy, sms, plain=plain, ink="danger" if note == HOLLOW else "gpu")
        return [*bar, (text.rjust(5 + marks), "text.bold" if busy or sms else "muted")]

    def memory(estimates: Estimates, used: float | None, total: float | None) -> list[Run]:
        is_full = used and total and used >= _FULL_FROM * total
        ink = "danger" if is_full else "framebuffer"
        share = None if used is None or not total else used / total
        text = _mark(estimates, "mem_used_mib", used) + gibibytes(used, total)
        text += unit * (used is not None)
        number_ink = "danger.bold" if is_full else "text" if (used or 0) >= 100 else "muted"
        return [*meter_runs(memory_bar, share, ink, plain=plain), (text.rjust(sizes), number_ink)]

    def power(watts: float | None, limit: float | None) -> Run:
        return format_share(watts, limit if is_wide else None, "W"), "text"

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
    loads = "estimates", "gpu_util_pct", "sm_active_pct", "note"
    columns = [
        _names([row.gpu for row in rows], room),
        _column(load_title, load_bar + 5 + marks + gap, load, *loads),
    ]
    if room >= SMS_FROM and "sm_active_pct" in has:
        columns.append(number("SMs", 4, partial(_percent, "sm"), "sm_active_pct"))
    if room >= 36 and "mem_used_mib" in has:
        width, used = memory_bar + sizes, ("estimates", "mem_used_mib", "mem_total_mib")
        title = memory_title if len(memory_title) <= width else "GiB".rjust(width)
        columns.append(_column([(title, "muted")], width + gap, memory, *used))
    if room >= 72 and "power_w" in has:
        column = number("Power", (10 if is_wide else 5) + marks, power, "power_w", "power_limit_w")
        columns.append(column._replace(width=column.width - (76 <= room < 90)))
    if room >= 72 and "temp_c" in has:
        columns.append(number("Temp", 4 + marks, _temperature, "temp_c", "slowdown"))
    if room >= SMS_FROM and "fan_pct" in has:
        columns.append(number("Fan", 4, partial(_percent, "text"), "fan_pct"))
    columns[-1] = columns[-1]._replace(width=columns[-1].width - gap + 2)
    state = _column([("State", "muted")], states + 1, partial(_state, states), "verdict", "note")
    return [*columns, state]


def _percent(ink: str, value: float | None) -> Run:
    return format_value(value, "%"), ink


def _state(width: int, state: Run, note: Run | None) -> list[Run]:
    if note and run_width([state, note]) + 2 <= width:
        return [state, ("  " * bool(state[0]), "text"), note]
    text, ink = note or state
    return [(text if len(text) <= width + 1 else text[: width - 1] + "…", ink)]


def _names(gpus: Sequence[Gpu], room: int) -> _Column:
    """Short of room, the models show only where they differ."""

    def shortened(name: str) -> str:
        return name[:24] if room >= _WIDE_FROM else model_of(name)[: 12 if room >= SMS_FROM else 8]

    names = {shortened(gpu.short_name) for gpu in gpus} - {"GPU"}
    shows = room >= 94 or (room >= 72 and len({it.name for it in gpus if it.instance is None}) > 1)
    tags = max(len(gpu.tag) for gpu in gpus)
    width = max(map(len, names)) + 2 if shows and names else 0

    def cell(tag: str, name: str) -> list[Run]:
        tag = tag.ljust(tags) if tags > 2 else tag.rjust(tags)
        return [(tag, "accent.bold"), (f" {shortened(name)}" * bool(width), "muted")]

    return _column([("GPU", "muted")], max(4, tags + 1 + width), cell, "tag", "name")


@lru_cache(maxsize=64)
def model_of(name: str) -> str:
    """`H100` of `H100 80GB HBM3`, and `RTX 4090` of `GeForce RTX 4090`."""
    words = name.removeprefix("GeForce ").removeprefix("Tesla ").split()
    if "MIG" in words[:-1]:
        return words[-1]
    last = next((n for n, word in enumerate(words) if any(map(str.isdigit, word))), len(words))
    return " ".join(words[: last + 1]).partition("-")[0]


def _mark(estimates: Estimates, metric: str, value: float | None) -> str:
    return ESTIMATE_MARK * (value is not None and metric in estimates)


def _temperature(celsius: float | None, slowdown: tuple[str, float] | None) -> Run:
    below = (slowdown[1] if slowdown else _USUAL_SLOWDOWN_C) - (celsius or 0)
    ink = "danger.bold" if below <= 0 else "warning.bold" if below <= _WARM_WITHIN_C else "text"
    return format_value(celsius, "°C"), ink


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
