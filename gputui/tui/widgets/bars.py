"""The top row, which says what is shown and when, and the bottom row of keys, or a message."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from gputui.control.protocol import Progress
from gputui.tui.actions import Keymap, arrows_in_words
from gputui.tui.documents.file import Demo, File
from gputui.tui.documents.live import Live
from gputui.tui.drawing.canvas import Canvas, Rect, Run, run_width, wrapped
from gputui.tui.drawing.glyphs import bar
from gputui.tui.state import ScreenState
from gputui.tui.widgets.frame import Frame, Target
from gputui.units import format_clock, format_duration, format_elapsed

_ALWAYS = ("help", "quit")
_MESSAGE_ROWS = 4


class Heading(NamedTuple):
    badge: Run
    """Its text, and its colour role."""
    facts: list[Run]
    """In order of need."""
    clock: list[Run]


def host_heading(frame: Frame) -> Heading:
    return Heading(document_badge(frame.state), _facts(frame), _clock(frame))


def draw_header(frame: Frame, rect: Rect, heading: Heading) -> None:
    if rect.is_empty:
        return
    canvas, state = frame.canvas, frame.state
    recording = state.live.recording.progress if state.live else None
    (badge, role), facts, clock = heading
    calm = role == "good" and not recording
    canvas.tint(rect, "surface" if calm else "danger.wash" if recording else f"{role}.wash")
    x = _draw_badge(frame, rect.x, rect, badge, role, "pause")
    if recording:
        x = _draw_recording(frame, x, rect, recording)
    stop = rect.right - run_width(clock)
    if stop - x < 8:
        clock = clock[-1:]
        stop = max(x, rect.right - run_width(clock))
    canvas.runs(stop, rect.y, clock, rect.right)
    for place, fact in enumerate(facts):
        if place and x + run_width([fact]) + 3 >= stop:
            break
        x = canvas.text(x + 1 + bool(place), rect.y, *fact, stop - 1)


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
    if other := state.overlay:
        host = f", {other.timeline.system.host_name}" * (len(other.recording.hosts) > 1)
        facts.insert(1, (f"pale lines: {other.recording.name}{host}", "label"))
    if state.hidden_gpus:
        facts.append((f"{len(state.gpus)} of {len(system.gpus)} GPUs", "warning"))
    if frame.timeline.warnings:
        facts.append((f"incomplete: see {state.keymap.name('info')}", "warning"))
    if len(frame.timeline):
        facts.append((f"every {format_duration(frame.timeline.interval)}", "muted"))
    versions = {"Driver": frame.gpu.driver, "CUDA": frame.gpu.cuda_version} if frame.gpu else {}
    return facts + [(f"{name} {version}", "muted") for name, version in versions.items() if version]


def _clock(frame: Frame) -> list[Run]:
    if not frame.timeline.has_times:
        return []
    viewport = frame.state.viewport
    moment = viewport.cursor or frame.visible.end
    dated = isinstance(frame.state.document, File) and frame.canvas.area.width >= 100
    decimals = frame.decimals if frame.is_fine else 0
    clock = format_clock(moment, decimals, date=dated)
    return [
        (f"{format_duration(viewport.span.duration)} in view  ", "muted"),
        (
            f"{clock if frame.timeline.system.dated else frame.time_text(moment, decimals)} ",
            "text.bold",
        ),
    ]


def draw_footer(frame: Frame, rect: Rect, keymap: Keymap, hints: dict[str, str]) -> None:
    if rect.is_empty:
        return
    wanted = dict.fromkeys(_ALWAYS, "") | hints
    row, targets = _footer(keymap, rect, tuple(wanted.items()), frame.colourless)
    frame.canvas.tint(rect, "surface")
    frame.canvas.put(0, rect.y, row.chars[0], row.inks[0])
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
