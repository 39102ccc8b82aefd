"""The top row, which says what is shown and when, and the bottom row of keys, or a message."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from gputui.analysis.occupancy import FAULT, FREE, HELD, UNKNOWN, WORKING, allocatable
from gputui.control.protocol import Progress
from gputui.model.system import Gpu
from gputui.text import plain
from gputui.tui.actions import Keymap, arrows_in_words
from gputui.tui.documents.file import Demo, File
from gputui.tui.documents.live import Live
from gputui.tui.drawing.canvas import Canvas, Rect, Run, run_width, wrapped
from gputui.tui.drawing.glyphs import bar
from gputui.tui.state import ScreenState, extent
from gputui.tui.widgets.conditions import Fault, condition, count_runs
from gputui.tui.widgets.frame import Frame, Target
from gputui.tui.widgets.gpu_rows import gibibytes, meter_runs
from gputui.units import format_clock, format_duration, format_elapsed

_FIRST = ("explain", "processes")
_ALWAYS = ("help", "quit")
_MESSAGE_ROWS = 4


class Heading(NamedTuple):
    badge: Run
    """Its text, and its colour role."""
    facts: Callable[[Frame], list[Run]]
    """In order of need."""
    clock: Callable[[Frame], list[Run]]
    host: Callable[[Frame], Iterable[list[Run]]] = lambda _: ()
    """Its figures, from the fullest form to the shortest. They go before muted facts."""
    faults: Sequence[tuple[Gpu | None, Fault]] = ()


def host_heading(frame: Frame) -> Heading:
    found = zip(frame.gpus, frame.assume(_standings) if len(frame.timeline) else (), strict=False)
    faults = sorted(
        ((gpu, it) for gpu, (_, it) in found if it), key=lambda it: not it[1].is_serious
    )
    told = [*faults, *_failure(frame)]
    last: tuple[object, list[Run]] = None, []

    def facts(frame: Frame) -> list[Run]:
        nonlocal last
        if (kinds := [it.kind for it in frame.conditions.values()]) != last[0]:
            last = kinds, _facts(frame)
        return last[1]

    return Heading(document_badge(frame.state), facts, _clock, _host, told)


def _standings(frame: Frame) -> list[tuple[str, Fault | None]]:
    """Each GPU's kind and fault, which the rows and the borders go by too.

    A job that pauses is held and working by turns, which moves nothing.
    """
    found = [condition(frame, gpu) for gpu in frame.gpus]
    return [(WORKING if it.kind == HELD else it.kind, it.fault) for it in found]


def _failure(frame: Frame) -> Iterator[tuple[None, Fault]]:
    """Of the command that a recording wraps, whose end is among its last events."""
    for event in frame.timeline.events[-8:]:
        if event.exit and event.exit.own:
            from gputui.analysis.endings import Ending  # Not above: a monitor has no such event.

            if (ending := Ending(event.time, event.exit, None)).has_failed:
                when, why = frame.brief_time(event.time), ending.reason
                text = f"{ending.name} {ending.how} at {when}" + f": {why}" * bool(why)
                yield None, Fault(plain(text), is_serious=False)


def draw_header(frame: Frame, rect: Rect, heading: Heading) -> None:
    if rect.is_empty:
        return
    canvas, state = frame.canvas, frame.state
    recording = state.live.recording.progress if state.live else None
    badge, role = heading.badge
    calm = role == "good" and not recording
    canvas.tint(rect, "surface" if calm else "danger.wash" if recording else f"{role}.wash")
    x = _draw_badge(frame, rect.x, rect, badge, role, "pause")
    if recording:
        x = _draw_recording(frame, x, rect, recording)
    frame.live(_draw_figures, rect._replace(x=x, width=rect.right - x), heading)


def _draw_figures(frame: Frame, rect: Rect, heading: Heading) -> None:
    facts = heading.facts(frame)
    needed = 1 + sum(run_width([fact]) + 2 for fact in facts if fact[1] != "muted")
    right = _right(frame, heading, rect.width - needed)
    left = rect._replace(width=max(0, rect.width - run_width(right)))
    frame.canvas.runs(left.right, rect.y, right, rect.right)
    frame.keep(left, facts, lambda: _draw_facts(frame, left, facts))


def _draw_facts(frame: Frame, rect: Rect, facts: list[Run]) -> None:
    x = rect.x
    for place, fact in enumerate(facts):
        if place and x + run_width([fact]) + 3 >= rect.right:
            break
        x = frame.canvas.text(x + 1 + bool(place), rect.y, *fact, rect.right - 1)


def _right(frame: Frame, heading: Heading, room: int) -> list[Run]:
    clock = heading.clock(frame)
    spare = room - run_width(clock[-1:])
    for figures in heading.host(frame):
        if (left := spare - run_width(figures)) >= 0:
            break
    else:
        figures, left = [], spare
    return figures + (clock if left > run_width(clock) else clock[-1:])


def draw_faults(frame: Frame, rect: Rect, faults: Sequence[tuple[Gpu | None, Fault]]) -> None:
    """The worst, on a band under the header."""
    if rect.is_empty:
        return
    (gpu, fault), key = faults[0], frame.state.keymap.name("dismiss")
    frame.canvas.tint(rect, "danger" if fault.is_serious else "warning")
    ending = f" +{len(faults) - 1} more " * (len(faults) > 1)
    if key and any(it.event for _, it in faults):
        ending += f" {key} dismiss "
        frame.targets.append(Target(rect, "action", "dismiss"))
    stop, text = max(0, rect.right - len(ending)), f" GPU {gpu.tag}: " if gpu else " "
    text += fault.text
    if len(text) > stop and fault.is_serious:  # Its row says what to do.
        text = text.partition(". ")[0]
    frame.canvas.text(rect.x, rect.y, text, "background.bold", stop)
    frame.canvas.text(stop, rect.y, ending, "background")


def document_badge(state: ScreenState) -> Run:
    document, following = state.document, state.viewport.following
    if isinstance(document, File):
        playing = following and document.playhead is not None
        speed = f" ▶ {document.speed:g}×" if playing else ""
        if isinstance(document, Demo):
            return f"DEMO{speed}", "tensor"
        if document.is_history:
            return f"HISTORY{speed}", "accent"
        return f"FILE{speed or ', GROWING' * document.recording.growing}", "accent"
    if isinstance(document, Live) and document.recording.failure:
        return "STOPPED", "danger"
    if document.pager and not following:
        return "HISTORY", "accent"
    return ("● LIVE", "good") if following else ("PAUSED", "warning")


def _draw_badge(frame: Frame, x: int, rect: Rect, text: str, role: str, action: str) -> int:
    end = frame.canvas.text(x, rect.y, f" {text} ", "background.bold", rect.right)
    frame.canvas.tint(badge := Rect(x, rect.y, end - x, 1), role)
    frame.targets.append(Target(badge, "action", action))
    return end


def _draw_recording(frame: Frame, x: int, rect: Rect, progress: Progress) -> int:
    x = _draw_badge(frame, x, rect, "● REC", "danger", "record")
    x = frame.canvas.text(x + 1, rect.y, format_elapsed(progress.elapsed), "text.bold", rect.right)
    if progress.duration:
        width = min(20, rect.width // 10)
        frame.canvas.put(x + 1, rect.y, *bar(width, progress.elapsed / progress.duration, "danger"))
        x = frame.canvas.text(x + width + 2, rect.y, format_elapsed(progress.duration))
    stop = min(rect.right, x + rect.width // 3)
    return frame.canvas.text(x + 1, rect.y, Path(progress.path or "").name, "danger.bold", stop) + 1


def _facts(frame: Frame) -> list[Run]:
    state, system = frame.state, frame.timeline.system
    facts: list[Run] = []
    if problem := state.document.problem_of(state.host, state.moment):
        return [(f"{state.host} is down: {problem}", "danger.bold")]
    if isinstance(state.document, Demo):
        facts.append(("a recording, not this machine", "text.bold"))
    else:
        facts += [(state.document.recording.name, "text.bold")] * isinstance(state.document, File)
        is_named = system.host_name and system.host_name != state.document.recording.name
        facts += [(system.host_name or "", "text.bold" if state.home else "text")] * bool(is_named)
    facts += _counts(frame)
    if other := state.overlay:
        host = f", {other.timeline.system.host_name}" * (len(other.recording.hosts) > 1)
        facts.insert(1, (f"dotted lines: {other.recording.name}{host}", "label"))
    if state.hidden_gpus:
        facts.append((f"{len(state.gpus)} of {len(system.gpus)} GPUs", "warning"))
    if frame.timeline.warnings:
        facts.append((f"incomplete: see {state.keymap.name('info')}", "warning"))
    if note := state.document.pager and state.document.pager.note(frame.visible):
        facts.append((note, "warning"))
    elif len(frame.timeline):
        facts.append((f"every {format_duration(frame.timeline.interval)}", "muted"))
    versions = {"Driver": frame.gpu.driver, "CUDA": frame.gpu.cuda_version} if frame.gpu else {}
    return facts + [(f"{name} {version}", "muted") for name, version in versions.items() if version]


def _counts(frame: Frame) -> list[Run]:
    """A file at rest says what its figures are of instead, since no GPU is free in the past."""
    if not len(frame.timeline):
        return []
    kinds = [condition(frame, gpu).kind for gpu in allocatable(frame.gpus)]
    free, held, faulty = (kinds.count(kind) for kind in (FREE, HELD, FAULT))
    if frame.is_summary:
        whole = frame.visible == extent(frame.timeline)
        return [
            *count_runs(faulty, None, 0),
            ("whole run" if whole else "range in view", "accent.bold"),
        ]
    return count_runs(faulty, free if set(kinds) - {UNKNOWN} else None, held)


def _host(frame: Frame) -> Iterator[list[Run]]:
    values = frame.figures(None) if len(frame.timeline) else {}
    cpu, used, total = map(values.get, ("cpu_pct", "ram_used_mib", "ram_total_mib"))
    share = used / total if used is not None and total else None
    load = [("CPU", "cpu", cpu / 100, f"{cpu:3.0f}%")] if cpu is not None else []
    ram = [("RAM", "ram", share, f"{gibibytes(used, total)} GiB")] if used is not None else []
    # Bars by the width alone, so that they do not come and go with the counts.
    yield _figures(load + ram, min(12, max(0, frame.canvas.area.width - 96) // 4), frame.colourless)
    brief = [("RAM", "ram", share, f"{share:.0%}")] if share is not None else ram
    for figures in load + ram, load + brief, load:
        yield _figures(figures, 0, frame.colourless)


def _figures(figures: Iterable[tuple[str, str, Any, str]], width: int, is_plain: bool) -> list[Run]:
    runs: list[Run] = []
    for name, ink, part, text in figures:
        meter = meter_runs(width, part, ink, plain=is_plain, track="border")
        runs += [(f"{name} ", ink), (f"{text} ", "text.bold"), *meter]
        runs.append((" " * (1 + bool(width)), "text"))
    return runs


def _clock(frame: Frame) -> list[Run]:
    if not frame.timeline.has_times:
        return []
    viewport = frame.state.viewport
    moment = viewport.cursor or frame.visible.end
    document, width = frame.state.document, frame.canvas.area.width
    dated = bool(document.pager) or (isinstance(document, File) and width >= 100)
    decimals = frame.decimals if frame.is_fine else 0
    clock = format_clock(moment, decimals, date=dated)
    return [
        (f"{frame.span_text} in view  ", "muted"),
        (
            f"{clock if frame.timeline.system.dated else frame.time_text(moment, decimals)} ",
            "text.bold",
        ),
    ]


def draw_footer(frame: Frame, rect: Rect, keymap: Keymap, hints: dict[str, str]) -> None:
    if rect.is_empty:
        return
    first = [id_ for id_ in _FIRST if id_ in hints]
    wanted = dict.fromkeys([*first, *_ALWAYS], "") | hints
    row, targets = _footer(keymap, rect, tuple(wanted.items()), frame.colourless)
    frame.canvas.tint(rect, "surface")
    frame.canvas.paste(0, rect.y, row.cells[:2])
    frame.targets += targets


@lru_cache(maxsize=4)
def _footer(
    keymap: Keymap, rect: Rect, wanted: tuple[tuple[str, str], ...], is_plain: bool
) -> tuple[Canvas, list[Target]]:
    row, entries, targets, room = Canvas(rect.right, 1), [], [], rect.width
    for id_, word in wanted:
        action = keymap.actions[id_]
        key = keymap.name(id_) + (keymap.name(action.pair[0]) if action.pair else "")
        key, hint = arrows_in_words(key) if is_plain else key, word or action.hint
        if key and (room := room - len(key) - len(hint) - 3) >= -1:
            entries.append((id_, key, hint))
    x = rect.x + 1
    for id_, key, hint in sorted(entries, key=lambda entry: entry[0] in _ALWAYS):
        end = row.runs(x, 0, ((key, "accent.bold"), (f" {hint}", "text")), rect.right)
        targets.append(Target(Rect(x, rect.y, end - x, 1), "action", id_))
        x = end + 2
    return row, targets


def draw_message(frame: Frame) -> None:
    """Over the rows above the footer, which stays in sight."""
    area = frame.canvas.area
    if not (message := frame.state.message) or area.width < 5:
        return
    lines = wrapped(message.text, area.width - 4)
    rect = area.cut_bottom(area.height > 4)[1].cut_bottom(min(len(lines), _MESSAGE_ROWS))[0]
    frame.canvas.clear(rect, f"{message.ink}.wash")
    frame.canvas.tint(rect.cut_left(1)[0], message.ink)
    frame.canvas.paragraph(rect.inside(2, 0), message.text, "text.bold")
